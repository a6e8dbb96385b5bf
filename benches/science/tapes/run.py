"""Times `wengert::active` beside other scalar tapes: a gradient, over the plain function in f64.

It needs a C++ compiler and Adept, as from `micromamba create -p FOLDER -c conda-forge adept`.
"""

import argparse
import math
import shlex
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent


def output(command: str) -> str:
    return subprocess.check_output(shlex.split(command), cwd=HERE, text=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("adept", type=Path, help="the folder with Adept's `include` and `lib`")
    parser.add_argument(
        "--runner", default="cargo bench -q --features linalg,fft --bench science --"
    )
    args = parser.parse_args()
    # xad-rs asks for a newer Rust than it needs.
    output("cargo build -q --release --ignore-rust-version --target-dir target")
    adept = shlex.quote(str(args.adept.resolve()))
    if not (HERE / "target/adept").exists():
        flags = f"-std=c++20 -O3 -fopenmp -I {adept}/include"
        output(f"c++ {flags} adept.cpp {adept}/lib/libadept.a -o target/adept")
    times: dict[tuple[str, str], float] = {}
    plain: dict[str, float] = {}
    checksums: dict[str, float] = {}
    for command in 3 * [f"{args.runner} --tapes", "target/release/tapes", "target/adept"]:
        for engine, problem, *figures in map(str.split, output(command).splitlines()):
            own_plain, seconds, checksum = map(float, figures)
            times[engine, problem] = min(seconds, times.get((engine, problem), math.inf))
            if engine == "wengert":
                plain[problem] = min(own_plain, plain.get(problem, math.inf))
            if not math.isclose(checksum, checksums.setdefault(problem, checksum), rel_tol=1e-5):
                sys.exit(f"{engine} has another gradient of {problem}")
    engines = list(dict.fromkeys(engine for engine, _ in times))
    print("| problem | plain `f64`, µs |", " | ".join(engines), "|")
    print("| --- |" + " ---: |" * (1 + len(engines)))
    for problem, seconds in plain.items():
        ratios = (f"{times[engine, problem] / seconds:.1f}" for engine in engines)
        print(f"| {problem} | {1e6 * seconds:.0f} |", " | ".join(ratios), "|")


if __name__ == "__main__":
    main()
