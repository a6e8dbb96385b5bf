"""Checks the outputs and every gradient of examples/published against PyTorch's.

    pip install torch safetensors transformers timm
    python tools/check_published.py              downloads 400 MB of weights, and compares
    python tools/check_published.py --loading    times the loading of SmolLM2 beside transformers
    python tools/check_published.py --decoding   times its decoding, on WENGERT_THREADS threads

PyTorch computes in float64 and wengert in f32, on small seeded inputs.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import timm
import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import BertModel, LlamaForCausalLM

ROOT = Path(__file__).resolve().parent.parent
REPOSITORIES = {
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "resnet": "timm/resnet18.a1_in1k",
    "smollm": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
DECODERS = {"smollm-bf16": torch.bfloat16, "smollm": torch.float32}
TOKENS = 64

# A model, an input, and the way from that to the output.
Case = tuple[nn.Module, Tensor, Callable[[Tensor], Tensor]]


def download(name: str) -> Path:
    files = ["config.json", "model.safetensors"]
    return Path(snapshot_download(REPOSITORIES[name], allow_patterns=files))


def minilm(folder: Path) -> Case:
    model, tokens = BertModel.from_pretrained(folder), torch.randint(1, 30522, (2, 12))
    tokens[1, 7:] = 0

    def run(tokens: Tensor) -> Tensor:
        result = model(tokens, attention_mask=tokens != 0)
        return torch.cat([result.last_hidden_state, result.pooler_output[:, None]], 1)

    return model, tokens, run


def resnet(folder: Path) -> Case:
    model = timm.create_model("resnet18")
    model.load_state_dict(load_file(folder / "model.safetensors"))
    return model, torch.randn(2, 3, 64, 64).double(), model


def smollm(folder: Path) -> Case:
    model = LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return model, torch.randint(49152, (2, 8)), lambda tokens: model(tokens).logits


def record(case: Case, mode: str, path: Path) -> None:
    model, x, run = case
    weights = dict(model.double().train(mode == "training").named_parameters())
    output = run(x)
    cotangent = torch.randn(output.shape).to(output.dtype)
    gradients = torch.autograd.grad(output, list(weights.values()), cotangent)
    tensors = {f"grad.{name}": gradient for name, gradient in zip(weights, gradients, strict=True)}
    tensors |= {"input": x, "output": output, "cotangent": cotangent}
    singles = {name: value.detach().float().contiguous() for name, value in tensors.items()}
    save_file(singles, path, {"mode": mode})


def run_wengert(name: str, folder: Path, arguments: list[Path | str]) -> None:
    command = ["cargo", "run", "--quiet", "--release", "--example", "published", "--", name]
    rest = [folder / "model.safetensors", *arguments]
    subprocess.run([*command, *map(str, rest)], cwd=ROOT, check=True)


def compare() -> None:
    for name, build in {"minilm": minilm, "resnet": resnet, "smollm": smollm}.items():
        torch.manual_seed(0)
        folder = download(name)
        case = build(folder)
        # Only batch norm behaves otherwise in training without drawing random numbers.
        modes = ["evaluation", "training"] if name == "resnet" else ["evaluation"]
        with tempfile.TemporaryDirectory() as scratch:
            for mode in modes:
                record(case, mode, Path(scratch, mode))
            print(REPOSITORIES[name], flush=True)
            run_wengert(name, folder, [Path(scratch, mode) for mode in modes])


def seconds_to_load(folder: Path, dtype: torch.dtype) -> list[float]:
    """Of three loads in a row. Transformers maps the file, so each page is touched."""
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        for weight in LlamaForCausalLM.from_pretrained(folder, dtype=dtype).parameters():
            weight.detach().flatten()[::1024].sum()
        seconds.append(round(time.perf_counter() - start, 3))
    return seconds


def time_loading() -> None:
    folder = download("smollm")
    for name, dtype in DECODERS.items():
        with ProcessPoolExecutor(max_tasks_per_child=1) as fresh:
            seconds = fresh.submit(seconds_to_load, folder, dtype).result()
        print(f"{dtype}: transformers took {seconds} s", flush=True)
        for _ in range(3):
            run_wengert(name, folder, [])


@torch.inference_mode()
def seconds_for_a_token(model: nn.Module) -> float:
    """The median. Each token is the likeliest after those before it."""
    token, cache, seconds = torch.tensor([[1]]), None, []
    for _ in range(TOKENS):
        start = time.perf_counter()
        result = model(token, past_key_values=cache, use_cache=True)
        token, cache = result.logits.argmax(-1), result.past_key_values
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def time_decoding() -> None:
    folder = download("smollm")
    torch.set_num_threads(int(os.environ.get("WENGERT_THREADS") or torch.get_num_threads()))
    for name, dtype in DECODERS.items():
        model = LlamaForCausalLM.from_pretrained(folder, dtype=dtype)
        for _ in range(3):
            seconds = seconds_for_a_token(model)
            print(f"{dtype}: transformers takes {1e3 * seconds:.1f}ms", flush=True)
            run_wengert(name, folder, ["--decode", str(TOKENS)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loading", action="store_true")
    parser.add_argument("--decoding", action="store_true")
    arguments = parser.parse_args()
    if arguments.loading:
        time_loading()
    elif arguments.decoding:
        time_decoding()
    else:
        compare()


if __name__ == "__main__":
    main()
