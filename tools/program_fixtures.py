"""Writes tests/fixtures/programs.safetensors: PyTorch's values and gradients of composite programs.

tests/ops/pytorch.rs holds the same programs. Run: python tools/program_fixtures.py
"""

from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor

Program = Callable[[Tensor, Tensor, Tensor], Tensor]  # of a [4, 6], a [5, 6] and a [5]


def classifier(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    logits = F.gelu(F.linear(x, w, b)) @ w[:, :5].tanh()
    return F.cross_entropy(logits, torch.tensor([0, 4, 2, 2]))


def attention(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    scores = torch.einsum("id,jd->ij", x, w) / 2 + b
    hidden = torch.ones(4, 5).triu(1) > 0
    mixed = scores.masked_fill(hidden, -torch.inf).softmax(-1) @ w
    return (mixed - mixed.mean(-1, keepdim=True)) / mixed.std(-1, correction=0, keepdim=True)


def ranking(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    best, where = w.topk(2, dim=1)
    picked = x.repeat_interleave(2, 0)[:5].gather(1, where)
    return torch.cat([best.cumsum(0) * picked, b.sort().values.cumprod(0)[:, None]], 1)


def statistics(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    pairs = x[:, None] - F.pad(w.flip(1)[:, ::2], (1, 2))
    spread = pairs.norm(dim=-1).logsumexp(0) + pairs.amax((0, 2)) * pairs.var((0, 2), correction=0)
    return spread * b.prod() + torch.outer(b, b).tril().trace()


def waves(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    z = torch.complex(x, x.flip(0)) @ torch.polar(w.abs(), w).T.conj() + b
    return (z / (1 + z.abs())).exp().log1p().angle() + (z.sqrt() * 1j).real


def penalty(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    score = F.softplus(F.linear(x, w, b)).log_softmax(1)[:, 0].sum()
    (slope,) = torch.autograd.grad(score, x, create_graph=True)
    return (slope.norm(dim=1) - 1).square()


def special(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    """PyTorch has no `gamma`, `lbeta` or `betainc`, and no derivative by the `a` of `gammainc`."""
    s, size, a = torch.special, w[1:].abs() * 3, torch.arange(1.0, 7.0)

    def digamma(x: Tensor) -> Tensor:
        """Shifted, since its slope has only nine digits at small arguments."""
        return (x + 40).digamma() - (x[..., None] + torch.arange(40)).reciprocal().sum(-1)

    of_x = [s.gammaln, digamma, s.erfcx, s.ndtr, s.log_ndtr, s.sinc, s.i0, s.i1, s.i0e, s.i1e]
    others = [s.polygamma(2, size + 1), s.erfinv(x.tanh()), s.ndtri(x.sigmoid()), s.xlogy(x, size)]
    others += [s.gammainc(a, size), s.gammaincc(a, size), (size + 1).lgamma().exp() * b[0]]
    others += [size.lgamma() + x.exp().lgamma() - (size + x.exp()).lgamma()]
    return torch.stack([function(x) for function in of_x] + others)


PROGRAMS: list[Program] = [classifier, attention, ranking, statistics, waves, penalty, special]


def main() -> None:
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    inputs = {"x": torch.randn(4, 6), "w": torch.randn(5, 6), "b": torch.randn(5)}
    tensors = dict(inputs)
    for program in PROGRAMS:
        leaves = [value.clone().requires_grad_() for value in inputs.values()]
        y = program(*leaves)
        cotangent = torch.randn(y.shape)
        gradients = torch.autograd.grad(y, leaves, cotangent)
        results = {"y": y, "g": cotangent} | dict(zip(inputs, gradients, strict=True))
        for name, value in results.items():
            tensors[f"{program.__name__}.{name}"] = value.detach().contiguous()
    save_file(tensors, Path(__file__).parent.parent / "tests/fixtures/programs.safetensors")


if __name__ == "__main__":
    main()
