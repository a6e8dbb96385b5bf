//! The rows of the rule table as values, for programs that choose a function by its name.

use super::map::map;
use crate::num::Dynamic;
use crate::rules::{Domain, Functors, Rule, table};
use crate::tape::Var;

/// An elementwise method of [`Var`], chosen at run time.
///
/// ```
/// use wengert::{NamedFunction, Tape};
///
/// let tape = Tape::new();
/// let hypot = NamedFunction::all().into_iter().find(|function| function.name == "hypot").unwrap();
/// let y = hypot.apply(&[tape.var(3.0).dynamic(), tape.var(4.0).dynamic()]);
/// assert_eq!(y.cast::<f64>().item(), 5.0);
/// ```
#[derive(Clone, Copy)]
pub struct NamedFunction {
    /// Its [name](Rule::NAME) in formulas and error messages.
    pub name: &'static str,
    /// The names of its arguments, as in `"x, p"`.
    pub parameters: &'static str,
    /// How it extends to complex numbers.
    pub domain: Domain,
    row: &'static Functors,
}

impl NamedFunction {
    fn of<F: Rule<N>, const N: usize>(parameters: &'static str) -> Self {
        Self { name: F::NAME, parameters, domain: F::DOMAIN, row: F::functors() }
    }

    /// One for each function in [`rules`](crate::rules), apart from the operators and `polygamma`.
    #[inline] // so that the special functions are compiled only in a program that calls this
    pub fn all() -> Vec<Self> {
        let mut all = Vec::new();
        macro_rules! list {
            ($($(#[$doc:meta])* $Rule:ident $method:ident($($x:ident),+) $domain:ident;)*) => {
                all.extend([$(Self::of::<table::$Rule, _>(stringify!($($x),+))),*]);
            };
        }
        table::each_table!(list);
        all
    }

    /// Applies it to arguments that broadcast.
    ///
    /// # Panics
    /// If it takes another number of arguments, or is not defined for their type.
    #[track_caller]
    pub fn apply<'t>(&self, arguments: &[Var<'t, Dynamic>]) -> Var<'t, Dynamic> {
        let Self { name, parameters, .. } = self;
        assert!(arguments.len() == self.row.arity, "{name}({parameters}) cannot take {} arguments", arguments.len());
        map(self.row, arguments)
    }
}
