//! Activation functions.

use super::helpers::{GeluSlope, GeluTanhSlope, MishSlope, SiluSlope, helper};
use crate::num::{real, select};
use crate::rules::row::scalar_rules;

scalar_rules! {
    [activation_rows]

    /// `1 / (1 + e⁻ˣ)`. The slope is `y (1 - y)`, which is 0 once `y` rounds to 1.
    Sigmoid = sigmoid(x) "sigmoid", Real {
        cost() = 4;
        value(x) = real::sigmoid(x);
        slope(_ => y) = y * (y.lit(1.0) - y);
    }
    /// `ln(sigmoid(x))`, accurate in both tails.
    LogSigmoid = log_sigmoid(x) "log_sigmoid", Real {
        cost() = 5;
        fast() = true;
        value(x) = real::log_sigmoid(x);
        slope(x => _) = (-x).sigmoid();
    }
    /// `ln(1 + eˣ)`, accurate in both tails.
    Softplus = softplus(x) "softplus", Real {
        cost() = 5;
        fast() = true;
        value(x) = real::softplus(x);
        slope(x => _) = x.sigmoid();
    }
    /// `max(x, 0)`. The slope at 0 is 0, and NaN stays NaN.
    Relu = relu(x) "relu", Real {
        exact() = true;
        value(x) = select(x.lt(0.0), x.lit(0.0), x);
        pullback(_ => y, g) = select(y.le(0.0), g.lit(0.0), g);
    }
    /// `x` where it is positive, else `slope * x`. At 0 the derivative is `slope`.
    LeakyRelu = leaky_relu(x, slope) "leaky_relu", Real {
        value(x, slope) = select(x.gt(0.0), x, x * slope);
        slope(x, slope => _) = select(x.gt(0.0), x.lit(1.0), slope), select(x.gt(0.0), x.lit(0.0), x);
    }
    /// `x` where it is positive, else `alpha (eˣ - 1)`. At 0 the derivative is `alpha`.
    Elu = elu(x, alpha) "elu", Real {
        cost() = 4;
        value(x, alpha) = select(x.gt(0.0), x, alpha * real::exp_m1(x.at_most(0.0)));
        slope(x, alpha => _) =
            select(x.gt(0.0), x.lit(1.0), alpha * x.exp()), select(x.gt(0.0), x.lit(0.0), x).exp_m1();
    }
    /// `x Φ(x)`, where `Φ` is the standard normal distribution function.
    Gelu = gelu(x) "gelu", Real {
        cost() = 6;
        fast() = true;
        value(x) = real::gelu(x);
        slope(x => _) = helper(GeluSlope, [x]);
    }
    /// `x/2 (1 + tanh(√(2/π) (x + 0.044715 x³)))`, which is close to GELU.
    GeluTanh = gelu_tanh(x) "gelu_tanh", Real {
        cost() = 5;
        value(x) = real::gelu_tanh(x);
        slope(x => _) = helper(GeluTanhSlope, [x]);
    }
    /// `x sigmoid(x)`, also called swish.
    Silu = silu(x) "silu", Real {
        cost() = 4;
        value(x) = real::silu(x);
        slope(x => _) = helper(SiluSlope, [x]);
    }
    /// `x tanh(softplus(x))`.
    Mish = mish(x) "mish", Real {
        cost() = 5;
        value(x) = real::mish(x);
        slope(x => _) = helper(MishSlope, [x]);
    }
    /// `clamp(x/6 + ½, 0, 1)`. The slope at `±3` is 0.
    HardSigmoid = hard_sigmoid(x) "hard_sigmoid", Real {
        value(x) = (x + 3.0).at_least(0.0).at_most(6.0) * (1.0 / 6.0);
        slope(x => _) = select(x.gt(-3.0) & x.lt(3.0), x.lit(1.0 / 6.0), x.lit(0.0));
    }
    /// `x hard_sigmoid(x)`. The slope is 0 at -3, and 1 at 3.
    HardSwish = hard_swish(x) "hard_swish", Real {
        value(x) = x.at_least(-3.0) * HardSigmoid::value([x]);
        slope(x => _) = select(x.le(-3.0), x.lit(0.0), select(x.ge(3.0), x.lit(1.0), (x + 1.5) * (1.0 / 3.0)));
    }
}
