"""The layers in PyTorch. Images are NCHW, and lie with their channels last."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass
class OnTorch:
    p: dict[str, Tensor]
    training: bool
    product: Callable[..., Tensor]  # F.linear, or one like it for matrices
    turns: list[Tensor] = field(default_factory=list)  # Every block's rotary table is the same.

    def affine(self, name: str) -> tuple[Tensor, Tensor]:
        return self.p[f"{name}.weight"], self.p[f"{name}.bias"]

    def conv(
        self, name: str, x: Tensor, out: int, kernel: int, stride: int = 1, groups: int = 1
    ) -> Tensor:
        return F.conv2d(x, self.p[f"{name}.weight"], None, stride, kernel // 2, 1, groups)

    def upsample(self, name: str, x: Tensor, out: int) -> Tensor:
        return F.conv_transpose2d(x, *self.affine(name), stride=2)

    def batch_norm(self, name: str, x: Tensor) -> Tensor:
        mean, variance = (self.p.get(f"{name}.running_{part}") for part in ("mean", "var"))
        return F.batch_norm(x, mean, variance, *self.affine(name), self.training)

    def max_pool(self, x: Tensor, size: int) -> Tensor:
        return F.max_pool2d(x, size, 2, (size - 1) // 2)

    def join(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.cat([a, b], 1)

    def pixels(self, x: Tensor) -> Tensor:
        return x.permute(0, 2, 3, 1)

    def global_mean(self, x: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(x, 1).flatten(1)

    def linear(self, name: str, x: Tensor, out: int, bias: bool = True) -> Tensor:
        y = self.product(x.flatten(0, -2), self.p[f"{name}.weight"], self.p.get(f"{name}.bias"))
        return y.view(*x.shape[:-1], out)

    def embed(self, name: str, tokens: Tensor, rows: int, out: int) -> Tensor:
        return F.embedding(tokens, self.p[f"{name}.weight"])

    def unembed(self, name: str, x: Tensor) -> Tensor:
        return self.linear(name, x, len(self.p[f"{name}.weight"]))

    def positions(self, tokens: Tensor) -> Tensor:
        return torch.arange(tokens.shape[1], device=tokens.device)

    def layer_norm(self, name: str, x: Tensor, eps: float) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], *self.affine(name), eps)

    def rms_norm(self, name: str, x: Tensor, eps: float) -> Tensor:
        return F.rms_norm(x, x.shape[-1:], self.p[f"{name}.weight"], eps)

    def rotary(self, x: Tensor, size: int, base: float) -> Tensor:
        if not self.turns:
            rates = base ** (torch.arange(0, size, 2, device=x.device) / -size)
            angles = self.positions(x)[:, None, None] * rates
            self.turns += [angles.cos(), angles.sin()]
        (cos, sin), (a, b) = self.turns, x.unflatten(-1, (-1, size)).chunk(2, -1)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).flatten(-2)

    def attention(
        self, q: Tensor, k: Tensor, v: Tensor, size: int, tokens: Tensor | None
    ) -> Tensor:
        q, k, v = (t.unflatten(-1, (-1, size)).transpose(1, 2) for t in (q, k, v))
        mask = None if tokens is None else (tokens != 0)[:, None, None]
        mixed = F.scaled_dot_product_attention(
            q, k, v, mask, is_causal=mask is None, enable_gqa=q.shape != k.shape
        )
        return mixed.transpose(1, 2).flatten(-2)

    def activate(self, function: str, x: Tensor) -> Tensor:
        return x.relu_() if function == "relu" else getattr(F, function)(x)
