//! Methods that need a feature, and whose callers the compiler tells so.

/// Every type has it if the feature `linalg` is on.
#[diagnostic::on_unimplemented(
    message = "this op needs wengert's feature `linalg`",
    label = "run `cargo add wengert --features linalg`"
)]
pub trait Linalg {}

#[cfg(feature = "linalg")]
impl<T> Linalg for T {}

/// Every type has it if the feature `fft` is on.
#[diagnostic::on_unimplemented(
    message = "this op needs wengert's feature `fft`",
    label = "run `cargo add wengert --features fft`"
)]
pub trait Fft {}

#[cfg(feature = "fft")]
impl<T> Fft for T {}

/// Defines methods of `Var<'t, T>`, whose bodies are compiled only with a feature. Their nodes get the caller's line.
macro_rules! optional_methods {
    (
        $feature:literal, $Feature:ident, <$t:lifetime, $T:ident: $Bound:ident>
        $($(#[$doc:meta])* pub fn $name:ident($self:ident $(, $arg:ident: $type:ty)*) -> $output:ty $body:block)*
    ) => {
        impl<$t, $T: $Bound> $crate::tape::Var<$t, $T> {$(
            $(#[$doc])*
            #[doc = concat!("\n\n*It needs the feature `", $feature, "`.*")]
            #[track_caller]
            #[cfg_attr(not(feature = $feature), expect(unused_variables))]
            pub fn $name($self $(, $arg: $type)*) -> $output
            where
                $T: $crate::ops::routine::features::$Feature,
            {
                let site = $self.core().enter_caller();
                #[cfg(feature = $feature)]
                {
                    let _site = site;
                    $body
                }
                #[cfg(not(feature = $feature))]
                unreachable!("no type meets the bound")
            }
        )*}
    };
}
pub(super) use optional_methods;
