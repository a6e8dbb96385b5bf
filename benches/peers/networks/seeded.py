"""Layers that compute only shapes. They draw the weights, and count the multiplications."""

import numpy as np
from numpy.random import Generator

from networks import Value


def _zeros(*shape: int) -> np.ndarray:
    return np.zeros(shape, np.int8)


class Seeded:
    def __init__(self, rng: Generator) -> None:
        self.rng = rng
        self.params: dict[str, np.ndarray] = {}
        self.products: list[int] = []  # The multiply-adds of each, in order.

    def draw(self, name: str, mean: float, deviation: float, *shape: int) -> int:
        """Returns how many numbers it drew."""
        self.params[name] = self.rng.standard_normal(shape, np.float32) * deviation + mean
        return self.params[name].size

    def conv(
        self, name: str, x: Value, out: int, kernel: int, stride: int = 1, groups: int = 1
    ) -> Value:
        batch, channels, height, width = x.shape
        shape = (channels // groups, kernel, kernel)
        size = self.draw(f"{name}.weight", 0, float(np.prod(shape)) ** -0.5, out, *shape)
        self.products.append(size * batch * (height // stride) * (width // stride))
        return _zeros(batch, out, height // stride, width // stride)

    def upsample(self, name: str, x: Value, out: int) -> Value:
        batch, channels, height, width = x.shape
        self.draw(f"{name}.weight", 0, channels**-0.5, channels, out, 2, 2)
        self.draw(f"{name}.bias", 0, 0.1, out)
        self.products.append(4 * out * x.size)
        return _zeros(batch, out, 2 * height, 2 * width)

    def batch_norm(self, name: str, x: Value) -> Value:
        for part, mean in (("weight", 1), ("bias", 0), ("running_mean", 0), ("running_var", 1)):
            self.draw(f"{name}.{part}", mean, 0.1, x.shape[1])
        return x

    def max_pool(self, x: Value, size: int) -> Value:
        return x[..., ::2, ::2]

    def join(self, a: Value, b: Value) -> Value:
        return np.concatenate([a, b], 1)

    def pixels(self, x: Value) -> Value:
        return x.transpose(0, 2, 3, 1)

    def global_mean(self, x: Value) -> Value:
        return x[..., 0, 0]

    def linear(self, name: str, x: Value, out: int, bias: bool = True) -> Value:
        self.draw(f"{name}.weight", 0, x.shape[-1] ** -0.5, out, x.shape[-1])
        if bias:
            self.draw(f"{name}.bias", 0, 0.1, out)
        self.products.append(out * x.size)
        return _zeros(*x.shape[:-1], out)

    def embed(self, name: str, tokens: Value, rows: int, out: int) -> Value:
        self.draw(f"{name}.weight", 0, out**-0.5, rows, out)
        return _zeros(*tokens.shape, out)

    def unembed(self, name: str, x: Value) -> Value:
        rows = len(self.params[f"{name}.weight"])
        self.products.append(rows * x.size)
        return _zeros(*x.shape[:-1], rows)

    def positions(self, tokens: Value) -> Value:
        return tokens[0]

    def layer_norm(self, name: str, x: Value, eps: float) -> Value:
        self.draw(f"{name}.bias", 0, 0.1, x.shape[-1])
        return self.rms_norm(name, x, eps)

    def rms_norm(self, name: str, x: Value, eps: float) -> Value:
        self.draw(f"{name}.weight", 1, 0.1, x.shape[-1])
        return x

    def rotary(self, x: Value, size: int, base: float) -> Value:
        return x

    def attention(self, q: Value, k: Value, v: Value, size: int, tokens: Value | None) -> Value:
        self.products.append(q.size * k.shape[1] * (1 if tokens is None else 2))
        return q

    def activate(self, function: str, x: Value) -> Value:
        return x
