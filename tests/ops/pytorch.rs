//! Composite programs against PyTorch's results, which `tools/program_fixtures.py` stored.

use safetensors::SafeTensors;
use wengert::prelude::*;

type V<'t> = Var<'t, f64>;

fn assert_matches(name: &str, program: for<'t> fn(V<'t>, V<'t>, V<'t>) -> V<'t>) {
    let file = SafeTensors::deserialize(include_bytes!("../fixtures/programs.safetensors")).unwrap();
    let stored = |name: &str| {
        let tensor = file.tensor(name).unwrap();
        let values = tensor.data().as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes));
        ArrayD::from_shape_vec(tensor.shape(), values.collect()).unwrap()
    };
    let tape = Tape::new();
    let [x, w, b] = ["x", "w", "b"].map(|name| tape.var(stored(name)));
    let y = program(x, w, b);
    let grads = y.backward_with(stored(&format!("{name}.g")));
    for (part, got) in [("y", y.value()), ("x", grads.wrt(x)), ("w", grads.wrt(w)), ("b", grads.wrt(b))] {
        let want = stored(&format!("{name}.{part}"));
        let close = got.iter().zip(&want).all(|(got, want)| (got - want).abs() <= 1e-12 * (1.0 + want.abs()));
        assert!(close && got.shape() == want.shape(), "{name}.{part} is {got}, not {want}");
    }
}

#[test]
fn classifier() {
    assert_matches("classifier", |x, w, b| {
        x.linear_then(w, b, Gelu).matmul(w.slice(s![.., ..5]).tanh()).cross_entropy([0, 4, 2, 2])
    });
}

#[test]
fn attention() {
    assert_matches("attention", |x, w, b| {
        let scores = einsum("id,jd->ij", &[x, w]) / 2 + b;
        let hidden = x.tape().ones::<f64>([4, 5]).triu(1).gt(0);
        let mixed = scores.masked_fill(hidden, f64::NEG_INFINITY).softmax(-1).matmul(w);
        (mixed - mixed.mean_over(Keep(-1))) / mixed.std_over(Keep(-1))
    });
}

#[test]
fn ranking() {
    assert_matches("ranking", |x, w, b| {
        let (best, places) = w.top_k(2, 1);
        let picked = x.repeat(2, 0).slice(s![..5]).gather(places, 1);
        concat(&[best.cumsum(0) * picked, b.sort(0).cumprod(0).unsqueeze(1)], 1)
    });
}

#[test]
fn statistics() {
    assert_matches("statistics", |x, w, b| {
        let pairs = x.unsqueeze(1) - w.flip(1).slice(s![.., ..;2]).pad([[1, 2]]);
        let spread = pairs.norm_over(-1).logsumexp_over(0) + pairs.max_over([0, 2]) * pairs.var_over([0, 2]);
        spread * b.prod() + b.outer(b).tril(0).trace()
    });
}

#[test]
fn waves() {
    assert_matches("waves", |x, w, b| {
        let z = x.complex(x.flip(0)).matmul(w.abs().polar(w).t().conj()) + b;
        (z / (1.0 + z.abs())).exp().ln_1p().angle() + (z.sqrt() * Complex64::I).real()
    });
}

#[test]
fn penalty() {
    assert_matches("penalty", |x, w, b| {
        let score = x.linear(w, b).softplus().log_softmax(1).index_axis(1, 0).sum();
        (score.grad(x).norm_over(1) - 1.0).square()
    });
}

#[test]
fn special_functions() {
    assert_matches("special", |x, w, b| {
        let (size, a) = (w.slice(s![1.., ..]).abs() * 3, x.tape().arange(1.0, 7.0, 1.0));
        let of_x = [V::lgamma, V::digamma, V::erfcx, V::ndtr, V::log_ndtr, V::sinc, V::i0, V::i1, V::i0e, V::i1e];
        let mut all = of_x.map(|function| function(x)).to_vec();
        all.extend([(size + 1).polygamma(2), x.tanh().erfinv(), x.sigmoid().ndtri(), x.xlogy(size)]);
        all.extend([a.gammainc(size), a.gammaincc(size), (size + 1).gamma() * b.index_axis(0, 0), size.lbeta(x.exp())]);
        stack(&all, 0)
    });
}
