//! What layers have in common, and a chain of them.

use std::any::{TypeId, type_name};
use std::fmt;

use crate::num::Element;
use crate::ops::Activation;
use crate::rules::{Relu, Rule};
use crate::tape::Var;

/// A function from one tensor to another that may read parameters. An activation such as `Relu` is one too.
pub trait Layer<T: Element = f32> {
    /// Applies the layer.
    #[track_caller]
    fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T>;

    /// [`forward`](Self::forward) and then `activation`, which some layers do in one op.
    #[track_caller]
    fn forward_activated<'t>(&self, x: Var<'t, T>, activation: Activation) -> Var<'t, T> {
        self.forward(x).map(activation)
    }

    #[doc(hidden)]
    fn fusion(&self) -> Fusion {
        Fusion::None
    }

    /// What a summary calls it: by default, the name of its type.
    fn label(&self) -> &str {
        let path = type_name::<Self>().split('<').next().unwrap_or_default();
        path.rsplit("::").next().unwrap_or(path)
    }
}

/// The name of a part of a layer. A layer named `""` adds nothing to it, like the outermost module in PyTorch.
pub(super) fn path(layer: &str, part: impl fmt::Display) -> String {
    if layer.is_empty() { part.to_string() } else { format!("{layer}.{part}") }
}

/// What [`Sequential`] knows of a layer, to save passes over memory.
#[derive(Clone, Copy)]
pub enum Fusion {
    None,
    Activation(Activation),
    Relu,
    MaxPool,
}

/// Implements [`Layer`] for types with a method `forward`. Those marked `fused` also have a method `forward_then`.
macro_rules! layers {
    ($([$($generics:tt)*] $type:ty $(, $mark:ident)?;)*) => {$(
        impl<$($generics)*> $crate::nn::Layer<T> for $type {
            fn forward<'t>(&self, x: $crate::tape::Var<'t, T>) -> $crate::tape::Var<'t, T> {
                <$type>::forward(self, x)
            }

            $($crate::nn::layer::layers!(@ $mark);)?
        }
    )*};
    (@ max_pool) => {
        fn fusion(&self) -> $crate::nn::layer::Fusion {
            $crate::nn::layer::Fusion::MaxPool
        }
    };
    (@ fused) => {
        fn forward_activated<'t>(&self, x: $crate::tape::Var<'t, T>, activation: $crate::ops::Activation) -> $crate::tape::Var<'t, T> {
            self.forward_then(x, activation)
        }
    };
}
pub(super) use layers;

impl<T: Element, F: Rule<1>> Layer<T> for F {
    fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        x.map(*self)
    }

    fn fusion(&self) -> Fusion {
        if TypeId::of::<F>() == TypeId::of::<Relu>() { Fusion::Relu } else { Fusion::Activation((*self).into()) }
    }
}

impl<T: Element> Layer<T> for Activation {
    fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        x.map(*self)
    }

    fn fusion(&self) -> Fusion {
        Fusion::Activation(*self)
    }
}

struct Function<F>(F);

impl<T: Element, F: for<'t> Fn(Var<'t, T>) -> Var<'t, T>> Layer<T> for Function<F> {
    fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        self.0(x)
    }
}

/// Layers that are applied one after another.
///
/// An activation is fused with the layer before it where that can be done, and a max pooling that follows `Relu` runs
/// before it. Neither changes a value or a gradient.
///
/// ```
/// use wengert::prelude::*;
///
/// let mut params = Params::new(0);
/// let model: Sequential = Sequential::new()
///     .then(Linear::new(&mut params, "0", 4, 8))
///     .then(Relu)
///     .then(Dropout::new(0.1))
///     .then_fn(|x| x * 2.0);
/// let tape = Tape::with_params(&params);
/// assert_eq!(model.forward(tape.ones([3, 4])).shape(), [3, 8]);
/// ```
#[derive(Default)]
pub struct Sequential<T: Element = f32> {
    /// In the order in which they are applied.
    pub layers: Vec<Box<dyn Layer<T> + Send + Sync>>,
}

impl<T: Element> Sequential<T> {
    /// An empty chain, which returns its input.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends a layer.
    #[must_use]
    pub fn then(mut self, layer: impl Layer<T> + Send + Sync + 'static) -> Self {
        self.layers.push(Box::new(layer));
        self
    }

    /// Appends a function, such as `|x| x.leaky_relu(0.2)`.
    #[must_use]
    pub fn then_fn(self, function: impl for<'t> Fn(Var<'t, T>) -> Var<'t, T> + Send + Sync + 'static) -> Self {
        self.then(Function(function))
    }

    /// Applies each layer in turn.
    #[track_caller]
    pub fn forward<'t>(&self, mut x: Var<'t, T>) -> Var<'t, T> {
        let mut rest = &self.layers[..];
        while let Some(layer) = rest.first() {
            let done;
            (x, done) = match [0, 1, 2].map(|i| rest.get(i).map_or(Fusion::None, |layer| layer.fusion())) {
                // The two commute, in value and in gradient, and this way the rectifier sees fewer elements.
                [Fusion::Relu, Fusion::MaxPool, _] => (layer.forward(rest[1].forward(x)), 2),
                [_, Fusion::Relu, Fusion::MaxPool] | [_, Fusion::None | Fusion::MaxPool, _] => (layer.forward(x), 1),
                [_, Fusion::Relu, _] => (layer.forward_activated(x, Relu.into()), 2),
                [_, Fusion::Activation(activation), _] => (layer.forward_activated(x, activation), 2),
            };
            rest = &rest[done..];
        }
        x
    }
}

impl<T: Element> fmt::Debug for Sequential<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.layers.iter().map(|layer| layer.label())).finish()
    }
}

layers! { [T: Element] Sequential<T>; }
