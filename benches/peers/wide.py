"""Times every op, layer, loss, optimizer and derivative function beside PyTorch, on one thread.

A variant is a case in one type, size, layout and direction, such as `sum f32 large transposed
backward`. It is left out if either side does not define it.
"""

import argparse
import itertools
import json
import math
import re
import shlex
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harness import keep_freed_memory
from wide_cases import CASES, SIZES

DTYPES = {
    "f32": torch.float32,
    "f64": torch.float64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "Complex32": torch.complex64,
    "Complex64": torch.complex128,
}
BATCH = 1e-4  # The least time between two readings of the clock, in seconds.


@dataclass
class Variant:
    name: str
    dtype: str
    size: str
    layout: str
    direction: str

    def __str__(self) -> str:
        return " ".join(vars(self).values())

    def operands(self, sizes: dict[str, int]) -> Iterator[dict[str, Any]]:
        for text in filter(None, CASES[self.name].inputs.split(",")):
            axes, _, bound = text.rstrip("?").partition("<")
            shape = [sizes.get(axis) or int(axis) for axis in axes.split()]
            dtype, limits = self.dtype, CASES[self.name].domain
            if bound:
                dtype, limits = "usize", (0, sizes.get(bound) or int(bound))
            elif text.endswith("?"):
                dtype, limits = "bool", (0, 2)
            transposed = self.layout == "transposed" and len(shape) > 1
            yield {"shape": shape, "dtype": dtype, "range": limits, "transposed": transposed}


def variants(pattern: str) -> Iterator[Variant]:
    for name, case in CASES.items():
        is_work = case.kind == "work"
        has_matrix = any(len(text.split()) > 1 for text in case.inputs.split(","))
        layouts = ["contiguous", "transposed"][: 2 if has_matrix and not is_work else 1]
        directions = ["forward", "backward"][: 1 if is_work else 2]
        for choice in itertools.product(case.dtypes or DTYPES, SIZES, layouts, directions):
            if re.search(pattern, str(variant := Variant(name, *choice))):
                yield variant


@cache
def noise(stream: int, count: int) -> Tensor:
    """Numbers from [0, 1) that both sides can make."""
    squares = (np.arange(count, dtype=np.uint64) + np.uint64(stream * 7919)) ** 2
    return torch.from_numpy((squares * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)) / 2**24)


def tensor(number: int, operand: dict[str, Any]) -> Tensor:
    (low, high), count = operand["range"], math.prod(operand["shape"])
    dtype = {**DTYPES, "usize": torch.int64, "bool": torch.bool}[operand["dtype"]]
    x = noise(2 * number + 1, count) * (high - low) + low
    if dtype.is_complex:
        x = torch.complex(x, (noise(2 * number + 2, count) - 0.5) * min(high - low, 1))
    elif not dtype.is_floating_point:
        x = x.floor()
    x = x.to(dtype).reshape(operand["shape"])
    x = x.mT.contiguous().mT if operand["transposed"] else x
    return x.detach().requires_grad_(operand["dtype"] in DTYPES)


def best_time(seconds: float, work: Callable[[], Any]) -> float:
    """The least CPU time of one call."""
    start, calls, best, rounds = time.thread_time(), 1, math.inf, 0
    while rounds < 2 or time.thread_time() - start < seconds:
        batch = time.thread_time()
        for _ in range(calls):
            work()
        best = min(best, (time.thread_time() - batch) / calls)
        calls, rounds = math.ceil(BATCH / best), rounds + 1
    return best


def theirs(variant: Variant) -> tuple[Callable[[], Any], float]:
    """What to time, and its checksum. A backward pass takes the result as its cotangent."""
    case = CASES[variant.name]
    inputs = [tensor(*each) for each in enumerate(variant.operands(SIZES[variant.size]))]
    variables = [x for x in inputs if x.requires_grad]
    if case.kind == "work":
        return case.function(*inputs), 0.0

    def forward() -> Tensor:
        return case.function(*inputs)

    def backward() -> None:
        for x in variables:
            x.grad = None
        y = case.function(*inputs)
        y.backward(y.detach())

    work = forward if variant.direction == "forward" else backward
    y = work()
    results = [y] if y is not None else [x.grad for x in variables if x.grad is not None]
    magnitudes = (x.detach().abs() if x.is_complex() else x.detach() for x in results)
    return work, sum(x.double().abs().sum().item() for x in magnitudes)


class Runner:
    """The program in benches/wide."""

    def __init__(self, command: str) -> None:
        pipe, here = subprocess.PIPE, Path(__file__).parent
        self.process = subprocess.Popen(shlex.split(command), -1, None, pipe, pipe, cwd=here)

    def ask(self, variant: Variant, sizes: dict[str, int], seconds: float) -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        request: dict[str, Any] = {"name": variant.name, "inputs": list(variant.operands(sizes))}
        request |= {"backward": variant.direction == "backward", "seconds": seconds}
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())


def compare(runner: Runner, pattern: str, seconds: float) -> bool:
    """Prints the speed-ups, worst first, and says whether all results agree."""
    rows, agreed = [], True
    for variant in variants(pattern):
        try:
            work, checksum = theirs(variant)
        except (RuntimeError, TypeError):  # How PyTorch refuses a type.
            continue
        ours, peer = math.inf, math.inf
        # A close result is tried again for longer, on both sides.
        for effort in (1, 2, 4):
            reply = runner.ask(variant, SIZES[variant.size], effort * seconds)
            if reply["panic"] is not None:
                break
            ours, peer = min(ours, reply["seconds"]), min(peer, best_time(effort * seconds, work))
            if peer > 1.1 * ours:
                break
        if reply["panic"] is None:
            rows.append((peer / ours, str(variant), peer, ours))
            tolerance = {"f16": 0.1, "bf16": 0.1}.get(variant.dtype, 1e-3)
            close = math.isclose(reply["checksum"] or 0, checksum, rel_tol=tolerance, abs_tol=1e-2)
            if CASES[variant.name].kind == "op" and math.isfinite(checksum) and not close:
                agreed = False
                print(f"{variant}: {reply['checksum']} against {checksum}", file=sys.stderr)
        elif "not defined for" not in reply["panic"]:
            agreed = False
            print(f"{variant}: {reply['panic']}", file=sys.stderr)
    print(f"speed-up {'variant':60} {'torch µs':>10} {'wengert µs':>10}")
    for ratio, label, peer, ours in sorted(rows):
        print(f"{ratio:8.2f} {label:60} {1e6 * peer:10.2f} {1e6 * ours:10.2f}")
    ratios = [row[0] for row in rows]
    print(f"{len(rows)} variants, geometric mean {statistics.geometric_mean(ratios):.2f}", end="")
    print(f", {sum(ratio < 1 for ratio in ratios)} slower than PyTorch")
    return agreed


def scale(runner: Runner, pattern: str, seconds: float) -> None:
    """Prints how our time and memory grow when one size is ten times as large, worst first."""
    rows = []
    for variant in variants(pattern):
        sizes, shapes = SIZES[variant.size], CASES[variant.name].inputs.split(",")
        # A size that stands twice in one shape would make the input a hundred times as large.
        for letter in sizes:
            if max(shape.split("<")[0].count(letter) for shape in shapes) != 1:
                continue
            both = sizes, sizes | {letter: 10 * sizes[letter]}
            times = [runner.ask(variant, each, seconds)["seconds"] for each in both]
            if all(times):
                memory = [max(1, runner.ask(variant, each, 0)["bytes"]) for each in both]
                rows.append((times[1] / times[0], memory[1] / memory[0], f"{variant}, {letter}"))
    print("    time   memory variant, and the size that grew")
    for time_ratio, memory_ratio, label in sorted(rows, reverse=True):
        print(f"{time_ratio:8.1f} {memory_ratio:8.1f} {label}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for variants")
    parser.add_argument("--seconds", type=float, default=0.002, help="the least time for each side")
    parser.add_argument("--scaling", action="store_true", help="time ten times the size instead")
    parser.add_argument("--runner", default="cargo bench -q --features fft,linalg --bench wide")
    args = parser.parse_args()
    keep_freed_memory()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    if args.scaling:
        scale(Runner(args.runner), args.pattern, args.seconds)
    elif not compare(Runner(args.runner), args.pattern, args.seconds):
        sys.exit("the results above differ from PyTorch's")


if __name__ == "__main__":
    main()
