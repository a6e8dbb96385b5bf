//! The table of op cases. One entry gives an op its tests, its benchmark and its row in the `gradcheck` program.
#![allow(dead_code, reason = "each program that includes the table uses part of it")]

use std::ops::Range;

use wengert::prelude::*;

/// Defines `cases()`. An entry reads `name: |a, b| op, |a, b| reference, .option()..;`.
macro_rules! op_cases {
    ($($name:ident: |$($x:ident),+| $op:expr, |$($r:pat_param),+| $reference:expr $(, $(.$option:ident $arguments:tt)+)?;)*) => {
        pub fn cases() -> Vec<super::Case> {
            vec![$(super::Case::new(
                stringify!($name),
                [$(stringify!($x)),+].len(),
                |inputs| {
                    let &[$($x),+] = inputs else { panic!("wrong number of inputs") };
                    $op
                },
                |inputs| {
                    let [$($r),+] = inputs else { panic!("wrong number of inputs") };
                    $reference
                },
            )$($(.$option $arguments)+)?),*]
        }
    };
}

mod control;
mod elementwise;
#[cfg(feature = "fft")]
pub mod fourier;
#[cfg(feature = "linalg")]
pub mod matrices;
mod products;
mod reductions;
mod reference;
mod resizing;
mod scalars;
mod sequences;
mod shapes;
mod special;
mod windows;

/// Every entry.
pub fn all() -> Vec<Case> {
    [
        elementwise::scalar_cases(),
        elementwise::cases(),
        special::cases(),
        shapes::cases(),
        reductions::cases(),
        products::cases(),
        control::cases(),
        sequences::cases(),
        windows::cases(),
        resizing::cases(),
        #[cfg(feature = "linalg")]
        matrices::cases(),
        #[cfg(feature = "fft")]
        fourier::cases(),
    ]
    .concat()
}

/// Every entry by its kind: the rows of the rule table, the special functions, and the rest.
pub fn by_kind() -> [Vec<Case>; 3] {
    let (rows, special) = (elementwise::scalar_cases(), special::cases());
    let is_other = |case: &Case| rows.iter().chain(&special).all(|known| known.name != case.name);
    let others = all().into_iter().filter(is_other).collect();
    [rows, special, others]
}

pub type Tensor<'t> = Var<'t, wengert::Dynamic>;
/// What references compute on. A real tensor has zero imaginary parts.
pub type Values = ArrayD<Complex64>;

#[derive(Clone)]
pub struct Case {
    pub name: &'static str,
    pub op: for<'t> fn(&[Tensor<'t>]) -> Tensor<'t>,
    /// The same function, sharing no code with the library.
    pub reference: fn(&[Values]) -> Values,
    /// Several sets, each with one shape for each input.
    pub shapes: Vec<Vec<Vec<usize>>>,
    /// Where the real parts of the inputs may lie. Imaginary parts lie within ±1.
    pub domain: Range<f64>,
    /// Whether the inputs may be complex.
    pub complex: bool,
    /// The shapes of the benchmark.
    pub bench: Vec<Vec<usize>>,
}

impl Case {
    /// By default the inputs are alike: a scalar, empty, with a unit axis, and with a SIMD tail.
    fn new(
        name: &'static str,
        inputs: usize,
        op: for<'t> fn(&[Tensor<'t>]) -> Tensor<'t>,
        reference: fn(&[Values]) -> Values,
    ) -> Self {
        let shapes = [&[][..], &[0], &[1, 5], &[3, 17]].map(|shape| vec![shape.to_vec(); inputs]).into();
        Self { name, op, reference, shapes, domain: -2.0..2.0, complex: false, bench: vec![vec![256, 256]; inputs] }
    }

    fn shapes(self, sets: &[&[&[usize]]]) -> Self {
        Self { shapes: sets.iter().map(|set| set.iter().map(|shape| shape.to_vec()).collect()).collect(), ..self }
    }

    /// Adds sets of two inputs that broadcast.
    fn broadcasting(mut self) -> Self {
        let pairs: [[&[usize]; 2]; 5] =
            [[&[3, 17], &[]], [&[], &[2, 3]], [&[4, 1, 3], &[5, 1]], [&[19], &[2, 19]], [&[0, 3], &[1, 3]]];
        self.shapes.extend(pairs.map(|pair| pair.map(<[usize]>::to_vec).into()));
        self
    }

    /// One input of three axes, each at least 2 long.
    fn cubes(self) -> Self {
        self.shapes(&[&[&[3, 4, 5]], &[&[2, 2, 19]], &[&[2, 18, 2]]]).bench(&[&[32, 32, 64]])
    }

    /// Adds a shape for an op of one input.
    fn also(mut self, shape: &[usize]) -> Self {
        self.shapes.push(vec![shape.to_vec()]);
        self
    }

    fn domain(self, domain: Range<f64>) -> Self {
        Self { domain, ..self }
    }

    fn complex(self) -> Self {
        Self { complex: true, ..self }
    }

    fn bench(self, shapes: &[&[usize]]) -> Self {
        Self { bench: shapes.iter().map(|shape| shape.to_vec()).collect(), ..self }
    }

    /// Random values in the domain.
    pub fn sample(&self, shape: &[usize], complex: bool, random: &mut Random) -> Values {
        ArrayD::from_shape_simple_fn(shape, || {
            let re = self.domain.start + (self.domain.end - self.domain.start) * random.uniform();
            Complex::new(re, if complex { 2.0 * random.uniform() - 1.0 } else { 0.0 })
        })
    }
}
