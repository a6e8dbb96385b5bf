"""The problems of the science benchmark: their inputs, and the ways to write them in JAX.

The first eight follow GradBench's definitions. A form returns the value, then the derivatives.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import logsumexp, sigmoid
from jax.scipy.linalg import solve_triangular
from numpy.random import Generator


@dataclass
class Case:
    inputs: dict[str, np.ndarray]
    # Each takes the inputs by name. The quickest counts.
    forms: dict[str, Callable[..., Any]]
    # Puts a form's results in our order, outside the timing.
    arrange: dict[str, Callable[[Any], Any]] = field(default_factory=dict)


def with_gradients(loss: Callable[..., Array], *names: str) -> Callable[..., Any]:
    def both(**inputs: Array) -> Any:
        def of(*variables: Array) -> Array:
            return loss(**inputs | dict(zip(names, variables, strict=True)))

        return jax.value_and_grad(of, range(len(names)))(*(inputs[name] for name in names))

    return both


def gmm(rng: Generator, n: int, d: int, k: int) -> Case:
    """The log posterior of a mixture of k Gaussians with a Wishart prior, without its constants."""
    places = np.full((d, d), d * (d + 1) // 2)
    places[np.diag_indices(d)] = np.arange(d)
    places.T[np.triu_indices(d, 1)] = np.arange(d, d * (d + 1) // 2)

    def loss(
        form: str, alphas: Array, means: Array, q: Array, lower: Array, x: Array, places: Array
    ) -> Array:
        entries = jnp.concatenate([jnp.exp(q), lower], 1)
        factors = jnp.pad(entries, ((0, 0), (0, 1)))[:, places]
        if form == "rows":
            squares = (jnp.einsum("kij,knj->kni", factors, x - means[:, None]) ** 2).sum(2)
        elif form == "columns":
            squares = ((factors @ (x.T - means[:, :, None])) ** 2).sum(1)
        else:
            squares = ((factors @ x.T - factors @ means[:, :, None]) ** 2).sum(1)
        logits = (alphas + q.sum(1))[:, None] - squares / 2
        return logsumexp(logits, 0).sum() - n * logsumexp(alphas) + (entries**2).sum() / 2 - q.sum()

    shapes = {
        "alphas": [k],
        "means": [k, d],
        "q": [k, d],
        "lower": [k, d * (d - 1) // 2],
        "x": [n, d],
    }
    inputs = {name: rng.normal(0, 0.5, shape) for name, shape in shapes.items()}
    variables = "alphas", "means", "q", "lower"
    forms = {f: with_gradients(partial(loss, f), *variables) for f in ("rows", "columns", "shared")}
    return Case(inputs | {"places": places}, forms)


def reprojection(x: Any, seen: Any) -> tuple[Array, Array]:
    """The weighted error of a point that is seen by a camera with radial distortion."""
    r, (focal, u, v, k1, k2), weight = x[:3], x[6:11], x[14]
    p, angle = [x[11 + i] - x[3 + i] for i in range(3)], jnp.sqrt(r[0] ** 2 + r[1] ** 2 + r[2] ** 2)
    axis, sin, cos = [r[i] / angle for i in range(3)], jnp.sin(angle), jnp.cos(angle)
    along = (axis[0] * p[0] + axis[1] * p[1] + axis[2] * p[2]) * (1 - cos)
    turned = [
        p[i] * cos + (axis[j] * p[k] - axis[k] * p[j]) * sin + axis[i] * along
        for i, j, k in ((0, 1, 2), (1, 2, 0), (2, 0, 1))
    ]
    a, b = turned[0] / turned[2], turned[1] / turned[2]
    radius = a * a + b * b
    scale = (1 + radius * (k1 + k2 * radius)) * focal
    return (a * scale + u - seen[0]) * weight, (b * scale + v - seen[1]) * weight


def ba(rng: Generator, n: int, m: int, p: int) -> Case:
    """Bundle adjustment of n cameras, m points and p observations: the errors and their blocks."""

    def blocks(form: str, **d: Array) -> Any:
        def own(x: Array, seen: Array) -> Array:
            return jnp.stack(reprojection(x, seen))

        parts = d["cameras"][d["camera"]], d["points"][d["point"]], d["weights"][:, None]
        penalty = 1 - d["weights"] ** 2, -2 * d["weights"]
        if form == "columns":
            columns = [column for part in parts for column in part.T]
            errors, pull = jax.vjp(lambda x: reprojection(x, d["seen"].T), columns)
            one, zero = jnp.ones(p), jnp.zeros(p)
            return errors, pull((one, zero)), pull((zero, one)), penalty
        x, jacobian = jnp.concatenate(parts, 1), getattr(jax, form)
        return jax.vmap(own)(x, d["seen"]), jax.vmap(jacobian(own))(x, d["seen"]), penalty

    def by_columns(results: Any) -> Any:
        return results[0].T, results[1].transpose(1, 2, 0), *results[2:]

    inputs = {
        "cameras": rng.uniform(0.1, 0.3, (n, 11)),
        "points": rng.uniform(3, 5, (m, 3)),
        "weights": rng.random(p),
        "seen": rng.random((p, 2)),
        "camera": np.arange(p) % n,
        "point": np.arange(p) % m,
    }
    forms = {form: partial(blocks, form) for form in ("columns", "jacrev", "jacfwd")}
    return Case(inputs, dict(forms), {"jacrev": by_columns, "jacfwd": by_columns})


def lstm(rng: Generator, depth: int, length: int) -> Case:
    """An LSTM with diagonal weights, which predicts each character's 14 bits from those before."""

    def by_steps(layers: Array, state: Array, x: Array) -> Array:
        def step(state: list[Any], x: Array) -> tuple[list[Any], Array]:
            after = []
            for w, (hidden, cell) in zip(layers, state, strict=True):
                gates = jnp.stack([x, hidden, x, hidden]) * w[:4] + w[4:]
                cell = cell * sigmoid(gates[0]) + sigmoid(gates[1]) * jnp.tanh(gates[3])
                x = sigmoid(gates[2]) * jnp.tanh(cell)
                after.append((x, cell))
            return after, x

        return lax.scan(step, [(hidden, cell) for hidden, cell in state], x)[1]

    def by_layers(layers: Array, state: Array, x: Array) -> Array:
        def step(w: Array, state: Any, gates: Any) -> tuple[Any, Array]:
            (hidden, cell), (forget, out) = state, gates
            cell = cell * forget + sigmoid(hidden * w[1] + w[5]) * jnp.tanh(hidden * w[3] + w[7])
            hidden = out * jnp.tanh(cell)
            return (hidden, cell), hidden

        for w, (hidden, cell) in zip(layers, state, strict=True):
            gates = sigmoid(x * w[0] + w[4]), sigmoid(x * w[2] + w[6])
            x = lax.scan(partial(step, w), (hidden, cell), gates)[1]
        return x

    def loss(run: Any, layers: Array, outer: Array, state: Array, sequence: Array) -> Array:
        logits = run(layers, state, sequence[:-1] * outer[0]) * outer[1] + outer[2]
        logarithms = logits - jnp.log(jnp.exp(logits).sum(1, keepdims=True) + 2)
        return -(sequence[1:] * logarithms).mean()

    shapes = {"layers": (depth, 8, 14), "outer": (3, 14), "state": (depth, 2, 14)}
    inputs = {name: rng.random(shape) for name, shape in shapes.items()}
    runs = {"steps": by_steps, "layers": by_layers}
    forms = {f: with_gradients(partial(loss, run), "layers", "outer") for f, run in runs.items()}
    return Case(inputs | {"sequence": rng.random((length, 14)).round()}, forms)


def lse(rng: Generator, n: int) -> Case:
    """The logarithm of a sum of exponentials."""
    return Case({"x": rng.random(n)}, {"logsumexp": with_gradients(lambda x: logsumexp(x), "x")})


def llsq(rng: Generator, n: int, m: int) -> Case:
    """The squared error of a polynomial with m coefficients, as the sign function at n points."""

    def loss(polynomial: Any, x: Array, t: Array) -> Array:
        return ((jnp.sign(t) - polynomial(x, t)) ** 2).sum() / 2

    def powers(x: Array, t: Array) -> Array:
        return x @ lax.scan(lambda power, _: (power * t, power), jnp.ones(n), length=m)[1]

    polynomials = {
        "polyval": lambda x, t: jnp.polyval(x[::-1], t),
        "vander": lambda x, t: jnp.vander(t, m, increasing=True) @ x,
        "powers": powers,
    }
    forms = {f: with_gradients(partial(loss, each), "x") for f, each in polynomials.items()}
    return Case({"x": rng.random(m), "t": np.linspace(-1, 1, n)}, forms)


def ode(rng: Generator, n: int, count: int) -> Case:
    """Runge-Kutta steps for y[0]' = x[0] and y[i]' = x[i] y[i - 1], from 0 to the time 2.

    GradBench takes the last element, whose gradient is 0 at its sizes. This takes the sum.
    """

    def loss(wrap: Any, x: Array, steps: Array) -> Array:
        h = 2 / len(steps)

        def rate(y: Array) -> Array:
            return x * jnp.pad(y[:-1], (1, 0), constant_values=1)

        def step(y: Array, _: None) -> tuple[Array, None]:
            k1 = rate(y)
            k2 = rate(y + h / 2 * k1)
            k3 = rate(y + h / 2 * k2)
            return y + h / 6 * (k1 + 2 * (k2 + k3) + rate(y + h * k3)), None

        return lax.scan(wrap(step), jnp.zeros(n), length=len(steps))[0].sum()

    wraps = {"scan": lambda step: step, "checkpoint": partial(jax.checkpoint, prevent_cse=False)}
    forms = {form: with_gradients(partial(loss, wrap), "x") for form, wrap in wraps.items()}
    return Case({"x": rng.random(n), "steps": np.zeros(count)}, forms)


def kmeans(rng: Generator, n: int, d: int, k: int) -> Case:
    """The cost of k centroids, and Newton's direction. The Hessian is diagonal."""

    def direction(form: str, centroids: Array, points: Array) -> Any:
        def cost(c: Array) -> Array:
            distances = (c**2).sum(1) - 2 * points @ c.T
            if form == "min":
                return distances.min(1).sum() + (points**2).sum()
            return ((points - c[distances.argmin(1)]) ** 2).sum()

        both = jax.value_and_grad(cost)
        (value, gradient), (_, diagonal) = jax.jvp(both, (centroids,), (jnp.ones((k, d)),))
        return value, gradient / diagonal

    points = rng.random((n, d))
    inputs = {"points": points, "centroids": points[:k] + rng.normal(0, 0.01, (k, d))}
    return Case(inputs, {form: partial(direction, form) for form in ("min", "argmin")})


def det(rng: Generator, n: int) -> Case:
    """A determinant by expansion by minors. A row at a time, that is one gather and one sum."""

    def by_rows(a: Array) -> Array:
        chosen, left = [], np.arange(n, dtype=np.int8)[None]
        for size in range(n, 0, -1):
            chosen.append(left)
            others = np.array([np.delete(np.arange(size), i) for i in range(size)])
            left = left[:, others].reshape(len(left) * size, size - 1)
        minors = jnp.ones(left.shape[0])
        for row, columns in zip(a[::-1], chosen[::-1], strict=True):
            signs = (-1.0) ** np.arange(columns.shape[1])
            minors = (row[columns] * minors.reshape(columns.shape)) @ signs
        return minors[0]

    def unrolled(a: Array) -> Array:
        def minor(row: int, columns: tuple[int, ...]) -> Array:
            if len(columns) == 1:
                return a[row, columns[0]]
            others = list(itertools.combinations(columns, len(columns) - 1))[::-1]
            terms = [a[row, c] * minor(row + 1, o) for c, o in zip(columns, others, strict=True)]
            return reduce(lambda rest, term: term - rest, terms[::-1])

        return minor(0, tuple(range(n)))

    # Written out, a large one has millions of ops, which XLA cannot compile.
    forms = {"rows": by_rows} | ({"unrolled": unrolled} if n <= 6 else {})
    return Case({"a": rng.random((n, n))}, {f: with_gradients(g, "a") for f, g in forms.items()})


def gp(rng: Generator, n: int, d: int) -> Case:
    """The negative log likelihood of a Gaussian process with a length for each dimension."""

    def loss(form: str, lengths: Array, height: Array, noise: Array, x: Array, y: Array) -> Array:
        x = x / jnp.exp(lengths)
        if form == "differences":
            exponents = height - ((x[:, None] - x) ** 2).sum(2) / 2
        else:
            halves = (height - (x**2).sum(1)) / 2
            exponents = x @ x.T + halves + halves[:, None]
        factor = jnp.linalg.cholesky(jnp.exp(exponents) + jnp.exp(noise) * jnp.eye(n))
        whitened = solve_triangular(factor, y, lower=True)
        return (whitened**2).sum() / 2 + jnp.log(jnp.diagonal(factor)).sum()

    x = rng.normal(size=(n, d))
    inputs = {"x": x, "y": np.sin(x.sum(1)) + rng.normal(0, 0.1, n), "lengths": rng.random(d)}
    variables = "lengths", "height", "noise"
    forms = {f: with_gradients(partial(loss, f), *variables) for f in ("products", "differences")}
    return Case(inputs | {"height": np.array(0.2), "noise": np.array(-3.0)}, forms)


def spectral(rng: Generator, n: int) -> Case:
    """The distance between two sounds' spectrograms, and their logarithms, at three sizes."""

    def magnitudes(signal: Any, window: Any, module: Any = jnp) -> Array:
        hops = signal.reshape(-1, len(window) // 4)
        frames = module.concatenate([hops[i : len(hops) - 3 + i] for i in range(4)], 1)
        spectra = module.fft.rfft(frames * window)
        return module.sqrt(spectra.real**2 + spectra.imag**2 + 1e-7)

    def loss(signal: Array, **d: Array) -> Array:
        pairs = [(magnitudes(signal, d[f"window{i}"]), d[f"target{i}"]) for i in range(3)]
        return jnp.array([abs(a - b).mean() + abs(jnp.log(a / b)).mean() for a, b in pairs]).sum()

    inputs, other = {"signal": rng.normal(size=n)}, rng.normal(size=n)
    for i, size in enumerate((256, 1024, 4096)):
        inputs[f"window{i}"] = np.hanning(size)
        inputs[f"target{i}"] = np.asarray(magnitudes(other, np.hanning(size), np))
    return Case(inputs, {"rfft": with_gradients(loss, "signal")})


SIZES: dict[Callable[..., Case], list[dict[str, int]]] = {
    gmm: [{"n": 1000, "d": 2, "k": 5}, {"n": 10_000, "d": 20, "k": 25}],
    ba: [{"n": 10, "m": 250, "p": 1000}, {"n": 49, "m": 7776, "p": 31_843}],
    lstm: [{"depth": 2, "length": 1024}, {"depth": 4, "length": 4096}],
    lse: [{"n": 2500}, {"n": 1_280_000}],
    llsq: [{"n": 256, "m": 128}, {"n": 16_392, "m": 128}],
    ode: [{"n": 1000, "count": 10}, {"n": 10_000, "count": 100}],
    kmeans: [{"n": 1000, "d": 8, "k": 10}, {"n": 10_000, "d": 16, "k": 100}],
    det: [{"n": 5}, {"n": 9}],
    gp: [{"n": 100, "d": 4}, {"n": 2000, "d": 4}],
    spectral: [{"n": 65_536}],
}
