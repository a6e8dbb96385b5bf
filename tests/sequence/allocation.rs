//! A warm step leaves the allocator alone.

use wengert::prelude::*;

use crate::counting::usage_of;
use crate::machines::Everything;

#[test]
fn a_warm_step_does_not_allocate() {
    // Attention takes another path for very few queries.
    for times in [3, 7] {
        let (mut params, mut adam) = (Params::new(0), Adam::new(1e-3));
        let model = Everything::new(&mut params, 3, times);
        let mut allocations = |steps: usize| {
            usage_of(|| (0..steps).for_each(|_| _ = adam.step(&mut params, |tape| model.loss(tape)).unwrap())).calls
        };
        assert!(allocations(8) > 0);
        assert_eq!(allocations(8), 0);
    }
}
