//! The values and slopes of active scalars.

use wengert::active::{self, Active};
use wengert::ndarray::{Array1, Array2};
use wengert::num_traits::Float;
use wengert::rules::{Dual, Number};
use wengert::{Complex, Tape};

use crate::{assert_close, differences, random_vector};

fn of<T: Float>(number: f64) -> T {
    T::from(number).unwrap()
}

/// Every method of `Float` that has a slope, on arguments between 0.1 and 0.9.
fn functions<T: Float>() -> Vec<fn(T, T) -> T> {
    macro_rules! list {
        ($($unary:ident)*; $($binary:ident)*; $($other:expr),*) => {
            vec![$(|x, _| x.$unary(),)* $(|x, y| x.$binary(y),)* $($other),*]
        };
    }
    list!(
        abs recip sqrt cbrt exp exp2 exp_m1 ln log2 log10 ln_1p sin cos tan asin acos atan sinh cosh tanh asinh atanh
            fract to_degrees to_radians floor ceil round trunc signum neg;
        add sub mul div rem powf log atan2 hypot max min abs_sub copysign;
        |x, y| (x + of(1.0)).acosh() * y.copysign(-x),
        |x, y| (-4..7).fold(y, |sum, power| sum + (-x).powi(power)),
        |x, y| x.mul_add(y, x) + y.mul_add(of(2.0), of(3.0)),
        |x, y| x.sin_cos().0 * y.sin_cos().1,
        |x, y| x.clamp(y, of(0.95)) + x.clamp(of(0.0), y) * y,
        |x, y| of::<T>(2.0).powf(x) - of::<T>(3.0) / y + (-x).abs(),
        |x, y| T::from(x).unwrap() * T::from(y * y).unwrap(),
        |x, y| (Complex::new(x, y).exp() / Complex::new(y, x).sqrt()).norm()
    )
}

#[test]
fn each_function_has_the_bits_of_f64_and_the_slopes_of_differences() {
    for (plain, recorded) in functions::<f64>().into_iter().zip(functions::<Active>()) {
        for point in [[0.3, 0.7], [0.83, 0.19]] {
            let (value, gradient) = active::gradient(|x| recorded(x[0], x[1]), &point);
            assert_close(&[value], &[plain(point[0], point[1])], 0.0);
            assert_close(&gradient, &differences(|x| plain(x[0], x[1]), &point), 1e-8);
        }
    }
}

/// A seeded program, whose steps read any earlier values. It returns the last `results` of them.
fn program<T: Float>(seed: u64, inputs: &[T], results: usize) -> Vec<T> {
    let (mut random, mut values) = (fastrand::Rng::with_seed(seed), [inputs, &[of(0.5), of(0.0)]].concat());
    for _ in 0..40 {
        let [a, b] =
            [0, 1].map(|_| values[if random.bool() { values.len() - 1 } else { random.usize(..values.len()) }]);
        values.push(match random.u8(..7) {
            0 => a + b,
            1 => a - b,
            2 | 3 => a * b + inputs[random.usize(..inputs.len())],
            4 => a / (b * b + of(1.0)),
            5 => a.sin() * of(1.5),
            _ => a.tanh().atan2(b.exp()),
        });
    }
    values.split_off(values.len() - results)
}

#[test]
fn jacobians_of_random_programs_agree_with_differences_in_both_directions() {
    let mut random = fastrand::Rng::with_seed(1);
    for seed in 0..200 {
        let (inputs, results) = (random.usize(1..10), random.usize(1..10));
        let point = random_vector(&mut random, inputs);
        let (values, jacobian) = active::jacobian(|x| program(seed, x, results), &point);
        assert_eq!((values, jacobian.dim()), (program(seed, &point, results), (results, inputs)));
        for (i, row) in jacobian.outer_iter().enumerate() {
            assert_close(&row.to_vec(), &differences(|x| program(seed, x, results)[i], &point), 1e-6);
            assert_close(&active::gradient(|x| program(seed, x, results)[i], &point).1, &row.to_vec(), 1e-12);
        }
    }
}

#[test]
fn it_mixes_and_compares_with_plain_numbers() {
    let function = |x: &[Active]| {
        assert!(x[0] > 1.5 && x[0] <= 2.0 && x[0] == 2.0 && x[0] < x[1] && format!("{:.1}", x[0]) == "2.0");
        let mut y = 1.0 - x[0] * 2.0 + 6.0 / x[1];
        y *= 2.0;
        y += x.iter().sum::<Active>() + x.iter().copied().product::<Active>();
        y + (Array2::from_elem((1, 2), x[0]).dot(&Array1::from(x.to_vec())) * x[1]).sum()
    };
    let (value, gradient) = active::gradient(function, &[2.0, 3.0]);
    assert_eq!(value, 39.0);
    assert_close(&gradient, &[21.0, 19.0 - 4.0 / 3.0], 1e-15);
}

fn formula<R: Number>(x: R, y: R) -> R {
    (x * y).erf().logaddexp(y.gelu()).softplus() * x.sigmoid() + y.clamp(x, 5.0).elu(x) + x.powi(3)
}

#[test]
fn it_is_a_number_of_the_rule_table() {
    let tape = Tape::new();
    let x = tape.var([0.4_f64, -0.7]);
    let y = formula(x.index_axis(0, 0).dynamic(), x.index_axis(0, 1).dynamic()).cast::<f64>();
    let (value, gradient) = active::gradient(|x| formula(x[0], x[1]), &[0.4, -0.7]);
    assert_eq!(value, y.item());
    assert_close(&gradient, &y.grad(x).to_vec(), 1e-15);

    let first = |x: &[Active]| formula(Dual::variable(x[0]), Dual::constant(x[1])).tangent();
    assert_close(&active::gradient(first, &[0.4, -0.7]).1, &y.hessian(x).to_vec()[..2], 1e-14);
}

fn slope(function: fn(Active) -> Active, x: f64) -> f64 {
    active::gradient(|x| function(x[0]), &[x]).1[0]
}

#[test]
fn ties_and_edges_follow_the_tensor_ops() {
    let gradient = |function: fn(&[Active]) -> Active| active::gradient(function, &[1.0, 1.0]).1;
    assert_eq!(gradient(|x| x[0].max(x[1])), [0.0, 1.0]);
    assert_eq!(gradient(|x| x[0].maximum(x[1])), [0.0, 1.0]);
    assert_eq!(gradient(|x| x[0].min(x[1])), [1.0, 0.0]);
    assert_eq!(gradient(|x| x[0].clamp(x[1], 2.0)), [1.0, 0.0]);
    assert_eq!(gradient(|x| x[0].max(f64::NAN) + Active::from(f64::NAN).min(x[1])), [1.0, 1.0]);
    assert_eq!(gradient(|x| (x[0] - 1.0).hypot(x[1] - 1.0)), [0.0, 0.0]);
    assert_eq!(gradient(|x| (x[0] - 1.0).powf(x[1])), [1.0, 0.0]);
    assert_eq!([slope(Active::abs, 0.0), slope(|x| x.powi(0), 0.0), slope(|x| x.powi(1), 0.0)], [0.0, 0.0, 1.0]);
    assert_eq!(slope(Active::sqrt, 0.0), f64::INFINITY);
}

#[test]
fn only_a_strong_zero_cancels_an_infinite_slope() {
    let strong: [fn(Active) -> Active; 9] = [
        |x| x.sqrt() * 0.0,
        |x| ((x + 2.0).powf(0.0) - 1.0).sqrt(),
        |x| (0.0 * x).sqrt(),
        |x| x.relu().sqrt(),
        |x| x.max(0.0).sqrt(),
        |x| x.sqrt() * (x - 1.0).relu(),
        |x| (x - 1000.0).exp().sqrt(),
        |x| x.sqrt().floor(),
        // What the result does not use.
        |x| std::hint::black_box([x.ln() * x.sqrt(), x * x])[1],
    ];
    assert_eq!(strong.map(|function| slope(function, 0.0)), [0.0; 9]);
    let weak: [fn(Active) -> Active; 5] =
        [|x| (x * x).sqrt(), |x| x.abs().sqrt(), |x| x.sqrt().cos(), |x| x.cbrt().powi(3), |x| x.sqrt() * x.sqrt()];
    assert!(weak.iter().all(|&function| slope(function, 0.0).is_nan()));
}

#[test]
fn an_infinite_entry_does_not_spoil_the_rest_of_a_jacobian() {
    for point in [&[0.0, 2.0][..], &[0.0, 2.0, 0.0, 0.0]] {
        let (_, jacobian) = active::jacobian(|x| [x[0].sqrt() + x[1], x[0] * x[1], 7.into()], point);
        assert_eq!(jacobian.column(0).to_vec(), [f64::INFINITY, 2.0, 0.0]);
        assert_eq!(jacobian.column(1).to_vec(), [1.0, 0.0, 0.0]);
    }
}

#[test]
fn a_cast_of_a_users_type_keeps_that_types_value() {
    use wengert::num_traits::{NumCast, ToPrimitive};
    struct Doubled(Active);
    impl ToPrimitive for Doubled {
        fn to_i64(&self) -> Option<i64> {
            None
        }
        fn to_u64(&self) -> Option<u64> {
            None
        }
        fn to_f64(&self) -> Option<f64> {
            Some(2.0 * self.0.to_f64()?)
        }
    }
    assert_eq!(<Active as NumCast>::from(Doubled(3.0.into())).unwrap(), 6.0);
}
