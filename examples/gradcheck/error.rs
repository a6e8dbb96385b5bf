//! Messages about bad input.

use std::cell::Cell;
use std::io::{self, Write};
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use peg::error::ParseError;
use peg::str::LineCol;

/// Byte positions in a formula or a value.
pub type Span = Range<usize>;

/// What is wrong with part of a text.
#[derive(Debug)]
pub struct Mistake {
    span: Span,
    message: String,
}

impl Mistake {
    pub fn new(span: &Span, message: impl Into<String>) -> Self {
        Self { span: span.clone(), message: message.into() }
    }

    pub fn syntax(text: &str, error: &ParseError<LineCol>) -> Self {
        let start = error.location.offset;
        let next = text[start..].chars().next();
        let found = next.map_or("the end".to_owned(), |next| format!("{next:?}"));
        let expected: Vec<_> = error.expected.tokens().filter(|&token| token != "EOF").collect();
        let expected = if expected.is_empty() { "the end".to_owned() } else { expected.join(" or ") };
        Self::new(&(start..start + next.map_or(0, char::len_utf8)), format!("expected {expected}, found {found}"))
    }

    /// The message, and below it `text` with the mistake underlined.
    pub fn shown_in(&self, text: &str) -> String {
        let end = self.span.start + text[self.span.clone()].trim_end().len();
        let snippet = Snippet::source(text).annotation(AnnotationKind::Primary.span(self.span.start..end));
        let underlined = Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)]);
        format!("{}\n{underlined}", self.message)
    }
}

/// The end of a message that suggests the nearest of `known`, if one is near.
pub fn suggestion<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    /// The time grows with the product of two names' lengths.
    const LONGEST: usize = 100;
    let (lowercase, known) = (name.to_lowercase(), known.filter(|known| known.len().max(name.len()) <= LONGEST));
    let distances = known.map(|known| (strsim::osa_distance(&lowercase, &known.to_lowercase()), known));
    let nearest = distances.min_by_key(|&(distance, known)| (distance, known.len().abs_diff(name.len())));
    let near = nearest.filter(|&(distance, _)| distance <= 1 + name.len() / 3);
    near.map_or(String::new(), |(_, known)| format!("; did you mean `{known}`?"))
}

/// Writes to standard error, where a failure has nowhere to be reported.
pub fn tell(level: &str, message: &str) {
    _ = writeln!(io::stderr(), "{level}: {message}");
}

/// Turns a panic into its message.
///
/// The library treats operands that do not fit as a programmer's error, and panics with the op and the shapes. Here the
/// user is the programmer, and this saves stating each op's rules a second time.
pub fn refusal<R>(work: impl FnOnce() -> R) -> Result<R, String> {
    thread_local! {
        static CATCHING: Cell<bool> = const { Cell::new(false) };
    }
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !CATCHING.get() {
                usual(info);
            }
        }));
    });
    let outer = CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    CATCHING.set(outer);
    outcome.map_err(|payload| match payload.downcast::<String>() {
        Ok(message) => *message,
        Err(payload) => payload.downcast_ref::<&str>().copied().unwrap_or("it cannot be computed").to_owned(),
    })
}
