//! Einstein summation, lowered to views, sums and batched matrix products.

use smallvec::SmallVec;

use crate::num::Numeric;
use crate::ops::elementwise::functions::erase_all;
use crate::ops::elementwise::map::common_dtype;
use crate::shape::{Dims, MAX_RANK, Reduced};
use crate::tape::{Tensor, Var};

/// One for each axis: a letter, or for an axis under `...`, its distance from the last such.
type Labels = SmallVec<[u8; 16]>;
/// The length that each label stands for.
type Sizes = [usize; 128];

/// A tensor whose axes have distinct labels.
struct Term<'t> {
    tensor: Tensor<'t>,
    labels: Labels,
}

impl<'t> Term<'t> {
    /// Takes the diagonal wherever a label repeats, and broadcasts axes of length 1.
    fn new(mut tensor: Tensor<'t>, mut labels: Labels, sizes: &Sizes) -> Self {
        tensor = tensor.broadcast(labels.iter().map(|&label| sizes[usize::from(label)]).collect::<Dims>());
        for second in (0..labels.len()).rev() {
            if let Some(first) = labels[..second].iter().position(|&label| label == labels[second]) {
                tensor = tensor.windowed("diagonal", &|view| view.diagonal(first, second));
                labels.remove(second);
            }
        }
        Self { tensor, labels }
    }

    fn having(&self, wanted: impl Fn(&u8) -> bool) -> Labels {
        self.labels.iter().copied().filter(wanted).collect()
    }

    /// Sums over the axes that are not wanted.
    fn keeping(self, wanted: impl Fn(&u8) -> bool) -> Self {
        let summed: SmallVec<[isize; 8]> =
            (0..).zip(&self.labels).filter(|(_, l)| !wanted(l)).map(|(i, _)| i).collect();
        let tensor = if summed.is_empty() { self.tensor } else { self.tensor.computable().sum_over(&summed[..]) };
        Self { tensor, labels: self.having(wanted) }
    }

    fn ordered<'a>(&self, labels: impl IntoIterator<Item = &'a u8>) -> Tensor<'t> {
        let order: Dims =
            labels.into_iter().flat_map(|label| self.labels.iter().position(|own| own == label)).collect();
        self.tensor.permuted(&order)
    }

    /// The product with `other`, summed over what they share and nothing later needs.
    fn contract(self, other: Self, needed: impl Fn(&u8) -> bool, sizes: &Sizes) -> Self {
        let a = self.keeping(|label| needed(label) || other.labels.contains(label));
        let b = other.keeping(|label| needed(label) || a.labels.contains(label));
        let batch = a.having(|label| b.labels.contains(label) && needed(label));
        let summed = a.having(|label| !needed(label));
        let (rows, columns) =
            (a.having(|label| !b.labels.contains(label)), b.having(|label| !a.labels.contains(label)));
        if rows.is_empty() && columns.is_empty() && !summed.is_empty() {
            let bits = a.labels.iter().rev().fold(0, |bits, label| bits << 1 | u32::from(!needed(label)));
            let tensor = a.tensor.dot_over(b.ordered(&a.labels), Reduced { bits, kept: false });
            return Self { tensor, labels: batch };
        }
        let size = |label: &u8| sizes[usize::from(*label)];
        let matrices = |term: &Self, groups: [&Labels; 2]| {
            let shape: Dims =
                batch.iter().map(size).chain(groups.map(|group| group.iter().map(size).product())).collect();
            term.ordered(batch.iter().chain(groups.into_iter().flatten())).reshaped(&shape)
        };
        let (left, right) = (matrices(&a, [&rows, &summed]), matrices(&b, [&summed, &columns]));
        let product =
            if summed.is_empty() { left.computable() * right.computable() } else { left.product(right, true) };
        let labels: Labels = batch.iter().chain(&rows).chain(&columns).copied().collect();
        Self { tensor: product.reshaped(&labels.iter().map(size).collect::<Dims>()), labels }
    }
}

/// A bit for each label.
fn set_of(labels: &Labels) -> u128 {
    labels.iter().fold(0, |set, label| set | 1 << label)
}

/// The two terms whose contraction frees the most elements, or adds the fewest, and the labels that it must keep.
fn next_pair(terms: &[Term<'_>], output: u128, sizes: &Sizes) -> ([usize; 2], u128) {
    /// So that the search does not take the cube of a long list's length.
    const CANDIDATES: usize = 32;
    // The labels that are in at least two terms, and in at least three. The output needs its own in any case.
    let [_, twice, thrice] = terms
        .iter()
        .map(|term| set_of(&term.labels))
        .fold([output; 3], |[once, twice, thrice], set| [once | set, twice | once & set, thrice | twice & set]);
    let size = |labels: &Labels, kept: u128| -> f64 {
        labels.iter().filter(|&label| kept >> label & 1 == 1).map(|&label| sizes[usize::from(label)] as f64).product()
    };
    let pairs = (1..terms.len().min(CANDIDATES)).flat_map(|second| (0..second).map(move |first| [first, second]));
    let rated = pairs.map(|pair| {
        let [a, b] = pair.map(|i| &terms[i].labels);
        let needed = thrice | twice & (set_of(a) ^ set_of(b));
        (size(a, needed) * size(b, needed & !set_of(a)) - size(a, !0) - size(b, !0), (pair, needed))
    });
    rated.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are two terms").1
}

/// The labels of one term, in which `...` stands for `hidden(letters)` axes.
fn parse_term(text: &str, hidden: impl Fn(usize) -> usize) -> Result<Labels, String> {
    let (before, after) = text.split_once("...").map_or((text, None), |(before, after)| (before, Some(after)));
    let letters = |part: &str| -> Result<Labels, String> {
        let label = |c: char| if c.is_ascii_alphabetic() { Ok(c as u8) } else { Err(format!("{c:?} is not a letter")) };
        part.chars().filter(|c| !c.is_whitespace()).map(label).collect()
    };
    let mut labels = letters(before)?;
    if let Some(after) = after.map(letters).transpose()? {
        labels.extend((0..hidden(labels.len() + after.len()) as u8).rev().chain(after));
    }
    Ok(labels)
}

struct Equation {
    inputs: SmallVec<[Labels; 4]>,
    output: Labels,
    sizes: Sizes,
}

fn parse(equation: &str, operands: &[Tensor<'_>]) -> Result<Equation, String> {
    let (left, right) = equation.split_once("->").map_or((equation, None), |(left, right)| (left, Some(right)));
    if left.split(',').count() != operands.len() {
        return Err(format!("it has {} terms", left.split(',').count()));
    }
    let (mut inputs, mut sizes, mut uses) = (SmallVec::new(), [1; 128], [0_usize; 128]);
    for (text, operand) in left.split(',').zip(operands) {
        let labels = parse_term(text, |letters| operand.ndim().saturating_sub(letters))?;
        if labels.len() != operand.ndim() {
            return Err(format!("{:?} does not name {} axes", text.trim(), operand.ndim()));
        }
        for (&label, &len) in labels.iter().zip(operand.shape()) {
            let size = &mut sizes[usize::from(label)];
            if len != 1 && *size != 1 && len != *size {
                let name = if label.is_ascii_alphabetic() { char::from(label).to_string() } else { "...".into() };
                return Err(format!("{name} has lengths {size} and {len}"));
            }
            *size = if len == 1 { *size } else { len };
            uses[usize::from(label)] += 1;
        }
        inputs.push(labels);
    }
    let hidden = uses[..MAX_RANK].iter().filter(|&&uses| uses > 0).count();
    let output = match right {
        Some(text) => parse_term(text, |_| hidden)?,
        None => (0..hidden as u8).rev().chain((b'A'..=b'z').filter(|&label| uses[usize::from(label)] == 1)).collect(),
    };
    match (0..output.len()).find(|&i| uses[usize::from(output[i])] == 0 || output[..i].contains(&output[i])) {
        Some(i) => Err(format!("{} is repeated in the output, or in no input", char::from(output[i]))),
        None => Ok(Equation { inputs, output, sizes }),
    }
}

#[track_caller]
fn evaluate<'t>(equation: &str, operands: &[Tensor<'t>]) -> Tensor<'t> {
    let Equation { inputs, output, sizes } = match parse(equation, operands) {
        Ok(parsed) => parsed,
        Err(why) => {
            panic!("einsum {equation:?} of {:?}: {why}", operands.iter().map(|x| x.shape()).collect::<Vec<_>>())
        }
    };
    operands[0].core().at_caller(|| {
        // Products read half types as they are, and no step but the last rounds to one.
        let as_read = |&x: &Tensor<'t>| if x.dtype().is_half() { x } else { x.computable() };
        let mut terms: SmallVec<[Term<'t>; 4]> =
            operands.iter().zip(inputs).map(|(x, labels)| Term::new(as_read(x), labels, &sizes)).collect();
        while terms.len() > 1 {
            let ([first, second], needed) = next_pair(&terms, set_of(&output), &sizes);
            let (b, a) = (terms.remove(second), terms.remove(first));
            terms.insert(first, a.contract(b, |label| needed >> label & 1 == 1, &sizes));
        }
        let product = terms.remove(0);
        product.keeping(|label| output.contains(label)).ordered(&output).converted(common_dtype(operands))
    })
}

/// A sum of products in Einstein's notation, as NumPy reads it: `einsum("bij,bjk->bik", &[a, b])`.
///
/// A repeated letter in one term takes a diagonal, `...` stands for axes that broadcast, and without `->` the output is
/// the letters that appear once, in alphabetical order. Operands are contracted two at a time, each time the two
/// that leave the fewest elements in all.
///
/// # Panics
/// If the equation is malformed or does not fit the shapes.
#[track_caller]
pub fn einsum<'t, T: Numeric>(equation: &str, operands: &[Var<'t, T>]) -> Var<'t, T> {
    evaluate(equation, erase_all("einsum", operands)).typed()
}
