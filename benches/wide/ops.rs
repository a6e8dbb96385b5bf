//! The ops, losses and derivative functions. The script has their shapes and PyTorch's side, under the same names.

use wengert::prelude::*;

use super::Tensor;

pub type Op = Box<dyn for<'t> Fn(&[Tensor<'t>]) -> Tensor<'t>>;

macro_rules! ops {
    (unary: $($unary:ident)*; binary: $($binary:ident)*; $($(#[$if:meta])? $name:ident: |$($x:ident),+| $op:expr;)*) => {
        ops! {
            $($unary: |x| x.$unary();)*
            $($binary: |a, b| a.$binary(b);)*
            $($(#[$if])? $name: |$($x),+| $op;)*
        }
    };
    ($($(#[$if:meta])? $name:ident: |$($x:ident),+| $op:expr;)*) => {
        /// Cases that differ only in their shapes share the part of their name before a `/`.
        pub fn named(name: &str) -> Option<Op> {
            match name.split('/').next()? {
                $($(#[$if])? stringify!($name) => Some(Box::new(|inputs| {
                    let &[$($x),+] = inputs else { panic!("wrong number of inputs") };
                    $op.dynamic()
                })),)*
                _ => None,
            }
        }
    };
}

fn indices(x: Tensor<'_>) -> Indices<'_> {
    x.cast()
}

fn rows(x: Tensor<'_>) -> Vec<Tensor<'_>> {
    (0..x.len_of(0)).map(|row| x.index_axis(0, row)).collect()
}

/// A function whose derivatives of every order have work to do.
fn network<'t>(x: Tensor<'t>, w: Tensor<'t>) -> Tensor<'t> {
    x.matmul(w).tanh()
}

/// Matrices that are close to the identity.
#[cfg(feature = "linalg")]
fn regular(a: Tensor<'_>) -> Tensor<'_> {
    a / a.len_of(-1) + a.tape().eye::<f32>(a.len_of(-1)).cast_to(a.dtype())
}

#[cfg(feature = "linalg")]
fn positive(a: Tensor<'_>) -> Tensor<'_> {
    regular((a + a.transpose(-1, -2).conj()) / 2)
}

#[cfg(feature = "linalg")]
fn joined<'t, const N: usize>(parts: impl Into<[Tensor<'t>; N]>) -> Tensor<'t> {
    concat(&parts.into().map(Var::flatten), 0)
}

ops! {
    unary: square recip sqrt rsqrt exp exp2 exp_m1 ln log2 log10 ln_1p erf erfc sin cos tan asin acos atan sinh cosh tanh
        asinh acosh atanh abs angle sign conj floor ceil round trunc sigmoid log_sigmoid softplus relu gelu gelu_tanh silu
        mish hard_sigmoid hard_swish is_nan sum mean prod max min norm var std logsumexp trace diag global_max_pool
        global_avg_pool lgamma gamma digamma erfinv erfcx ndtr log_ndtr ndtri sinc i0 i1 i0e i1e;
    binary: pow atan2 hypot rem maximum minimum complex polar lt eq matmul dot outer mse mae bce_with_logits kl_div
        lbeta xlogy;

    neg: |x| -x;
    add: |a, b| a + b;
    sub: |a, b| a - b;
    mul: |a, b| a * b;
    div: |a, b| a / b;
    scale: |x| x * 1.5;
    add_n: |a, b, c| add_n(&[a, b, c]);
    mul_n: |a, b, c| mul_n(&[a, b, c]);
    cube: |x| x.powi(3);
    powi: |x| x.powi(7);
    inverse_square: |x| x.powi(-2);
    pow_half: |x| x.pow(0.5);
    pow_number: |x| x.pow(1.7);
    leaky_relu: |x| x.leaky_relu(0.01);
    elu: |x| x.elu(1.0);
    clamp: |x| x.clamp(-0.5, 0.5);
    cast: |x| x.cast_to(if x.dtype() == wengert::DType::F32 { wengert::DType::BF16 } else { wengert::DType::F32 });
    select: |mask, a, b| mask.cast::<bool>().select(a, b);
    masked_fill: |x, mask| x.masked_fill(mask.cast::<bool>(), 1.0);
    mask_logic: |a, b| !(a.gt(0.0) & b.gt(0.0));
    tril: |x| x.tril(0);
    dropout: |x| x.dropout(0.1);
    trigamma: |x| x.polygamma(1);
    polygamma: |x| x.polygamma(3);
    gammainc: |a, x| a.detach().gammainc(x);
    gammaincc: |a, x| a.detach().gammaincc(x);

    sum_rows: |x| x.sum_over(-1);
    sum_columns: |x| x.sum_over(0);
    sum_channels: |x| x.sum_over([0, 2, 3]);
    mean_rows: |x| x.mean_over(-1);
    prod_rows: |x| x.prod_over(-1);
    prod_columns: |x| x.prod_over(0);
    max_rows: |x| x.max_over(-1);
    max_columns: |x| x.max_over(0);
    norm_rows: |x| x.norm_over(-1);
    norm_columns: |x| x.norm_over(0);
    var_rows: |x| x.var_over(-1);
    std_columns: |x| x.std_over(0);
    logsumexp_rows: |x| x.logsumexp_over(-1);
    logsumexp_columns: |x| x.logsumexp_over(0);
    softmax_rows: |x| x.softmax(-1);
    softmax_columns: |x| x.softmax(0);
    log_softmax_rows: |x| x.log_softmax(-1);
    log_softmax_columns: |x| x.log_softmax(0);
    cumsum_rows: |x| x.cumsum(-1);
    cumsum_columns: |x| x.cumsum(0);
    cumprod_rows: |x| x.cumprod(-1);
    cumprod_columns: |x| x.cumprod(0);
    argmax_rows: |x| x.argmax(-1);
    argmax_columns: |x| x.argmax(0);
    argmin_rows: |x| x.argmin(-1);
    argsort: |x| x.argsort(-1);
    sort_rows: |x| x.sort(-1);
    sort_columns: |x| x.sort(0);
    top_k: |x| x.top_k(5, -1).0;

    take_rows: |x, at| x.take(indices(at), 0);
    take_columns: |x, at| x.take(indices(at), 1);
    gather_rows: |x, at| x.gather(indices(at), 1);
    gather_columns: |x, at| x.gather(indices(at), 0);
    index_add: |x, at, values| x.index_add(indices(at), values, 0);
    scatter_add: |x, at, values| x.scatter_add(indices(at), values, 1);
    one_hot: |x, at| indices(at).one_hot::<usize>(x.len());
    concat_rows: |a, b| concat(&[a, b], 0);
    concat_columns: |a, b| concat(&[a, b], 1);
    stack_last: |a, b| stack(&[a, b], -1);
    pad: |x| x.pad([[1, 2], [3, 4]]);
    pad_with: |x| x.pad_with([[1, 2], [3, 4]], 1.0);
    repeat: |x| x.repeat(2, -1);
    tile: |x| x.tile(2, 0);
    flatten: |x| x.flatten();
    transpose: |x| x.t().contiguous();
    channels_last: |x| x.permute([0, 2, 3, 1]).contiguous();
    flip: |x| x.flip(-1).contiguous();
    slice: |x| x.slice(s![1.., ..;2]).contiguous();
    broadcast: |x, like| (x.broadcast(like.shape())).contiguous();
    restack: |x| stack(&rows(x), 0);
    chain: |x| rows(x).into_iter().reduce(|state, row| (state + row).tanh()).expect("there is a row");
    normal: |x| x.tape().normal::<f32>(x.shape());
    uniform: |x| x.tape().uniform::<f32>(x.shape());
    linspace: |x| x.tape().linspace(0.0_f32, 1.0, x.len());
    arange: |x| x.tape().arange(0, x.len(), 1_usize);

    linear: |x, w, b| x.linear(w, b);
    einsum_product: |a, b| einsum("bik,bjk->bij", &[a, b]);
    einsum_rows: |a, b| einsum("ij,ij->i", &[a, b]);
    layer_norm: |x, w, b| x.layer_norm(w, b, 1e-5);
    rms_norm: |x, w| x.rms_norm(w, 1e-5);
    batch_norm: |x, w, b| x.batch_norm(None, w, b, 1e-5);
    group_norm: |x, w, b| x.group_norm(2, w, b, 1e-5);
    attention: |q, k, v| q.attention(k, v, Attention::new());
    causal_attention: |q, k, v| q.attention(k, v, Attention::new().causal());
    conv1d: |x, w| x.conv1d(w, None, ConvOptions::new());
    conv2d: |x, w, b| x.conv2d(w, b, ConvOptions::new());
    conv2d_strided: |x, w| x.conv2d(w, None, ConvOptions::new().stride(2).padding(1));
    conv2d_depthwise: |x, w| x.conv2d(w, None, ConvOptions::new().padding(1).groups(x.len_of(1)));
    conv_transpose1d: |x, w| x.conv_transpose1d(w, None, ConvOptions::new().stride(2));
    conv_transpose2d: |x, w| x.conv_transpose2d(w, None, ConvOptions::new().stride(2));
    max_pool1d: |x| x.max_pool1d(2);
    max_pool2d: |x| x.max_pool2d(2);
    max_pool2d_overlapping: |x| x.max_pool2d(Pool::new(3).stride(2).padding(1));
    avg_pool1d: |x| x.avg_pool1d(2);
    avg_pool2d: |x| x.avg_pool2d(2);

    #[cfg(feature = "linalg")] solve: |a, b| regular(a).solve(b);
    #[cfg(feature = "linalg")] solve_triangular: |a, b| regular(a).solve_triangular(b, Triangle::Lower);
    #[cfg(feature = "linalg")] cholesky: |a| positive(a).cholesky();
    #[cfg(feature = "linalg")] cholesky_solve: |a, b| regular(a).cholesky_solve(b);
    #[cfg(feature = "linalg")] inv: |a| regular(a).inv();
    #[cfg(feature = "linalg")] det: |a| regular(a).det();
    #[cfg(feature = "linalg")] slogdet: |a| regular(a).slogdet().1;
    #[cfg(feature = "linalg")] lu: |a| { let (_, l, u) = regular(a).lu(); joined([l, u]) };
    #[cfg(feature = "linalg")] qr: |a| joined::<2>(a.qr());
    #[cfg(feature = "linalg")] eigh: |a| { let (w, v) = (a + a.transpose(-1, -2).conj()).eigh(); v * w.unsqueeze(-2) };
    #[cfg(feature = "linalg")] eigvalsh: |a| (a + a.transpose(-1, -2).conj()).eigvalsh();
    #[cfg(feature = "linalg")] svd: |a| { let (u, s, vh) = a.svd(); joined([u * s.unsqueeze(-2), vh]) };
    #[cfg(feature = "linalg")] svdvals: |a| a.svdvals();
    #[cfg(feature = "linalg")] lstsq: |a, b| a.lstsq(b);
    #[cfg(feature = "linalg")] pinv: |a| a.pinv();
    #[cfg(feature = "linalg")] expm: |a| (a / 4).expm();
    #[cfg(feature = "fft")] fft: |x| x.fft(None, -1, FftNorm::Backward);
    #[cfg(feature = "fft")] rfft: |x| x.rfft(None, -1, FftNorm::Backward);
    #[cfg(feature = "fft")] irfft: |x| x.irfft(None, -1, FftNorm::Backward);
    #[cfg(feature = "fft")] fftn: |x| x.fftn(None, .., FftNorm::Backward);
    #[cfg(feature = "fft")] rfftn: |x| x.rfftn(None, .., FftNorm::Backward);

    cross_entropy: |x, labels| x.cross_entropy(indices(labels));
    huber: |x, target| x.huber(target, 1.0);

    grad: |x, w| network(x, w).sum().grad(x);
    jvp: |x, w, tangent| network(x, w).jvp(x, tangent);
    hvp: |x, w, vector| network(x, w).sum().hvp(x, vector);
    jacobian: |x, w| network(x, w).jacobian(x);
    hessian: |x, w| network(x, w).sum().hessian(x);
    checkpoint: |x, w| checkpoint([x, w], |[x, w]| network(x, w));
}
