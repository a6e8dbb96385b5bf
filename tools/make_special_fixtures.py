"""Writes the values and derivatives of the special functions that tests/rules/special.rs expects.

Each function has a table with a row for each point: the arguments, and then each derivative up to
some order beside its condition number. Derivatives are differences of mpmath's values at hundreds
of digits. Every other point is an `f32`. Away from moderate sizes, orders above the first are NaN.

    python tools/make_special_fixtures.py [--scale 10 --seed 1 FILE]
"""

import argparse
import itertools
import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import mpmath as mp  # type: ignore[import-untyped]
import numpy as np
from safetensors.numpy import save

OUTPUT = Path(__file__).parent.parent / "tests/rules/fixtures/special.safetensors"
Real = Any
Orders = tuple[int, ...]
STEP_DIGITS = 24


def power(low: float, high: float) -> float:
    return float(10 ** random.uniform(low, high))


def either_sign(x: float) -> float:
    return random.choice([x, -x])


def beside(*landmarks: float) -> float:
    return random.choice(landmarks) * (1 + either_sign(power(-7, -1)))


def size(*landmarks: float) -> float:
    """At everyday sizes, anywhere in the range, or near a zero or a seam."""
    everyday = [random.uniform(0, limit) for limit in (1, 3, 3, 10, 40)]
    anywhere = power(-300, 300) if random.random() < 0.25 else power(-37, 37)
    return random.choice([*everyday, power(-3, 3), anywhere, beside(*landmarks)])


def around_poles() -> float:
    negative = [-random.uniform(0, 6), -random.uniform(0, 175), -power(-30, 0)]
    negative += [beside(-0.5, -1, -2, -2.457, -2.7477, -3, -17, -34, -0.50408, -1.5735)]
    positive = [size(0.5, 1, 1.4616, 1.5, 2, 6.5, 23.5, 35, 171), random.uniform(20, 172)]
    return random.choice([*negative, *positive, *[size(1, 2) for _ in range(3)]])


def probability() -> float:
    tails = [power(-300, 0), power(-37, 0), power(-4, 0), 1 - power(-15, 0), 1 - power(-6, 0)]
    return random.choice([random.random(), random.random(), beside(0.5), *tails])


def shape() -> float:
    sizes = [power(-25, -2), power(-2, 0), power(1, 3), power(2, 6), float(random.randint(1, 6))]
    return random.choice([*sizes, random.uniform(0, 5), random.uniform(0, 30), beside(1.5, 4)])


def near_the_mean(mean: float, deviation: float) -> float:
    return mean + deviation * random.gauss(0, 1) * random.choice([0.05, 1, 1, 4, 15])


def gamma_point() -> list[float]:
    a = shape()
    x = [near_the_mean(a, a**0.5), a * power(-1, 1), power(-40, 0), power(-1, 2.8), beside(1.5)]
    return [a, abs(random.choice([*x, x[0]]))]


def beta_point() -> list[float]:
    a, b = shape(), random.choice([shape(), shape(), shape(), power(6, 25)])
    centre = near_the_mean(a / (a + b), (a * b / (a + b + 1)) ** 0.5 / (a + b))
    x = random.choice([centre, centre, probability(), random.random(), power(-1, 2) / b])
    return [a, b, x] if random.random() < 0.7 else [b, a, 1 - x]


def lbeta_point() -> list[float]:
    return [random.choice([size(1, 2), size(1, 2), around_poles()]) for _ in range(2)]


def erfcx(x: Real) -> Real:
    if x > 1e4:
        return mp.hyp2f0(1, 0.5, -1 / x**2) / (x * mp.sqrt(mp.pi))
    return mp.erfc(x) * mp.exp(x * x)


def log_ndtr(x: Real) -> Real:
    if x < 0:
        return mp.log(erfcx(-x / mp.sqrt(2)) / 2) - x * x / 2
    return mp.log1p(-mp.ncdf(-x))


def ndtri(p: Real) -> Real:
    if p > 0.5:
        return -ndtri(1 - p)
    if p > 0.01:
        return mp.erfinv(2 * p - 1) * mp.sqrt(2)
    y = -mp.sqrt(-2 * mp.log(p))
    # Each of Newton's steps doubles the digits.
    for halvings in [5] * 8 + [4, 3, 2, 1, 0, 0]:
        with mp.workdps(20 + (mp.mp.dps >> halvings)):
            tail = mp.ncdf(y)
            y -= mp.log(tail / p) * tail / mp.npdf(y)
    return y


def lgamma(x: Real) -> Real:
    return mp.loggamma(x).real


def lbeta(a: Real, b: Real) -> Real:
    return lgamma(a) + lgamma(b) - lgamma(a + b)


def ln_front(*point: Real) -> Real:
    """About the logarithm of the smaller tail."""
    if len(point) == 2:
        a, x = point
        return a * mp.log(x) - x - lgamma(a)
    a, b, x = point
    return a * mp.log(x) + b * mp.log1p(-x) - lbeta(a, b)


def gammainc(a: Real, x: Real) -> Real:
    return mp.exp(ln_front(a, x)) / a * mp.hyp1f1(1, a + 1, x, force_series=True, maxterms=10**7)


def betainc(a: Real, b: Real, x: Real) -> Real:
    if x > 0.5:
        return 1 - betainc(b, a, 1 - x)
    return mp.exp(ln_front(a, b, x)) / a * mp.hyp2f1(a + b, 1, a + 1, x, maxterms=10**7)


def tail_digits(*point: float) -> float:
    """Those that a tail loses when it is taken from 1."""
    if min(point) <= 0 or (len(point) == 3 and point[2] >= 1):
        return math.inf
    return float(abs(ln_front(*map(mp.mpf, point)))) / 2.3 + 10


@dataclass
class Function:
    """It has either a `value`, or a `derivative` of any orders."""

    point: Callable[[], list[float]]
    value: Callable[..., Real] = lambda *_: mp.nan
    order: int = 4
    count: int = 160
    # The digits that `value` loses. A point is left out if they are more than 330.
    lost: Callable[..., float] = lambda *_: 0
    derivative: Callable[..., Real] | None = None


def signed(*landmarks: float, limit: float = math.inf) -> Callable[[], list[float]]:
    def point() -> list[float]:
        x = (
            random.uniform(0, limit)
            if limit < math.inf and random.random() < 0.2
            else size(*landmarks)
        )
        return [either_sign(x)] if x < limit else point()

    return point


def bessel(order: int, scaled: bool) -> Function:
    def value(x: Real) -> Real:
        return mp.besseli(order, x) * (mp.exp(-abs(x)) if scaled else 1)

    return Function(signed(1.545, 2, 6, 91, limit=math.inf if scaled else 714), value)


def gamma_family(n: int) -> Function:
    def derivative(orders: Orders, x: Real) -> Real:
        return mp.psi(n + orders[0], x) if n + orders[0] >= 0 else lgamma(x)

    return Function(lambda: [around_poles()], derivative=derivative)


def polygamma(orders: Orders, n: Real, x: Real) -> Real:
    if orders[0]:
        return mp.nan
    # Euler and Maclaurin's formula in mpmath stops at an absolute error.
    n = int(n) + orders[1]
    with mp.extradps(min(330, int(n * math.log10(1 + abs(x))))):
        return mp.psi(n, x)


def xlogy(orders: Orders, x: Real, y: Real) -> Real:
    by_x, by_y = orders
    log = mp.log(y) if by_y == 0 else -mp.factorial(by_y - 1) / (-y) ** by_y
    return [x, 1, 0][min(by_x, 2)] * log


FUNCTIONS = {
    "lgamma": gamma_family(-1),
    "digamma": gamma_family(0),
    "gamma": Function(lambda: [around_poles()], mp.gamma, lost=lambda x: max(x - 171, 0) * 500),
    "polygamma": Function(
        lambda: [random.choice([1, 2, 2, 3, 4, 7, 12, random.randint(0, 118)]), around_poles()],
        order=1,
        derivative=polygamma,
    ),
    "lbeta": Function(lbeta_point, lbeta, order=3),
    "erfinv": Function(
        lambda: [either_sign(probability())], lambda x: ndtri((x + 1) / 2) / mp.sqrt(2)
    ),
    "erfcx": Function(signed(0.7, 1, 9.3, 26.5), erfcx, lost=lambda x: max(-x - 26.7, 0) * 5000),
    "ndtr": Function(signed(12.9, 37.5, limit=39), mp.ncdf, lost=lambda x: max(x, 0) ** 2 / 4.6),
    "log_ndtr": Function(signed(0.5, 15, 100), log_ndtr, lost=lambda x: max(x - 38, 0) * 500),
    "ndtri": Function(lambda: [probability()], ndtri),
    "xlogy": Function(lambda: [either_sign(size(1)), size(1)], order=2, count=60, derivative=xlogy),
    "sinc": Function(signed(0.5, 1, 1.4303, 2, 100, limit=1e6), mp.sincpi),
    "i0": bessel(0, scaled=False),
    "i1": bessel(1, scaled=False),
    "i0e": bessel(0, scaled=True),
    "i1e": bessel(1, scaled=True),
    "gammainc": Function(gamma_point, gammainc, 3, lost=tail_digits),
    "gammaincc": Function(gamma_point, lambda a, x: 1 - gammainc(a, x), 1, lost=tail_digits),
    "betainc": Function(beta_point, betainc, 3, 200, lost=tail_digits),
}


def table_row(function: Function, point: list[float]) -> list[float]:
    decades = max(abs(math.log10(abs(x))) for x in point if x)
    order = function.order if decades < 5 else 1
    args = [mp.mpf(x) for x in point]
    steps = [min(abs(x), abs(abs(x) - 1) or 1, 1) * mp.mpf(10) ** -STEP_DIGITS for x in args]

    @cache
    def value(offsets: Orders) -> Real:
        return function.value(*(x + k * h for x, k, h in zip(args, offsets, steps, strict=True)))

    @cache
    def derivative(orders: Orders) -> Real:
        if function.derivative:
            return function.derivative(orders, *args)
        total = 0
        for offsets in itertools.product(*(range(n + 1) for n in orders)):
            weight = math.prod(map(math.comb, orders, offsets))
            total += (-1) ** (sum(orders) - sum(offsets)) * weight * value(offsets)
        return total / mp.fprod(h**n for h, n in zip(steps, orders, strict=True))

    def with_condition(orders: Orders) -> list[float]:
        if sum(orders) > order:
            return [math.nan, math.nan]
        higher = [tuple(n + (i == j) for j, n in enumerate(orders)) for i in range(len(args))]
        terms = [abs(x * derivative(each)) for x, each in zip(args, higher, strict=True)]
        result, change = derivative(orders), mp.fsum(term for term in terms if not mp.isnan(term))
        return [float(result), float(change / abs(result)) if result else math.inf]

    digits = (order + 1) * (STEP_DIGITS + decades) + decades + function.lost(*point)
    with mp.workdps(40 + (0 if function.derivative else int(digits))):
        every = itertools.product(range(function.order + 1), repeat=len(point))
        wanted = [orders for orders in every if sum(orders) <= function.order]
        return point + [number for orders in wanted for number in with_condition(orders)]


def table(function: Function, count: int) -> list[list[float]]:
    rows: list[list[float]] = []
    while len(rows) < count:
        point = [float(x) for x in function.point()]
        if len(rows) % 2:
            point = [float(np.float32(min(x, 3e38) if x > 0 else max(x, -3e38))) for x in point]
        is_pole = any(x <= 0 and x == int(x) for x in [*point[-2:], sum(point)])
        is_end = point[-1] == 1 and len(point) == 1
        if not is_pole and not is_end and function.lost(*point) <= 330:
            rows.append(table_row(function, point))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=OUTPUT)
    parser.add_argument("--scale", type=int, default=1, help="times as many points")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    mp.mp.dps = 60
    tables = {}
    for name, function in FUNCTIONS.items():
        random.seed(f"{name} {args.seed}")
        tables[name] = np.array(table(function, function.count * args.scale))
        print(name, flush=True)
    args.file.write_bytes(save(tables))


if __name__ == "__main__":
    main()
