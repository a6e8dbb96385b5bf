//! Values and gradients against PyTorch's, which `tools/make_linalg_fixtures.py` stored.

use safetensors::SafeTensors;
use wengert::prelude::*;

use crate::{Tensor, adjoint, assert_alike};

/// Of two square matrices, a tall one and a wide one. None of the results depends on a choice of signs.
type Program = for<'t> fn([Tensor<'t>; 4]) -> Tensor<'t>;

fn positive(a: Tensor<'_>) -> Tensor<'_> {
    a.matmul(adjoint(a)) + a.tape().eye::<f64>(4).dynamic()
}

fn joined<'t>(parts: &[Tensor<'t>]) -> Tensor<'t> {
    concat(&parts.iter().map(|part| part.flatten()).collect::<Vec<_>>(), 0)
}

const PROGRAMS: &[(&str, Program)] = &[
    ("solve", |[a, b, ..]| a.solve(b)),
    ("solve_triangular", |[a, b, ..]| a.solve_triangular(b, Triangle::Upper)),
    ("cholesky", |[a, ..]| positive(a).cholesky()),
    ("cholesky_solve", |[a, b, ..]| a.tril(0).cholesky_solve(b)),
    ("inv", |[a, ..]| a.inv()),
    ("det", |[a, ..]| a.det()),
    ("slogdet", |[a, ..]| joined(&<[_; 2]>::from(a.slogdet()))),
    ("lu", |[.., tall, wide]| joined(&[tall.lu(), wide.lu()].map(<[_; 3]>::from).concat())),
    ("qr", |[.., tall, wide]| joined(&[tall.qr(), wide.qr()].map(<[_; 2]>::from).concat()).abs2()),
    ("eigh", |[a, ..]| joined(&<[_; 2]>::from(positive(a).eigh())).abs2()),
    ("svd", |[.., tall, wide]| joined(&[tall.svd(), wide.svd()].map(<[_; 3]>::from).concat()).abs2()),
    ("lstsq", |[_, b, _, wide]| wide.t().lstsq(b.narrow(0, 0, 2).tile(3, 0))),
    ("pinv", |[.., tall, wide]| joined(&[tall.pinv(), wide.pinv()])),
    ("expm", |[a, ..]| a.expm()),
    ("fft", |[.., tall, _]| tall.fft(7, 0, FftNorm::Ortho).ifftn(None, .., FftNorm::Forward)),
    ("rfft", |[.., tall, _]| tall.real().rfftn(None, [1, 0], FftNorm::Backward)),
    ("irfft", |[.., wide]| {
        joined(&[wide.irfft(None, -1, FftNorm::Backward), wide.irfftn(Some(&[4, 7]), .., FftNorm::Ortho)])
    }),
];

#[test]
fn values_and_gradients() {
    let file = SafeTensors::deserialize(include_bytes!("../fixtures/linalg.safetensors")).unwrap();
    for (kind, (name, program)) in PROGRAMS.iter().flat_map(|program| [("real", program), ("complex", program)]) {
        let tape = Tape::new();
        let stored = |name: &str| {
            let tensor = file.tensor(&format!("{kind}.{name}")).unwrap();
            let parts: Vec<_> = tensor.data().as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect();
            let parts = tape.constant(parts).reshape(tensor.shape()).dynamic();
            let first = parts.index_axis(-1, 0);
            if parts.len_of(-1) == 2 { first.complex(parts.index_axis(-1, 1)) } else { first }
        };
        let all = stored("inputs").to_var();
        let [a, b, tall, wide] = all.split([32, 16, 15, 18], 0).try_into().unwrap();
        let y = program([a.reshape([2, 4, 4]), b.reshape([4, 4]), tall.reshape([5, 3]), wide.reshape([3, 6])]);
        assert_alike(name, y, stored(&format!("{name}.y")), 1e-12);
        let loss = (y.flatten() * tape.arange(0.0, y.len() as f64, 1.0).dynamic().cos() + 1.0).abs2().sum();
        assert_alike(name, loss.backward().of(all), stored(&format!("{name}.gradient")), 1e-11);
    }
}
