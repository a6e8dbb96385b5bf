//! A mistake panics at the call, and says which op and which shapes.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use wengert::prelude::*;

thread_local! {
    static PLACE: Cell<Option<(String, u32)>> = const { Cell::new(None) };
}

/// Asserts that `mistake` panics on the caller's line, with all of `words` in the message.
#[track_caller]
pub fn refused<R>(words: &[&str], mistake: impl FnOnce() -> R) {
    let message = message_of(mistake);
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
    let caller = panic::Location::caller();
    assert_eq!(PLACE.take(), Some((caller.file().to_owned(), caller.line())), "{message}");
}

#[track_caller]
pub fn message_of<R>(mistake: impl FnOnce() -> R) -> String {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            PLACE.set(info.location().map(|at| (at.file().to_owned(), at.line())));
            usual(info);
        }));
    });
    let Err(payload) = panic::catch_unwind(AssertUnwindSafe(mistake)) else { panic!("it did not panic") };
    payload.downcast_ref::<String>().cloned().or(payload.downcast_ref::<&str>().map(|text| text.to_string())).unwrap()
}

#[test]
fn shape_errors_name_the_op_the_shapes_and_the_line() {
    let tape = Tape::new();
    let [a, b, v] = [&[2, 3][..], &[4, 5], &[3]].map(|shape| tape.ones::<f32>(shape).to_var());
    refused(&["add", "[2, 3]", "[4, 5]"], || a + b);
    refused(&["div", "[2, 3]", "[4, 5]"], || a / b);
    refused(&["pow", "[2, 3]", "[4, 5]"], || a.pow(b));
    refused(&["less", "[2, 3]", "[4, 5]"], || a.lt(b));
    refused(&["where", "[2, 3]", "[4, 5]"], || a.gt(0.0).select(b, 0.0));
    refused(&["masked_fill", "[3]", "[2, 3]"], || v.masked_fill(a.gt(0.0), 0.0));
    refused(&["add_n", "[2, 3]", "[4, 5]"], || add_n(&[a, v, b]));
    refused(&["matmul", "[2, 3]", "[4, 5]", "3 columns meet 4 rows"], || a.matmul(b));
    refused(&["matmul", "[0, 3]", "[4, 5]"], || a.narrow(0, 0, 0).matmul(b));
    refused(&["dot", "[2, 3]", "[3]"], || a.dot(v));
    refused(&["linear", "[2, 3]", "[4, 5]"], || a.linear(b, None));
    refused(&["linear", "bias [3]"], || a.linear(a, v));
    refused(&["einsum", "[2, 3]", "j has lengths 3 and 4"], || einsum("ij,jk", &[a, b]));
    refused(&["einsum", "z is repeated in the output, or in no input"], || einsum("ij->z", &[a]));
    refused(&["sum", "[2, 3]", "axis -3"], || a.sum_over(-3));
    refused(&["mean", "named twice"], || a.mean_over([1, -1]));
    refused(&["max", "[0, 3]"], || a.narrow(0, 0, 0).max());
    refused(&["softmax", "[2, 3]", "axis 2"], || a.softmax(2));
    refused(&["reshape", "[2, 3]", "[4, -1]"], || a.reshape([4, -1]));
    refused(&["reshape", "[-1, -1]"], || a.reshape([-1, -1]));
    refused(&["permute", "[0, 0]"], || a.permute([0, 0]));
    refused(&["squeeze", "[2, 3]"], || a.squeeze(0));
    refused(&["broadcast", "[2, 3]", "[3]"], || a.broadcast([3]));
    refused(&["slice", "[2, 3]", "1..4"], || a.slice(s![.., 1..4]));
    refused(&["slice", "[3]"], || v.slice(s![0, 0]));
    refused(&["concat", "[2, 3]", "[4, 5]"], || concat(&[a, b], 0));
    refused(&["stack", "[2, 3]", "[3]"], || stack(&[a, v], 0));
    refused(&["split", "[2, 3]", "[1, 1]"], || a.split([1, 1], 1));
    refused(&["take", "[2, 3]", "index 2"], || a.take([0, 2], 0));
    refused(&["gather", "[2, 3]", "[1]"], || a.gather([0], 0));
    refused(&["top_k", "[2, 3]"], || a.top_k(4, 1));
    refused(&["cross_entropy", "[2, 3]", "[1]"], || a.cross_entropy([0]));
    refused(&["cross_entropy", "index 3"], || a.cross_entropy([0, 3]));
    refused(&["mse", "[2, 3]", "[3]"], || a.mse(v));
    refused(&["item", "[2, 3]"], || a.item());
    refused(&["too many elements"], || v.broadcast([usize::MAX / 2, 4, 3]));
    refused(&["at most 32 axes"], || tape.ones::<f32>([1; 33]));
    assert_eq!(a.matmul(v).sum().backward().wrt(v).sum(), 6.0, "the tape still works");
}

#[test]
fn sweeps_refuse_what_has_no_gradient() {
    let (tape, other) = (Tape::new(), Tape::new());
    let (x, constant, foreign) = (tape.var([1.0, 2.0]), tape.constant(1.0), other.var(1.0));
    refused(&["backward", "[2]", "one real number"], || x.backward());
    refused(&["backward", "Complex64"], || (x.sum() * Complex64::I).backward());
    refused(&["backward_with", "[2]", "[3]"], || x.backward_with([1.0; 3]));
    refused(&["constant"], || (x * constant).sum().backward().wrt(constant));
    refused(&["constant"], || x.sum().grad(constant));
    refused(&["mul", "different tapes"], || x * foreign);
    refused(&["different tapes"], || x.sum().backward().wrt(foreign));
    refused(&["mse", "different tapes"], || x.sum().mse(foreign));
    refused(&["straight_through", "different tapes"], || x.sum().straight_through(foreign));
    refused(&["custom_gradient", "different tapes"], || x.sum().custom_gradient(foreign, |_, _, g| g));
    refused(&["relu", "Complex64"], || (x * Complex64::I).map(Relu));
}

#[test]
fn a_key_works_only_on_its_store_and_its_clones() {
    let (mut params, mut unrelated) = (Params::new(0), Params::new(0));
    let layer = Linear::<f32>::new(&mut params, "layer", 2, 2);
    let stranger = Linear::<f32>::new(&mut unrelated, "layer", 2, 2);
    let clone = params.clone();
    assert_eq!(clone.get(layer.weight), params.get(layer.weight));
    let (tape, bare) = (Tape::with_params(&params), Tape::new());
    let x = layer.forward(tape.ones([2]));
    refused(&["another store"], || stranger.forward(x));
    refused(&["no parameters"], || bare.param(layer.weight));
    refused(&["linear", "[3]", "[2, 2]"], || layer.forward(tape.ones([3])));
    refused(&["already", "layer.weight"], || Linear::<f32>::new(&mut unrelated, "layer", 2, 2));
}
