//! The grammar of formulas, with Python's precedence.

use std::cell::Cell;
use std::f64::consts::PI;

use crate::error::{Mistake, Span};

/// How deep brackets, calls, signs and powers may nest. Parsing and evaluating recurse that deep, and no deeper.
const MAX_DEPTH: usize = 100;

pub struct Expr {
    pub span: Span,
    pub kind: Kind,
}

pub enum Kind {
    Real(f64),
    Imaginary(f64),
    None,
    Name(String),
    List(Vec<Expr>),
    Negation(Box<Expr>),
    Power(Box<Expr>, Box<Expr>),
    /// Operators of one precedence, from the left. It is flat, so that a long sum is not a deep tree.
    Arithmetic(Box<Expr>, Vec<(Operator, Expr)>),
    Comparison(Box<Expr>, Vec<(Relation, Expr)>),
    Indexed(Box<Expr>, Vec<Subscript>),
    Call(Word, Vec<Argument>),
}

#[derive(Clone, Copy)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Matmul,
}

#[derive(Clone, Copy)]
pub enum Relation {
    Less,
    AtMost,
    Greater,
    AtLeast,
    Equal,
    Unequal,
}

pub struct Word {
    pub span: Span,
    pub text: String,
}

pub struct Argument {
    pub keyword: Option<Word>,
    pub value: Expr,
}

/// One pair of square brackets after a tensor.
pub struct Subscript {
    pub span: Span,
    pub indices: Vec<Index>,
}

#[derive(Clone, Copy)]
pub enum Index {
    At(isize),
    Slice { start: Option<isize>, stop: Option<isize>, step: Option<isize> },
    NewAxis,
    Ellipsis,
}

impl Expr {
    pub fn children(&self) -> Vec<&Self> {
        match &self.kind {
            Kind::Real(_) | Kind::Imaginary(_) | Kind::None | Kind::Name(_) => Vec::new(),
            Kind::List(items) => items.iter().collect(),
            Kind::Negation(x) | Kind::Indexed(x, _) => vec![x],
            Kind::Power(base, exponent) => vec![base, exponent],
            Kind::Arithmetic(first, rest) => [&**first].into_iter().chain(rest.iter().map(|link| &link.1)).collect(),
            Kind::Comparison(first, rest) => [&**first].into_iter().chain(rest.iter().map(|link| &link.1)).collect(),
            Kind::Call(_, arguments) => arguments.iter().map(|argument| &argument.value).collect(),
        }
    }

    /// The value of a real number that is written out.
    pub fn as_real(&self) -> Option<f64> {
        match &self.kind {
            Kind::Real(number) => Some(*number),
            Kind::Negation(x) => Some(-x.as_real()?),
            _ => None,
        }
    }

    /// The value of a whole number that is written out.
    pub fn as_whole(&self) -> Option<i32> {
        self.as_real().filter(|&number| f64::from(number as i32) == number).map(|number| number as i32)
    }

    /// `self` followed by `rest`, if there is any.
    fn chained<L>(self, rest: Vec<L>, end: usize, kind: fn(Box<Self>, Vec<L>) -> Kind) -> Self {
        if rest.is_empty() { self } else { Self { span: self.span.start..end, kind: kind(Box::new(self), rest) } }
    }
}

fn named(name: String) -> Kind {
    match name.as_str() {
        "pi" => Kind::Real(PI),
        "inf" => Kind::Real(f64::INFINITY),
        "nan" => Kind::Real(f64::NAN),
        "None" => Kind::None,
        _ => Kind::Name(name),
    }
}

#[derive(Default)]
struct Nesting {
    depth: Cell<usize>,
    exceeded_at: Cell<Option<usize>>,
}

impl Nesting {
    fn enter(&self, position: usize) -> Result<(), &'static str> {
        if self.depth.get() > MAX_DEPTH {
            self.exceeded_at.set(Some(position));
            return Err("less nesting");
        }
        self.depth.set(self.depth.get() + 1);
        Ok(())
    }

    fn leave(&self) {
        self.depth.set(self.depth.get() - 1);
    }
}

pub fn parse(text: &str) -> Result<Expr, Mistake> {
    let nesting = Nesting::default();
    grammar::formula(text, &nesting).map_err(|error| match nesting.exceeded_at.get() {
        Some(at) => Mistake::new(&(at..at), format!("the formula nests more than {MAX_DEPTH} deep")),
        None => Mistake::syntax(text, &error),
    })
}

// No rule parses an operand twice, so the time is linear. Each token takes the blanks after it.
peg::parser! {
    grammar grammar(nesting: &Nesting) for str {
        pub rule formula() -> Expr = _ x:comparison() { x }

        rule comparison() -> Expr = first:sum() rest:link(<relation()>, <sum()>)* end:position!()
            { first.chained(rest, end, Kind::Comparison) }

        rule sum() -> Expr = first:product() rest:link(<additive()>, <product()>)* end:position!()
            { first.chained(rest, end, Kind::Arithmetic) }

        rule product() -> Expr = first:nested() rest:link(<multiplicative()>, <nested()>)* end:position!()
            { first.chained(rest, end, Kind::Arithmetic) }

        rule link<O>(operator: rule<O>, operand: rule<Expr>) -> (O, Expr)
            = op:(quiet!{operator()} / expected!("an operator")) _ x:operand() { (op, x) }

        rule relation() -> Relation
            = "<=" { Relation::AtMost } / "<" { Relation::Less } / ">=" { Relation::AtLeast }
            / ">" { Relation::Greater } / "==" { Relation::Equal } / "!=" { Relation::Unequal }

        rule additive() -> Operator = "+" { Operator::Add } / "-" { Operator::Subtract }

        rule multiplicative() -> Operator
            = "*" !"*" { Operator::Multiply } / "/" { Operator::Divide } / "@" { Operator::Matmul }

        // Every recursion passes through here.
        rule nested() -> Expr = enter() x:signed()? leave() x:({? x.ok_or("an operand") }) { x }
        rule enter() = at:position!() {? nesting.enter(at) }
        rule leave() = { nesting.leave() }

        rule signed() -> Expr
            = spanned(<quiet!{"-"} _ x:nested() { Kind::Negation(Box::new(x)) }>)
            / quiet!{"+"} _ x:nested() { x }
            / power()

        rule power() -> Expr = base:indexed() exponent:(quiet!{"**" / "^"} _ x:nested() { x })? {
            match exponent {
                Some(x) => Expr { span: base.span.start..x.span.end, kind: Kind::Power(Box::new(base), Box::new(x)) },
                None => base,
            }
        }

        rule indexed() -> Expr = x:spanned(<atom()>) subscripts:subscript()* end:position!()
            { x.chained(subscripts, end, Kind::Indexed) }

        rule atom() -> Kind
            = quiet!{number()}
            / name:quiet!{word()} arguments:(quiet!{"("} _ a:listed(<argument()>) ")" _ { a })? {
                match arguments {
                    Some(arguments) => Kind::Call(name, arguments),
                    None => named(name.text),
                }
            }
            / quiet!{"["} _ items:listed(<comparison()>) "]" _ { Kind::List(items) }
            / quiet!{"("} _ first:comparison() rest:(comma() rest:listed(<comparison()>) { rest })? ")" _ {
                match rest {
                    Some(rest) => Kind::List([first].into_iter().chain(rest).collect()),
                    None => first.kind,
                }
            }

        rule argument() -> Argument = keyword:quiet!{(k:word() "=" !"=" _ { k })?} value:comparison()
            { Argument { keyword, value } }

        rule subscript() -> Subscript = start:position!() quiet!{"["} _ indices:index() ++ comma() comma()? "]" _
            end:position!() { Subscript { span: start..end, indices } }

        rule index() -> Index = quiet!{
              start:whole()? ":" _ stop:whole()? step:(":" _ step:whole()? { step })?
                { Index::Slice { start, stop, step: step.flatten() } }
            / at:whole() { Index::At(at) }
            / "None" _ { Index::NewAxis }
            / "..." _ { Index::Ellipsis }
        } / expected!("a whole number or a slice")

        rule whole() -> isize = text:$(['+' | '-']? digits()) _ {? text.parse().or(Err("a whole number")) }

        rule number() -> Kind
            = text:$((digits() ("." digits()?)? / "." digits()) (['e' | 'E'] ['+' | '-']? digits())?) i:['i' | 'j']? _
            {? text.parse().map(if i.is_some() { Kind::Imaginary } else { Kind::Real }).or(Err("a number")) }

        rule word() -> Word = start:position!()
            text:$([c if c.is_alphabetic() || c == '_'] [c if c.is_alphanumeric() || c == '_']*) _
            { Word { span: start..start + text.len(), text: text.to_owned() } }

        rule spanned(kind: rule<Kind>) -> Expr = start:position!() kind:kind() end:position!()
            { Expr { span: start..end, kind } }

        rule listed<T>(item: rule<T>) -> Vec<T> = items:(items:item() ++ comma() comma()? { items })?
            { items.unwrap_or_default() }

        rule comma() = "," _
        rule digits() = ['0'..='9']+
        rule _ = quiet!{[c if c.is_whitespace()]*}
    }
}
