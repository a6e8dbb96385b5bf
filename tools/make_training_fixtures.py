"""Writes PyTorch's losses, optimizer runs and state dict to tests/training/fixtures.

Run it from the repository's root. It needs torch and safetensors. With `--check target/tmp`, it
instead loads what `cargo test --test training` exported there, and compares the outputs.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn, optim
from torch.nn import functional
from torch.optim import lr_scheduler

FIXTURES = Path("tests/training/fixtures")
Tensors = dict[str, Tensor]
Group = dict[str, Any]
WEIGHTS = [0.5, 2.0, 0.0, 1.5]
STEPS = 8
TOKENS = (torch.arange(18).reshape(6, 3) ** 2 // 3) % 7


def losses() -> Tensors:
    """Each loss in each reduction, with its gradients and a product with its Hessian."""
    out = {
        "x": 2 * torch.randn(5, 4),
        "real": torch.randn(5, 4),
        "chances": torch.randn(5, 4).softmax(-1),
        "labels": torch.tensor([3, 0, 1, 2, 1]),
        "direction": torch.randn(5, 4),
    }
    entropy, weight = functional.cross_entropy, torch.tensor(WEIGHTS)
    cases: dict[str, tuple[Callable[..., Tensor], str]] = {
        "mse": (functional.mse_loss, "real"),
        "mae": (functional.l1_loss, "real"),
        "huber": (partial(functional.huber_loss, delta=1.5), "real"),
        "bce": (functional.binary_cross_entropy_with_logits, "chances"),
        "kl": (functional.kl_div, "chances"),
        "plain": (entropy, "labels"),
        "weighted": (partial(entropy, weight=weight), "labels"),
        "smoothed": (partial(entropy, label_smoothing=0.2), "labels"),
        "ignoring": (partial(entropy, ignore_index=1), "labels"),
        "all": (partial(entropy, weight=weight, label_smoothing=0.2, ignore_index=1), "labels"),
        "soft": (entropy, "chances"),
        "soft_all": (partial(entropy, weight=weight, label_smoothing=0.2), "chances"),
    }
    for case, (loss, target_name) in cases.items():
        for reduction in ["mean", "sum", "none"]:
            x, target = out["x"].clone().requires_grad_(), out[target_name].clone()
            target.requires_grad_(target.is_floating_point())
            name = f"{case}.{reduction}"
            out[f"{name}.value"] = value = loss(x, target, reduction=reduction)
            # Through the sine, each unreduced loss gets a cotangent of its own.
            total = value.sin().sum()
            out[f"{name}.dx"] = dx = torch.autograd.grad(total, x, create_graph=True)[0]
            along = (dx * out["direction"]).sum()
            out[f"{name}.ddx"] = torch.autograd.grad(along, x, retain_graph=True)[0]
            if target.requires_grad:
                out[f"{name}.dtarget"] = torch.autograd.grad(total, target)[0]
    return out


class Run:
    """A small regression, from the same start for every optimizer."""

    def __init__(self, start: Tensors, dtype: torch.dtype) -> None:
        self.x, self.y = start["x"].to(dtype), start["y"].to(dtype)
        self.layers = nn.ModuleList([nn.Linear(3, 5), nn.Linear(5, 2)]).to(dtype)
        self.layers.load_state_dict({name: start[name] for name in self.layers.state_dict()})
        self.all = list(self.layers.parameters())

    def backward(self) -> Tensor:
        self.layers.zero_grad()
        loss = functional.mse_loss(self.layers[1](self.layers[0](self.x).tanh()), self.y)
        loss.backward()
        return loss

    def train(
        self,
        optimizer: optim.Optimizer,
        schedule: lr_scheduler.LRScheduler | None = None,
        clip: Callable[[list[nn.Parameter]], object] = len,
    ) -> None:
        for _ in range(STEPS):
            self.backward()
            clip(self.all)
            optimizer.step()
            if schedule:
                schedule.step()


def warmed_up(
    optimizer: optim.Optimizer, then: lr_scheduler.LRScheduler
) -> lr_scheduler.LRScheduler:
    rise = lr_scheduler.LinearLR(optimizer, start_factor=1 / 3, total_iters=2)
    return lr_scheduler.SequentialLR(optimizer, [rise, then], [2])


def recipe(run: Run) -> None:
    vectors: Group = {"params": [p for p in run.all if p.ndim < 2], "weight_decay": 0.0}
    matrices: Group = {"params": [p for p in run.all if p.ndim == 2]}
    adamw = optim.AdamW([matrices, vectors], lr=0.05, betas=(0.9, 0.99), weight_decay=0.1)
    cosine = lr_scheduler.CosineAnnealingLR(adamw, STEPS - 2, eta_min=0.005)
    run.train(adamw, warmed_up(adamw, cosine), partial(nn.utils.clip_grad_norm_, max_norm=0.3))


def stepped(run: Run) -> None:
    groups: list[Group] = [{"params": run.all[:2], "lr": 0.02}, {"params": run.all[2:]}]
    sgd = optim.SGD(groups, lr=0.2)
    halving = warmed_up(sgd, lr_scheduler.StepLR(sgd, 2, 0.5))
    run.train(sgd, halving, partial(nn.utils.clip_grad_value_, clip_value=0.05))


def lbfgs(run: Run, rate: float, history: int) -> None:
    optimizer = optim.LBFGS(
        run.all, lr=rate, max_iter=8, history_size=history, line_search_fn="strong_wolfe"
    )
    for _ in range(3):
        optimizer.step(run.backward)


def plain(make: Callable[..., optim.Optimizer], **settings: float) -> Callable[[Run], None]:
    return lambda run: run.train(make(run.all, **settings))


def optimizers() -> Tensors:
    """The parameters after several steps of each optimizer, in both precisions."""
    start = {"x": torch.randn(12, 3), "y": torch.randn(12, 2)}
    start |= nn.ModuleList([nn.Linear(3, 5), nn.Linear(5, 2)]).state_dict()
    cases: dict[str, Callable[[Run], None]] = {
        "sgd": plain(optim.SGD, lr=0.1),
        "momentum": plain(optim.SGD, lr=0.1, momentum=0.9, weight_decay=0.05),
        "nesterov": plain(optim.SGD, lr=0.1, momentum=0.9, nesterov=True),
        "adam": plain(optim.Adam, lr=0.05),
        "adam_decay": plain(optim.Adam, lr=0.05, eps=1e-3, weight_decay=0.1),
        "adamw": plain(optim.AdamW, lr=0.05),
        "rmsprop": plain(optim.RMSprop, lr=0.01),
        "rmsprop_momentum": plain(optim.RMSprop, lr=0.01, momentum=0.5, weight_decay=0.1),
        "rmsprop_centered": plain(optim.RMSprop, lr=0.01, alpha=0.9, centered=True),
        "recipe": recipe,
        "stepped": stepped,
        "lbfgs": partial(lbfgs, rate=1.0, history=100),
        "lbfgs_timid": partial(lbfgs, rate=0.002, history=3),
        "lbfgs_bold": partial(lbfgs, rate=30.0, history=100),
    }
    out = dict(start)
    for case, train in cases.items():
        for precision, dtype in [("f32", torch.float32), ("f64", torch.float64)]:
            if precision == "f64" or not case.startswith("lbfgs"):
                run = Run(start, dtype)
                train(run)
                out[f"{case}.{precision}"] = nn.utils.parameters_to_vector(run.all)
    return out


class Mixed(nn.Module):
    """Convolution, batch norm, an LSTM, attention, and a head that is tied to the embedding."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.head = nn.Embedding(7, 4), nn.Linear(4, 7)
        self.head.weight = self.embedding.weight
        self.conv, self.norm = nn.Conv1d(4, 6, 3, bias=False), nn.BatchNorm1d(6)
        self.lstm, self.attention = nn.LSTM(6, 4), nn.MultiheadAttention(4, 2)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.norm(self.conv(self.embedding(tokens).permute(1, 2, 0))).permute(2, 0, 1)
        x = self.lstm(x)[0]
        return self.head(self.attention(x, x, x)[0])


def train_mixed(model: Mixed) -> None:
    sgd = optim.SGD(model.train().parameters(), lr=0.1)
    for _ in range(3):
        sgd.zero_grad()
        functional.cross_entropy(model(TOKENS).flatten(0, 1), TOKENS[2:].flatten()).backward()
        sgd.step()


def outputs() -> Tensors:
    """Saves a trained state dict, and gives its logits before and after more training."""
    model = Mixed().float()
    train_mixed(model)
    state = {name: value.clone() for name, value in model.state_dict().items()}
    save_file(state, FIXTURES / "state_dict.safetensors")
    loaded = model.eval()(TOKENS)
    train_mixed(model)
    return {"loaded": loaded, "trained": model.eval()(TOKENS)}


def save_narrow_types() -> None:
    """Every 8-bit float and some unsigned integers, each beside its value in float64."""
    every_byte = torch.arange(256, dtype=torch.uint8)
    floats = ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"]
    out = {name: every_byte.clone().view(getattr(torch, f"float8_{name}")) for name in floats}
    for name in ["uint16", "uint32", "uint64"]:
        out[name] = every_byte[120:136].clone().view(getattr(torch, name))
    out |= {f"{name}.f64": value.double() for name, value in out.items()}
    save_file(out, FIXTURES / "narrow_types.safetensors")


def check(folder: Path) -> None:
    model = Mixed().float().eval()
    model.load_state_dict(load_file(folder / "exported.safetensors"), strict=True)
    expected = load_file(FIXTURES / "outputs.safetensors")["trained"].float()
    torch.testing.assert_close(model(TOKENS), expected)
    print(f"loaded strictly; logits differ by {(model(TOKENS) - expected).abs().max():.1e} at most")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", type=Path, metavar="FOLDER")
    if folder := parser.parse_args().check:
        check(folder)
        return
    torch.set_default_dtype(torch.float64)
    save_narrow_types()
    for make in [losses, optimizers, outputs]:
        torch.manual_seed(0)
        tensors = {name: value.detach().double().contiguous() for name, value in make().items()}
        save_file(tensors, FIXTURES / f"{make.__name__}.safetensors")


if __name__ == "__main__":
    main()
