//! Tensors in a device's memory. Only that device can read or write them.

#![expect(unsafe_code)]

use crate::memory::Arena;
use crate::num::DType;
use crate::shape::{Layout, Window};

/// Names a buffer of a device. On the CPU it is the buffer's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Handle(pub(crate) *mut u8);

impl Handle {
    pub const fn from_number(number: usize) -> Self {
        Self(std::ptr::without_provenance_mut(number))
    }

    pub fn number(self) -> usize {
        self.0.addr()
    }
}

/// A tensor that a primitive reads.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    buffer: Handle,
    offset: isize,
    layout: &'a Layout<'a>,
    dtype: DType,
    /// If not 0, the value has been put off, and its handle is the number of a buffer in the program with this mark.
    program: u32,
}

/// The mark of values that have no memory. No program has it.
const LOCAL: u32 = 1;

impl<'a> Value<'a> {
    /// A tensor at the start of a buffer of a device other than the CPU, whose handles are not addresses.
    pub(crate) fn on_device(buffer: Handle, layout: &'a Layout<'a>, dtype: DType) -> Self {
        Self { buffer, offset: 0, layout, dtype, program: 0 }
    }

    /// The same tensor, where it exists only within a chain.
    pub(crate) fn made_local(self, number: usize) -> Self {
        Self { buffer: Handle::from_number(number), program: LOCAL, ..self }
    }

    /// Whether it exists only within a chain. Its handle then tells it from the others there.
    pub fn is_local(&self) -> bool {
        self.program == LOCAL
    }

    /// # Safety
    /// Every element that `layout` reaches from the start of `buffer` must be a `dtype` that lasts for `'a`, and that
    /// changes only through an [`Out`].
    #[inline(always)]
    pub(crate) unsafe fn new(buffer: Handle, layout: &'a Layout<'a>, dtype: DType) -> Self {
        Self { buffer, offset: 0, layout, dtype, program: 0 }
    }

    /// Like [`new`](Self::new), in a buffer of the program with this mark or, if that is 0, of the device.
    ///
    /// # Safety
    /// As for `new`.
    #[inline(always)]
    pub(crate) unsafe fn in_program(program: u32, buffer: Handle, layout: &'a Layout<'a>, dtype: DType) -> Self {
        Self { buffer, offset: 0, layout, dtype, program }
    }

    /// A value that was put off, once its buffer has memory.
    ///
    /// # Safety
    /// That memory must be `buffer`.
    #[inline(always)]
    pub(crate) unsafe fn moved_to(self, buffer: Handle) -> Self {
        Self { buffer, program: 0, ..self }
    }

    #[inline(always)]
    pub(crate) fn program(&self) -> u32 {
        self.program
    }

    #[inline(always)]
    pub(crate) fn is_deferred(&self) -> bool {
        self.program != 0
    }

    /// What its elements would take side by side.
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        self.layout.len * self.dtype.size()
    }

    #[inline(always)]
    pub fn buffer(&self) -> Handle {
        self.buffer
    }

    /// The bytes from the start of the buffer to the first element.
    #[inline(always)]
    pub fn offset(&self) -> isize {
        self.offset
    }

    #[inline(always)]
    pub fn layout(&self) -> &'a Layout<'a> {
        self.layout
    }

    #[inline(always)]
    pub fn shape(&self) -> &'a [usize] {
        self.layout.shape
    }

    #[inline(always)]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The elements in a window.
    #[inline(always)]
    pub fn part(self, window: Window<'a>, arena: &'a Arena) -> Self {
        window.place(
            self.layout,
            #[inline(always)]
            |offset, layout| {
                let layout = if let Window::Run { layout, .. } = window { layout } else { arena.keep_layout(layout) };
                let bytes = if layout.len == 0 { 0 } else { offset * self.dtype.size() as isize };
                Self { offset: self.offset + bytes, layout, ..self }
            },
        )
    }

    /// The elements repeated to fill `shape`, which they must broadcast to.
    #[track_caller]
    pub fn broadcast(self, shape: &[usize], arena: &'a Arena) -> Self {
        let strides = self.layout.broadcast(shape).expect("the op has checked its shapes");
        Self { layout: arena.keep_layout(&Layout::made_by("broadcast", shape, &strides)), ..self }
    }
}

/// Where a primitive puts a result. The elements are distinct, and their axes may lie in any order.
pub struct Out<'a> {
    value: Value<'a>,
    accumulate: bool,
}

impl<'a> Out<'a> {
    /// The place of a [value of another device](Value::on_device).
    pub(crate) fn on_device(buffer: Handle, layout: &'a Layout<'a>, dtype: DType) -> Self {
        Self { value: Value::on_device(buffer, layout, dtype), accumulate: false }
    }

    /// # Safety
    /// The elements of `value` must be distinct and writable, and nothing else may use them while this lasts.
    #[inline(always)]
    pub(crate) unsafe fn new(value: Value<'a>, accumulate: bool) -> Self {
        Self { value, accumulate }
    }

    #[inline(always)]
    pub fn value(&self) -> &Value<'a> {
        &self.value
    }

    /// Whether the result is added to what is there. If not, every element must be written and none read first.
    #[inline(always)]
    pub fn accumulates(&self) -> bool {
        self.accumulate
    }

    /// The elements in a window.
    #[inline(always)]
    pub(crate) fn part(self, window: Window<'a>, arena: &'a Arena) -> Self {
        Self { value: self.value.part(window, arena), ..self }
    }
}
