"""Fits the polynomials of the real kernels and writes src/num/real/coefficients.rs.

Each is a weighted minimax fit, by Remez exchange on a grid. Needs mpmath.

    python tools/fit_polynomials.py && cargo fmt
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mpmath as mp  # type: ignore[import-untyped]

mp.mp.dps = 60
Real = Any
GRID = 400
OUTPUT = Path(__file__).parent.parent / "src/num/real/coefficients.rs"


@dataclass
class Fit:
    """`weight` turns an error in `target` into the relative error of the kernel's result."""

    name: str
    doc: str
    target: Callable[[Real], Real]
    weight: Callable[[Real], Real]
    low: float
    high: tuple[float, float]  # for f32 and for f64
    terms: tuple[int, int, int]  # for fast math, f32 and f64; 0 where unused


def odd_fit(
    name: str, doc: str, f: Callable[[Real], Real], limit: float, terms: tuple[int, int, int]
) -> Fit:
    """Fits P in f(x) = x + x^3 P(x^2), for |x| up to `limit`."""
    return Fit(
        name,
        f"`({doc} x - x) / x³` in `x²`, for `|x| ≤ {limit}`.",
        lambda u: (f(mp.sqrt(u)) / mp.sqrt(u) - 1) / u,
        lambda u: u * mp.sqrt(u) / f(mp.sqrt(u)),
        0,
        (limit**2, limit**2),
        terms,
    )


def tail_argument(s: Real) -> Real:
    return 4 * s / (1 - s)


def scaled_tail(s: Real) -> Real:
    a = tail_argument(s)
    return mp.ncdf(-a) * mp.exp(a * a / 2)


FITS = [
    Fit(
        "EXP2",
        "`(2ʳ - 1) / r`, for `|r| ≤ ½`.",
        lambda r: (2**r - 1) / r,
        lambda r: abs(r) / 2**r,
        -0.5,
        (0.5, 0.5),
        (3, 5, 11),
    ),
    Fit(
        "EXP_M1",
        "`(eʳ - 1 - r) / r²`, for `|r| ≤ ½ ln 2`.",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / abs(mp.expm1(r)),
        -0.3467,
        (0.3467, 0.3467),
        (3, 5, 10),
    ),
    Fit(
        "LN_1P",
        "`(ln(1 + f) - f) / f²`, for `√½ ≤ 1 + f ≤ √2`.",
        lambda f: (mp.log1p(f) - f) / f**2,
        lambda f: f**2 / abs(mp.log1p(f)),
        -0.2929,
        (0.4143, 0.4143),
        (4, 8, 0),
    ),
    Fit(
        "ATANH",
        "`(2 atanh s - 2s - ⅔s³) / s⁵` in `s²`, for `|s| ≤ 3 - √8`.",
        lambda u: 2 * (mp.atanh(mp.sqrt(u)) / mp.sqrt(u) - 1 - u / 3) / u**2,
        lambda u: u**2 / 2,
        0,
        (0.02944, 0.02944),
        (0, 3, 7),
    ),
    Fit(
        "SOFTPLUS",
        "`(ln(1 + e) - e) / e²`, for `0 ≤ e ≤ 1`.",
        lambda e: (mp.log1p(e) - e) / e**2,
        lambda e: e**2 / mp.log1p(e),
        0,
        (1, 1),
        (4, 8, 0),
    ),
    odd_fit("SIN", "sin", mp.sin, 0.79, (0, 3, 6)),
    Fit(
        "COS",
        "`(cos x - 1) / x²` in `x²`, for `|x| ≤ 0.79`.",
        lambda u: (mp.cos(mp.sqrt(u)) - 1) / u,
        lambda u: u / mp.cos(mp.sqrt(u)),
        0,
        (0.79**2, 0.79**2),
        (0, 3, 7),
    ),
    odd_fit("TAN", "tan", mp.tan, 0.79, (0, 6, 14)),
    odd_fit("ASIN", "asin", mp.asin, 0.5, (0, 5, 12)),
    odd_fit("ATAN", "atan", mp.atan, 1, (0, 8, 20)),
    Fit(
        "ERF",
        "`ln(erfc x) / x`, from 0 to where `erf x` rounds to 1.",
        lambda x: mp.log(mp.erfc(x)) / x,
        lambda x: x * mp.erfc(x) / mp.erf(x),
        0,
        (4, 6),
        (4, 9, 23),
    ),
    Fit(
        "NORMAL_TAIL",
        "`(Φ(-a) exp(a²/2) - ½) / s` in `s = a / (a + 4)`. The error may grow as `1 + a²/2`.",
        lambda s: (scaled_tail(s) - 0.5) / s,
        lambda s: s / scaled_tail(s) / (1 + tail_argument(s) ** 2 / 2),
        0,
        (14 / 18, 39 / 43),
        (4, 8, 21),
    ),
]


def alternating_peaks(errors: list[Real], count: int) -> list[int]:
    """The index of the largest error in each run of one sign, less the smallest end runs."""
    peaks = [0]
    for i, error in enumerate(errors):
        if (error > 0) != (errors[peaks[-1]] > 0):
            peaks.append(i)
        elif abs(error) > abs(errors[peaks[-1]]):
            peaks[-1] = i
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def rounded(value: Real, single: bool) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0] if single else value)


def solve(fit: Fit, terms: int, single: bool) -> tuple[list[float], float]:
    """The coefficients, lowest first, and their worst weighted error once rounded."""
    low, high = mp.mpf(fit.low), mp.mpf(fit.high[0 if single else 1])
    xs = [low + (high - low) * mp.sin(mp.pi * (i + 0.5) / GRID / 2) ** 2 for i in range(GRID)]
    points = [(x, fit.target(x), fit.weight(x)) for x in xs]

    def errors(coefficients: list[Any]) -> list[Real]:
        return [(mp.polyval(coefficients[::-1], x) - y) * w for x, y, w in points]

    peaks = [int((i + 0.7) * GRID / (terms + 1)) for i in range(terms + 1)]
    for _ in range(30):
        chosen = [points[i] for i in peaks]
        rows = [
            [x**k for k in range(terms)] + [(-1) ** i / w] for i, (x, _, w) in enumerate(chosen)
        ]
        best = list(mp.lu_solve(rows, [y for _, y, _ in chosen]))[:terms]
        previous, peaks = peaks, alternating_peaks(errors(best), terms + 1)
        if peaks == previous:
            break
    coefficients = [rounded(c, single) for c in best]
    return coefficients, float(max(map(abs, errors(coefficients))))


def rust_source(script: str, module: str, fits: list[Fit]) -> list[str]:
    """The lines of a file that has these fits, and takes `Polynomial` from `module`."""
    lines = [
        f"//! Written by `tools/{script}`. A comment is the relative error of a fit.",
        '#![allow(clippy::approx_constant, reason = "a fitted coefficient is not that constant")]',
        "",
        f"use {module}::Polynomial;",
    ]
    for fit in fits:
        lines += ["", f"/// {fit.doc}", "#[rustfmt::skip]"]
        lines.append(f"pub const {fit.name}: Polynomial = Polynomial {{")
        for field, terms in zip(("fast", "single", "double"), fit.terms, strict=True):
            if not terms:
                lines.append(f"    {field}: &[],")
                continue
            coefficients, error = solve(fit, terms, single=field != "double")
            print(f"{fit.name:12} {field:7} {terms:3} terms, error {error:.1e}")
            words = [repr(c) if field == "double" else f"{c:.8e}" for c in coefficients]
            per_line = 4 if field == "double" else 6
            lines.append(f"    {field}: &[ // {error:.1e}")
            for i in range(0, terms, per_line):
                lines.append(" " * 8 + ", ".join(words[i : i + per_line]) + ",")
            lines.append("    ],")
        lines.append("};")
    return lines


def main() -> None:
    lines = rust_source("fit_polynomials.py", "super::polynomial", FITS)
    OUTPUT.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
