//! The formula language: NumPy's expressions, evaluated on a tape.

mod call;
mod evaluate;
mod functions;
mod indexing;
mod science;
mod syntax;

use std::collections::HashSet;

use wengert::{Dynamic, Var};

use crate::error::{Mistake, Span};
pub use evaluate::{Scope, extent, rounded};
pub use functions::function_names;
use syntax::{Expr, Kind};

/// A variable whose type is chosen at run time.
pub type Tensor<'t> = Var<'t, Dynamic>;
type Evaluated<'t> = Result<Tensor<'t>, Mistake>;

const MAX_BYTES: usize = 64 << 10;

/// A parsed formula.
pub struct Formula {
    text: String,
    root: Expr,
}

impl Formula {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("the formula has {} bytes, and the limit is {MAX_BYTES} (64 KiB)", text.len()));
        }
        Ok(Self { text: text.to_owned(), root: syntax::parse(text).map_err(|mistake| mistake.shown_in(text))? })
    }

    /// The inputs that it reads, in order of first appearance.
    pub fn names(&self) -> Vec<&str> {
        let (mut names, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![&self.root]);
        while let Some(expr) = pending.pop() {
            if let Kind::Name(name) = &expr.kind
                && seen.insert(name)
            {
                names.push(name.as_str());
            }
            pending.extend(expr.children().into_iter().rev());
        }
        names
    }

    pub fn evaluate<'t>(&self, scope: &Scope<'_, 't>) -> Result<Tensor<'t>, String> {
        scope.tensor(&self.root).map_err(|mistake| mistake.shown_in(&self.text))
    }

    /// A message about the whole formula.
    pub fn mistake(&self, message: String) -> String {
        Mistake::new(&self.root.span, message).shown_in(&self.text)
    }
}

/// Whether a formula can read an input of this name.
pub fn is_input_name(name: &str) -> bool {
    matches!(syntax::parse(name), Ok(Expr { kind: Kind::Name(parsed), .. }) if parsed == name)
}

/// Runs ops of the library, and puts a refusal down to `span`.
fn at<R>(span: &Span, work: impl FnOnce() -> R) -> Result<R, Mistake> {
    crate::error::refusal(work).map_err(|message| Mistake::new(span, message))
}
