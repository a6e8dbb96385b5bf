//! An `f32` of a shader, with the arithmetic of IEEE 754 as far as the hardware has it.
//!
//! A shader's compiler may reorder sums, and assume that no number is infinite or NaN. So a value is kept as its bits,
//! every operation on floats has operands whose origin is hidden from the compiler, and NaN is told by the bits. Then
//! a formula rounds where it says that it does, whatever code surrounds it.

use std::array::from_fn;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use super::angles::quarter_turns;
use super::listing::{self, Code, HIDDEN_ZERO, Origin, Term, bind, bind_as};
use crate::num::{Arithmetic, Lanes, OrConstant, constant_operators, select};

const SIGN: u32 = 1 << 31;

/// A number in the function that [`trace`] is writing.
#[derive(Clone, Copy)]
pub struct Traced<const FAST: bool = false>(Term);

/// The outcome of comparing [`Traced`] numbers.
#[derive(Clone, Copy)]
pub struct Condition(Term);

/// The WGSL of a formula of some `f32` expressions. It needs [`HIDDEN_ZERO`], and a function `quotient` that divides.
pub fn trace<const FAST: bool>(inputs: &[String], formula: impl FnOnce(&[Traced<FAST>]) -> Vec<Traced<FAST>>) -> Code {
    listing::write(|| {
        // Each is hidden in its own way, so that the compiler cannot tell if two are the same.
        let input = |(i, x)| bind_as(Origin::Hidden, &format!("bitcast<u32>({x}) + ({HIDDEN_ZERO} << {i}u)"), &[]);
        let inputs: Vec<_> = inputs.iter().enumerate().map(input).map(Traced).collect();
        formula(&inputs).iter().map(|result| operand(result.0)).collect()
    })
}

fn constant(x: Term) -> Option<f32> {
    if let Term::Bits(bits) = x { Some(f32::from_bits(bits)) } else { None }
}

fn hide(x: Term) -> Term {
    bind_as(Origin::Hidden, &format!("# + {HIDDEN_ZERO}"), &[x])
}

/// The `f32` with these bits, for arithmetic. Only an ordinary constant is left for the compiler to see.
fn operand(x: Term) -> Term {
    match constant(x) {
        Some(number) if number.is_normal() => Term::Number(number),
        _ => bind("bitcast<f32>(#)", &[if listing::origin(x) == Origin::Plain { hide(x) } else { x }]),
    }
}

/// The hidden bits of an operation on floats.
fn rounded(origin: Origin, float: Term) -> Term {
    bind_as(origin, &format!("bitcast<u32>(#) + {HIDDEN_ZERO}"), &[float])
}

#[inline(never)]
fn function(name: &str, x: Term, on_host: fn(f32) -> f32) -> Term {
    match constant(x) {
        Some(x) => Term::Bits(on_host(x).to_bits()),
        None => rounded(Origin::Hidden, bind(&format!("{name}(#)"), &[operand(x)])),
    }
}

#[inline(never)]
fn arithmetic(operator: char, a: Term, b: Term, on_host: fn(f32, f32) -> f32) -> Term {
    if let (Some(a), Some(b)) = (constant(a), constant(b)) {
        return Term::Bits(on_host(a, b).to_bits());
    }
    // The compiler would make 0 of `x - x`, and 1 of `x / x`.
    let b = if a == b && matches!(operator, '-' | '/') { hide(hide(b)) } else { b };
    let template = if operator == '/' { "quotient(#, #)" } else { &format!("# {operator} #") };
    rounded(Origin::Hidden, bind(template, &[operand(a), operand(b)]))
}

#[inline(never)]
fn mul_add(a: Term, b: Term, c: Term) -> Term {
    if let (Some(a), Some(b), Some(c)) = (constant(a), constant(b), constant(c)) {
        return Term::Bits(a.mul_add(b, c).to_bits());
    }
    // There is nothing to gain by reordering the steps of a polynomial, so they need not be hidden from each other.
    let is_horner = constant(b).is_none() && constant(c).is_some_and(f32::is_normal);
    let a = match listing::origin(a) {
        Origin::Horner(step) if is_horner => step,
        _ => operand(a),
    };
    let sum = bind("fma(#, #, #)", &[a, operand(b), operand(c)]);
    rounded(if is_horner { Origin::Horner(sum) } else { Origin::Hidden }, sum)
}

#[inline(never)]
fn on_bits(operator: &str, a: Term, b: Term, on_host: fn(u32, u32) -> u32) -> Term {
    match (a, b) {
        (Term::Bits(a), Term::Bits(b)) => Term::Bits(on_host(a, b)),
        _ => bind(&format!("# {operator} #"), &[a, b]),
    }
}

fn is_number(x: Term) -> Condition {
    Condition(constant(x).map_or_else(|| bind("(# & 0x7fffffffu) <= 0x7f800000u", &[x]), |x| Term::Truth(!x.is_nan())))
}

#[inline(never)]
fn compare(operator: &str, a: Term, b: Term, on_host: fn(&f32, &f32) -> bool) -> Condition {
    let float = |x| match constant(x) {
        Some(0.0) => Term::Number(0.0),
        Some(_) => operand(x),
        None => bind("bitcast<f32>(#)", &[x]),
    };
    let holds = match (constant(a), constant(b)) {
        (Some(a), Some(b)) => Term::Truth(on_host(&a, &b)),
        _ if a == b => Term::Truth(on_host(&0.0, &0.0)),
        _ => bind(&format!("# {operator} #"), &[float(a), float(b)]),
    };
    Condition(holds) & is_number(a) & is_number(b)
}

#[inline(never)]
fn choose(condition: Condition, yes: Term, no: Term) -> Term {
    match condition.0 {
        Term::Truth(holds) => [no, yes][usize::from(holds)],
        _ if yes == no => yes,
        condition => bind("select(#, #, #)", &[no, yes, condition]),
    }
}

impl Condition {
    /// `&` or `|`, of which one operand that is `decisive` settles the outcome.
    #[inline(never)]
    fn join(self, other: Self, template: &str, decisive: bool) -> Self {
        Self(match (self.0, other.0) {
            (Term::Truth(known), rest) | (rest, Term::Truth(known)) => {
                [rest, Term::Truth(known)][usize::from(known == decisive)]
            }
            (a, b) if a == b => a,
            (a, b) => bind(template, &[a, b]),
        })
    }
}

impl BitAnd for Condition {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        self.join(other, "# & #", false)
    }
}

impl BitOr for Condition {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        self.join(other, "# | #", true)
    }
}

impl Not for Condition {
    type Output = Self;
    #[inline(never)]
    fn not(self) -> Self {
        Self(if let Term::Truth(holds) = self.0 { Term::Truth(!holds) } else { bind("!#", &[self.0]) })
    }
}

macro_rules! operators {
    ($($Op:ident $op:ident $symbol:literal),*) => {$(
        impl<const FAST: bool> $Op for Traced<FAST> {
            type Output = Self;
            fn $op(self, other: Self) -> Self {
                Self(arithmetic($symbol, self.0, other.0, $Op::$op))
            }
        }
    )*};
}
operators!(Add add '+', Sub sub '-', Mul mul '*', Div div '/');
constant_operators!([const FAST: bool] Traced<FAST>);

impl<const FAST: bool> Neg for Traced<FAST> {
    type Output = Self;
    fn neg(self) -> Self {
        self.xor(Self(Term::Bits(SIGN)))
    }
}

/// Defines methods, one to a line.
macro_rules! methods {
    ($($name:ident($($parameters:tt)*) -> $output:ty = $body:expr;)*) => {$(fn $name($($parameters)*) -> $output { $body })*};
}

impl<const FAST: bool> Arithmetic for Traced<FAST> {
    type Mask = Condition;
    methods! {
        lit(self, value: f64) -> Self = self.splat(value as f32);
        is_single(self) -> bool = true;
        lt(self, other: impl OrConstant<Self>) -> Condition = compare("<", self.0, other.like(self).0, f32::lt);
        le(self, other: impl OrConstant<Self>) -> Condition = compare("<=", self.0, other.like(self).0, f32::le);
        equals(self, other: impl OrConstant<Self>) -> Condition = compare("==", self.0, other.like(self).0, f32::eq);
        select(mask: Condition, yes: Self, no: Self) -> Self = Self(choose(mask, yes.0, no.0));
        mul_add(self, factor: impl OrConstant<Self>, term: impl OrConstant<Self>) -> Self =
            Self(mul_add(self.0, factor.like(self).0, term.like(self).0));
    }
}

impl<const FAST: bool> Traced<FAST> {
    /// Two numbers of twelve digits each, whose products with others of their kind are exact.
    fn halves(self) -> [Self; 2] {
        let high = self.add_bits(Self(Term::Bits(0x800))).and(Self(Term::Bits(!0xfff)));
        [high, self - high]
    }

    /// Dekker's product, summed from its greatest term down.
    #[inline(never)]
    fn by_halves(self, factor: Self, term: Self) -> Self {
        let plain = self.mul_add(factor, term);
        if matches!(factor.0, Term::Bits(bits) if bits << 9 == 0) {
            return plain;
        }
        let ([a, b], [c, d]) = (self.halves(), factor.halves());
        let sum = b.mul_add(d, b.mul_add(c, a.mul_add(d, a.mul_add(c, term))));
        // An infinity has no halves, and the upper half of a huge number may be one.
        select(sum.abs().lt(f64::INFINITY), sum, plain)
    }

    fn terms(numbers: &[Self]) -> Vec<Term> {
        numbers.iter().map(|x| x.0).collect()
    }
}

impl<const FAST: bool> Lanes for Traced<FAST> {
    type Float = f32;
    const LEN: usize = 0;
    const FAST: bool = FAST;
    methods! {
        splat(self, value: f32) -> Self = Self(Term::Bits(value.to_bits()));
        sqrt(self) -> Self = Self(function("sqrt", self.0, f32::sqrt));
        abs(self) -> Self = self.and(Self(Term::Bits(!SIGN)));
        floor(self) -> Self = Self(function("floor", self.0, f32::floor)).copysign(self);
        ceil(self) -> Self = Self(function("ceil", self.0, f32::ceil)).copysign(self);
        trunc(self) -> Self = Self(function("trunc", self.0, f32::trunc)).copysign(self);
        round_ties_even(self) -> Self = Self(function("round", self.0, f32::round_ties_even)).copysign(self);
        copysign(self, sign: Self) -> Self = self.abs().or(sign.and(Self(Term::Bits(SIGN))));
        max(self, other: impl OrConstant<Self>) -> Self = select(self.gt(other), self, other.like(self));
        min(self, other: impl OrConstant<Self>) -> Self = select(self.lt(other), self, other.like(self));
        quick_mul_add(self, factor: Self, term: Self) -> Self = self.mul_add(factor, term);
        exact_mul_add(self, factor: impl OrConstant<Self>, term: impl OrConstant<Self>) -> Self =
            self.by_halves(factor.like(self), term.like(self));
        any(mask: Condition) -> bool = mask.0 != Term::Truth(false);
        all(mask: Condition) -> bool = mask.0 == Term::Truth(true);
        lane(&mut self, _: usize) -> &mut f32 = unreachable!("a shader's numbers are not in the host's memory");
        and(self, other: Self) -> Self = Self(on_bits("&", self.0, other.0, BitAnd::bitand));
        or(self, other: Self) -> Self = Self(on_bits("|", self.0, other.0, BitOr::bitor));
        xor(self, other: Self) -> Self = Self(on_bits("^", self.0, other.0, |a, b| a ^ b));
        shift_left(self, bits: u32) -> Self = Self(on_bits("<<", self.0, Term::Bits(bits), |a, b| a << b));
        shift_right(self, bits: u32) -> Self = Self(on_bits(">>", self.0, Term::Bits(bits), |a, b| a >> b));
        add_bits(self, other: Self) -> Self = Self(on_bits("+", self.0, other.0, u32::wrapping_add));
        sub_bits(self, other: Self) -> Self = Self(on_bits("-", self.0, other.0, u32::wrapping_sub));
        // WGSL would refuse the overflows in reducing a constant.
        quarter_turns(self) -> [Self; 2] = quarter_turns(hide(self.0)).map(Self);
    }

    fn out_of_line<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    fn patch<const N: usize>(usual: [Self; N], ordinary: Condition, rare: impl FnOnce() -> [Self; N]) -> [Self; N] {
        if let Term::Truth(is_ordinary) = ordinary.0 {
            return if is_ordinary { usual } else { rare() };
        }
        let results = listing::branch(&Self::terms(&usual), ordinary.0, || Self::terms(&rare()));
        from_fn(|i| Self(results[i]))
    }

    fn repeat<const N: usize>(
        limit: usize,
        state: [Self; N],
        mut step: impl FnMut([Self; N]) -> ([Self; N], Condition),
    ) -> [Self; N] {
        let results = listing::repeat(limit, &Self::terms(&state), |state| {
            let (next, done) = step(from_fn(|i| Self(state[i])));
            (Self::terms(&next), done.0)
        });
        from_fn(|i| Self(results[i]))
    }
}
