//! A row of the rule table, or an optimizer's rule, as a WGSL function.

use std::array::from_fn;
use std::fmt::{self, Display};
use std::hash::{Hash, Hasher};
use std::ptr;

use crate::num::shader::{Code, Traced, trace};
use crate::num::stream::{Functor, MAX_INPUTS};
use crate::num::{Cx, DType, Lanes, real};
use crate::prim::{Map, Settings, Update};

/// A functor, told from others by its address.
#[derive(Clone, Copy)]
pub struct Row(&'static Functor);

impl PartialEq for Row {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self.0, other.0)
    }
}

impl Hash for Row {
    fn hash<H: Hasher>(&self, state: &mut H) {
        ptr::hash(self.0, state);
    }
}

/// Its parameters and its result are all `f32`, or all `vec2f`.
#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Function {
    Real(Row),
    Fast(Row),
    Complex(Row),
    /// One of the tensors after an update. It takes the settings, the gradient, the weight and the moments.
    Update(Update, u8),
}

/// The type that a shader holds a number in.
pub fn type_name(is_complex: bool) -> &'static str {
    if is_complex { "vec2f" } else { "f32" }
}

impl Function {
    pub fn of(functor: &'static Functor, dtype: DType, fast: bool) -> Self {
        match dtype.is_complex() {
            true => Self::Complex(Row(functor)),
            false if fast && functor.formulas.fast.is_some() => Self::Fast(Row(functor)),
            false => Self::Real(Row(functor)),
        }
    }

    pub fn of_map(map: Map) -> Self {
        Self::of(&map.row.forward, map.dtype, map.fast)
    }

    pub fn is_complex(self) -> bool {
        matches!(self, Self::Complex(_))
    }

    /// The positions of the inputs that it takes. A pullback leaves some out.
    pub fn parameters(self) -> impl Iterator<Item = usize> {
        let reads = match self {
            Self::Real(row) | Self::Fast(row) | Self::Complex(row) => {
                u32::from(row.0.formulas.reads[usize::from(self.is_complex())])
            }
            Self::Update(update, _) => (1 << (Settings::LEN + 2 + update.method.moments())) - 1,
        };
        (0..u32::BITS as usize).filter(move |i| reads >> i & 1 == 1)
    }

    /// The rough size of its code, in additions.
    pub fn size(self) -> usize {
        match self {
            Self::Real(row) | Self::Fast(row) => row.0.cost,
            Self::Complex(row) => 8 * row.0.cost,
            Self::Update(..) => 4,
        }
    }

    fn code(self) -> Code {
        let input = |i: usize, part: &str| {
            if self.parameters().any(|taken| taken == i) { format!("a{i}{part}") } else { "0.0f".into() }
        };
        let reals = |count: usize| Vec::from_iter((0..count).map(|i| input(i, "")));
        let exists = "the op has checked its type";
        match self {
            Self::Real(row) => {
                trace(&reals(MAX_INPUTS), |x| vec![row.0.formulas.real.expect(exists)(from_fn(|i| x[i]))])
            }
            Self::Fast(row) => {
                trace(&reals(MAX_INPUTS), |x| vec![row.0.formulas.fast.expect(exists)(from_fn(|i| x[i]))])
            }
            Self::Complex(row) => {
                let parts = Vec::from_iter((0..MAX_INPUTS).flat_map(|i| [input(i, ".x"), input(i, ".y")]));
                let formula = row.0.formulas.complex.expect(exists);
                trace(&parts, |x| formula(from_fn(|i| Cx::new(x[2 * i], x[2 * i + 1]))).parts().into())
            }
            Self::Update(update, which) => trace::<false>(&reals(Settings::LEN + 5), |x| {
                let (settings, rest) = x.split_first_chunk().expect("the settings come first");
                vec![update.apply(settings, from_fn(|i| rest[1 + i]), rest[0])[usize::from(which)]]
            }),
        }
    }

    pub fn write(self, f: &mut fmt::Formatter<'_>, name: impl Display) -> fmt::Result {
        write_function(f, name, self.parameters(), self.code())
    }
}

fn write_function(
    f: &mut fmt::Formatter<'_>,
    name: impl Display,
    parameters: impl Iterator<Item = usize>,
    Code { statements, results }: Code,
) -> fmt::Result {
    let kind = type_name(results.len() == 2);
    let (parameters, results) = (String::from_iter(parameters.map(|i| format!("a{i}: {kind}, "))), results.join(", "));
    writeln!(f, "fn {name}({parameters}) -> {kind} {{\n{statements}    return {kind}({results});\n}}")
}

/// A function under a name that a kernel has chosen.
#[derive(Hash)]
pub struct Named(pub &'static str, pub Function);

impl Display for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.1.write(f, self.0)
    }
}

/// The real functions that other kernels call.
#[derive(Hash)]
pub struct Elementary;

impl Display for Elementary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        type Formula = fn(Traced) -> Traced;
        let formulas: [(_, Formula); _] = [
            ("real_exp", real::exp),
            ("real_ln", real::ln),
            ("real_ln_1p", real::ln_1p),
            ("real_sqrt", Lanes::sqrt),
            ("real_tanh", real::tanh),
            ("real_sigmoid", real::sigmoid),
            ("real_sin", real::sin),
            ("real_cos", real::cos),
        ];
        formulas.iter().try_for_each(|(name, formula)| {
            write_function(f, name, 0..1, trace(&["a0".into()], |x| vec![formula(x[0])]))
        })
    }
}
