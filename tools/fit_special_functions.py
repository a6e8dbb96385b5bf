"""Fits the polynomials of the special functions and writes src/num/special/coefficients.rs.

Most are in `t = (x - c) / (x + c)`, which folds all `x >= 0` into [-1, 1]. Needs mpmath.

    python tools/fit_special_functions.py && cargo fmt
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import mpmath as mp  # type: ignore[import-untyped]

from fit_polynomials import Fit, Real, rust_source

OUTPUT = Path(__file__).parent.parent / "src/num/special/coefficients.rs"
Function = Callable[[Real], Real]
ROOT = mp.findroot(mp.digamma, 1.5)


def relative(
    name: str, doc: str, f: Function, terms: tuple[int, int], low: float = -1, high: float = 1
) -> Fit:
    f = cache(f)
    return Fit(name, doc, f, lambda t: 1 / abs(f(t)), low, (high, high), (0, *terms))


def beyond_one(name: str, doc: str, f: Function, s: Function, terms: tuple[int, int]) -> Fit:
    """Fits P in f(t) = 1 + s(t) P(t), which is exactly 1 where s is 0."""
    f = cache(f)
    return Fit(
        name, doc, lambda t: (f(t) - 1) / s(t), lambda t: s(t) / f(t), -1, (1, 1), (0, *terms)
    )


def folded(f: Function, centre: float) -> Function:
    return lambda t: f(centre * (1 + t) / (1 - t))


def erfcx(x: Real) -> Real:
    return mp.erfc(x) * mp.exp(x * x)


def inverse_erf(w: Real) -> tuple[Real, Real]:
    """The x at which -ln(1 - x^2) is w, and its erfinv."""
    x = mp.sqrt(-mp.expm1(-w))
    tail = -w - mp.log1p(x)
    return x, mp.findroot(lambda y: mp.log(mp.erfc(y)) - tail, 0.9 * mp.sqrt(w))


def inverse_erf_over_x(w: Real) -> Real:
    x, y = inverse_erf(w)
    return y / x


def inverse_erf_over_root(root: Real) -> Real:
    return inverse_erf(root**2)[1] / root


def binet(w: Real) -> Real:
    return mp.loggamma(w) - (w - 0.5) * mp.log(w) + w - mp.log(2 * mp.pi) / 2


def bessel_gap(x: Real) -> Real:
    return (mp.besseli(0, x) - mp.besseli(1, x)) * mp.exp(-x) * (1 + 4 * x) * mp.sqrt(1 + x / 6)


def bessel_one(x: Real) -> Real:
    return 2 * mp.besseli(1, x) / x * mp.exp(-x) * (1 + x) * mp.sqrt(1 + x / 6)


def bessel_fits(name: str, text: str, f: Function, terms: list[tuple[int, int]]) -> list[Fit]:
    g = folded(f, 6)
    return [
        beyond_one(
            f"{name}_NEAR",
            f"`({text} - 1) / s` in `4s - 1`, for `s = x / (x + 6) ≤ ½`.",
            lambda u: g((u - 1) / 2),
            lambda u: (u + 1) / 4,
            terms[0],
        ),
        relative(
            f"{name}_FAR", f"`{text}` in `4s - 3`, for `s ≥ ½`.", lambda u: g((u + 1) / 2), terms[1]
        ),
    ]


FITS = [
    Fit(
        "SINC",
        "`(sinc x - 1) / x²` in `x²`, for `|x| ≤ ½`.",
        lambda u: (mp.sincpi(mp.sqrt(u)) - 1) / u,
        lambda u: u / mp.sincpi(mp.sqrt(u)),
        0,
        (0.25, 0.25),
        (0, 4, 8),
    ),
    relative(
        "SINC_SLOPE",
        "`sinc' x / x` in `x²`, for `|x| ≤ ½`.",
        lambda u: (mp.cospi(mp.sqrt(u)) - mp.sincpi(mp.sqrt(u))) / u,
        (5, 9),
        0,
        0.25,
    ),
    relative(
        "LN_GAMMA",
        "`ln Γ(2 + t) / t`, for `|t| ≤ ½`.",
        lambda t: mp.loggamma(2 + t) / t,
        (9, 18),
        -0.5,
        0.5,
    ),
    relative(
        "BINET",
        "`w (ln Γ(w) - (w - ½) ln w + w - ½ ln 2π)`, with `w - 1` folded at 1.5.",
        folded(lambda x: (1 + x) * binet(1 + x), 1.5),
        (8, 21),
    ),
    relative(
        "DIGAMMA_LAG",
        "`w (ln w - ψ(w))`, with `w - 1` folded at 1.5.",
        folded(lambda x: (1 + x) * (mp.log1p(x) - mp.digamma(1 + x)), 1.5),
        (9, 21),
    ),
    relative(
        "DIGAMMA",
        "`(ψ(x) - ln((x + 1) / (r + 1))) x / (x - r)`, where `ψ(r) = 0`, with `x` folded at 1.5.",
        folded(lambda x: (mp.digamma(x) - mp.log((x + 1) / (ROOT + 1))) * x / (x - ROOT), 1.5),
        (8, 19),
    ),
    relative(
        "TRIGAMMA",
        "`w ψ'(w)`, with `w - 1` folded at 1.5.",
        folded(lambda x: (1 + x) * mp.psi(1, 1 + x), 1.5),
        (9, 21),
    ),
    beyond_one(
        "ERFCX",
        "`((1 + 2x) erfcx x - 1) / s` in `2s - 1`, for `s = x / (x + 3)`.",
        folded(lambda x: (1 + 2 * x) * erfcx(x), 3),
        lambda t: (t + 1) / 2,
        (11, 25),
    ),
    relative(
        "ERFCX_SLOPE",
        "`(1 + x)² erfcx' x`, with `x` folded at 3.",
        folded(lambda x: (1 + x) ** 2 * (2 * x * erfcx(x) - 2 / mp.sqrt(mp.pi)), 3),
        (13, 27),
    ),
    relative(
        "ERFINV_NEAR",
        "`erfinv x / x` in `w/3 - 1`, for `w = -ln(1 - x²) ≤ 6`.",
        lambda t: inverse_erf_over_x(3 + 3 * t),
        (11, 24),
    ),
    relative(
        "ERFINV_MIDDLE",
        "`erfinv x / √w` in `√w - 4`, for `6 ≤ w ≤ 30.25`.",
        lambda t: inverse_erf_over_root(4 + t),
        (9, 25),
        -1.56,
        1.5,
    ),
    relative(
        "ERFINV_FAR",
        "`erfinv x / √w` in `8.5 / ⁴√w - 2.625`, for `30.25 ≤ w ≤ 746`.",
        lambda t: inverse_erf_over_root((8.5 / (t + 2.625)) ** 2),
        (7, 19),
    ),
    *bessel_fits(
        "BESSEL_GAP", "(i0e x - i1e x) (1 + 4x) √(1 + x/6)", bessel_gap, [(13, 25), (13, 33)]
    ),
    *bessel_fits("BESSEL_ONE", "2 i1e x (1 + 1/x) √(1 + x/6)", bessel_one, [(11, 22), (11, 28)]),
    relative(
        "EXP_EXCESS",
        "`(eˢ - 1 - s) / s²`, for `|s| ≤ ½`.",
        lambda s: (mp.expm1(s) - s) / s**2,
        (6, 12),
        -0.5,
        0.5,
    ),
    relative(
        "ATANH_EXCESS",
        "`2 (atanh u - u) / u³` in `u²`, for `|u| ≤ ½`.",
        lambda v: 2 * (mp.atanh(mp.sqrt(v)) / mp.sqrt(v) - 1) / v,
        (6, 14),
        0,
        0.25,
    ),
]


def gauss_legendre(name: str, count: int) -> list[str]:
    lines = [
        "",
        f"/// The nodes and weights of Gauss and Legendre's rule of {count} points, from 0 to 1.",
    ]
    lines += ["#[rustfmt::skip]", f"pub const {name}: &[[f64; 2]] = &["]
    pairs = []
    for i in range(count):
        x = -mp.cospi((i + 0.75) / (count + 0.5))
        for _ in range(6):
            slope = count * (x * mp.legendre(count, x) - mp.legendre(count - 1, x)) / (x * x - 1)
            x -= mp.legendre(count, x) / slope
        pairs.append(f"[{float((x + 1) / 2)!r}, {float(1 / ((1 - x * x) * slope**2))!r}],")
    return lines + ["    " + " ".join(pairs[i : i + 2]) for i in range(0, count, 2)] + ["];"]


def main() -> None:
    lines = rust_source("fit_special_functions.py", "crate::num::real::polynomial", FITS)
    lines += gauss_legendre("NODES_SINGLE", 16) + gauss_legendre("NODES_DOUBLE", 36)
    OUTPUT.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
