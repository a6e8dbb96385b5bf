//! The description of a kernel: the parts that its code is made from, and the arguments of one run.

use std::any::TypeId;
use std::fmt::{self, Display};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use smallvec::SmallVec;

use super::blocks::Span;
use super::tensor::Tensor;
use crate::num::DType;

/// The invocations in a workgroup, in every kernel.
pub const LANES: usize = 256;

/// A name in WGSL: `"x"`, or `("x", 3)` for `x3`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Name(&'static str, Option<usize>);

impl From<&'static str> for Name {
    fn from(name: &'static str) -> Self {
        Self(name, None)
    }
}

impl From<(&'static str, usize)> for Name {
    fn from((stem, number): (&'static str, usize)) -> Self {
        Self(stem, Some(number))
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)?;
        self.1.map_or(Ok(()), |number| write!(f, "{number}"))
    }
}

/// Text that is told from other text by its address, so that a warm run does not read it.
#[derive(Clone, Copy, Eq)]
pub struct Static(pub &'static str);

impl PartialEq for Static {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Hash for Static {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_ptr().hash(state);
    }
}

/// Text that is written only for a new shader, and otherwise known by what its recipe feeds a hasher.
#[derive(Clone)]
pub struct Generated {
    key: Vec<u8>,
    pub recipe: Arc<dyn Display + Send + Sync>,
}

impl Generated {
    fn new<R: Display + Hash + Send + Sync + 'static>(recipe: R) -> Self {
        struct Key(Vec<u8>);
        impl Hasher for Key {
            fn write(&mut self, bytes: &[u8]) {
                self.0.extend_from_slice(bytes);
            }

            fn finish(&self) -> u64 {
                unreachable!("the bytes are kept whole")
            }
        }
        let mut key = Key(Vec::with_capacity(256));
        (TypeId::of::<R>(), &recipe).hash(&mut key);
        Self { key: key.0, recipe: Arc::new(recipe) }
    }
}

impl PartialEq for Generated {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for Generated {}

impl Hash for Generated {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key.hash(state);
    }
}

/// All that the functions that load and store a tensor depend on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Access {
    pub name: Name,
    pub dtype: DType,
    pub seen_as: DType,
    pub accumulates: bool,
    /// How many axes each index runs over.
    pub ranks: SmallVec<[u8; 8]>,
}

/// A kernel's code is a function of its parts alone, and is cached under them.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Part {
    Source(Static),
    Generated(Generated),
    Constant(Name, u32),
    Flag(Name, bool),
    Number(Name),
    Real(Name),
    Tensor(Access),
    Binding(Static, Static),
}

/// Memory that a kernel uses.
#[derive(Clone)]
pub struct Operand {
    pub span: Span,
    pub writes: bool,
    /// Which argument is the address of the 8 bytes that the span starts in.
    pub argument: usize,
}

/// One run of a WGSL function `main(group: u32, lane: u32)`, by [`LANES`] lanes in each of some workgroups.
///
/// Its sources see `common.wgsl` and what its methods define. Of two items with one name the later counts, and what
/// `main` does not reach is left out. Sizes and tensors are arguments, so they change without a new shader.
#[derive(Clone, Default)]
pub struct Kernel {
    pub(super) parts: Vec<Part>,
    pub(super) arguments: Vec<u32>,
    pub(super) operands: Vec<Operand>,
    pub(super) groups: usize,
    pub(super) followers: Vec<Kernel>,
}

/// Positions are 32 bits, of which kernels may need one for the end of a loop or a sign.
fn word(number: usize) -> u32 {
    assert!(number < 1 << 31, "{number} is too many elements for a kernel of the GPU, which takes fewer than 2^31");
    number as u32
}

impl Kernel {
    pub fn new(source: &'static str) -> Self {
        Self { parts: vec![Part::Source(Static(source))], ..Self::default() }
    }

    /// Copies or adds `from` to `to`, converting it, and broadcasting it if it has fewer elements.
    pub fn copy(from: &Tensor, to: &Tensor) -> Self {
        let (from, to) = match from.layout().broadcast(&to.shape) {
            Some(_) => {
                let order = to.layout().memory_order();
                (from.broadcast(&to.shape).permuted(&order), to.permuted(&order))
            }
            None => (from.clone(), to.clone()),
        };
        // A complex number is true if either part is not zero.
        let dtype = if to.dtype == DType::Bool { from.dtype } else { to.dtype };
        let mut kernel = Self::new("fn each(i: u32) { set_y(i, x(i)); }");
        kernel.read("x", &from.seen_as(dtype)).write("y", &to.seen_as(dtype)).over(to.len()).take()
    }

    pub fn zero(to: &Tensor) -> Self {
        let to = to.permuted(&to.layout().memory_order()).seen_as(DType::F32);
        Self::new("fn each(i: u32) { set_y(i, 0.0); }").write("y", &to).over(to.len()).take()
    }

    pub fn include(&mut self, source: &'static str) -> &mut Self {
        self.parts.push(Part::Source(Static(source)));
        self
    }

    /// Includes what `recipe` displays as. All that its text depends on must be hashed.
    pub fn generated(&mut self, recipe: impl Display + Hash + Send + Sync + 'static) -> &mut Self {
        self.parts.push(Part::Generated(Generated::new(recipe)));
        self
    }

    /// Has other kernels queued in order, once this one has been.
    pub fn followed_by(&mut self, others: impl IntoIterator<Item = Self>) -> &mut Self {
        self.followers.extend(others);
        self
    }

    /// Defines a `const` `u32`. Each value is another shader.
    pub fn constant(&mut self, name: impl Into<Name>, value: usize) -> &mut Self {
        self.parts.push(Part::Constant(name.into(), word(value)));
        self
    }

    /// Defines a `const` `bool`.
    pub fn flag(&mut self, name: impl Into<Name>, value: bool) -> &mut Self {
        self.parts.push(Part::Flag(name.into(), value));
        self
    }

    /// Defines a `u32` variable that holds a size.
    pub fn number(&mut self, name: impl Into<Name>, value: usize) -> &mut Self {
        self.bits(name, word(value))
    }

    /// Defines a `u32` variable.
    pub fn bits(&mut self, name: impl Into<Name>, value: u32) -> &mut Self {
        self.parts.push(Part::Number(name.into()));
        self.arguments.push(value);
        self
    }

    /// Defines an `f32` variable.
    pub fn real(&mut self, name: impl Into<Name>, value: f64) -> &mut Self {
        self.parts.push(Part::Real(name.into()));
        self.arguments.push((value as f32).to_bits());
        self
    }

    /// Defines `name(i, ..)`, which loads an element. It takes a `u32` for each of the tensor's indices.
    pub fn read(&mut self, name: impl Into<Name>, tensor: &Tensor) -> &mut Self {
        self.operand(name.into(), tensor, false)
    }

    /// Defines `set_name(i, .., value)`, which stores or adds an element, and `name(i, ..)`.
    pub fn write(&mut self, name: impl Into<Name>, tensor: &Tensor) -> &mut Self {
        self.operand(name.into(), tensor, true)
    }

    /// [`read`](Self::read), if there is a tensor. If not, a source may have a function that stands in for it.
    pub fn read_any(&mut self, name: &'static str, tensor: Option<&Tensor>) -> &mut Self {
        if let Some(tensor) = tensor { self.read(name, tensor) } else { self }
    }

    /// The same for [`write`](Self::write).
    pub fn write_any(&mut self, name: &'static str, tensor: Option<&Tensor>) -> &mut Self {
        if let Some(tensor) = tensor { self.write(name, tensor) } else { self }
    }

    /// Makes every mention of `hook` mean the function `name`.
    pub fn bind(&mut self, hook: &'static str, name: &'static str) -> &mut Self {
        self.parts.push(Part::Binding(Static(hook), Static(name)));
        self
    }

    /// Adds all that another kernel defines.
    pub fn extend(&mut self, other: &Self) -> &mut Self {
        let moved =
            |operand: &Operand| Operand { argument: operand.argument + self.arguments.len(), ..operand.clone() };
        self.operands.extend(other.operands.iter().map(moved));
        self.parts.extend_from_slice(&other.parts);
        self.arguments.extend_from_slice(&other.arguments);
        self
    }

    /// Ends a chain of calls with the kernel itself.
    pub fn take(&mut self) -> Self {
        std::mem::take(self)
    }

    /// Sets the number of workgroups.
    pub fn groups(&mut self, groups: usize) -> &mut Self {
        self.groups = word(groups) as usize;
        self
    }

    /// For a source that defines `each(i: u32)` in place of `main`: calls that for every `i` below `len`.
    pub fn over(&mut self, len: usize) -> &mut Self {
        self.number("extent", len).groups(len.div_ceil(LANES))
    }

    fn operand(&mut self, name: Name, tensor: &Tensor, writes: bool) -> &mut Self {
        let mut start = 0;
        if let Some(span) = tensor.span() {
            word(span.bytes.len() / tensor.dtype.size());
            start = tensor.start_from(span.bytes.start / 8 * 8);
            self.operands.push(Operand { span, writes, argument: self.arguments.len() });
        }
        self.arguments.extend([0, start as u32]);
        let mut ranks = SmallVec::new();
        for axes in tensor.indices() {
            // Idle axes round the rank up, so that fewer shaders serve.
            let rank = axes.len().next_power_of_two();
            self.arguments.push(axes[0].1 as u32);
            let inner = axes[1..].iter().copied().chain(std::iter::repeat_n((1, 0), rank - axes.len()));
            self.arguments.extend(inner.flat_map(|(len, stride)| [word(len), stride as u32]));
            ranks.push(rank as u8);
        }
        let (dtype, seen_as, accumulates) = (tensor.dtype, tensor.seen_as, writes && tensor.accumulates);
        self.parts.push(Part::Tensor(Access { name, dtype, seen_as, accumulates, ranks }));
        self
    }
}
