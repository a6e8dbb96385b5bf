//! nalgebra's matrices and decompositions on active scalars.

use wengert::active::{self, Active};
use wengert::nalgebra::{DMatrix, DVector, Matrix2, Matrix3, RealField, Rotation3, Vector3, convert};

use crate::{assert_close, differences, random_vector};

/// A sum in which each element has its own weight.
fn weighted<'a, T: RealField + Copy>(elements: impl IntoIterator<Item = &'a T>) -> T {
    elements.into_iter().zip(1..).fold(T::zero(), |sum, (&x, i)| sum + x * convert(f64::sin(i.into())))
}

fn square<T: RealField>(x: &[T]) -> DMatrix<T> {
    DMatrix::from_row_slice(4, 4, x)
}

fn definite<T: RealField>(x: &[T]) -> DMatrix<T> {
    square(x) * square(x).transpose() + DMatrix::identity(4, 4)
}

type Function<T> = fn(&[T]) -> T;

fn functions<T: RealField + Copy>() -> Vec<(&'static str, Function<T>)> {
    vec![
        ("determinant", |x| square(x).determinant() + Matrix3::from_row_slice(&x[..9]).determinant()),
        ("inverse", |x| weighted(&definite(x).try_inverse().unwrap())),
        ("lu", |x| weighted(&definite(x).lu().solve(&DVector::from_row_slice(&x[..4])).unwrap())),
        ("cholesky", |x| weighted(&definite(x).cholesky().unwrap().l())),
        ("qr", |x| weighted(&square(x).qr().q()) + weighted(&square(x).qr().r())),
        ("eigenvalues", |x| definite(x).symmetric_eigenvalues().map(T::ln).norm()),
        ("eigenvectors", |x| {
            let mut parts = definite(x).symmetric_eigen();
            parts.eigenvalues.apply(|value| *value = value.sqrt());
            weighted(&parts.recompose())
        }),
        ("singular values", |x| weighted(&square(x).singular_values())),
        ("small singular values", |x| weighted(&Matrix2::from_row_slice(&x[..4]).singular_values())),
        ("pseudo-inverse", |x| weighted(&DMatrix::from_row_slice(8, 2, x).pseudo_inverse(convert(1e-12)).unwrap())),
        ("exponential", |x| weighted(&square(x).exp())),
        ("rotation", |x| weighted(&(Rotation3::new(Vector3::from_row_slice(&x[..3])) * Vector3::repeat(x[3])))),
    ]
}

#[test]
fn gradients_through_decompositions_agree_with_differences() {
    let mut random = fastrand::Rng::with_seed(3);
    for ((name, plain), (_, recorded)) in functions::<f64>().into_iter().zip(functions::<Active>()) {
        println!("{name}");
        for _ in 0..5 {
            let point = random_vector(&mut random, 16);
            let (value, gradient) = active::gradient(recorded, &point);
            assert_close(&[value], &[plain(&point)], 1e-12);
            assert_close(&gradient, &differences(plain, &point), 1e-6);
        }
    }
}

#[test]
fn a_reflection_of_a_column_that_starts_with_zero_has_its_slopes() {
    let point = [0.0, 1.0, 2.0, 3.0];
    let (value, gradient) = active::gradient(|x| DMatrix::from_row_slice(2, 2, x).qr().r()[(0, 1)], &point);
    assert_close(&[value], &[3.0], 1e-15);
    assert_close(&gradient, &[0.5, 0.0, 0.0, 1.0], 1e-15);
}
