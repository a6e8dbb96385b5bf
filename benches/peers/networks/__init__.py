"""The five large networks, each written once on `Layers`, which every engine implements."""

from collections.abc import Callable
from typing import Any, Protocol

Value = Any  # An engine's tensor. Images have their axes in the order that the engine likes.


class Layers(Protocol):
    """A layer finds its tensors by its name. `out` is the number of channels that it makes."""

    def conv(
        self, name: str, x: Value, out: int, kernel: int, stride: int = 1, groups: int = 1
    ) -> Value:
        """Without a bias, and padded by half the kernel."""

    def upsample(self, name: str, x: Value, out: int) -> Value:
        """A transposed convolution with a bias, a kernel of 2 and a stride of 2."""

    def batch_norm(self, name: str, x: Value) -> Value: ...
    def max_pool(self, x: Value, size: int) -> Value:
        """With a stride of 2, and padded if the size is odd."""

    def join(self, a: Value, b: Value) -> Value:
        """Along the channels."""

    def pixels(self, x: Value) -> Value:
        """The image with its channels last."""

    def global_mean(self, x: Value) -> Value: ...
    def linear(self, name: str, x: Value, out: int, bias: bool = True) -> Value: ...
    def embed(self, name: str, tokens: Value, rows: int, out: int) -> Value: ...
    def unembed(self, name: str, x: Value) -> Value:
        """The product with each row of an embedding."""

    def positions(self, tokens: Value) -> Value: ...
    def layer_norm(self, name: str, x: Value, eps: float) -> Value: ...
    def rms_norm(self, name: str, x: Value, eps: float) -> Value: ...
    def rotary(self, x: Value, size: int, base: float) -> Value: ...
    def attention(self, q: Value, k: Value, v: Value, size: int, tokens: Value | None) -> Value:
        """In heads of `size`. It hides the `tokens` that are 0, or without them is causal."""

    def activate(self, function: str, x: Value) -> Value: ...


def resnet(nn: Layers, x: Value) -> Value:
    x = nn.activate("relu", nn.batch_norm("bn1", nn.conv("conv1", x, 64, 7, 2)))
    x = nn.max_pool(x, 3)
    for i in range(8):
        name, out = f"layer{1 + i // 2}.{i % 2}", 64 << i // 2
        stride = 2 if i > 0 and i % 2 == 0 else 1
        y = nn.batch_norm(f"{name}.bn1", nn.conv(f"{name}.conv1", x, out, 3, stride))
        y = nn.batch_norm(f"{name}.bn2", nn.conv(f"{name}.conv2", nn.activate("relu", y), out, 3))
        if stride > 1:
            x = nn.conv(f"{name}.downsample.0", x, out, 1, stride)
            x = nn.batch_norm(f"{name}.downsample.1", x)
        x = nn.activate("relu", x + y)
    return nn.linear("fc", nn.global_mean(x), 1000)


def _normalised(nn: Layers, name: str, x: Value, *sizes: int) -> Value:
    return nn.batch_norm(f"{name}.1", nn.conv(f"{name}.0", x, *sizes))


def mobilenet(nn: Layers, x: Value) -> Value:
    """MobileNetV2 (Sandler and others, 2018), with ReLU in place of ReLU6."""
    widths = [32, 16, 24, 24, 32, 32, 32, 64, 64, 64, 64, 96, 96, 96, 160, 160, 160, 320]
    x = nn.activate("relu", _normalised(nn, "stem", x, widths[0], 3, 2))
    for i, out in enumerate(widths[1:]):
        y, wide, stride = x, widths[i] * (6 if i else 1), 2 if i in (1, 3, 6, 13) else 1
        if i:
            y = nn.activate("relu", _normalised(nn, f"blocks.{i}.expand", y, wide, 1))
        y = nn.activate("relu", _normalised(nn, f"blocks.{i}.filter", y, wide, 3, stride, wide))
        y = _normalised(nn, f"blocks.{i}.project", y, out, 1)
        x = x + y if out == widths[i] else y
    x = nn.activate("relu", _normalised(nn, "last", x, 1280, 1))
    return nn.linear("fc", nn.global_mean(x), 1000)


def unet(nn: Layers, x: Value) -> Value:
    """A U-Net (Ronneberger and others, 2015) at half width, with padding and batch norm."""

    def twice(name: str, x: Value, level: int) -> Value:
        for i in range(2):
            x = nn.activate("relu", _normalised(nn, f"{name}.{level}.{i}", x, 32 << level, 3))
        return x

    skips = [twice("down", x, 0)]
    for level in range(1, 5):
        skips.append(twice("down", nn.max_pool(skips[-1], 2), level))
    x = skips.pop()
    for level in reversed(range(4)):
        x = nn.upsample(f"upsample.{level}", x, 32 << level)
        x = twice("up", nn.join(skips.pop(), x), level)
    return nn.pixels(nn.conv("head", x, 8, 1))


def minilm(nn: Layers, tokens: Value) -> Value:
    """Its pooled state stands for the logits of 384 classes."""

    def output(name: str, stream: Value, x: Value) -> Value:
        x = stream + nn.linear(f"{name}.dense", x, 384)
        return nn.layer_norm(f"{name}.LayerNorm", x, 1e-12)

    x = nn.embed("embeddings.word_embeddings", tokens, 30522, 384)
    x = x + nn.embed("embeddings.position_embeddings", nn.positions(tokens), 512, 384)
    x = x + nn.embed("embeddings.token_type_embeddings", nn.positions(tokens)[:1], 2, 384)
    x = nn.layer_norm("embeddings.LayerNorm", x, 1e-12)
    for name in (f"encoder.layer.{i}" for i in range(6)):
        q, k, v = (
            nn.linear(f"{name}.attention.self.{part}", x, 384) for part in ("query", "key", "value")
        )
        x = output(f"{name}.attention.output", x, nn.attention(q, k, v, 32, tokens))
        wide = nn.linear(f"{name}.intermediate.dense", x, 1536)
        x = output(f"{name}.output", x, nn.activate("gelu", wide))
    return nn.activate("tanh", nn.linear("pooler.dense", x[:, 0], 384))


def smollm(nn: Layers, tokens: Value) -> Value:
    x = nn.embed("model.embed_tokens", tokens, 49152, 576)
    for name in (f"model.layers.{i}" for i in range(30)):
        y = nn.rms_norm(f"{name}.input_layernorm", x, 1e-5)
        q, k, v = (
            nn.linear(f"{name}.self_attn.{part}_proj", y, out, False)
            for part, out in (("q", 576), ("k", 192), ("v", 192))
        )
        y = nn.attention(nn.rotary(q, 64, 1e5), nn.rotary(k, 64, 1e5), v, 64, None)
        x = x + nn.linear(f"{name}.self_attn.o_proj", y, 576, False)
        y = nn.rms_norm(f"{name}.post_attention_layernorm", x, 1e-5)
        gate, up = (nn.linear(f"{name}.mlp.{part}_proj", y, 1536, False) for part in ("gate", "up"))
        x = x + nn.linear(f"{name}.mlp.down_proj", nn.activate("silu", gate) * up, 576, False)
    return nn.unembed("model.embed_tokens", nn.rms_norm("model.norm", x, 1e-5))


NETWORKS: dict[str, Callable[[Layers, Value], Value]] = {
    f.__name__: f for f in (resnet, mobilenet, unet, minilm, smollm)
}
