"""The layers in JAX. Images are NHWC, kernels HWIO and matrices [in, out]."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax


@dataclass
class OnJax:
    p: dict[str, Array]
    training: bool
    functions: dict[str, Callable[[Array], Array]]

    def conv(
        self, name: str, x: Array, out: int, kernel: int, stride: int = 1, groups: int = 1
    ) -> Array:
        weight, pads = self.p[f"{name}.weight"], [(kernel // 2, kernel // 2)] * 2
        if kernel == 1:
            return x[:, ::stride, ::stride] @ weight[0, 0]
        if groups > 1:  # XLA's own grouped convolution is far slower.
            padded, (height, width) = jnp.pad(x, [(0, 0), *pads, (0, 0)]), x.shape[1:3]
            terms = [
                padded[:, a : a + height : stride, b : b + width : stride] * weight[a, b, 0]
                for a, b in np.ndindex(kernel, kernel)
            ]
            return sum(terms[1:], terms[0])
        layouts = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(x, weight, (stride,) * 2, pads, dimension_numbers=layouts)

    def upsample(self, name: str, x: Array, out: int) -> Array:
        y = jnp.einsum("nhwi,aboi->nhawbo", x, self.p[f"{name}.weight"])
        return y.reshape(len(x), 2 * x.shape[1], 2 * x.shape[2], out) + self.p[f"{name}.bias"]

    def batch_norm(self, name: str, x: Array) -> Array:
        if self.training:
            mean, variance = x.mean((0, 1, 2)), x.var((0, 1, 2))
        else:
            mean, variance = (self.p[f"{name}.running_{part}"] for part in ("mean", "var"))
        scale = self.p[f"{name}.weight"] * lax.rsqrt(variance + 1e-5)
        return (x - mean) * scale + self.p[f"{name}.bias"]

    def max_pool(self, x: Array, size: int) -> Array:
        pads = [(0, 0), *[((size - 1) // 2,) * 2] * 2, (0, 0)]
        return lax.reduce_window(x, -np.inf, lax.max, (1, size, size, 1), (1, 2, 2, 1), pads)

    def join(self, a: Array, b: Array) -> Array:
        return jnp.concatenate([a, b], -1)

    def pixels(self, x: Array) -> Array:
        return x

    def global_mean(self, x: Array) -> Array:
        return x.mean((1, 2))

    def linear(self, name: str, x: Array, out: int, bias: bool = True) -> Array:
        y = (x.reshape(-1, x.shape[-1]) @ self.p[f"{name}.weight"]).reshape(*x.shape[:-1], out)
        return y + self.p[f"{name}.bias"] if bias else y

    def embed(self, name: str, tokens: Array, rows: int, out: int) -> Array:
        return self.p[f"{name}.weight"][tokens]

    def unembed(self, name: str, x: Array) -> Array:
        return x @ self.p[f"{name}.weight"].T

    def positions(self, tokens: Array) -> Array:
        return jnp.arange(tokens.shape[1])

    def layer_norm(self, name: str, x: Array, eps: float) -> Array:
        return self.rms_norm(name, x - x.mean(-1, keepdims=True), eps) + self.p[f"{name}.bias"]

    def rms_norm(self, name: str, x: Array, eps: float) -> Array:
        scale = lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + eps)
        return x * scale * self.p[f"{name}.weight"]

    def rotary(self, x: Array, size: int, base: float) -> Array:
        angles = np.arange(x.shape[1])[:, None, None] * base ** (np.arange(0, size, 2) / -size)
        cos, sin = np.cos(angles), np.sin(angles)
        a, b = jnp.split(x.reshape(*x.shape[:2], -1, size), 2, -1)
        return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1).reshape(x.shape)

    def attention(self, q: Array, k: Array, v: Array, size: int, tokens: Array | None) -> Array:
        shape = q.shape
        q, k, v = (t.reshape(*shape[:2], -1, size).swapaxes(1, 2) for t in (q, k, v))
        k, v = (t.repeat(q.shape[1] // t.shape[1], 1) for t in (k, v))
        seen = jnp.tri(shape[1], dtype=bool) if tokens is None else (tokens != 0)[:, None, None]
        weights = jax.nn.softmax((q * size**-0.5) @ k.mT + jnp.where(seen, 0, -1e30))
        return (weights @ v).swapaxes(1, 2).reshape(shape)

    def activate(self, function: str, x: Array) -> Array:
        return self.functions[function](x)
