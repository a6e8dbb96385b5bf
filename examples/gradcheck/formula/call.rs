//! Matches the arguments of a call to a function's parameters, and reads them.

use wengert::prelude::*;

use super::evaluate::{Scope, broadcast_extent};
use super::functions::{FUNCTIONS, Function, function_names};
use super::syntax::{Argument, Expr, Kind, Word};
use super::{Tensor, at, indexing};
use crate::error::{Mistake, Span, suggestion};

/// What Rust and NumPy call some functions, where that is too far from our name to be taken for a slip.
const FOREIGN_NAMES: [(&str, &str); 6] = [
    ("ln", "log"),
    ("ln_1p", "log1p"),
    ("clip", "clamp"),
    ("concatenate", "concat"),
    ("fmod", "rem"),
    ("arg", "angle"),
];

/// A call whose arguments are evaluated as the function asks for them.
pub struct Call<'a, 't> {
    pub scope: &'a Scope<'a, 't>,
    pub name: &'static str,
    pub span: &'a Span,
    /// One for each parameter, or all of them for a function that takes any number.
    arguments: Vec<Option<&'a Expr>>,
}

pub fn evaluate<'t>(
    scope: &Scope<'_, 't>,
    name: &Word,
    arguments: &[Argument],
    span: &Span,
) -> Result<Tensor<'t>, Mistake> {
    let Some(function) = FUNCTIONS.iter().find(|function| function.name == name.text) else {
        let meant = FOREIGN_NAMES.iter().find(|(foreign, _)| *foreign == name.text).map_or(&*name.text, |pair| pair.1);
        let message = format!("there is no function `{}`{}", name.text, suggestion(meant, function_names()));
        return Err(Mistake::new(&name.span, message));
    };
    let call = Call { scope, name: function.name, span, arguments: bind(function, arguments, span)? };
    at(span, || (function.body)(&call))?
}

fn bind<'a>(function: &Function, arguments: &'a [Argument], span: &Span) -> Result<Vec<Option<&'a Expr>>, Mistake> {
    let usage = |span, fault: &str| Mistake::new(span, format!("{}({}) {fault}", function.name, function.parameters));
    let parameters: Vec<_> = function.parameters.split(", ").collect();
    let names: Vec<_> = parameters.iter().map(|parameter| parameter.split('=').next().unwrap_or(parameter)).collect();
    let mut bound = vec![None; if names[0].starts_with('*') { arguments.len().max(1) } else { names.len() }];
    for (position, Argument { keyword, value }) in arguments.iter().enumerate() {
        let slot = match keyword {
            Some(Word { span, text }) => names.iter().position(|name| name == text).ok_or_else(|| {
                usage(span, &format!("has no parameter `{text}`{}", suggestion(text, names.iter().copied())))
            })?,
            None if position > 0 && arguments[position - 1].keyword.is_some() => {
                return Err(Mistake::new(&value.span, "an argument without a name cannot follow one with a name"));
            }
            None => position,
        };
        if bound.get_mut(slot).ok_or_else(|| usage(&value.span, "has no further parameter"))?.replace(value).is_some() {
            return Err(usage(&value.span, &format!("already has `{}`", names[slot])));
        }
    }
    match parameters.iter().zip(&bound).find(|(parameter, given)| given.is_none() && !parameter.contains('=')) {
        Some((missing, _)) => Err(usage(span, &format!("needs `{missing}`"))),
        None => Ok(bound),
    }
}

/// The items of a list, or else the expression alone.
fn items(expr: &Expr) -> &[Expr] {
    if let Kind::List(items) = &expr.kind { items } else { std::slice::from_ref(expr) }
}

fn whole(expr: &Expr) -> Result<i32, Mistake> {
    expr.as_whole().ok_or_else(|| Mistake::new(&expr.span, "expected a whole number of 32 bits, written out"))
}

impl<'a, 't> Call<'a, 't> {
    fn required(&self, parameter: usize) -> &'a Expr {
        self.arguments[parameter].expect("binding checks that it is there")
    }

    fn optional(&self, parameter: usize) -> Option<&'a Expr> {
        self.arguments[parameter].filter(|expr| !matches!(expr.kind, Kind::None))
    }

    /// The first argument.
    pub fn x(&self) -> Result<Tensor<'t>, Mistake> {
        self.operands(0).map(|[x]| x)
    }

    /// `N` arguments from `first` on, which broadcast.
    pub fn operands<const N: usize>(&self, first: usize) -> Result<[Tensor<'t>; N], Mistake> {
        let operands = self.evaluated((first..first + N).map(|parameter| self.required(parameter)))?;
        Ok(std::array::from_fn(|i| operands[i]))
    }

    /// The first two arguments, which must be real.
    pub fn real_pair(&self) -> Result<[Tensor<'t>; 2], Mistake> {
        let pair = self.operands(0)?;
        match pair.iter().position(|x| x.dtype().is_complex()) {
            Some(complex) => Err(Mistake::new(&self.required(complex).span, "this argument must be real")),
            None => Ok(pair),
        }
    }

    /// The first two arguments, of which the second has a default.
    pub fn pair_or(&self, default: f64) -> Result<[Tensor<'t>; 2], Mistake> {
        if self.optional(1).is_some() { self.operands(0) } else { Ok([self.x()?, self.scope.number(default)]) }
    }

    /// All the arguments, which broadcast.
    pub fn each(&self) -> Result<Vec<Tensor<'t>>, Mistake> {
        self.evaluated(self.arguments.iter().flatten().copied())
    }

    /// All the arguments, or the items of the only one.
    pub fn all(&self) -> Result<Vec<Tensor<'t>>, Mistake> {
        let all = match self.arguments[..] {
            [Some(only)] => self.evaluated(items(only).iter()),
            _ => self.each(),
        }?;
        // They cost as much as a chain of operators.
        let shapes: Vec<_> = all.iter().map(|x| x.shape()).collect();
        self.scope.spend(self.span, broadcast_extent(&shapes).saturating_mul(all.len().saturating_sub(2)))?;
        Ok(all)
    }

    fn evaluated(&self, exprs: impl Iterator<Item = &'a Expr>) -> Result<Vec<Tensor<'t>>, Mistake> {
        let operands = exprs.map(|expr| self.scope.tensor(expr)).collect::<Result<Vec<_>, _>>()?;
        self.scope.spend_broadcast(self.span, &operands)?;
        Ok(operands)
    }

    pub fn mask(&self, parameter: usize) -> Result<Mask<'t>, Mistake> {
        self.scope.mask(self.required(parameter))
    }

    pub fn list(&self, parameter: usize) -> Result<&'a [Expr], Mistake> {
        match self.required(parameter) {
            Expr { kind: Kind::List(items), .. } => Ok(items),
            other => Err(Mistake::new(&other.span, "expected a list, as in [a, b]")),
        }
    }

    pub fn whole(&self, parameter: usize) -> Result<i32, Mistake> {
        whole(self.required(parameter))
    }

    pub fn real(&self, parameter: usize) -> Result<Option<f64>, Mistake> {
        let real =
            |expr: &Expr| expr.as_real().ok_or_else(|| Mistake::new(&expr.span, "expected a number, written out"));
        self.optional(parameter).map(real).transpose()
    }

    pub fn axis(&self, parameter: usize) -> Result<Option<isize>, Mistake> {
        self.optional(parameter).map(|expr| Ok(whole(expr)? as isize)).transpose()
    }

    /// One whole number or a list of them, if the argument is given.
    pub fn wholes(&self, parameter: usize) -> Result<Option<Vec<isize>>, Mistake> {
        let wholes = |expr| items(expr).iter().map(|item| Ok(whole(item)? as isize)).collect();
        self.optional(parameter).map(wholes).transpose()
    }

    /// Nested lists of positions on an axis of length `len`. Negative ones count from the end if they may `wrap`.
    pub fn positions(&self, parameter: usize, len: usize, wrap: bool) -> Result<ArrayD<usize>, Mistake> {
        fn read(expr: &Expr, len: usize, wrap: bool) -> Result<ArrayD<usize>, Mistake> {
            let mistake = |message: String| Mistake::new(&expr.span, message);
            let Kind::List(items) = &expr.kind else {
                let index = whole(expr)?;
                if index < 0 && !wrap {
                    return Err(mistake("a label cannot be negative".into()));
                }
                return Ok(ndarray::arr0(indexing::position(index as isize, len).map_err(mistake)?).into_dyn());
            };
            let rows = items.iter().map(|item| read(item, len, wrap)).collect::<Result<Vec<_>, _>>()?;
            crate::inputs::stacked(&rows).map_err(|message| mistake(message.into()))
        }
        read(self.required(parameter), len, wrap)
    }
}
