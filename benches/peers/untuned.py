"""Builds cases whose shapes no kernel was tuned to: `python untuned.py OUTDIR`."""

import sys
from pathlib import Path

import cases

UNTUNED = {
    "mlp-odd": lambda: cases.mlp([123, 77, 45, 7], 37, "silu"),
    "mlp-batch-1": lambda: cases.mlp([96, 200, 200, 4], 1, "tanh", "mse"),
    "cnn-colour": lambda: cases.cnn((3, 32, 32), [(20, 3, 1), (40, 3, 1)], [50, 10], 24),
    "lstm-long": lambda: cases.lstm(vocab=40, embed=24, hidden=72, length=150, batch=5),
    "gpt-long": lambda: cases.gpt(vocab=50, width=72, heads=3, layers=3, length=200, batch=3),
    "pinn-deep": lambda: cases.pinn([1, 20, 20, 20, 20, 1], 75),
    "tree-wide": lambda: cases.tree(vocab=300, hidden=100, leaves=(4, 25), classes=3),
    "complex-odd": lambda: cases.complex_mlp([21, 50, 35, 6], 19),
}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, build in UNTUNED.items():
        build().save(folder / f"{name}.safetensors")
