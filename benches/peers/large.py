"""Builds the five large networks, and wider and deeper versions of the ten small models."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import default_rng

import cases
from cases import Case
from networks import NETWORKS
from networks.seeded import Seeded

BATCHES = 2


def network(model: str, shape: tuple[int, ...], optimizer: str, lr: float, seed: int = 0) -> Case:
    """`shape` is that of a batch of images or of tokens."""
    rng = default_rng(seed)
    layers, is_text = Seeded(rng), len(shape) == 2
    *labels, classes = NETWORKS[model](layers, np.zeros(shape, np.int8)).shape
    x = rng.integers(1, 30522, (BATCHES, *shape)) if is_text else rng.normal(size=(BATCHES, *shape))
    if model == "minilm":
        x[:, ::2, -shape[1] // 4 :] = 0
    data = {"x": x, "y": rng.integers(classes, size=(BATCHES, *labels))}
    products = f"{0 if is_text else layers.products[0]},{sum(layers.products[not is_text :])}"
    meta = {"model": model, "optimizer": optimizer, "lr": str(lr), "products": products}
    return Case(layers.params, data, meta)


LARGE: dict[str, Callable[..., Case]] = {
    "net-resnet": partial(network, "resnet", (8, 3, 224, 224), "sgd", 1e-3),
    "net-mobilenet": partial(network, "mobilenet", (8, 3, 224, 224), "sgd", 1e-5),
    "net-unet": partial(network, "unet", (4, 3, 128, 128), "sgd", 1e-2),
    "net-minilm": partial(network, "minilm", (16, 64), "adam", 1e-5),
    "net-smollm": partial(network, "smollm", (2, 128), "adam", 1e-5),
    "wider-mlp-tiny": partial(cases.mlp, [2, 768, 768, 768, 1], 32, "tanh", "mse", "sgd", 1e-3),
    "wider-mlp-digits": partial(cases.mlp, [64, 1024, 1024, 1024, 10], 32, lr=1e-4),
    "wider-mlp-mnist": partial(cases.mlp, [784, 2048, 1024, 512, 10], 64, lr=1e-4),
    "wider-mlp-wide": partial(cases.mlp, [784, 2048, 2048, 2048, 10], 256, "gelu", lr=1e-4),
    "wider-cnn": partial(
        cases.cnn, (1, 28, 28), [(64, 5, 2), (128, 5, 2), (256, 3, 1)], [512, 84, 10], 64, lr=1e-4
    ),
    "wider-lstm": partial(cases.lstm, 1000, embed=256, hidden=768, length=32, batch=16, lr=1e-3),
    "wider-gpt": partial(cases.gpt, 1000, 384, heads=6, layers=4, length=64, batch=16, lr=1e-4),
    "wider-pinn": partial(cases.pinn, [1, *[512] * 5, 1], 128, lr=1e-4),
    "wider-tree": partial(cases.tree, vocab=20000, hidden=256, leaves=(8, 40), classes=5, trees=16),
    "wider-complex": partial(cases.complex_mlp, [512, 1024, 1024, 256], 64),
}

if __name__ == "__main__":
    cases.main(LARGE)
