//! Pooling layers.

use super::layer::layers;
use crate::num::{Element, RealElement};
use crate::ops::Pool;
use crate::tape::Var;

macro_rules! pools {
    ($($Name:ident, $D:literal, $method:ident $(, $mark:ident)?;)*) => {$(
        #[doc = concat!("[`Var::", stringify!($method), "`] as a layer.")]
        #[derive(Clone, Copy, Debug)]
        pub struct $Name(pub Pool<$D>);

        impl $Name {
            /// From the size of a window, or from a [`Pool`].
            pub fn new(pool: impl Into<Pool<$D>>) -> Self {
                Self(pool.into())
            }

            /// Pools each channel.
            #[track_caller]
            pub fn forward<'t, T: RealElement>(&self, x: Var<'t, T>) -> Var<'t, T> {
                x.$method(self.0)
            }
        }

        layers! { [T: RealElement] $Name $(, $mark)?; }
    )*};
}
pools! {
    MaxPool1d, 1, max_pool1d, max_pool;
    MaxPool2d, 2, max_pool2d, max_pool;
    MaxPool3d, 3, max_pool3d, max_pool;
    AvgPool1d, 1, avg_pool1d;
    AvgPool2d, 2, avg_pool2d;
    AvgPool3d, 3, avg_pool3d;
}

/// [`Var::global_avg_pool`] as a layer.
#[derive(Clone, Copy, Debug)]
pub struct GlobalAvgPool;

impl GlobalAvgPool {
    /// Takes `[batch, channels, ..]` to `[batch, channels]`.
    #[track_caller]
    pub fn forward<'t, T: Element>(&self, x: Var<'t, T>) -> Var<'t, T> {
        x.global_avg_pool()
    }
}

/// [`Var::global_max_pool`] as a layer.
#[derive(Clone, Copy, Debug)]
pub struct GlobalMaxPool;

impl GlobalMaxPool {
    /// Takes `[batch, channels, ..]` to `[batch, channels]`.
    #[track_caller]
    pub fn forward<'t, T: RealElement>(&self, x: Var<'t, T>) -> Var<'t, T> {
        x.global_max_pool()
    }
}

layers! {
    [T: Element] GlobalAvgPool;
    [T: RealElement] GlobalMaxPool;
}
