//! Dropout's distribution, modes and streams.

use wengert::Isa;
use wengert::prelude::*;

fn training(seed: u64) -> Tape<'static> {
    let tape = Tape::new();
    tape.set_training(true);
    tape.set_seed(seed);
    tape
}

#[test]
fn elements_are_dropped_independently_with_the_given_probability() {
    let (tape, len) = (training(1), 100_003);
    for p in [0.01, 0.3, 0.9] {
        let [first, second] = [(); 2].map(|()| tape.ones::<f64>([len]).dropout(p).to_vec());
        assert!(first.iter().all(|&y| y == 0.0 || y == 1.0 / (1.0 - p)));
        let expect = |others: &[f64], chance: f64| {
            let count = first.iter().zip(others).filter(|&(&a, &b)| a == 0.0 && b == 0.0).count() as f64;
            let mean = others.len() as f64 * chance;
            assert!((count - mean).abs() < 5.0 * mean.sqrt(), "p = {p}: {count} zeros, not about {mean}");
        };
        expect(&first, p);
        [&second[..], &first[1..], &first[2..], &first[64..]].into_iter().for_each(|others| expect(others, p * p));
    }
}

#[test]
fn the_gradient_has_the_same_mask() {
    let tape = training(2);
    let x = tape.var(Array2::<f32>::ones((9, 31)));
    let y = x.t().dropout(0.5) + x.t().dropout(0.75);
    assert_eq!(y.sum().backward().wrt(x), y.value().t());
    assert_eq!(y.sum().grad(x).value(), y.value().t());
}

#[test]
fn the_mask_depends_on_the_seed_alone() {
    fn mask<T: Element>(seed: u64) -> Vec<bool> {
        training(seed).ones::<T>([1000]).dropout(0.5).to_vec().into_iter().map(|y| y == T::default()).collect()
    }
    let expected = mask::<f32>(3);
    for isa in Isa::available() {
        assert!(isa.run(|| [mask::<f32>(3), mask::<f64>(3), mask::<bf16>(3)]).iter().all(|mask| *mask == expected));
    }
    assert_ne!(mask::<f32>(4), expected);
}

#[test]
fn a_complex_number_is_dropped_whole() {
    let (z, tape) = (Complex32::new(1.0, 2.0), training(5));
    let y = tape.full([200], z).dropout(0.5).to_vec();
    assert!(
        y.iter().all(|&y| y == Complex::ZERO || y == 2.0 * z) && y.contains(&Complex::ZERO) && y.contains(&(2.0 * z))
    );
}

#[test]
fn nothing_or_everything_is_dropped() {
    let tape = training(6);
    let x = tape.constant([1.0, f64::INFINITY]);
    assert_eq!(x.dropout(0.0).to_vec(), x.to_vec());
    assert_eq!(x.dropout(1.0).to_vec(), [0.0, 0.0]);
    tape.set_training(false);
    assert_eq!(Dropout::new(1.0).forward(x).to_vec(), x.to_vec());
}
