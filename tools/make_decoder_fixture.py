"""Records what Hugging Face's LlamaDecoderLayer computes, for tests/sequence/decoder.rs.

Needs torch, safetensors and transformers. The file holds the layer's state dict and, under
`check.`, an input, the output, a cotangent and every gradient.
"""

from pathlib import Path

import torch
from safetensors.torch import save_file
from transformers import LlamaConfig, LlamaModel

FIXTURE = (
    Path(__file__).resolve().parent.parent / "tests/sequence/fixtures/decoder/block.safetensors"
)


def main() -> None:
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=3,
        hidden_size=6,
        intermediate_size=7,
        num_hidden_layers=1,
        num_attention_heads=6,
        num_key_value_heads=2,
        head_dim=4,
        rms_norm_eps=1e-2,
        rope_theta=50.0,
    )
    model = LlamaModel(config).double()
    model.norm = torch.nn.Identity()
    weights = dict(model.layers[0].named_parameters())
    for weight in weights.values():
        torch.nn.init.normal_(weight, std=0.6)
    x = torch.randn(2, 7, 6, dtype=torch.double, requires_grad=True)
    y = model(inputs_embeds=x, use_cache=False).last_hidden_state
    cotangent = torch.randn_like(y)
    inputs = weights | {"x": x}
    gradients = torch.autograd.grad(y, list(inputs.values()), cotangent)
    results = {f"grad.{name}": gradient for name, gradient in zip(inputs, gradients, strict=True)}
    results |= {"x": x, "y": y, "cotangent": cotangent}
    tensors = weights | {f"check.{name}": value for name, value in results.items()}
    FIXTURE.parent.mkdir(exist_ok=True)
    save_file({name: value.detach().contiguous() for name, value in tensors.items()}, FIXTURE)


if __name__ == "__main__":
    main()
