//! A report in words.

use std::fmt::{self, Display, Formatter};

use super::{Cause, Culprit, Finding, Mode, Position, Reason, Report, Verdict};
use crate::num::DType;

impl Display for Verdict {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pass => "pass",
            Self::Inconclusive => "inconclusive",
            Self::Fail => "fail",
        })
    }
}

impl Display for Reason {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Mismatch => "the derivative disagrees with the differences",
            Self::DerivativeNotFinite => "the function is smooth here, but its derivative is not finite",
            Self::NarrowMismatch => "the derivative is right in f64, but not in its own type",
            Self::ValueNotFinite => "not checkable here, since an input or the value is not finite",
            Self::DomainEdge => "the point is on the edge of the function's domain",
            Self::Kink => "the function has a kink at the point",
            Self::Jump => "the function jumps at the point",
            Self::Noise => "the error of the differences is too large beside the slope",
            Self::NotRepeatable => "the function gives different values at the same point",
            Self::NoHigherOrder => "a custom op has first derivatives only",
            Self::NothingToCheck => "there is nothing to differentiate",
        })
    }
}

impl Display for Mode {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Reverse => "reverse",
            Self::Forward => "forward",
            Self::Claimed => "claimed",
            Self::Narrow => "narrow",
        })
    }
}

impl Display for Position {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let part = self.imaginary.map_or("", |imaginary| if imaginary { ".im" } else { ".re" });
        f.pad(&format!("{:?}{part}", self.index))
    }
}

impl Display for Cause {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::AllZero => f.write_str("is all zero"),
            Self::Sign => f.write_str("has the wrong sign"),
            Self::Factor(factor) => write!(f, "is {factor} times the right one"),
            Self::Conjugate => f.write_str("has lost or gained a conjugate"),
            Self::Transpose => f.write_str("is transposed"),
        }
    }
}

impl Display for Culprit {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let what =
            if self.cuts_gradient { "the gradient is cut off by" } else { "the first wrong pullback is that of" };
        write!(f, "{what} `{}` at {}", self.op, self.line)
    }
}

const HEADINGS: [&str; 10] =
    ["input", "order", "mode", "index", "output", "analytic", "numeric", "step", "error", "verdict"];

fn cells(finding: &Finding) -> [String; 10] {
    let place = |position: &Option<Position>| position.as_ref().map_or("*".to_owned(), Position::to_string);
    [
        finding.input.escape_debug().to_string(),
        finding.order.to_string(),
        finding.mode.to_string(),
        place(&finding.index),
        place(&finding.output),
        format!("{:.9e}", finding.analytic),
        format!("{:.9e}", finding.numeric),
        format!("{:.1e}", finding.step),
        format!("{:.1e}", finding.error),
        finding.verdict.to_string(),
    ]
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "gradient check (seed {}): {}", self.seed, self.verdict)?;
        if let Some(reason) = self.reason {
            write!(f, ": {reason}")?;
        }
        if !self.findings.is_empty() {
            let rows: Vec<_> =
                [HEADINGS.map(str::to_owned)].into_iter().chain(self.findings.iter().map(cells)).collect();
            let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
            let widths: [usize; 10] = std::array::from_fn(width);
            for row in &rows {
                let line: String = row.iter().zip(widths).map(|(cell, width)| format!("  {cell:width$}")).collect();
                write!(f, "\n{}", line.trim_end())?;
            }
        }
        for finding in &self.findings {
            if let Some(cause) = finding.cause {
                write!(f, "\nlikely cause: the gradient by {} {cause}", finding.input.escape_debug())?;
            }
        }
        if let Some(culprit) = self.culprit {
            write!(f, "\n{culprit}")?;
        }
        for lost in &self.lost_precision {
            let (dtype, input) = (lost.dtype, lost.input.escape_debug());
            write!(f, "\nlost precision: in {dtype} the gradient by {input} ")?;
            match lost.deviation.is_finite() {
                true => write!(f, "is off by {:.1e} of its largest element", lost.deviation)?,
                false => write!(f, "is nothing like the one in f64")?,
            }
        }
        if self.precision != DType::F64 {
            write!(f, "\nweaker verdict: foreign code computes in {}, which limits the differences", self.precision)?;
        }
        Ok(())
    }
}
