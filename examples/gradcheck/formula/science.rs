//! The functions of linear algebra and the Fourier transforms, which need the library's features.

use super::Evaluated;
use super::call::Call;
use crate::error::Mistake;

/// The names and parameters of the functions that [`of_matrices`] evaluates.
pub const MATRICES: [(&str, &str); 17] = [
    ("solve", "a, b"),
    ("solve_triangular", "a, b, lower=1"),
    ("cholesky_solve", "l, b"),
    ("lstsq", "a, b"),
    ("cholesky", "a"),
    ("inv", "a"),
    ("pinv", "a"),
    ("expm", "a"),
    ("det", "a"),
    ("logabsdet", "a"),
    ("eigvalsh", "a"),
    ("svdvals", "a"),
    ("slogdet", "a"),
    ("lu", "a"),
    ("qr", "a"),
    ("eigh", "a"),
    ("svd", "a"),
];

/// The same for [`transformed`].
pub const TRANSFORMS: [(&str, &str); 8] = [
    ("fft", "x, n=None, axis=-1"),
    ("ifft", "x, n=None, axis=-1"),
    ("rfft", "x, n=None, axis=-1"),
    ("irfft", "x, n=None, axis=-1"),
    ("fftn", "x, s=None, axes=None"),
    ("ifftn", "x, s=None, axes=None"),
    ("rfftn", "x, s=None, axes=None"),
    ("irfftn", "x, s=None, axes=None"),
];

#[cfg(not(all(feature = "linalg", feature = "fft")))]
fn missing<'t>(call: &Call<'_, 't>, feature: &str) -> Evaluated<'t> {
    Err(Mistake::new(call.span, format!("`{}` needs this program to be built with `--features {feature}`", call.name)))
}

#[cfg(not(feature = "linalg"))]
pub fn of_matrices<'t>(call: &Call<'_, 't>) -> Evaluated<'t> {
    missing(call, "linalg")
}

#[cfg(feature = "linalg")]
pub fn of_matrices<'t>(call: &Call<'_, 't>) -> Evaluated<'t> {
    use wengert::{Triangle, concat};

    use super::{Tensor, extent};

    /// About how many matrices a decomposition and its pullback make.
    const TEMPORARIES: usize = 8;
    let a = call.x()?;
    let (batch, sides) = a.shape().split_at(a.ndim().saturating_sub(2));
    let permutation = if call.name == "lu" { sides.first().map_or(0, |&m| extent(&[extent(batch), m, m])) } else { 0 };
    call.scope.spend(call.span, extent(a.shape()).max(permutation).saturating_mul(TEMPORARIES))?;
    let b = || {
        let [b] = call.operands(1)?;
        // A solution is as large as a product with the transpose, and a gradient has a matrix for each.
        let (own, columns) = b.shape().split_at(b.ndim().saturating_sub(2));
        let count = super::evaluate::broadcast_extent(&[batch, own]);
        let largest = extent(sides).max(extent(&[sides.last().copied().unwrap_or(1), *columns.get(1).unwrap_or(&1)]));
        call.scope.spend(call.span, count.saturating_mul(largest.max(extent(columns)))).map(|()| b)
    };
    // Several results lie one after another along the last axis.
    let joined = |parts: &[Tensor<'t>]| {
        let row = |y: &Tensor<'t>| y.reshape([batch, &[y.shape()[batch.len()..].iter().product()]].concat());
        concat(&parts.iter().map(row).collect::<Vec<_>>(), -1)
    };
    Ok(match call.name {
        "solve" => a.solve(b()?),
        "solve_triangular" => {
            a.solve_triangular(b()?, if call.real(2)? == Some(0.0) { Triangle::Upper } else { Triangle::Lower })
        }
        "cholesky_solve" => a.cholesky_solve(b()?),
        "lstsq" => a.lstsq(b()?),
        "cholesky" => a.cholesky(),
        "inv" => a.inv(),
        "pinv" => a.pinv(),
        "expm" => a.expm(),
        "det" => a.det(),
        "logabsdet" => a.slogdet().1,
        "eigvalsh" => a.eigvalsh(),
        "svdvals" => a.svdvals(),
        "slogdet" => joined(&<[_; 2]>::from(a.slogdet())),
        "lu" => joined(&<[_; 3]>::from(a.lu())),
        "qr" => joined(&<[_; 2]>::from(a.qr())),
        "eigh" => joined(&<[_; 2]>::from(a.eigh())),
        "svd" => joined(&<[_; 3]>::from(a.svd())),
        other => unreachable!("{other} is not a function of matrices"),
    })
}

#[cfg(not(feature = "fft"))]
pub fn transformed<'t>(call: &Call<'_, 't>) -> Evaluated<'t> {
    missing(call, "fft")
}

#[cfg(feature = "fft")]
pub fn transformed<'t>(call: &Call<'_, 't>) -> Evaluated<'t> {
    let (x, norm) = (call.x()?, wengert::FftNorm::Backward);
    let length = |len: isize| usize::try_from(len).map_err(|_| Mistake::new(call.span, "a length cannot be negative"));
    let lengths = call.wholes(1)?.map(|all| all.into_iter().map(length).collect::<Result<Vec<_>, _>>()).transpose()?;
    let count = if call.name.ends_with('n') { lengths.as_ref().map_or(x.ndim(), Vec::len) } else { 1 };
    let axes = call.wholes(2)?.unwrap_or_else(|| (-(count as isize)..0).collect());
    let (lengths, axes, mut shape) = (lengths.as_deref(), &axes[..], x.shape().to_vec());
    for (&axis, &len) in axes.iter().zip(lengths.unwrap_or_default()) {
        shape[axis.rem_euclid(x.ndim().max(1) as isize) as usize] = x.len_of(axis).max(len);
    }
    // A plan and its working memory take several times the room of a signal.
    call.scope.spend(call.span, super::extent(&shape).saturating_mul(8 + axes.len()))?;
    Ok(match (call.name, lengths, axes) {
        ("fftn", ..) => x.fftn(lengths, axes, norm),
        ("ifftn", ..) => x.ifftn(lengths, axes, norm),
        ("rfftn", ..) => x.rfftn(lengths, axes, norm),
        ("irfftn", ..) => x.irfftn(lengths, axes, norm),
        (name, None | Some([_]), &[axis]) => match (name, lengths.map(|lengths| lengths[0])) {
            ("fft", n) => x.fft(n, axis, norm),
            ("ifft", n) => x.ifft(n, axis, norm),
            ("rfft", n) => x.rfft(n, axis, norm),
            (_, n) => x.irfft(n, axis, norm),
        },
        (name, ..) => return Err(Mistake::new(call.span, format!("for several lengths or axes, call `{name}n`"))),
    })
}
