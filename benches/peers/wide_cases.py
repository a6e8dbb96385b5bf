"""The cases of wide.py: their inputs and PyTorch's side. benches/wide has ours, by the same names.

Inputs are written as shapes with commas between them. A letter is a size from `SIZES`, `<m` after a
shape makes it indices below m, and `?` makes it a mask.
"""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial, reduce
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

# Rows, columns, elements, a batch, channels, an image's side, positions and features.
SIZES = {
    "small": {"m": 16, "n": 24, "e": 384, "b": 2, "c": 4, "s": 8, "t": 6, "d": 16},
    "large": {"m": 500, "n": 600, "e": 300_000, "b": 8, "c": 32, "s": 30, "t": 100, "d": 64},
}
MATRIX, IMAGES, SIGNALS, SEQUENCES = "m n", "b c s s", "b c n", "t b d"
PAIR = "m n, m n"
POSITIVE, NEAR_ONE, SHAPES = (0.1, 2.0), (0.999, 1.001), (0.1, 20.0)


@dataclass
class Case:
    function: Callable[..., Any]
    inputs: str = MATRIX
    domain: tuple[float, float] = (-0.9, 0.9)
    # "op": the results must agree. "random": they differ by chance. "work": `function` takes the
    # inputs and returns what to time, which has no backward pass.
    kind: str = "op"
    dtypes: list[str] = field(default_factory=list)  # Empty for all.


def network(x: Tensor, w: Tensor) -> Tensor:
    return (x @ w).tanh()


def grad(y: Tensor, x: Tensor) -> Tensor:
    return torch.autograd.grad(y.sum(), x, create_graph=True)[0]


def by_x(derivative: Callable[..., Tensor], total: bool) -> Callable[..., Tensor]:
    def run(x: Tensor, w: Tensor) -> Tensor:
        def function(x: Tensor) -> Tensor:
            return network(x, w).sum() if total else network(x, w)

        return derivative(function, x, create_graph=True, vectorize=True)

    return run


REAL = ["f32", "f64", "f16", "bf16"]


def layer(build: Callable[[int], nn.Module], call: Callable[[Any, Tensor], Tensor]) -> Case:
    module = cache(lambda width, dtype: build(width).to(dtype))

    def run(x: Tensor) -> Tensor:
        module(x.shape[-1], x.dtype).zero_grad()
        return call(module(x.shape[-1], x.dtype), x)

    return Case(run, SEQUENCES, kind="random", dtypes=REAL)


def step(build: Callable[..., Any], clip: bool = False, **options: Any) -> Callable[..., Any]:
    def prepare(x: Tensor) -> Callable[[], None]:
        weights = [row.detach().clone().requires_grad_() for row in x]
        optimizer = build(weights, lr=1e-6, **options)

        def run() -> None:
            optimizer.zero_grad()
            torch.stack([(w * w).sum() for w in weights]).sum().backward()
            if clip:
                nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()

        return run

    return prepare


def lbfgs(x: Tensor) -> Callable[[], None]:
    def run() -> None:
        w = x[0].detach().clone().requires_grad_()

        def loss() -> Tensor:
            w.grad = None
            value = w.square().square().sum()
            value.backward()
            return value

        torch.optim.LBFGS([w], max_iter=10, line_search_fn="strong_wolfe").step(loss)

    return run


def file(save: Callable[..., Any], load: Callable[..., Any] | None = None) -> Callable[..., Any]:
    def prepare(x: Tensor) -> Callable[[], Any]:
        state = {f"w{i}": row.detach().clone() for i, row in enumerate(x)}
        directory = tempfile.TemporaryDirectory()

        def path() -> Path:
            return Path(directory.name) / "model"

        save(state, path())
        if load is None:
            return lambda: save(state, path())
        return lambda: [state[name].copy_(value) for name, value in load(path()).items()]

    return prepare


def regular(a: Tensor) -> Tensor:
    return a / a.shape[-1] + torch.eye(a.shape[-1], dtype=a.dtype)


def joined(*parts: Tensor) -> Tensor:
    return torch.cat([part.flatten() for part in parts])


def eigh(a: Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(a + a.mH)
    return vectors * values.unsqueeze(-2)


def svd(a: Tensor) -> Tensor:
    u, s, vh = torch.linalg.svd(a, full_matrices=False)
    return joined(u * s.unsqueeze(-2), vh)


FULL = ["f32", "f64", "Complex32", "Complex64"]


def matrices(name: str, function: Callable[..., Any], inputs: str = "m m") -> dict[str, Case]:
    """A function of one large matrix or system, and of many of 3 by 3."""
    tiny = ", ".join("n c 3 3" for _ in inputs.split(","))
    shapes = {name: inputs, f"{name}/tiny": tiny.replace("3 3", "5 3") if "n" in inputs else tiny}
    return {label: Case(function, text, dtypes=FULL) for label, text in shapes.items()}


def transforms(name: str, **shapes: str) -> dict[str, Case]:
    function = getattr(torch.fft, name)
    return {f"{name}/{label}": Case(function, text, dtypes=FULL) for label, text in shapes.items()}


def same_name(module: Any, names: str, *rest: Any) -> dict[str, Case]:
    return {name: Case(getattr(module, name), *rest) for name in names.split()}


def along(name: str, function: Callable[..., Any], *rest: Any) -> dict[str, Case]:
    """A function of an axis: along long rows, along rows of five, and down columns."""
    rows, columns = partial(function, dim=-1), partial(function, dim=0)
    return {
        f"{name}_rows": Case(rows, MATRIX, *rest),
        f"{name}_rows/short": Case(rows, "m t 5", *rest),
        f"{name}_columns": Case(columns, MATRIX, *rest),
    }


def stores(name: str, function: Callable[..., Any]) -> dict[str, Case]:
    """Work on a few large parameters, and on many small ones."""
    shapes = {name: "4 e", f"{name}/many": "m 32"}
    domain = (-0.1, 0.1)  # So that the loss fits f16.
    return {name: Case(function, shape, domain, "work", REAL) for name, shape in shapes.items()}


CASES: dict[str, Case] = {
    **same_name(torch, "neg square exp exp2 erf erfc sin cos tan asin acos atan sinh cosh tanh"),
    **same_name(torch, "asinh atanh abs angle floor ceil round trunc sigmoid relu"),
    **same_name(torch, "sqrt rsqrt log2 log10", MATRIX, POSITIVE),
    **same_name(F, "softplus gelu silu mish leaky_relu elu"),
    **same_name(torch, "add sub mul atan2 hypot maximum minimum complex lt eq", PAIR),
    **same_name(torch, "div pow polar", PAIR, POSITIVE),
    "recip": Case(torch.reciprocal, domain=POSITIVE),
    "exp_m1": Case(torch.expm1),
    "ln": Case(torch.log, domain=POSITIVE),
    "ln_1p": Case(torch.log1p),
    "acosh": Case(torch.acosh, domain=(1.1, 3.0)),
    "sign": Case(torch.sgn, kind="random"),  # Along its result, the gradient is all rounding.
    "conj": Case(torch.conj_physical, dtypes=["Complex32", "Complex64"]),
    "log_sigmoid": Case(F.logsigmoid),
    "gelu_tanh": Case(partial(F.gelu, approximate="tanh")),
    "hard_sigmoid": Case(F.hardsigmoid),
    "hard_swish": Case(F.hardswish),
    "is_nan": Case(torch.isnan),
    "rem": Case(torch.fmod, PAIR, POSITIVE, "random"),  # Our slope is NaN where it jumps.
    "add/row": Case(torch.add, "m n, n"),
    "mul/row": Case(torch.mul, "m n, n"),
    "mul/column": Case(torch.mul, "m n, m 1"),
    "mul/short": Case(torch.mul, "m t 5, m t 1"),
    "mul/channel": Case(torch.mul, "b c s s, c 1 1"),
    "scale": Case(lambda x: x * 1.5),
    "add_n": Case(lambda a, b, c: a + b + c, "m n, m n, m n"),
    "mul_n": Case(lambda a, b, c: a * b * c, "m n, m n, m n"),
    "cube": Case(lambda x: x**3),
    "powi": Case(lambda x: x**7),
    "inverse_square": Case(lambda x: x**-2, domain=(0.5, 2.0)),
    "pow_half": Case(lambda x: x**0.5, domain=POSITIVE),
    "pow_number": Case(lambda x: x**1.7, domain=POSITIVE),
    "clamp": Case(lambda x: x.clamp(-0.5, 0.5)),
    "cast": Case(lambda x: x.bfloat16() if x.dtype == torch.float32 else x.float(), dtypes=REAL),
    "select": Case(torch.where, "m n?, m n, m n"),
    "masked_fill": Case(lambda x, mask: x.masked_fill(mask, 1.0), "m n, m n?"),
    "mask_logic": Case(lambda a, b: ~((a > 0) & (b > 0)), PAIR),
    "tril": Case(torch.tril),
    "dropout": Case(partial(F.dropout, p=0.1), kind="random"),
    # Special functions, over ranges that take several of their formulas
    **same_name(torch.special, "ndtr log_ndtr sinc i0 i1 i0e i1e", MATRIX, (-8.0, 12.0)),
    **same_name(torch, "lgamma digamma", MATRIX, SHAPES),
    "lgamma/negative": Case(torch.lgamma, domain=(-9.99, 10.0)),
    "gamma": Case(lambda x: x.lgamma().exp(), domain=(0.1, 8.0)),
    "trigamma": Case(partial(torch.polygamma, 1), domain=SHAPES),
    "polygamma": Case(partial(torch.polygamma, 3), domain=(0.5, 20.0)),
    "lbeta": Case(lambda a, b: a.lgamma() + b.lgamma() - (a + b).lgamma(), PAIR, SHAPES),
    "erfcx": Case(torch.special.erfcx, domain=(-4.0, 12.0)),
    "erfinv": Case(torch.erfinv, domain=(-0.999, 0.999)),
    "ndtri": Case(torch.special.ndtri, domain=(0.001, 0.999)),
    "xlogy": Case(torch.xlogy, PAIR, POSITIVE),
    # PyTorch has no derivative by `a`.
    "gammainc": Case(lambda a, x: torch.igamma(a.detach(), x), PAIR, SHAPES),
    "gammainc/small": Case(lambda a, x: torch.igamma(a.detach(), x), PAIR, POSITIVE),
    # In a half type PyTorch rounds the logarithm of the slope, which is in the hundreds here.
    "gammainc/large": Case(
        lambda a, x: torch.igamma(a.detach(), x), PAIR, (100.0, 200.0), dtypes=["f32", "f64"]
    ),
    "gammaincc": Case(lambda a, x: torch.igammac(a.detach(), x), PAIR, SHAPES),
    # Reductions, scans and orderings
    **same_name(torch, "sum mean norm"),
    "prod": Case(torch.prod, domain=NEAR_ONE, kind="random"),  # PyTorch rounds as it goes.
    "max": Case(torch.amax),
    "min": Case(torch.amin),
    "var": Case(partial(torch.var, correction=0)),
    "std": Case(partial(torch.std, correction=0)),
    "logsumexp": Case(partial(torch.logsumexp, dim=(0, 1))),
    **along("sum", torch.sum),
    **along("prod", torch.prod, NEAR_ONE, "random"),
    **along("max", torch.amax),
    **along("norm", torch.linalg.vector_norm),
    **along("logsumexp", torch.logsumexp),
    **along("softmax", torch.softmax),
    **along("log_softmax", torch.log_softmax),
    **along("cumsum", torch.cumsum),
    **along("cumprod", torch.cumprod, NEAR_ONE),
    **along("argmax", torch.argmax),
    **along("sort", lambda x, dim: x.sort(dim=dim, stable=True)[0]),
    "cumsum_rows/one": Case(partial(torch.cumsum, dim=0), "e", kind="random"),
    "sort_rows/one": Case(lambda x: x.sort(stable=True)[0], "e"),
    "sum_channels": Case(lambda x: x.sum((0, 2, 3)), IMAGES),
    "mean_rows": Case(lambda x: x.mean(-1)),
    "var_rows": Case(lambda x: x.var(-1, correction=0)),
    "std_columns": Case(lambda x: x.std(0, correction=0)),
    "argmin_rows": Case(lambda x: x.argmin(-1)),
    "argsort": Case(lambda x: x.argsort(stable=True)),
    "top_k": Case(lambda x: x.topk(5)[0]),
    # Indexing, joining and copying
    "take_rows": Case(lambda x, at: x.index_select(0, at), "m n, m<m"),
    "take_columns": Case(lambda x, at: x.index_select(1, at), "m n, n<n"),
    "gather_rows": Case(lambda x, at: x.gather(1, at), "m n, m n<n"),
    "gather_columns": Case(lambda x, at: x.gather(0, at), "m n, m n<m"),
    "index_add": Case(lambda x, at, values: x.index_add(0, at, values), "m n, m<m, m n"),
    "scatter_add": Case(lambda x, at, values: x.scatter_add(1, at, values), "m n, m n<n, m n"),
    "one_hot": Case(lambda x, at: F.one_hot(at, len(x)), "n, m<n", dtypes=["f32"]),
    "concat_rows": Case(lambda a, b: torch.cat([a, b]), PAIR),
    "concat_columns": Case(lambda a, b: torch.cat([a, b], 1), PAIR),
    "stack_last": Case(lambda a, b: torch.stack([a, b], -1), PAIR),
    "pad": Case(lambda x: F.pad(x, (3, 4, 1, 2))),
    "pad_with": Case(lambda x: F.pad(x, (3, 4, 1, 2), value=1.0)),
    "repeat": Case(lambda x: x.repeat_interleave(2, -1)),
    "tile": Case(lambda x: x.repeat(2, 1)),
    "flatten": Case(torch.flatten),
    "transpose": Case(lambda x: x.t().contiguous()),
    "channels_last": Case(lambda x: x.permute(0, 2, 3, 1).contiguous(), IMAGES),
    "flip": Case(lambda x: x.flip(-1).contiguous()),
    "slice": Case(lambda x: x[1:, ::2].contiguous()),
    "broadcast": Case(lambda x, like: x.expand(like.shape).contiguous(), "n, m n?"),
    "trace": Case(torch.trace),
    "diag": Case(torch.diag_embed, "m"),
    "restack": Case(lambda x: torch.stack(x.unbind()), "m d"),
    "chain": Case(lambda x: reduce(lambda state, row: (state + row).tanh(), x.unbind()), "m d"),
    "normal": Case(torch.randn_like, "e", kind="random", dtypes=["f32"]),
    "uniform": Case(torch.rand_like, "e", kind="random", dtypes=["f32"]),
    "linspace": Case(lambda x: torch.linspace(0, 1, len(x)), "e", dtypes=["f32"]),
    "arange": Case(lambda x: torch.arange(len(x)), "e", dtypes=["f32"]),
    # Products and layers
    "matmul": Case(torch.matmul, "t n, n t"),
    "matmul/batched": Case(torch.matmul, "b t d, b d t"),
    "matmul/tiny": Case(torch.matmul, "m 4 4, m 4 4"),
    "matmul/matrix_vector": Case(torch.matmul, "m n, n"),
    "matmul/vector_matrix": Case(torch.matmul, "m, m n"),
    "dot": Case(torch.dot, "e, e", (0.0, 0.01)),
    "outer": Case(torch.outer, "m, n"),
    "linear": Case(F.linear, "m d, d d, d"),
    "linear/wide": Case(F.linear, "m 1024, 1024 1024, 1024", dtypes=["f32", "bf16"]),
    "einsum_product": Case(partial(torch.einsum, "bik,bjk->bij"), "b t d, b t d"),
    "einsum_rows": Case(partial(torch.einsum, "ij,ij->i"), PAIR),
    "layer_norm": Case(lambda x, w, b: F.layer_norm(x, w.shape, w, b), "m n, n, n"),
    "rms_norm": Case(lambda x, w: F.rms_norm(x, w.shape, w, 1e-5), "m n, n"),
    **{
        name: Case(lambda x, w, b: F.batch_norm(x, None, None, w, b, True), shapes)
        for name, shapes in {"batch_norm": "b c s s, c, c", "batch_norm/flat": "m n, n, n"}.items()
    },
    "group_norm": Case(lambda x, w, b: F.group_norm(x, 2, w, b), "b c s s, c, c"),
    **{
        name: Case(partial(F.scaled_dot_product_attention, is_causal=causal), "b 1 t d," * 3)
        for name, causal in {"attention": False, "causal_attention": True}.items()
    },
    "conv1d": Case(F.conv1d, "b c n, c c 3"),
    "conv2d": Case(F.conv2d, "b c s s, c c 3 3, c"),
    "conv2d/pointwise": Case(F.conv2d, "b c s s, c c 1 1, c"),
    "conv2d_strided": Case(partial(F.conv2d, stride=2, padding=1), "b c s s, c c 3 3"),
    "conv2d_depthwise": Case(
        lambda x, w: F.conv2d(x, w, None, 1, 1, 1, len(w)), "b c s s, c 1 3 3"
    ),
    "conv_transpose1d": Case(partial(F.conv_transpose1d, stride=2), "b c n, c c 3"),
    "conv_transpose2d": Case(partial(F.conv_transpose2d, stride=2), "b c s s, c c 2 2"),
    "max_pool1d": Case(lambda x: F.max_pool1d(x, 2), SIGNALS),
    "max_pool2d": Case(lambda x: F.max_pool2d(x, 2), IMAGES),
    "max_pool2d_overlapping": Case(lambda x: F.max_pool2d(x, 3, 2, 1), IMAGES),
    "avg_pool1d": Case(lambda x: F.avg_pool1d(x, 2), SIGNALS),
    "avg_pool2d": Case(lambda x: F.avg_pool2d(x, 2), IMAGES),
    "global_max_pool": Case(lambda x: x.amax((2, 3)), IMAGES),
    "global_avg_pool": Case(lambda x: x.mean((2, 3)), IMAGES),
    "lstm": layer(lambda width: nn.LSTM(width, width), lambda lstm, x: lstm(x)[0]),
    "gru": layer(lambda width: nn.GRU(width, width), lambda gru, x: gru(x)[0]),
    "multihead": layer(
        lambda width: nn.MultiheadAttention(width, 4),
        lambda attention, x: attention(x, x, x, need_weights=False)[0],
    ),
    "transformer": layer(
        lambda width: nn.TransformerEncoderLayer(width, 4, 4 * width, 0.0),
        lambda block, x: block(x),
    ),
    # Linear algebra and Fourier transforms
    **matrices("solve", lambda a, b: torch.linalg.solve(regular(a), b), "m m, m d"),
    **matrices(
        "solve_triangular",
        lambda a, b: torch.linalg.solve_triangular(regular(a), b, upper=False),
        "m m, m d",
    ),
    **matrices("cholesky", lambda a: torch.linalg.cholesky(regular((a + a.mH) / 2))),
    **matrices(
        "cholesky_solve", lambda a, b: torch.cholesky_solve(b, regular(a).tril()), "m m, m d"
    ),
    **matrices("inv", lambda a: torch.linalg.inv(regular(a))),
    **matrices("det", lambda a: torch.linalg.det(regular(a))),
    **matrices("slogdet", lambda a: torch.linalg.slogdet(regular(a))[1]),
    **matrices("lu", lambda a: joined(*torch.linalg.lu(regular(a))[1:])),
    **matrices("qr", lambda a: joined(*torch.linalg.qr(a)), "n m"),
    **matrices("eigh", eigh),
    **matrices("eigvalsh", lambda a: torch.linalg.eigvalsh(a + a.mH)),
    **matrices("svd", svd, "n m"),
    **matrices("svdvals", torch.linalg.svdvals, "n m"),
    **matrices("lstsq", lambda a, b: torch.linalg.lstsq(a, b).solution, "n m, n d"),
    **matrices("pinv", torch.linalg.pinv, "n m"),
    **matrices("expm", lambda a: torch.linalg.matrix_exp(a / 4)),
    **transforms("fft", rows=MATRIX, binary="m 1024", prime="m 601", long="e"),
    **transforms("rfft", rows=MATRIX, binary="m 1024", prime="m 601", long="e"),
    **transforms("irfft", binary="m 513"),
    **transforms("fftn", plane=MATRIX),
    **transforms("rfftn", plane=MATRIX),
    # Losses
    "mse": Case(F.mse_loss, PAIR),
    "mae": Case(F.l1_loss, PAIR),
    "huber": Case(F.huber_loss, PAIR),
    "bce_with_logits": Case(F.binary_cross_entropy_with_logits, PAIR, (0.0, 1.0)),
    "kl_div": Case(F.kl_div, PAIR, (0.01, 1.0)),
    "cross_entropy": Case(F.cross_entropy, "m n, m<n"),
    "cross_entropy/short": Case(F.cross_entropy, "n 10, n<10"),
    "cross_entropy_smoothed": Case(partial(F.cross_entropy, label_smoothing=0.1), "m n, m<n"),
    "cross_entropy_ignoring": Case(partial(F.cross_entropy, ignore_index=0), "m n, m<n"),
    "cross_entropy_soft": Case(F.cross_entropy, PAIR, (0.0, 0.01)),
    # Derivative functions
    "grad": Case(lambda x, w: grad(network(x, w), x), "m d, d d", dtypes=REAL),
    "jvp": Case(
        lambda x, w, v: torch.func.jvp(partial(network, w=w), (x,), (v,))[1], "m d, d d, m d"
    ),
    "hvp": Case(lambda x, w, v: grad(grad(network(x, w), x) * v, x), "m d, d d, m d", dtypes=REAL),
    "jacobian": Case(by_x(torch.autograd.functional.jacobian, False), "t, t t", dtypes=REAL),
    "hessian": Case(by_x(torch.autograd.functional.hessian, True), "t, t t", dtypes=REAL),
    "checkpoint": Case(partial(checkpoint, network, use_reentrant=False), "m d, d d"),
    # Optimizers and files
    **stores("sgd", step(torch.optim.SGD, fused=True)),
    **stores("momentum", step(torch.optim.SGD, momentum=0.9, fused=True)),
    **stores("adam", step(torch.optim.Adam, fused=True)),
    **stores("adamw_clipped", step(torch.optim.AdamW, clip=True, fused=True)),
    **stores("rmsprop", step(torch.optim.RMSprop, foreach=True)),
    "lbfgs": Case(lbfgs, "1 e", kind="work", dtypes=["f32", "f64"]),
    **stores("save", file(safetensors.torch.save_file)),
    **stores("load", file(safetensors.torch.save_file, safetensors.torch.load_file)),
    **stores("save_pickle", file(torch.save)),
    **stores("load_pickle", file(torch.save, torch.load)),
}
