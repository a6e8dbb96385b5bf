//! A device that is as plain as can be: naive loops in double precision, and no fused primitive.
//!
//! It says what each primitive means, and so is the oracle for other devices. It shares only the rule table and the
//! stream of random bits with the CPU, and it panics on an input that is not as the primitive's documentation promises.

mod arithmetic;
mod memory;
mod positions;
mod random;
mod sliding;

use std::sync::{Mutex, MutexGuard, PoisonError};

use memory::Memory;
use wengert::ndarray::{ArrayD, IxDyn};
use wengert::seam::{Backend, BadIndex, Fused, Handle, Link, Out, Prim, Value};
use wengert::{Complex64, DType};

/// What every loop computes on. A real number, a mask or an index has no imaginary part.
type Numbers = ArrayD<Complex64>;

#[derive(Default)]
pub struct PlainDevice(Mutex<Memory>);

impl PlainDevice {
    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How many buffers have not been freed.
    pub fn buffers(&self) -> usize {
        self.memory().buffers()
    }
}

impl Backend for PlainDevice {
    fn name(&self) -> &str {
        "the plain device"
    }

    fn allocate(&self, bytes: usize) -> Option<Handle> {
        Some(self.memory().allocate(bytes))
    }

    fn free(&self, buffer: Handle) {
        self.memory().free(buffer);
    }

    fn upload(&self, from: &[u8], to: Out<'_>) {
        assert!(!to.accumulates());
        self.memory().bytes(to.value()).copy_from_slice(from);
    }

    fn download(&self, from: &Value<'_>, to: &mut [u8]) {
        to.copy_from_slice(self.memory().bytes(from));
    }

    fn supports_type(&self, _: DType) -> bool {
        true
    }

    fn supports(&self, _: &Fused<'_>) -> bool {
        false
    }

    fn check_indices(&self, indices: &Value<'_>, bound: usize) -> Result<(), BadIndex> {
        let indices = self.memory().read(indices);
        let bad = indices.iter().map(|index| index.re as usize).find(|&index| index >= bound);
        bad.map_or(Ok(()), |index| Err(BadIndex { index, bound }))
    }

    fn run(&self, prim: &Prim<'_>, inputs: &[&Value<'_>], outs: &mut [Option<Out<'_>>]) {
        let outs: Vec<_> = outs.iter().map(Option::as_ref).collect();
        self.compute(prim, inputs, &outs).expect("the indices have been checked");
    }

    fn run_chain(&self, links: &[Link<'_>]) {
        let len = links[0].out.value().layout().len;
        for (position, Link { prim, inputs, out }) in links.iter().enumerate() {
            let is_product = matches!(prim, Prim::Matmul(_) | Prim::Conv(_));
            assert!(
                out.value().layout().len == len && out.value().layout().is_dense() && (position == 0 || !is_product)
            );
            self.compute(prim, &inputs.iter().collect::<Vec<_>>(), &[Some(out)]).expect("no input is of indices");
        }
        self.memory().forget_locals();
    }
}

impl PlainDevice {
    fn compute(&self, prim: &Prim<'_>, inputs: &[&Value<'_>], outs: &[Option<&Out<'_>>]) -> Result<(), BadIndex> {
        check_promises(prim, inputs);
        let mut memory = self.memory();
        let x: Vec<_> = inputs.iter().map(|input| memory.read(input)).collect();
        let first = outs[0].expect("a plain primitive's first result is wanted").value();
        let results = match *prim {
            Prim::Map(map) => vec![arithmetic::map(map, &x)],
            Prim::Convert(_) if x[0].len() == first.layout().len => x,
            Prim::Convert(_) => vec![broadcast(&x[0], first.shape())],
            Prim::Assemble(whole) => vec![positions::assemble(whole, &x)?],
            Prim::Gather(pick) => vec![positions::gather(pick, &x[0], &x[1])?],
            Prim::Reduce(fold, axes) => vec![arithmetic::reduce(fold, axes, &x[0])],
            Prim::Scan(scan) => vec![arithmetic::scan(scan, &x)],
            Prim::Sort(sort) => vec![positions::sort(sort, &x[0])],
            Prim::Matmul(how) => vec![arithmetic::matmul(how, [&x[0], &x[1]])],
            Prim::Conv(conv) => vec![sliding::convolve(conv, [&x[0], &x[1]])],
            Prim::Pool(pool) => sliding::pool(pool, &x),
            Prim::Draw(draw) => vec![random::draw(draw, &x[0])],
            Prim::Dropout(p) => vec![random::dropout(p, &x[0], inputs[0].dtype().is_complex(), &x[1])],
            Prim::View(_) | Prim::Fused(_) | Prim::Routine(_) => panic!("{} must not reach this device", prim.name(0)),
        };
        assert_eq!(results.len(), outs.len(), "the results of {}", prim.name(0));
        for (result, out) in results.iter().zip(outs) {
            out.inspect(|out| memory.write(result, out));
        }
        Ok(())
    }
}

/// The loops here would take any layout and type, but a faster device may rely on these.
fn check_promises(prim: &Prim<'_>, inputs: &[&Value<'_>]) {
    let is_contiguous = |x: &&Value<'_>| x.layout().contiguous;
    let is_real = |x: &&Value<'_>| matches!(x.dtype(), DType::F32 | DType::F64);
    let are_kept = match prim {
        Prim::Gather(_) | Prim::Dropout(_) | Prim::Draw(_) => inputs.iter().all(is_contiguous),
        Prim::Sort(_) | Prim::Conv(_) | Prim::Pool(_) => inputs.iter().all(|x| is_contiguous(x) && is_real(x)),
        Prim::Matmul(how) => {
            let is_in_rows = |x| how.is_batched || is_contiguous(x) || x.shape().len() <= 2;
            inputs[0].dtype() == inputs[1].dtype() && inputs.iter().all(is_in_rows)
        }
        _ => true,
    };
    assert!(are_kept, "{} was given a layout or a type that it need not take", prim.name(0));
}

fn broadcast(x: &Numbers, shape: &[usize]) -> Numbers {
    let repeated = x.broadcast(IxDyn(shape)).unwrap_or_else(|| panic!("{:?} does not fill {shape:?}", x.shape()));
    from_row_major(shape, repeated.iter().copied())
}

fn from_row_major(shape: &[usize], elements: impl IntoIterator<Item = Complex64>) -> Numbers {
    Numbers::from_shape_vec(shape, elements.into_iter().collect()).expect("there is an element for each position")
}

fn row_major(x: &Numbers) -> Vec<Complex64> {
    x.iter().copied().collect()
}
