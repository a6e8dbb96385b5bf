"""Writes what the tests of the `gradcheck` program compare it with.

NumPy writes the `.npy` files. Python parses each formula, NumPy and SciPy give its value, and
five-point differences of that give its gradient. Run it from the repository's root.
"""

import functools
import itertools
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special  # type: ignore[import-untyped]

FOLDER = Path("tests/command_line/fixtures")
Array: TypeAlias = NDArray[Any]

INPUTS = {
    "p": "[0.3, 0.55, 0.8]",
    "x": "[-1.3, 0.4, 3.6]",
    "M": "[[0.5, -1.2, 0.7], [1.9, 0.25, -0.6]]",
    "z": "[0.5+0.75i, -1.25-0.5i, 0.25-1.5i]",
    "s": "1.5",
    "A": "[[2.5, -0.4, 0.7], [1.1, 1.5, 0.2], [-0.3, 0.6, 3.5]]",
}


def softplus(x: Array) -> Array:
    return np.logaddexp(0, x)


def cross_entropy(logits: Array, labels: list[int]) -> Any:
    return -special.log_softmax(logits, axis=-1)[range(len(labels)), labels].mean()


def hermitian(a: Array) -> Array:
    return (a + a.conj().T) / 2


def row(*parts: Array) -> Array:
    return np.concatenate([np.ravel(part) for part in parts])


SPECIAL = """gamma digamma polygamma gammainc gammaincc betainc erfinv erfcx ndtr log_ndtr ndtri
    xlogy sinc i0 i1 i0e i1e"""
DEFINITIONS: dict[str, Callable[..., Any]] = {
    "neg": np.negative,
    "recip": np.reciprocal,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "exp10": lambda x: 10**x,
    "sincos": lambda x: np.stack([np.sin(x), np.cos(x)]),
    "abs2": lambda x: np.abs(x) ** 2,
    "proj": lambda x: x,
    "powi": np.power,
    "rem": np.fmod,
    "mul0": np.multiply,
    "mul_add": lambda x, factor, term: x * factor + term,
    "complex": lambda real, imag: real + 1j * imag,
    "polar": lambda r, theta: r * np.exp(1j * theta),
    "clamp": np.clip,
    "add_n": lambda *terms: functools.reduce(np.add, terms),
    "mul_n": lambda factors: functools.reduce(np.multiply, factors),
    "sigmoid": special.expit,
    "log_sigmoid": special.log_expit,
    "softplus": softplus,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x, slope=0.01: np.where(x > 0, x, slope * x),
    "elu": lambda x, alpha=1: np.where(x > 0, x, alpha * np.expm1(x)),
    "gelu": lambda x: x * special.ndtr(x),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
    "silu": lambda x: x * special.expit(x),
    "swish": lambda x: x * special.expit(x),
    "mish": lambda x: x * np.tanh(softplus(x)),
    "hard_sigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "hard_swish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "softmax": lambda x, axis=None, scale=1: special.softmax(scale * x, axis=axis),
    "norm": np.linalg.norm,
    "cross_entropy": cross_entropy,
    "solve_triangular": lambda a, b, lower=1: linalg.solve_triangular(a, b, lower=lower),
    "cholesky": lambda a: np.linalg.cholesky(hermitian(a)),
    "cholesky_solve": lambda factor, b: linalg.cho_solve((factor, True), b),
    "lstsq": lambda a, b: np.linalg.lstsq(a, b)[0],
    "logabsdet": lambda a: np.linalg.slogdet(a)[1],
    "eigvalsh": lambda a: np.linalg.eigvalsh(hermitian(a)),
    "slogdet": lambda a: row(*np.linalg.slogdet(a)),
    "lu": lambda a: row(*linalg.lu(a)),
    "qr": lambda a: row(*np.linalg.qr(a)),
    "eigh": lambda a: row(*np.linalg.eigh(hermitian(a))),
    "svd": lambda a: row(*np.linalg.svd(a, full_matrices=False)),
    **{name: getattr(linalg, name) for name in ["solve", "inv", "pinv", "expm", "det", "svdvals"]},
    **{name: getattr(np.fft, name) for name in np.fft.__all__},
    "lgamma": special.gammaln,
    "lbeta": special.betaln,
    **{name: getattr(special, name) for name in ["erf", "erfc", "log_softmax", "logsumexp"]},
    **{name: getattr(special, name) for name in SPECIAL.split()},
}

HOLOMORPHIC = """neg square recip sqrt rsqrt exp exp2 exp10 expm1 log log2 log10 log1p sin cos
    sincos tan asin acos atan sinh cosh tanh asinh atanh proj"""
REAL = """cbrt erf erfc floor ceil round trunc sigmoid log_sigmoid softplus relu leaky_relu elu gelu
    gelu_tanh silu swish mish hard_sigmoid hard_swish"""
ALONG_AXES = "sum mean prod max min var std norm logsumexp softmax log_softmax cumsum cumprod"
OTHERS = """
    -s^2; s^-s; s^s^0.5; 2**-s**2; s - 2 - s*3; s / 2 / s^2; s / 2 * 3; --s + +s; -x[0]^2
    M @ x * 2; 2 * M @ x; M @ x / s; p @ x; x @ transpose(M); 1 + M @ z; .5e1*s + 1.*pi + 1E-1
    x^3; x^0 * x; x^-1; z^2; z^p; p^z; 2i * x; (1 - 2i) / z; x * [1, 2, 3]; (s + 1) * (s - 1)
    x * (x > p + 0.05); x * (x <= 1) + (x >= 0) * p; x * (x == x) + p * (x != 7); 1 * (s < 1 + 1)
    where(x > 0, x^2, p); where(x < 0, 1, z); where([1, 0, 2], x, M); acosh(p + 1); acosh(z)
    pow(p, x); powi(x, -3); atan2(x, p); hypot(x, M); rem(x, p + 0.03); maximum(x, M); mul0(x, z)
    minimum(x, p); complex(x, p)^2; polar(p, x); clamp(x, -1, s); leaky_relu(x, 0.2)
    elu(x, alpha=s); add_n(x, M, s); mul_n([x, p, z]); softmax(M, axis=1, scale=2)[:, 0]
    sum(M^2, 0); mean(M, axis=(0, 1)); var(z); norm(z); max(M, axis=None); cross_entropy(M, [2, 0])
    M[1]; M[-1, -2]; M[0, 1::2]; M[:, ::-1][0]; M[..., 0]; M[None, :, None, 1:]; x[:, None] * p
    reshape(M, [3, 2])[0]; reshape(M, (-1,))[4]; transpose(reshape(M, [1, 2, 3]))[2]
    concat([x, z]); concat([M, M^2], axis=-1); take(M, [0, 2, 0], axis=1); take(M, [5, -2])
    mul_add(x, M, s); mul_add(z, x, p); roll(M, 1, axis=1)[0]; roll(M, -2)[1]
    take(x, [[0, 1], [1, -1]], axis=0); take(M, 1, axis=0)
    lgamma(x) + gamma(x) * digamma(x); polygamma(2, p); lbeta(p, s); erfinv(p) * ndtri(p)
    gammainc(s, p) + 2 * gammaincc(p, s); betainc(s, 3 * p, p); erfcx(x) + ndtr(x) * log_ndtr(x)
    xlogy(x, p) + sinc(x); i0(x) + 2 * i1(x) + 3 * i0e(x) + 4 * i1e(x)
"""
# By the feature that they need.
OPTIONAL = {
    "linalg": """
        solve(A, x); solve(A + z, transpose(M)); solve_triangular(A, x); cholesky(A); inv(A); det(A)
        solve_triangular(A, z, lower=0); cholesky_solve(A, x); lstsq(M, x[:2]); pinv(M); expm(A)
        logabsdet(A * z); eigvalsh(A)^2; svdvals(M); slogdet(A * z); lu(M); abs(qr(M)); abs(eigh(A))
        abs(svd(M))
    """,
    "fft": """
        fft(z); ifft(M, 3, axis=0); rfft(x, 4)^2; irfft(z); irfft(z, 5)^2; fftn(M)^2; ifftn(M, [4])
        rfftn(M, axes=[1, 0])^2; irfftn(M * z, [2, 5])^2
    """,
}


def listed(text: str) -> list[str]:
    return [formula.strip() for formula in re.split(r"[;\n]", text.strip())]


def formulas() -> list[str]:
    calls = [f"{name}({x})" for name in HOLOMORPHIC.split() for x in "pz"]
    calls += [f"{name}(x)" for name in REAL.split()]
    parts = ["abs", "abs2", "angle", "sign", "conj", "real", "imag"]
    calls += [f"{name}({x})" for name in parts for x in "xz"]
    axes = ["", ", axis=0", ", axis=-1"]
    calls += [f"{name}(M{axis})^2" for name in ALONG_AXES.split() for axis in axes]
    return calls + listed(OTHERS)


def evaluate(text: str, inputs: dict[str, Array]) -> Array:
    python = re.sub(r"(\d)i\b", r"\1j", text).replace("^", "**")
    return np.asarray(eval(python, {**vars(np), **DEFINITIONS, **inputs})) * 1.0


def gradient(formula: str, inputs: dict[str, Array], name: str) -> Array:
    """Of Re(sum(formula)), as dL/dre + i dL/dim."""
    point, step = inputs[name], 2.0**-12
    slopes = np.zeros_like(point)
    units = [1, 1j] if np.iscomplexobj(point) else [1]
    for index, unit in itertools.product(np.ndindex(point.shape), units):
        for offset, weight in [(-2, 1), (-1, -8), (1, 8), (2, -1)]:
            moved = np.array(point)
            moved[index] += offset * step * unit
            loss = evaluate(formula, {**inputs, name: moved}).sum().real
            slopes[index] += unit * weight * loss / (12 * step)
    return slopes


def encode(array: Array) -> dict[str, Any]:
    parts = {"re": array.real, "im": array.imag} if np.iscomplexobj(array) else {"re": array}
    digits = {key: [float(f"{x:.10g}") for x in np.ravel(part)] for key, part in parts.items()}
    return {"shape": np.shape(array), **digits}


def case(formula: str) -> dict[str, Any]:
    texts = {name: text for name, text in INPUTS.items() if re.search(rf"\b{name}\b", formula)}
    inputs = {name: np.asarray(evaluate(text, {})) for name, text in texts.items()}
    return {
        "formula": formula,
        "at": [f"{name}={text}" for name, text in texts.items()],
        "value": encode(evaluate(formula, inputs)),
        "grad": {name: encode(gradient(formula, inputs, name)) for name in inputs},
    }


def write_arrays() -> None:
    counts = np.arange(6).reshape(2, 3)
    for code in ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]:
        np.save(FOLDER / "types" / f"{code}.npy", counts.astype(code))
    arrays: dict[str, Any] = {
        "big_endian": counts.astype(">f4"),
        "bool": counts > 2,
        "c8": (counts - 0.5j).astype("c8"),
        "c16": counts - 0.5j,
        "fortran": np.asfortranarray(np.arange(12.0).reshape(2, 3, 2)),
        "scalar": np.int8(-7),
        "empty": np.zeros((0, 3)),
        "text": np.array(["a"]),
        "record": np.zeros(2, dtype=[("a", "f4")]),
    }
    for name, array in arrays.items():
        np.save(FOLDER / f"{name}.npy", array)
    with (FOLDER / "version2.npy").open("wb") as file:
        np.lib.format.write_array(file, counts, version=(2, 0))


def main() -> None:
    write_arrays()
    cases = [case(formula) for formula in formulas()]
    for feature, text in OPTIONAL.items():
        cases += [case(formula) | {"feature": feature} for formula in listed(text)]
    lines = [json.dumps(each, separators=(",", ":")) for each in cases]
    (FOLDER / "formulas.jsonl").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
