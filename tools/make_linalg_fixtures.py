"""Writes tests/fixtures/linalg.safetensors: PyTorch's linear algebra and FFT, with gradients.

tests/science/pytorch.rs holds the same programs. Run: python tools/make_linalg_fixtures.py
"""

from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, fft, linalg


def positive(a: Tensor) -> Tensor:
    return a @ a.mH + torch.eye(4)


def joined(*parts: Tensor) -> Tensor:
    return torch.cat([part.flatten() for part in parts])


def squares(*parts: Tensor) -> Tensor:
    """What does not depend on a choice of signs."""
    return joined(*parts).abs().square()


def programs(a: Tensor, b: Tensor, tall: Tensor, wide: Tensor) -> dict[str, Callable[[], Tensor]]:
    return {
        "solve": lambda: linalg.solve(a, b.expand_as(a)),
        "solve_triangular": lambda: linalg.solve_triangular(a, b, upper=True),
        "cholesky": lambda: linalg.cholesky(positive(a)),
        "cholesky_solve": lambda: torch.cholesky_solve(b, a.tril()),
        "inv": lambda: linalg.inv(a),
        "det": lambda: linalg.det(a),
        "slogdet": lambda: joined(*linalg.slogdet(a)),
        "lu": lambda: joined(*linalg.lu(tall), *linalg.lu(wide)),
        "qr": lambda: squares(*linalg.qr(tall), *linalg.qr(wide)),
        "eigh": lambda: squares(*linalg.eigh(positive(a))),
        "svd": lambda: squares(*linalg.svd(tall, False), *linalg.svd(wide, False)),
        "lstsq": lambda: linalg.lstsq(wide.T, b[:2].tile(3, 1)).solution,
        "pinv": lambda: joined(linalg.pinv(tall), linalg.pinv(wide)),
        "expm": lambda: linalg.matrix_exp(a),
        "fft": lambda: fft.ifftn(fft.fft(tall, 7, 0, "ortho"), norm="forward"),
        "rfft": lambda: fft.rfftn(tall.real, dim=(1, 0)),
        "irfft": lambda: joined(fft.irfft(wide), fft.irfftn(wide, (4, 7), norm="ortho")),
    }


def main() -> None:
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    tensors = {}
    for kind, dtype in {"real": torch.float64, "complex": torch.complex128}.items():
        inputs = tensors[f"{kind}.inputs"] = torch.randn(81, dtype=dtype, requires_grad=True)
        a, b, tall, wide = inputs.split([32, 16, 15, 18])
        operands = a.view(2, 4, 4), b.view(4, 4), tall.view(5, 3), wide.view(3, 6)
        for name, program in programs(*operands).items():
            y = tensors[f"{kind}.{name}.y"] = program()
            loss = (y.flatten() * torch.arange(float(y.numel())).cos() + 1).abs().square().sum()
            tensors[f"{kind}.{name}.gradient"] = torch.autograd.grad(loss, inputs)[0]
    # A last axis holds the real part and any imaginary one.
    parts = {
        name: torch.stack([x.real, x.imag] if x.is_complex() else [x], -1).detach().contiguous()
        for name, x in tensors.items()
    }
    save_file(parts, Path(__file__).parent.parent / "tests/fixtures/linalg.safetensors")


if __name__ == "__main__":
    main()
