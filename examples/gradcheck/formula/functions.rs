//! The functions that a formula can call.

use std::sync::LazyLock;

use wengert::NamedFunction;
use wengert::prelude::*;

use super::call::Call;
use super::{Evaluated, Tensor, extent, science};
use crate::error::Mistake;

#[derive(Clone, Copy)]
pub struct Function {
    pub name: &'static str,
    /// As Python writes them: one with `=` is optional, and `*` takes any number.
    pub parameters: &'static str,
    pub body: for<'t> fn(&Call<'_, 't>) -> Evaluated<'t>,
}

/// Every row of the library's rule table, and the functions that are written out here.
pub static FUNCTIONS: LazyLock<Vec<Function>> = LazyLock::new(|| {
    let rows = ROWS.iter().filter(|row| WRITTEN.iter().all(|written| written.name != row.name));
    let matrices = science::MATRICES.map(|(name, parameters)| function(name, parameters, science::of_matrices));
    let transforms = science::TRANSFORMS.map(|(name, parameters)| function(name, parameters, science::transformed));
    let others = WRITTEN.iter().copied().chain(matrices).chain(transforms);
    rows.map(|row| function(row.name, row.parameters, apply_row)).chain(others).collect()
});

static ROWS: LazyLock<Vec<NamedFunction>> = LazyLock::new(NamedFunction::all);

fn apply_row<'t>(call: &Call<'_, 't>) -> Evaluated<'t> {
    let row = ROWS.iter().find(|row| row.name == call.name).expect("the call is to a row");
    Ok(row.apply(&call.each()?))
}

pub fn function_names<'a>() -> impl Iterator<Item = &'a str> {
    FUNCTIONS.iter().map(|function| function.name)
}

macro_rules! functions {
    (
        renamed: $($alias:ident = $method:ident)*;
        reductions: $($reduction:ident = $over:ident)*;
        $($name:literal($parameters:literal) $body:expr;)*
    ) => {&[
        $(function(stringify!($alias), "x", |call| Ok(call.x()?.$method())),)*
        $(function(stringify!($reduction), "x, axis=None", |call| {
            let x = call.x()?;
            Ok(call.wholes(1)?.map_or_else(|| x.$over(..), |axes| x.$over(&axes[..])))
        }),)*
        $(function($name, $parameters, $body),)*
    ]};
}

const fn function(
    name: &'static str,
    parameters: &'static str,
    body: for<'t> fn(&Call<'_, 't>) -> Evaluated<'t>,
) -> Function {
    Function { name, parameters, body }
}

const WRITTEN: &[Function] = functions! {
    renamed: swish = silu  transpose = t;
    reductions: sum = sum_over  mean = mean_over  prod = prod_over  max = max_over  min = min_over  var = var_over
        std = std_over  norm = norm_over  logsumexp = logsumexp_over;

    "neg"("x") |call| Ok(-call.x()?);
    "sincos"("x") |call| Ok(stack(&<[_; 2]>::from(call.x()?.sin_cos()), 0));
    "powi"("x, n") |call| Ok(call.x()?.powi(call.whole(1)?));
    "polygamma"("n, x") |call| {
        let n = u32::try_from(call.whole(0)?).map_err(|_| Mistake::new(call.span, "the order cannot be negative"))?;
        call.operands(1).map(|[x]| x.polygamma(n))
    };
    "leaky_relu"("x, slope=0.01") |call| call.pair_or(0.01).map(|[x, slope]| x.leaky_relu(slope));
    "elu"("x, alpha=1") |call| call.pair_or(1.0).map(|[x, alpha]| x.elu(alpha));
    "complex"("re, im") |call| call.real_pair().map(|[re, im]| re.complex(im));
    "polar"("r, theta") |call| call.real_pair().map(|[r, theta]| r.polar(theta));
    "clamp"("x, low, high") |call| call.operands(0).map(|[x, low, high]| x.clamp(low, high));
    "mul_add"("x, factor, term") |call| call.operands(0).map(|[x, factor, term]| x.mul_add(factor, term));
    "add_n"("*terms") |call| Ok(add_n(&call.all()?));
    "mul_n"("*factors") |call| Ok(mul_n(&call.all()?));
    "where"("condition, a, b") choose;

    "softmax"("x, axis=None, scale=1") |call| {
        let scale = call.real(2)?.unwrap_or(1.0);
        normalised(call, |x, axis| x.softmax_scaled(axis, scale))
    };
    "log_softmax"("x, axis=None") |call| normalised(call, Var::log_softmax);
    "cumsum"("x, axis=None") |call| along(call, 1).map(|(x, axis)| x.cumsum(axis));
    "cumprod"("x, axis=None") |call| along(call, 1).map(|(x, axis)| x.cumprod(axis));
    "cross_entropy"("logits, labels") |call| {
        let logits = call.x()?;
        Ok(logits.cross_entropy(call.positions(1, logits.len_of(-1), false)?))
    };

    "reshape"("x, shape") reshape;
    "roll"("x, shift, axis=None") |call| {
        let (x, shift) = (call.x()?, call.whole(1)? as isize);
        Ok(call.axis(2)?.map_or_else(|| x.flatten().roll(shift, 0).reshape(x.shape()), |axis| x.roll(shift, axis)))
    };
    "take"("x, indices, axis=None") take;
    "concat"("parts, axis=0") |call| {
        let axis = call.axis(1)?.unwrap_or(0);
        call.scope.joined(call.list(0)?, call.span, |parts| concat(parts, axis))
    };
};

/// The first argument and its axis. As in NumPy, with no axis it is flattened.
fn along<'t>(call: &Call<'_, 't>, parameter: usize) -> Result<(Tensor<'t>, isize), Mistake> {
    let x = call.x()?;
    Ok(call.axis(parameter)?.map_or_else(|| (x.flatten(), 0), |axis| (x, axis)))
}

/// As in SciPy, with no axis all the elements are normalised together, and keep their shape.
fn normalised<'t>(call: &Call<'_, 't>, op: impl Fn(Tensor<'t>, isize) -> Tensor<'t>) -> Evaluated<'t> {
    let x = call.x()?;
    Ok(call.axis(1)?.map_or_else(|| op(x.flatten(), 0).reshape(x.shape()), |axis| op(x, axis)))
}

fn choose<'t>(call: &Call<'_, 't>) -> Evaluated<'t> {
    let (condition, [a, b]) = (call.mask(0)?, call.operands(1)?);
    call.scope.spend_broadcast(call.span, &[condition.dynamic(), a, b])?;
    Ok(condition.select(a, b))
}

fn reshape<'t>(call: &Call<'_, 't>) -> Evaluated<'t> {
    let x = call.x()?;
    let y = x.reshape(call.wholes(1)?.ok_or_else(|| Mistake::new(call.span, "reshape needs a shape, as in [2, 3]"))?);
    // An empty tensor can take on axes of any length.
    call.scope.spend(call.span, extent(y.shape()).saturating_sub(extent(x.shape())))?;
    Ok(y)
}

fn take<'t>(call: &Call<'_, 't>) -> Evaluated<'t> {
    let (x, axis) = along(call, 2)?;
    let positions = call.positions(1, x.len_of(axis), true)?;
    call.scope.spend(call.span, extent(&[extent(x.shape()) / x.len_of(axis).max(1), positions.len()]))?;
    Ok(x.take(positions, axis))
}
