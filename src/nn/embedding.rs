//! A table of learned vectors.

use super::layer::path;
use crate::num::Element;
use crate::store::{Param, Params};
use crate::tape::{Indices, Var};

/// One learned row for each token.
#[derive(Clone, Copy, Debug)]
pub struct Embedding<T = f32> {
    /// `[tokens, width]`
    pub weight: Param<T>,
    /// A token whose row gets no gradient from this layer.
    pub padding: Option<usize>,
}

impl<T: Element> Embedding<T> {
    /// Adds `name.weight`, from the standard normal distribution.
    #[track_caller]
    pub fn new(params: &mut Params, name: &str, tokens: usize, width: usize) -> Self {
        Self { weight: params.normal(&path(name, "weight"), &[tokens, width], 1.0), padding: None }
    }

    /// Like [`new`](Self::new), with a row for the token `padding` that starts at zero and is not learned.
    ///
    /// # Panics
    /// If `padding` is not one of the tokens.
    #[track_caller]
    pub fn with_padding(params: &mut Params, name: &str, tokens: usize, width: usize, padding: usize) -> Self {
        assert!(padding < tokens, "an Embedding of {tokens} tokens has no token {padding} to pad with");
        let start = padding.saturating_mul(width);
        let row = start..start.saturating_add(width);
        Self { weight: params.normal_but(&path(name, "weight"), &[tokens, width], 1.0, row), padding: Some(padding) }
    }

    /// Takes tokens of any shape to `[.., width]`.
    ///
    /// # Panics
    /// If a token has no row.
    #[track_caller]
    pub fn forward<'t>(&self, tokens: Indices<'t>) -> Var<'t, T> {
        let rows = tokens.tape().param(self.weight).take(tokens, 0);
        let Some(padding) = self.padding else { return rows };
        tokens.eq(tokens.tape().copy(padding)).unsqueeze(-1).select(rows.detach(), rows)
    }
}
