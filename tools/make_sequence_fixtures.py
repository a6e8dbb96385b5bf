"""Writes what PyTorch computes for the layers that tests/sequence/models.rs builds.

Needs torch and safetensors:

    python tools/make_sequence_fixtures.py tests/sequence/fixtures

A file holds a layer's state dict under `m.`, its inputs by name, each `output.N` with a random
`cotangent.N`, and the resulting `grad.NAME` of every parameter and input. All is f64.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

LENGTHS = [2, 5, 1, 5]
TOKENS = torch.tensor([[3, 0, 1], [1, 4, 3]])


@dataclass
class Case:
    name: str
    layer: nn.Module
    inputs: dict[str, Sequence[int]]
    # From the layer and the inputs to the outputs.
    run: Callable[..., Sequence[Tensor]] = lambda layer, x: [layer(x)]


def allowed(queries: int, keys: int) -> Tensor:
    """A pattern in which every query sees the first key."""
    return torch.outer(torch.arange(queries) + 1, torch.arange(keys)) % 4 != 2


def padding(keys: int) -> Tensor:
    """The second of two sequences is two keys short."""
    return torch.arange(keys) >= torch.tensor([[keys], [keys - 2]])


def future(length: int) -> Tensor:
    return torch.ones(length, length).triu(1).bool()


def flat(result: Any) -> list[Tensor]:
    y, state = result
    return [y, *state] if isinstance(state, tuple) else [y, state]


def ragged(layer: Any, x: Tensor, *state: Tensor) -> list[Tensor]:
    packed = pack_padded_sequence(x, LENGTHS, layer.batch_first, enforce_sorted=False)
    y, last = layer(packed, state if len(state) == 2 else state[0])
    times = x.shape[int(layer.batch_first)]
    return flat((pad_packed_sequence(y, layer.batch_first, total_length=times)[0], last))


def recurrent_cases(name: str, make: Callable[..., nn.Module], parts: str) -> Iterator[Case]:
    yield Case(name, make(3, 5), {"x": [4, 2, 3]}, lambda layer, x: flat(layer(x)))
    yield Case(
        f"{name}_single",
        make(2, 3, bias=False),
        {"x": [3, 2]} | {part: [1, 3] for part in parts},
        lambda layer, x, *state: flat(layer(x, state if len(state) == 2 else state[0])),
    )
    yield Case(
        f"{name}_ragged",
        make(2, 3, num_layers=2, bidirectional=True, batch_first=name == "lstm"),
        {"x": [4, 6, 2] if name == "lstm" else [6, 4, 2]} | {part: [4, 4, 3] for part in parts},
        ragged,
    )


def cases() -> Iterator[Case]:
    yield Case("embedding", nn.Embedding(5, 3, padding_idx=1), {}, lambda layer: [layer(TOKENS)])
    yield Case("layer_norm", nn.LayerNorm(19), {"x": [2, 3, 19]})
    yield Case("rms_norm", nn.RMSNorm(19, eps=1e-3), {"x": [3, 19]})
    yield Case(
        "layer_norm_axes",
        nn.Identity(),
        {"x": [2, 3, 4], "weight": [3, 4], "bias": [3, 4]},
        lambda _, x, weight, bias: [F.layer_norm(x, [3, 4], weight, bias), F.layer_norm(x, [4])],
    )
    yield from recurrent_cases("lstm", nn.LSTM, "hc")
    yield from recurrent_cases("gru", nn.GRU, "h")
    yield Case(
        "attention",
        nn.Identity(),
        {"q": [2, 2, 6, 4], "k": [2, 2, 5, 4], "v": [2, 2, 5, 3], "bias": [2, 1, 6, 5]},
        lambda _, q, k, v, bias: [
            F.scaled_dot_product_attention(q, k, v, is_causal=True),
            F.scaled_dot_product_attention(q, k, v, allowed(6, 5), scale=0.3),
            F.scaled_dot_product_attention(q, k, v, bias),
        ],
    )
    yield Case(
        "multihead",
        nn.MultiheadAttention(6, 2),
        {"x": [5, 2, 6]},
        lambda layer, x: [
            layer(x, x, x)[0],
            *layer(x, x, x, padding(5), attn_mask=future(5), average_attn_weights=False),
        ],
    )
    yield Case(
        "multihead_cross",
        nn.MultiheadAttention(6, 3, batch_first=True),
        {"q": [2, 6, 6], "k": [2, 5, 6]},
        lambda layer, q, k: [layer(q, k, k, padding(5), attn_mask=~allowed(6, 5))[0]],
    )
    yield Case(
        "multihead_widths",
        nn.MultiheadAttention(4, 2, bias=False, kdim=3, vdim=5),
        {"q": [3, 4], "k": [6, 3], "v": [6, 5]},
        lambda layer, q, k, v: [layer(q, k, v)[0]],
    )
    yield Case(
        "transformer",
        nn.TransformerEncoderLayer(6, 2, 7, dropout=0),
        {"x": [5, 2, 6]},
        lambda layer, x: [layer(x, src_key_padding_mask=padding(5))],
    )
    yield Case(
        "transformer_causal",
        nn.TransformerEncoderLayer(6, 3, 7, 0, "gelu", 1e-3, True, norm_first=True, bias=False),
        {"x": [2, 5, 6]},
        lambda layer, x: [layer(x, future(5))],
    )


def tensors_of(case: Case) -> dict[str, Tensor]:
    # Initial ones and zeros would hide a misplaced gain or bias.
    for parameter in case.layer.parameters():
        nn.init.normal_(parameter, std=0.6)
    inputs = {name: torch.randn(shape, requires_grad=True) for name, shape in case.inputs.items()}
    tensors = {f"m.{name}": value for name, value in case.layer.named_parameters()} | inputs
    outputs = list(case.run(case.layer, *inputs.values()))
    cotangents = [torch.randn(output.shape) for output in outputs]
    gradients = torch.autograd.grad(outputs, list(tensors.values()), cotangents)
    results = {f"grad.{name}": gradient for name, gradient in zip(tensors, gradients, strict=True)}
    results |= {f"output.{i}": output for i, output in enumerate(outputs)}
    results |= {f"cotangent.{i}": cotangent for i, cotangent in enumerate(cotangents)}
    return {
        name: value.detach().contiguous().clone() for name, value in (tensors | results).items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    for case in cases():
        save_file(tensors_of(case), folder / f"{case.name}.safetensors")


if __name__ == "__main__":
    main()
