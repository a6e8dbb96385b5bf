//! The queue and the memory: what shares a dispatch, what waits, and what lies past a limit of the adapter.

use std::panic::{AssertUnwindSafe, catch_unwind};

use wengert::DType::F32;
use wengert::prelude::*;
use wengert::seam::GpuOptions;
use wengert::{Gpu, GpuCounters};

use crate::judge::{gpu, outcome};
use crate::table::{Tensor, Values};
use crate::tensors::noise;

fn counted<R>(gpu: &Gpu, work: impl FnOnce(&Tape<'_>) -> R) -> (R, GpuCounters) {
    let (device, before) = (gpu.device(), gpu.device().counters());
    (work(&Tape::on(&device)), device.counters() - before)
}

fn message(work: impl FnOnce()) -> String {
    *catch_unwind(AssertUnwindSafe(work)).expect_err("it must panic").downcast().unwrap()
}

/// It has a scatter, a split product, folds and narrow stores, and its sums are not exact.
fn model(tape: &Tape<'_>, tokens: usize) -> Vec<Values> {
    let shapes: [&[usize]; 3] = [&[50, 40], &[66, 40], &[66]];
    let inputs = shapes.map(|shape| noise(shape, F32, &mut Random::new(0)).mapv(|x| x / 3.0));
    outcome(tape, &inputs, &[F32; 3], &|x: &[Tensor<'_>]| {
        let picks: Vec<_> = (0..tokens).map(|i| i * i % 50).collect();
        let hidden = x[0].take(&picks[..], 0).cast::<bf16>().cast::<f32>().dynamic().linear_then(x[1], x[2], Tanh);
        hidden.cross_entropy(&picks[..])
    })
}

#[test]
fn the_bits_depend_on_neither_the_run_nor_the_sharing_of_dispatches_nor_the_pages() {
    let alone = model(&Tape::on(&gpu()), 1000);
    let sharing = Gpu::new().unwrap();
    let [(cold, _), (warm, counters)] = [0, 1].map(|_| counted(&sharing, |tape| model(tape, 1000)));
    assert!(cold == alone && warm == alone);
    assert_eq!((counters.shaders, counters.buffers), (0, 0), "a warm run");
    assert_eq!(counted(&sharing, |tape| model(tape, 990)).1.shaders, 0, "sizes are arguments");

    // Its larger tensors each span two pages.
    let paged = Gpu::with(GpuOptions { page_bytes: 256 << 10, shares_dispatches: false }).unwrap();
    assert!(model(&Tape::on(&paged.device()), 1000) == alone);
    let refusal = message(|| _ = Tape::on(&paged.device()).ones::<f32>([1 << 21]).contiguous().sum().item());
    assert!(refusal.contains("memory"), "{refusal}");
    assert_eq!(Tape::on(&paged.device()).copy([1.0_f32, 2.0]).to_vec(), [1.0, 2.0]);
}

#[test]
fn independent_kernels_share_a_dispatch_and_one_read_is_one_wait() {
    let (sums, counters) = counted(&Gpu::new().unwrap(), |tape| {
        let x: Vec<_> = (1..=40).map(|len| tape.copy(vec![2.0_f32; len])).collect();
        let folds: Vec<_> = x.iter().flat_map(|x| [x.sum(), x.max()]).collect();
        stack(&folds, 0).to_vec()
    });
    assert_eq!(sums, Vec::from_iter((1..=40).flat_map(|len| [2.0 * len as f32, 2.0])));
    assert_eq!((counters.dispatches, counters.submissions, counters.waits), (2, 1, 1));
    assert_eq!((counters.bytes_up, counters.bytes_down), (4 * 820, 4 * 80));
}

#[test]
fn indices_are_checked_without_a_wait_if_the_host_knows_their_bound() {
    let gpu = Gpu::with(GpuOptions { shares_dispatches: false, ..Default::default() }).unwrap();
    let (picked, counters) = counted(&gpu, |tape| {
        let x = tape.copy([3.0_f32, 1.0, 2.0]);
        x.take(x.argsort(0).flip(0).take([0, 2], 0), 0).to_vec()
    });
    assert_eq!((picked, counters.waits), (vec![3.0, 1.0], 1));

    let tape = Tape::on(&gpu.device());
    let (x, indices) = (tape.copy([3.0_f32, 1.0]), tape.copy([1, 0, 7, usize::MAX]));
    assert_eq!(x.take(indices.narrow(0, 0, 2), 0).to_vec(), [1.0, 3.0]);
    assert_eq!(indices.flip(0).contiguous().to_vec(), [usize::MAX, 7, 0, 1]);
    let refusal = message(|| _ = x.take(indices, 0));
    assert!(refusal.contains('7'), "{refusal}");
}

/// Neighbours above 2²⁴ are one `f32`.
#[test]
fn indices_compare_exactly_and_have_arithmetic() {
    let (tape, large) = (Tape::on(&gpu()), (1 << 30) + 1);
    let (a, b) = (tape.copy([0, 3, large, large, usize::MAX]), tape.copy([0, 2, large + 1, large, 7]));
    assert_eq!(a.eq(b).to_vec(), [true, false, false, true, false]);
    assert_eq!(a.lt(b).to_vec(), [false, false, true, false, false]);
    assert_eq!(a.ge(large).to_vec(), [false, false, true, true, true]);
    assert_eq!(a.gt(2.5).count(), 4);
    assert_eq!(a.lt(b).select(b, a).to_vec(), [0, 3, large + 1, large, usize::MAX]);
    assert_eq!(a.eq(b).select(9, b).to_vec(), [9, 2, large + 1, 9, 7]);
    let small = tape.copy([5_usize, 0, 12]);
    let pairs = small.unsqueeze(1).le(small).cast::<f32>() * 2.0;
    assert_eq!(pairs.to_vec(), [2.0, 0.0, 2.0, 2.0, 2.0, 2.0, 0.0, 0.0, 2.0]);
    assert_eq!(((small * 3 + 1) / 2 % 5).cumsum(0).to_vec(), [3, 3, 6]);
}

#[test]
fn a_long_queue_is_submitted_in_parts_and_threads_share_it() {
    std::thread::scope(|scope| {
        for thread in 0..2 {
            scope.spawn(move || {
                let tape = Tape::on(&gpu());
                let parts: Vec<_> = (0..5000).map(|i| tape.copy([(i + thread) as f32])).collect();
                assert_eq!(concat(&parts, 0).to_vec(), Vec::from_iter((0..5000).map(|i| (i + thread) as f32)));
            });
        }
    });
}

#[test]
fn tensors_past_the_limits_of_a_dispatch_and_of_a_binding() {
    let gpu = Gpu::new().unwrap();
    for len in [65_535 * 256 + 1, (1 << 25) + 1] {
        let ones = Tape::on(&gpu.device()).constant(vec![0.0_f32; len]).exp().to_vec();
        assert!(ones.len() == len && ones.iter().all(|&x| x == 1.0));
    }
    let tape = Tape::on(&gpu.device());
    let sixes = tape.full([65_536, 1, 1], 2.0_f32).matmul(tape.full([65_536, 1, 1], 3.0_f32)).to_vec();
    assert_eq!(sixes, [6.0; 65_536]);
    // One line of more elements than a workgroup could loop over.
    assert_eq!(tape.copy(1.0_f32).broadcast([17 << 20]).sum().item(), (17 << 20) as f32);
}

#[test]
fn what_is_too_large_for_a_kernel_is_refused_and_the_device_goes_on() {
    let one = |tape: &Tape<'_>, shape: [usize; 2]| tape.copy(1.0_f32).broadcast(shape).sum().item();
    let refusal = message(|| _ = one(&Tape::on(&gpu()), [1 << 16, 1 << 15]));
    assert!(refusal.contains("fewer than 2^31"), "{refusal}");
    assert_eq!(one(&Tape::on(&gpu()), [2, 3]), 6.0);

    let attend = |size: usize| {
        let tape = Tape::on(&gpu());
        let (keys, values) = (tape.ones::<f32>([5, size]), tape.copy([1.0_f32, 2.0, 3.0, 4.0, 10.0]).unsqueeze(1));
        keys.attention(keys, values, Attention::new()).to_vec()
    };
    let refusal = message(|| _ = attend(29_840));
    assert!(refusal.contains("at most 29840"), "{refusal}");
    assert!(attend(29_839).iter().all(|mean| (mean - 4.0).abs() < 1e-5));
}

/// Its values take more memory than is worth growing for, so later ones take the place of those that are still queued.
#[test]
fn memory_that_is_used_again_waits_for_its_last_reader() {
    let gpu = Gpu::with(GpuOptions { shares_dispatches: false, ..Default::default() }).unwrap();
    let (lasts, counters) = counted(&gpu, |tape| {
        // Each of these could start at once.
        let last = |i: usize| {
            let len = (2 << 20) + i;
            tape.copy(i as f32).broadcast([len]).contiguous().narrow(0, len - 1, 1).sum()
        };
        stack(&(0..14).map(last).collect::<Vec<_>>(), 0).to_vec()
    });
    assert_eq!(lasts, Vec::from_iter((0..14).map(|i| i as f32)));
    assert!(counters.waits == 1 && counters.dispatches > 3, "{counters:?}");
}

#[test]
fn a_lost_device_panics_at_every_read() {
    let gpu = Gpu::new().unwrap();
    let tape = Tape::on(&gpu.device());
    let x = tape.copy([1.0_f32, 2.0]);
    assert_eq!(x.sum().item(), 3.0);
    gpu.destroy();
    for _ in 0..2 {
        let refusal = message(|| _ = x.sum().item());
        assert!(refusal.contains("was lost"), "{refusal}");
    }
}
