#!/usr/bin/env bash
# Times the ten models on a GPU beside PyTorch and JAX, eager and compiled. It builds nothing: it needs the driver,
# those packages for CUDA, safetensors, and a step_runner that was built with `--release --features gpu`.
#
#     tools/compare_gpu.sh STEP_RUNNER [OPTIONS OF compare.py]
set -euo pipefail
runner=$(realpath "${1:?give the path of step_runner}")
python=${PYTHON:-python3}
peers=$(realpath "$(dirname "$0")/../benches/peers")
cases=$(mktemp -d)
trap 'rm -r "$cases"' EXIT

"$python" "$peers/cases.py" "$cases" mlp-{tiny,digits,mnist,wide} cnn-lenet lstm-char gpt-tiny pinn tree complex
runners=(--runner "wengert=${runner@Q} --mode gpu")
for peer in torch jax; do
    for mode in cuda cuda-graphs; do
        runners+=(--runner "$peer-$mode=${python@Q} ${peers@Q}/${peer}_runner.py --mode $mode")
    done
done
"$python" "$peers/compare.py" "$cases"/*.safetensors --gpu --threads 1 "${runners[@]}" "${@:2}"
