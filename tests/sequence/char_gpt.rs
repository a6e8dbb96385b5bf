//! The model of the `char_gpt` example.

#[path = "../../examples/char_gpt/model.rs"]
mod model;

use wengert::prelude::*;

use model::{Caches, Gpt};

#[test]
fn the_model_starts_ignorant_cannot_see_ahead_and_learns() {
    let (mut params, mut adam) = (Params::new(0), Adam::new(1e-3));
    let gpt = Gpt::new(&mut params, 65, &mut Random::new(0));
    let text = [3_usize, 1, 4, 1, 5, 9, 2, 6, 5];
    let losses: Vec<f32> = (0..30).map(|_| adam.step(&mut params, |tape| gpt.loss(tape.copy(text))).unwrap()).collect();
    assert!((losses[0] - 65_f32.ln()).abs() < 0.3 && losses[29] < 0.5, "{losses:?}");

    let tape = Tape::with_params(&params);
    let [first, second] = [[3_usize, 1, 4], [3, 1, 60]].map(|tokens| gpt.logits(tape.copy(tokens)));
    assert_eq!(first.narrow(0, 0, 2).value(), second.narrow(0, 0, 2).value());
    assert_ne!(first.index_axis(0, 2).value(), second.index_axis(0, 2).value());

    let mut caches = Caches::default();
    let cached = [&text[..6], &text[6..7], &text[7..]].map(|tokens| gpt.logits_after(tape.copy(tokens), &mut caches));
    crate::assert_close(concat(&cached, 0).value(), &gpt.logits(tape.copy(text)).cast().to_array(), 1e-5, "cached");
}
