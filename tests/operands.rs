//! What may stand beside a `Var`, and that the compiler infers each of these without help.

use wengert::prelude::*;

#[test]
fn a_literal_on_the_left_needs_no_type() {
    let tape = Tape::new();
    assert_eq!((2.0 * tape.var([1.0, 2.0])).sum().item(), 6.0);
    assert_eq!((1.0 - tape.var(3.0_f32)).square().item(), 4.0);
    assert_eq!((f64::from(0.5_f32) / tape.var(2.0_f32)).item(), 0.25);
    let ones: Var = (3.0 + tape.ones([2])).sum();
    assert_eq!(ones.item(), 8.0);
}

#[test]
fn constants_take_after_a_variable() {
    let tape = Tape::new();
    let x = tape.var(Array2::<f32>::ones((2, 3)));
    let y = x * x.full_like(3.0) + x.ones_like() + x.zeros_like();
    assert_eq!(y.value(), Array2::from_elem((2, 3), 4.0).into_dyn());
    assert_eq!(y.sum().backward().wrt(x).sum(), 18.0);
    assert!(x.zeros_like().is_constant() && x.normal_like().is_constant());

    tape.set_seed(1);
    let drawn = (x * x.normal_like() + x.uniform_like()).to_array();
    tape.set_seed(1);
    assert_eq!(drawn, (tape.normal::<f32>([2, 3]) + tape.uniform::<f32>([2, 3])).to_array());
}

#[test]
fn an_array_is_an_operand_wherever_it_lives() {
    fn masked<'t>(x: Var<'t>, mask: &Array2<f32>) -> Var<'t> {
        x * &mask.t() + &array![10.0, 20.0]
    }
    let tape = Tape::new();
    let x = tape.var([1.0, 2.0]);
    let y = masked(x, &array![[1.0, 0.0], [3.0, 4.0]]);
    assert_eq!(y.to_vec(), [11.0, 26.0, 10.0, 28.0]);
    assert_eq!(y.sum().backward().of(x).to_vec(), [1.0, 7.0]);
    assert_eq!(y.argmax(0).eq(&array![0_usize, 0]).count(), 1);
    assert_eq!((x * &array![Complex32::I]).imag().to_vec(), [1.0, 2.0]);

    let mask = array![0.3_f32, -0.7];
    gradcheck(|x| (x * &mask).maximum(&mask).sin().sum(), &array![0.5_f32, 0.25]).assert_passed();
}

#[test]
fn either_branch_of_select_may_be_a_number() {
    let tape = Tape::new();
    let x = tape.var([-1.0_f32, 4.0]);
    let y = x.lt(0.0).select(7.0, x.sqrt()).sum();
    assert_eq!((y.item(), y.backward().of(x).to_vec()), (9.0, vec![0.0, 0.25]));
    assert_eq!(x.lt(0.0).select(x, 7).to_vec(), [-1.0, 7.0]);
    assert_eq!(x.lt(0.0).select(1, x.cast::<f16>()).dtype(), wengert::DType::F16);
}

#[test]
fn an_iterator_of_variables_has_a_sum_and_a_product() {
    let tape = Tape::new();
    let x = tape.var(2.0_f32);
    let sum: Var = (1..=3_u32).map(|n| x * n).sum();
    let product: Var = (1..=3_i64).map(|n| x + n).product();
    assert_eq!((sum.item(), sum.backward().wrt(x).item()), (12.0, 6.0));
    assert_eq!((product.item(), product.backward().wrt(x).item()), (60.0, 47.0));
}

#[test]
#[should_panic = "sum of nothing"]
fn an_empty_sum_is_refused() {
    let _: Var = std::iter::empty().sum();
}

#[test]
fn a_negative_index_counts_from_the_end() {
    let tape = Tape::new();
    let x = tape.var(array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    assert_eq!(x.index_axis(1, -1).to_vec(), [3.0, 6.0]);
    assert_eq!(x.index_axis(-1, -3).to_vec(), [1.0, 4.0]);
    assert_eq!(x.index_axis(0, x.len_of(0) - 1).to_vec(), [4.0, 5.0, 6.0]);
    assert_eq!(x.index_axis(1, -2).sum().backward().of(x).to_vec(), [0.0, 1.0, 0.0, 0.0, 1.0, 0.0]);
}

#[test]
#[should_panic = "index_axis of [3]: axis 0 has no position -4"]
fn an_index_before_the_start_is_refused() {
    Tape::new().var([1.0; 3]).index_axis(0, -4);
}

#[test]
#[should_panic = "has no position"]
fn a_huge_index_does_not_wrap_round() {
    Tape::new().var([1.0; 3]).index_axis(0, usize::MAX);
}
