"""Builds cases whose shapes no kernel was tuned to: `python untuned.py OUTDIR`."""

import sys
from pathlib import Path

import cases

UNTUNED = {
    "mlp-odd": lambda: cases.mlp([211, 157, 93, 13], 53),
    "mlp-batch-1": lambda: cases.mlp([150, 90, 310, 90, 6], 1, "silu", "mse"),
    "cnn-colour": lambda: cases.cnn((3, 36, 28), [(14, 3, 1), (30, 5, 2)], [60, 7], 13),
    "lstm-long": lambda: cases.lstm(vocab=90, embed=19, hidden=88, length=210, batch=6),
    "gpt-long": lambda: cases.gpt(vocab=37, width=60, heads=3, layers=4, length=170, batch=2),
    "pinn-deep": lambda: cases.pinn([1, 28, 28, 28, 28, 28, 1], 110),
    "tree-wide": lambda: cases.tree(vocab=450, hidden=86, leaves=(6, 33), classes=7),
    "complex-odd": lambda: cases.complex_mlp([27, 74, 41, 9], 35),
}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, build in UNTUNED.items():
        build().save(folder / f"{name}.safetensors")
