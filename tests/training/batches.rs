//! Shuffling and batching.

use std::collections::HashMap;

use wengert::prelude::*;

use crate::support::assert_panics;

fn order(batches: Batches, epoch: usize) -> Vec<usize> {
    batches.epoch(epoch).flat_map(|batch| batch.to_vec()).collect()
}

#[test]
fn an_epoch_has_each_row_once() {
    for (rows, size) in [(0, 1), (1, 5), (10, 5), (11, 5), (3, usize::MAX)] {
        let batches = Batches::new(rows, size);
        let mut shuffled = order(batches.shuffled(1), 4);
        shuffled.sort();
        assert_eq!(shuffled, Vec::from_iter(0..rows));
        assert_eq!(order(batches, 4), shuffled);
        assert_eq!(batches.epoch(0).len(), rows.div_ceil(size));
        assert_eq!(order(batches.drop_last(), 0).len(), rows - rows % size);
    }
}

#[test]
fn the_order_depends_on_the_seed_and_the_epoch_alone() {
    let of = |seed, epoch, size| order(Batches::new(50, size).shuffled(seed), epoch);
    assert_eq!(of(1, 2, 8), of(1, 2, 7));
    assert!([of(1, 3, 8), of(2, 2, 8), of(2, 1, 8)].iter().all(|other| *other != of(1, 2, 8)));
}

#[test]
fn every_order_is_about_as_likely() {
    let mut counts = HashMap::<_, i32>::new();
    (0..6000).for_each(|epoch| *counts.entry(order(Batches::new(3, 3).shuffled(0), epoch)).or_default() += 1);
    // Four standard deviations.
    assert!(counts.len() == 6 && counts.values().all(|count| (count - 1000).abs() < 116), "{counts:?}");
}

#[test]
fn rows_come_from_any_layout_but_only_from_data_of_the_right_length() {
    let data = Array3::from_shape_fn((5, 2, 5), |(i, j, k)| 100 * i + 10 * j + k);
    for batch in Batches::new(5, 2).shuffled(0).epoch(0) {
        for view in [data.view(), data.t(), data.slice(s![..;-1, .., ..;2])] {
            assert_eq!(batch.of(&view), view.select(Axis(0), &batch));
        }
        assert_panics("the batches are of 5 rows", || batch.of(&Array1::<f32>::zeros(6)));
    }
}
