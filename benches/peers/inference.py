"""PyTorch's side of `cargo bench --bench inference`: the memory of a BERT-sized encoder."""

import re
import sys
from pathlib import Path

import torch

SHAPE, HEADS = (32, 256, 768), 12


def resident(field: str) -> float:
    """A size from Linux's account of this process, in MB."""
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024 / 1e6


def main(depth: int) -> None:
    torch.set_num_threads(1)
    width = SHAPE[2]
    blocks = [
        torch.nn.TransformerEncoderLayer(
            width, HEADS, 4 * width, activation="gelu", batch_first=True, norm_first=True
        )
        for _ in range(depth)
    ]
    model, tokens = torch.nn.Sequential(*blocks).eval(), torch.randn(SHAPE)
    with torch.inference_mode():
        model(tokens[:1, :8])  # loads the kernels
        before = resident("VmRSS")
        model(tokens)
    peak = resident("VmHWM") - before
    print(f"an encoder of {depth} blocks: {peak:.0f} MB beyond its weights and input")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 12)
