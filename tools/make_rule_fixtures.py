"""Writes the multiprecision reference values that tests/rules judges f64 and complex results by.

Needs mpmath and NumPy. For a longer sweep than the one that is checked in:

    python tools/make_rule_fixtures.py --scale 50 --seed 1 /tmp/fixtures
    WENGERT_FIXTURES=/tmp/fixtures cargo test --test rules multiprecision

A file is a run of sections, each a 16-byte name, a u32 count and that many records. A record is
the arguments, then the value and the pullback of 1 to each argument. Each of those results is its
nearest number, what that lacks in 1/128 ULP as an i8 for each part, and an f16 factor on the
error bound, which is NaN where the result is not judged. All is little-endian.
"""

import argparse
import contextlib
import math
import random
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mpmath as mp  # type: ignore[import-untyped]
import numpy as np

Number = Any
Function = Callable[..., Number]


@dataclass
class Format:
    name: str
    code: str
    digits: int
    max_exponent: int
    is_complex: bool
    points: int

    def nearest(self, x: Number) -> float:
        with np.errstate(over="ignore"):
            return float(np.dtype(self.code).type(float(x)))

    def is_normal(self, x: Number) -> bool:
        return bool(mp.ldexp(1, 2 - self.max_exponent) <= abs(x) < mp.ldexp(1, self.max_exponent))


FORMATS = [
    Format("f64", "d", 53, 1024, False, 224),
    Format("complex32", "f", 24, 128, True, 144),
    Format("complex64", "d", 53, 1024, True, 144),
]


class Row:
    """A function and its derivatives, which are pullbacks where it is not holomorphic."""

    def __init__(self, value: Function, *slopes: Function, flags: str = "") -> None:
        self.functions = [value, *slopes]
        self.flags = flags.split()


def sigmoid(x: Number) -> Number:
    return 1 / (1 + mp.exp(-x))


def softplus(x: Number) -> Number:
    return max(x, 0) + mp.log1p(mp.exp(-abs(x)))


def gate(x: Number) -> Number:
    return mp.sqrt(8 / mp.pi) * (x + mp.mpf("0.044715") * x**3)


def gelu_tanh_slope(x: Number) -> Number:
    steepness = mp.sqrt(8 / mp.pi) * (x + 3 * mp.mpf("0.044715") * x**3)
    return sigmoid(gate(x)) * (1 + steepness * sigmoid(-gate(x)))


def tanh(z: Number) -> Number:
    """Accurate in each part, which mpmath's is not."""
    x, y = 2 * mp.re(z), 2 * mp.im(z)
    return (mp.mpc(mp.sinh(x), mp.sin(y)) if y else mp.sinh(x)) / (mp.cosh(x) + mp.cos(y))


def tan(z: Number) -> Number:
    return -1j * tanh(1j * z) if mp.im(z) else mp.tan(z)


def erfc(x: Number) -> Number:
    return mp.erfc(max(min(x, 100), -100))


def cdf(x: Number) -> Number:
    return erfc(-x / mp.sqrt(2)) / 2


def length(a: Number, b: Number) -> Number:
    return mp.hypot(abs(a), abs(b))


def quotient(a: Number, b: Number) -> Number:
    with mp.workprec(2300):
        return mp.sign(a / b) * mp.floor(abs(a / b))


def remainder(a: Number, b: Number) -> Number:
    with mp.workprec(2300):
        return a - b * quotient(a, b)


# Flags: "real" and "complex" limit the types. "general" is not holomorphic. "cut" has a branch cut.
# "cond" widens the bound by the condition number. "y" takes its slopes from the value, so they are
# judged only where that is normal. A digit limits those two to one result, where 0 is the value.
ROWS = {
    "square": Row(lambda x: x * x, lambda x: 2 * x),
    "recip": Row(lambda x: 1 / x, lambda x: -1 / x**2),
    "sqrt": Row(mp.sqrt, lambda x: 1 / (2 * mp.sqrt(x)), flags="cut"),
    "rsqrt": Row(lambda x: 1 / mp.sqrt(x), lambda x: -1 / (2 * mp.sqrt(x) ** 3), flags="cut"),
    "cbrt": Row(
        lambda x: mp.sign(x) * mp.cbrt(abs(x)), lambda x: 1 / (3 * mp.cbrt(x * x)), flags="real"
    ),
    "exp": Row(mp.exp, mp.exp),
    "exp2": Row(
        lambda x: mp.exp(x * mp.ln2), lambda x: mp.exp(x * mp.ln2) * mp.ln2, flags="complex:cond y"
    ),
    "exp10": Row(
        lambda x: mp.exp(x * mp.ln10), lambda x: mp.exp(x * mp.ln10) * mp.ln10, flags="complex:cond"
    ),
    "expm1": Row(mp.expm1, mp.exp),
    "log": Row(mp.log, lambda x: 1 / x, flags="cut"),
    "log2": Row(lambda x: mp.log(x) / mp.ln2, lambda x: 1 / (x * mp.ln2), flags="cut"),
    "log10": Row(lambda x: mp.log(x) / mp.ln10, lambda x: 1 / (x * mp.ln10), flags="cut"),
    "log1p": Row(lambda x: mp.log(1 + x), lambda x: 1 / (1 + x), flags="cut"),
    "erf": Row(
        lambda x: mp.erf(max(min(x, 100), -100)),
        lambda x: 2 / mp.sqrt(mp.pi) * mp.exp(-x * x),
        flags="real cond1",
    ),
    "erfc": Row(erfc, lambda x: -2 / mp.sqrt(mp.pi) * mp.exp(-x * x), flags="real cond"),
    "sin": Row(mp.sin, mp.cos),
    "cos": Row(mp.cos, lambda x: -mp.sin(x)),
    "tan": Row(tan, lambda x: 1 / mp.cos(x) ** 2),
    "asin": Row(mp.asin, lambda x: 1 / mp.sqrt(1 - x * x), flags="cut"),
    "acos": Row(mp.acos, lambda x: -1 / mp.sqrt(1 - x * x), flags="cut"),
    "atan": Row(mp.atan, lambda x: 1 / (1 + x * x), flags="cut"),
    "sinh": Row(mp.sinh, mp.cosh),
    "cosh": Row(mp.cosh, mp.sinh),
    "tanh": Row(tanh, lambda x: 1 / mp.cosh(x) ** 2),
    "asinh": Row(mp.asinh, lambda x: 1 / mp.sqrt(1 + x * x), flags="cut"),
    "acosh": Row(mp.acosh, lambda x: 1 / (mp.sqrt(x - 1) * mp.sqrt(x + 1)), flags="cut"),
    "atanh": Row(mp.atanh, lambda x: 1 / (1 - x * x), flags="cut"),
    "abs": Row(abs, lambda z: z / abs(z), flags="complex general"),
    "abs2": Row(lambda z: abs(z) ** 2, lambda z: 2 * z, flags="complex general"),
    "angle": Row(mp.arg, lambda z: 1j * z / abs(z) ** 2, flags="complex general cut"),
    "sign": Row(
        lambda z: z / abs(z), lambda z: -1j * z * z.imag / abs(z) ** 3, flags="complex general"
    ),
    "sigmoid": Row(sigmoid, lambda x: sigmoid(x) * sigmoid(-x), flags="real cond0"),
    "log_sigmoid": Row(lambda x: -softplus(-x), lambda x: sigmoid(-x), flags="real cond"),
    "softplus": Row(softplus, sigmoid, flags="real cond"),
    "gelu": Row(lambda x: x * cdf(x), lambda x: cdf(x) + x * mp.npdf(x), flags="real cond"),
    "gelu_tanh": Row(lambda x: x * sigmoid(gate(x)), gelu_tanh_slope, flags="real cond"),
    "silu": Row(
        lambda x: x * sigmoid(x), lambda x: sigmoid(x) * (1 + x * sigmoid(-x)), flags="real cond"
    ),
    "mish": Row(
        lambda x: x * mp.tanh(softplus(x)),
        lambda x: mp.tanh(softplus(x)) + x * sigmoid(x) / mp.cosh(softplus(x)) ** 2,
        flags="real cond",
    ),
    "hard_sigmoid": Row(
        lambda x: min(max(x + 3, 0), 6) / mp.mpf(6),
        lambda x: (abs(x) < 3) / mp.mpf(6),
        flags="real",
    ),
    "hard_swish": Row(
        lambda x: x * min(max(x + 3, 0), 6) / 6,
        lambda x: (2 * x + 3) / 6 if abs(x) < 3 else int(x > 0),
        flags="real",
    ),
    "elu": Row(
        lambda x, a: x if x > 0 else a * mp.expm1(x),
        lambda x, a: 1 if x > 0 else a * mp.exp(x),
        lambda x, a: 0 if x > 0 else mp.expm1(x),
        flags="real",
    ),
    "mul": Row(lambda a, b: a * b, lambda a, b: b, lambda a, b: a, flags="complex"),
    "div": Row(lambda a, b: a / b, lambda a, b: 1 / b, lambda a, b: -a / b**2, flags="y2"),
    "pow": Row(
        lambda x, p: x**p,
        lambda x, p: p * x**p / x,
        lambda x, p: x**p * mp.log(x if isinstance(x, mp.mpc) else abs(x)),
        flags="cut complex:cond y2",
    ),
    "atan2": Row(
        mp.atan2, lambda a, b: b / (a * a + b * b), lambda a, b: -a / (a * a + b * b), flags="real"
    ),
    "hypot": Row(
        length,
        lambda a, b: a / length(a, b),
        lambda a, b: b / length(a, b),
        flags="general complex:y",
    ),
    "rem": Row(
        remainder,
        lambda a, b: 1 if remainder(a, b) else mp.nan,
        lambda a, b: -quotient(a, b) if remainder(a, b) else mp.nan,
        flags="real",
    ),
}


def real_point(rng: random.Random, form: Format) -> float:
    """Anywhere in the range, at everyday sizes, or near a zero, a pole, a seam or a threshold."""
    overflow = form.max_exponent * math.log(2)
    landmarks = [1, 1, 1, 0.5, 2, 3, 0.5**0.5, overflow, overflow / 2, overflow / math.log(10)]
    landmarks += [form.max_exponent, (2 * overflow) ** 0.5, overflow**0.5, 21.2]
    nudge = 1 + rng.uniform(-1, 1) * 2 ** -rng.uniform(3, form.digits)
    sizes = [
        2 ** rng.uniform(3 - form.max_exponent - form.digits, form.max_exponent - 1e-6),
        2 ** rng.uniform(-1, 1)
        * 2.0 ** rng.choice([form.max_exponent - 1, -form.max_exponent - 4]),
        2 ** rng.uniform(-40, 40),
        rng.uniform(0, 1),
        rng.uniform(0, 4),
        rng.uniform(0, 40),
        rng.choice(landmarks) * nudge,
        round(2 ** rng.uniform(0, 18)) * math.pi / 2 * rng.choice([1, nudge]),
    ]
    size = form.nearest(rng.choices(sizes, [4, 1, 3, 3, 4, 2, 5, 2])[0])
    return rng.choice([-1, 1]) * size if 0 < size < math.inf else real_point(rng, form)


def point(rng: random.Random, form: Format) -> list[float]:
    x, y = real_point(rng, form), real_point(rng, form)
    if not form.is_complex:
        return [x]
    turn, zero = rng.uniform(-math.pi, math.pi), rng.choice([0.0, -0.0])
    shapes = [[x, y], [x, zero], [math.cos(turn), math.sin(turn)], [x, x * math.sin(turn)]]
    parts = [form.nearest(part) for part in rng.choices(shapes, [6, 1, 1, 2])[0]]
    rng.shuffle(parts)
    return point(rng, form) if sorted(map(abs, parts)) == [0, 1] else parts


def arguments(rng: random.Random, form: Format, name: str) -> list[list[float]]:
    args = [point(rng, form) for _ in ROWS[name].functions[1:]]
    if name == "elu":
        args[1] = [rng.uniform(0.1, 1)]
    if name == "pow":  # so that most powers are within range
        log = max(abs(float(mp.log(abs(mp.mpc(*args[0])), 2))), form.is_complex, 1e-20)
        reach = rng.choice([4, 1.1 * form.max_exponent / log])
        args[1] = [form.nearest(rng.uniform(-reach, reach)) for _ in args[1]]
        if not form.is_complex and args[0][0] < 0:
            args[1] = [float(round(args[1][0]))]
    return args


def exact(parts: list[float], nudge: float) -> Number:
    """mpmath has no signed zero, so beside a cut a tiny number stands for one."""
    if len(parts) == 1:
        return mp.mpf(parts[0])
    tiny = mp.mpf(max(map(abs, parts))) * nudge
    return mp.mpc(*(part or tiny * math.copysign(1, part) for part in parts))


def condition(function: Function, args: list[Number]) -> Number:
    centre, step = function(*args), mp.ldexp(1, -60)
    nudged = ([x * (1 + step * (i == j)) for j, x in enumerate(args)] for i in range(len(args)))
    return sum(abs(function(*near) / centre - 1) for near in nudged) / step if centre else 0


def encode(form: Format, result: Number, factor: float) -> bytes:
    parts = [mp.re(result), mp.im(result)] if form.is_complex else [result]
    nearest = [form.nearest(part) for part in parts]
    lacking = []
    for part, near in zip(parts, nearest, strict=True):
        exponent = max(math.frexp(near)[1], 3 - form.max_exponent) - form.digits
        lacking.append(int(mp.ldexp(part - near, 7 - exponent)) if 0 < abs(near) < math.inf else 0)
    count = len(parts)
    return struct.pack(f"<{count}{form.code}{count}be", *nearest, *lacking, factor)


def record(form: Format, row: Row, floats: list[list[float]]) -> bytes | None:
    """None outside the real domain."""
    flags = {flag.removeprefix("complex:") if form.is_complex else flag for flag in row.flags}
    flat = [part for arg in floats for part in arg]
    mp.mp.prec = 800 + 3 * max(abs(math.frexp(part)[1]) for part in flat)
    if "real" in row.flags and not any("cond" in flag for flag in row.flags):
        mp.mp.prec = 200
    nudge = 1e-90 if "cut" in row.flags and 0 in flat else 0
    args = [exact(arg, nudge) for arg in floats]
    value = row.functions[0](*args)
    if not form.is_complex and mp.im(value):
        return None
    data = struct.pack(f"<{len(flat)}{form.code}", *flat)
    for index, function in enumerate(row.functions):
        result = mp.mpmathify(function(*args)) if index else value
        if nudge:  # a part that shrinks with the nudge is really 0
            nearer = function(*(exact(arg, nudge / 16) for arg in floats))
            parts = ((part(result), part(nearer)) for part in (mp.re, mp.im))
            result = mp.mpc(*(far * (abs(near) > abs(far) / 2) for far, near in parts))
            result = result if form.is_complex else result.real
        if index and "general" not in row.flags:
            result = mp.conj(result)
        factor = 1 + condition(function, args) if {"cond", f"cond{index}"} & flags else 1
        lost = index > 0 and {"y", f"y{index}"} & flags and not form.is_normal(value)
        unjudged = lost or (factor > 60000 and form.is_complex)
        data += encode(form, result, math.nan if unjudged else float(min(factor, 60000)))
    return data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).parent.parent / "tests/rules/fixtures"
    parser.add_argument("folder", type=Path, nargs="?", default=default)
    parser.add_argument("--scale", type=int, default=1, help="multiplies the number of points")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for form in FORMATS:
        sections = []
        for name, row in ROWS.items():
            if ("real" if form.is_complex else "complex") in row.flags:
                continue
            rng = random.Random(f"{options.seed} {form.name} {name}")
            records: list[bytes] = []
            while len(records) < form.points * options.scale:
                with contextlib.suppress(ZeroDivisionError):  # poles are tested by table
                    if data := record(form, row, arguments(rng, form, name)):
                        records.append(data)
            sections += [struct.pack("<16sI", name.encode(), len(records)), *records]
        (options.folder / f"{form.name}.bin").write_bytes(b"".join(sections))


if __name__ == "__main__":
    main()
