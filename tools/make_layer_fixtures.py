"""Records what PyTorch's convolution, pooling and normalisation layers compute, for tests/vision.

    python tools/make_layer_fixtures.py               rewrites tests/vision/fixtures
    python tools/make_layer_fixtures.py --load FILE   loads a state dict of the CNN strictly

For each layer NAME, layers.safetensors holds its state under NAME.KEY, and NAME:x, NAME:y, a
cotangent NAME:g, the gradients NAME:dx and NAME.KEY:grad, and new buffers under NAME.KEY:after.
All are float64. A complex tensor has a last axis of (re, im).
"""

import argparse
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

FIXTURES = Path(__file__).resolve().parent.parent / "tests" / "vision" / "fixtures"
SIGNAL, IMAGE, VOLUME = (2, 4, 11), (2, 4, 7, 6), (1, 4, 5, 3, 4)


def layers() -> dict[str, tuple[nn.Module, tuple[int, ...]]]:
    """Each layer with the shape of its input. Those named complex_* are complex."""
    return {
        "conv1d": (nn.Conv1d(4, 6, 3, stride=2, padding=2, dilation=2, groups=2), SIGNAL),
        "conv2d": (nn.Conv2d(4, 3, 3), IMAGE),
        "conv2d_options": (nn.Conv2d(4, 6, (2, 3), (2, 1), (1, 2), (3, 2), 2, False), IMAGE),
        "conv2d_unbatched": (nn.Conv2d(4, 4, 3, padding=1, groups=4), IMAGE[1:]),
        "transposed1d": (nn.ConvTranspose1d(4, 2, 4, 3, 1, output_padding=2), SIGNAL),
        "transposed2d": (
            nn.ConvTranspose2d(4, 2, (3, 2), (2, 1), (1, 0), (1, 1), groups=2, dilation=(1, 2)),
            IMAGE,
        ),
        "complex_conv1d": (nn.Conv1d(4, 2, 3, padding=1, dtype=torch.cdouble), SIGNAL),
        "complex_conv2d": (nn.Conv2d(4, 2, 2, stride=2, groups=2, dtype=torch.cdouble), IMAGE),
        "complex_transposed": (nn.ConvTranspose1d(4, 2, 3, 2, dtype=torch.cdouble), SIGNAL),
        "max_pool1d": (nn.MaxPool1d(3, 2, 1), SIGNAL),
        "max_pool2d": (nn.MaxPool2d(2), IMAGE),
        "max_pool2d_ceil": (nn.MaxPool2d((2, 3), 2, (1, 0), ceil_mode=True), IMAGE),
        "avg_pool1d": (nn.AvgPool1d(4, 3, 1, ceil_mode=True), SIGNAL),
        "avg_pool2d": (nn.AvgPool2d(3, 2, 1, ceil_mode=True), IMAGE),
        "avg_pool2d_inside": (nn.AvgPool2d(3, 2, 1, True, count_include_pad=False), IMAGE),
        "global_avg": (nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()), IMAGE),
        "global_max": (nn.Sequential(nn.AdaptiveMaxPool2d(1), nn.Flatten()), IMAGE),
        "batch_norm": (nn.BatchNorm2d(4), IMAGE),
        "batch_norm_eval": (nn.BatchNorm2d(4).eval(), IMAGE),
        "batch_norm_rows": (nn.BatchNorm1d(4), (5, 4)),
        "batch_norm_average": (nn.BatchNorm1d(4, 1e-3, momentum=None, affine=False), SIGNAL),
        "group_norm": (nn.GroupNorm(2, 4), IMAGE),
        "group_norm_rows": (nn.GroupNorm(1, 4, affine=False), (3, 4)),
    }


def later_layers() -> dict[str, tuple[nn.Module, tuple[int, ...]]]:
    """Those that are drawn after the CNN."""
    small = (1, 2, 5, 6)
    return {
        "conv3d": (nn.Conv3d(4, 2, (2, 3, 2), (2, 1, 2), (2, 1, 0), (3, 1, 1), 2), VOLUME),
        "conv3d_unbatched": (nn.Conv3d(4, 1, 2, bias=False), VOLUME[1:]),
        "transposed3d": (
            nn.ConvTranspose3d(4, 2, 2, (2, 1, 1), (1, 1, 0), (1, 0, 0), 2, dilation=(3, 1, 1)),
            VOLUME,
        ),
        "max_pool3d": (nn.MaxPool3d((2, 2, 3), 2, (0, 1, 1), ceil_mode=True), VOLUME),
        "avg_pool3d": (nn.AvgPool3d((4, 2, 3), 2, 1, ceil_mode=True), VOLUME),
        "avg_pool3d_inside": (nn.AvgPool3d(3, 2, 1, True, count_include_pad=False), VOLUME),
        "adaptive_avg": (nn.AdaptiveAvgPool2d((3, 8)), small),
        "adaptive_max": (nn.AdaptiveMaxPool3d((3, 2, 3)), VOLUME),
        "nearest": (nn.Upsample((8, 4)), small),
        "linear": (nn.Upsample(4, mode="linear"), SIGNAL),
        "bilinear": (nn.Upsample((8, 4), mode="bilinear"), small),
        "bilinear_aligned": (nn.Upsample((3, 9), mode="bilinear", align_corners=True), small),
        "reflect": (nn.ReflectionPad2d((1, 2, 3, 0)), small),
        "replicate": (nn.ReplicationPad2d((1, 2, 3, 0)), small),
        "circular": (nn.CircularPad2d((1, 2, 3, 0)), small),
    }


def record(name: str, layer: nn.Module, shape: tuple[int, ...]) -> dict[str, Tensor]:
    dtype = torch.cdouble if name.startswith("complex") else torch.double
    if not dtype.is_complex:
        layer.double()
    if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d | nn.GroupNorm):
        # Ones and zeros would hide a weight or a statistic that is left out.
        for value in layer.state_dict().values():
            value.copy_(torch.rand(value.shape) + (0.5 if value.is_floating_point() else 3))
    tensors = {f".{key}": value.clone() for key, value in layer.state_dict().items()}
    x = torch.randn(shape, dtype=dtype, requires_grad=True)
    y = layer(x)
    g = torch.randn_like(y)
    y.backward(g)
    assert x.grad is not None
    tensors |= {":x": x, ":y": y, ":g": g, ":dx": x.grad}
    tensors |= {f".{key}:grad": p.grad for key, p in layer.named_parameters() if p.grad is not None}
    tensors |= {f".{key}:after": value for key, value in layer.named_buffers()}
    return {name + key: as_doubles(value) for key, value in tensors.items()}


def as_doubles(value: Tensor) -> Tensor:
    value = value.detach().resolve_conj()
    return (torch.view_as_real(value) if value.is_complex() else value).double().contiguous()


def cnn() -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=1, bias=False),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(4, 5, 3),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(20, 3),
    )


def train_cnn() -> None:
    """Saves the state before and after three steps of SGD, the batch and the final outputs."""
    model, x, labels = cnn(), torch.randn(6, 2, 8, 8), torch.arange(6) % 3
    save_file(model.state_dict(), FIXTURES / "cnn_before.safetensors")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()
    save_file(model.state_dict(), FIXTURES / "cnn_after.safetensors")
    data = {"x": as_doubles(x), "y": as_doubles(model.eval()(x))}
    save_file(data, FIXTURES / "cnn_data.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--load", type=Path)
    path = parser.parse_args().load
    if path:
        model = cnn()
        print(model.load_state_dict(load_file(path), strict=True))
        print(repr(model.state_dict()["1.num_batches_tracked"]))
        return
    torch.manual_seed(0)
    tensors: dict[str, Tensor] = {}
    for name, (layer, shape) in layers().items():
        tensors |= record(name, layer, shape)
    train_cnn()
    for name, (layer, shape) in later_layers().items():
        tensors |= record(name, layer, shape)
    save_file(tensors, FIXTURES / "layers.safetensors")


if __name__ == "__main__":
    main()
