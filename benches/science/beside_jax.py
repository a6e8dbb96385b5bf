"""Times the science problems beside jitted JAX, on one core and in f64, and compares the results.

JAX gets the quickest of each problem's forms, with the default options and tuned. A time is the
least CPU time of one call, in microseconds. It needs Linux, JAX, NumPy and safetensors, and builds
our side itself.
"""

import argparse
import json
import math
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import jax
import numpy as np
from safetensors.numpy import save_file

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "peers"))

from harness import keep_freed_memory  # noqa: E402
from problems import SIZES, Case  # noqa: E402

# The widest vectors, and one kernel for a scan with a small body.
TUNED = (
    "--xla_cpu_prefer_vector_width=512 --xla_cpu_experimental_ynn_fusion_type=dot "
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000"
)
# This option suits `ba`. It makes `lstm` far slower, and XLA crashes on `det` with it.
TUNED_FOR = {"ba": TUNED + ",xla_cpu_use_multi_output_fusion=true"}


def start_jax(options: str) -> None:
    os.environ["XLA_FLAGS"] = options
    # XLA sizes its thread pools from the affinity mask when the back end starts.
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    keep_freed_memory()
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)


def best_time(seconds: float, work: Callable[[], Any]) -> float:
    start, calls, best, rounds = time.process_time(), 1, math.inf, 0
    while rounds < 3 or time.process_time() - start < seconds:
        batch = time.process_time()
        for _ in range(calls):
            work()
        best = min(best, (time.process_time() - batch) / calls)
        calls, rounds = math.ceil(1e-3 / best), rounds + 1
    return best


def time_form(case: Case, form: str, seconds: float) -> tuple[float, list[np.ndarray]]:
    """The time of a call that waits for the form's results, and those results."""
    inputs = jax.device_put(list(case.inputs.values()))

    @jax.jit
    def function(*inputs: jax.Array) -> Any:
        return jax.tree.leaves(case.forms[form](**dict(zip(case.inputs, inputs, strict=True))))

    results = case.arrange.get(form, list)([np.asarray(result) for result in function(*inputs)])
    return best_time(seconds, lambda: function(*inputs)[-1].block_until_ready()), results


def time_forms(problem: Callable[..., Case], sizes: dict[str, int], seconds: float) -> list:
    case = problem(np.random.default_rng(0), **sizes)
    return [time_form(case, form, seconds) for form in case.forms]


def error(ours: np.ndarray, theirs: list[np.ndarray]) -> float:
    """The greatest difference in any result, over that result's largest element."""
    ends = np.cumsum([result.size for result in theirs])
    if ends[-1] != len(ours):
        return math.inf
    pairs = zip(np.split(ours, ends[:-1]), theirs, strict=True)
    return float(np.max([abs(a - b.ravel()).max() / (abs(b).max() or 1) for a, b in pairs]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for cases")
    parser.add_argument("--seconds", type=float, default=0.2, help="the least time for each form")
    parser.add_argument("--runner", default="cargo bench -q --features linalg,fft --bench science")
    args = parser.parse_args()
    pipe = subprocess.PIPE
    runner = subprocess.Popen(shlex.split(args.runner), 1, None, pipe, pipe, cwd=HERE, text=True)
    assert runner.stdin and runner.stdout
    # A process takes only one set of options.
    workers = {
        options: ProcessPoolExecutor(1, get_context("spawn"), start_jax, (options,))
        for options in ("", TUNED, *TUNED_FOR.values())
    }

    ratios: list[list[float]] = []
    errors = []
    print("| case | JAX | JAX, tuned | wengert | speed-up | over the quicker | difference |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    for problem, sizes in ((p, each) for p in SIZES for each in SIZES[p]):
        label = " ".join([problem.__name__, *(f"{name}={size}" for name, size in sizes.items())])
        if not re.search(args.pattern, label):
            continue
        case = problem(np.random.default_rng(0), **sizes)
        with tempfile.TemporaryDirectory() as folder:
            path = str(Path(folder) / "case")
            save_file({name: x.copy() for name, x in case.inputs.items()}, path)
            print(json.dumps([problem.__name__, path, args.seconds]), file=runner.stdin)
            ours, results = float(runner.stdout.readline()), np.fromfile(path)
        both = workers[""], workers[TUNED_FOR.get(problem.__name__, TUNED)]
        timed = [each.submit(time_forms, problem, sizes, args.seconds).result() for each in both]
        plain, tuned = (min(seconds for seconds, _ in forms) for forms in timed)
        ratios.append([plain / ours, min(plain, tuned) / ours])
        errors.append(np.max([error(results, theirs) for forms in timed for _, theirs in forms]))
        cells = [f"{1e6 * seconds:.{int(seconds < 1e-4)}f}" for seconds in (plain, tuned, ours)]
        cells += [f"{ratio:.2f}x" for ratio in ratios[-1]]
        print(f"| {label} | {' | '.join(cells)} | {errors[-1]:.0e} |", flush=True)
    for worker in workers.values():
        worker.shutdown()
    means = (f"{statistics.geometric_mean(column):.2f}x" for column in zip(*ratios, strict=True))
    print(f"| geometric mean | | | | {' | '.join(means)} | |")
    if not np.max(errors) < 1e-9:
        sys.exit("some results differ from JAX's")


if __name__ == "__main__":
    main()
