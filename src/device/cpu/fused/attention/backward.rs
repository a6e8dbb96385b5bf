//! The gradients, for which each tile of scores is computed again.

use super::head::{BLOCK, Head, Problem, TILE, multiply, rows_of};
use crate::device::cpu::gemm::gemm;
use crate::device::cpu::map::copy;
use crate::device::cpu::memory::matrix::{Matrix, MatrixMut};
use crate::device::cpu::reduce::{Monoid, Sum};
use crate::device::cpu::vector::rows::{carve, for_vectors};
use crate::device::cpu::vector::square::SQUARE;
use crate::device::cpu::vector::tile::{Onto, pack_scaled, repack, unpack_scaled};
use crate::device::cpu::{Call, Scratch, View};
use crate::num::real::exp_of_negative;
use crate::num::{Float, HostLanes, Stored, with_lanes};
use crate::prim::Attention;

/// Pulls `g` back from the result `y`, given the `statistics` that the forward pass left.
fn backward<T: Float>(problem: &Problem<'_, T>, [y, g, statistics]: [&[T]; 3], out: [MatrixMut<'_, T>; 3], add: bool) {
    #[inline(always)]
    fn on<L: HostLanes>(
        zero: L,
        head: &Head<'_, L::Float>,
        [y, g]: [Matrix<'_, L::Float>; 2],
        statistics: &[L::Float],
        [mut queries_out, keys_out, values_out]: [MatrixMut<'_, L::Float>; 3],
        add: bool,
    ) {
        let (count, scale, one) = (head.keys.rows(), head.problem.scale, zero.lit(1.0));
        let [size, value_size] = head.padded_sizes(L::LEN);
        let [across, value_across] = head.padded_sizes(SQUARE);
        let (across, value_across) = (BLOCK * across, BLOCK * value_across);
        let all = |scale: f64| move |_| Stored::of(scale);
        let mut rooms = [None, None, None];
        let [room, key_room, value_room] = &mut rooms;
        let [weights, d_scores, means, mask] = carve(room, [TILE, TILE, BLOCK, 2 * TILE]);
        let [keys, d_keys, queries, queries_t, d_queries] =
            carve(key_room, [count * size, count * size, across, across, across]);
        let [values, d_values, g_rows, g_t] =
            carve(value_room, [count * value_size, count * value_size, value_across, value_across]);
        let (shifts, factors) = statistics.split_at(head.queries.rows());
        pack_scaled(one, head.keys, keys);
        pack_scaled(one, head.values, values);
        d_keys.fill(Default::default());
        d_values.fill(Default::default());
        for block in head.blocks() {
            let (rows, width) = (block.len(), block.len().next_multiple_of(L::LEN));
            pack_scaled(zero.lit(scale), head.queries.part(block.clone(), 0..head.queries.columns()), queries);
            pack_scaled(one, g.part(block.clone(), 0..g.columns()), g_rows);
            repack(Matrix::new(queries, [rows, size], size).t(), queries_t, width);
            repack(Matrix::new(g_rows, [rows, value_size], value_size).t(), g_t, width);
            // The weighted mean of the weights' cotangents is the product of the result with its own.
            for column in (0..width).step_by(L::LEN) {
                let mut products = [zero; SQUARE];
                for_vectors!(L, y.columns(), |at| for (sum, row) in products[..L::LEN].iter_mut().zip(column..rows) {
                    let (y, g) = (at.of(y.row(block.start + row)), at.plus(row * value_size).of(g_rows));
                    *sum = zero.load(y).quick_mul_add(zero.load(g), *sum);
                });
                Sum::across_each(products).store(&mut means[column..][..L::LEN]);
            }
            for tile in head.tiles(block.clone(), width) {
                head.score(zero, &tile, keys, queries_t, weights);
                let g_t = Matrix::new(g_t, [y.columns(), width], width);
                gemm(rows_of(values, &tile.keys, y.columns(), value_size), g_t, d_scores, width, Onto::Zero);
                let dropped = head.dropped(&tile, mask);
                if let Some(dropped) = dropped {
                    multiply(zero, d_scores, dropped);
                }
                for column in (0..width).step_by(L::LEN) {
                    let (lanes, seen) = (column..column + L::LEN, head.seen(&tile, column + L::LEN - 1));
                    let own = block.start + column..block.end;
                    let (shift, factor) = (zero.load(&shifts[own.clone()]), zero.load(&factors[own]));
                    let mean = zero.load(&means[lanes.clone()]);
                    let both = weights.chunks_exact_mut(width).zip(d_scores.chunks_exact_mut(width));
                    for (key, (weights, d_scores)) in both.take(tile.keys.len()).enumerate() {
                        let (weights, d_scores) = (&mut weights[lanes.clone()], &mut d_scores[lanes.clone()]);
                        if key < seen {
                            let weight = exp_of_negative(zero.load(weights) - shift) * factor;
                            weight.store(weights);
                            (weight * (zero.load(d_scores) - mean)).store(d_scores);
                        } else {
                            zero.store(weights);
                            zero.store(d_scores);
                        }
                    }
                }
                if let Some(dropped) = dropped {
                    multiply(zero, weights, dropped);
                }
                let shape = [tile.keys.len(), rows];
                let (weights, d_scores) = (Matrix::new(weights, shape, width), Matrix::new(d_scores, shape, width));
                let (first, own) = (tile.keys.start, &(0..rows));
                gemm(
                    weights,
                    rows_of(g_rows, own, value_size, value_size),
                    &mut d_values[first * value_size..],
                    value_size,
                    Onto::Output,
                );
                gemm(d_scores, rows_of(queries, own, size, size), &mut d_keys[first * size..], size, Onto::Output);
                gemm(d_scores.t(), rows_of(keys, &tile.keys, size, size), d_queries, size, Onto::output_if(first > 0));
            }
            unpack_scaled(zero, d_queries, all(scale), queries_out.part(block, 0..head.queries.columns()), add);
        }
        unpack_scaled(zero, d_keys, all(1.0), keys_out, add);
        unpack_scaled(zero, d_values, all(1.0), values_out, add);
    }
    let [y, g] = [y, g].map(|all| Matrix::new(all, problem.result(), problem.result()[1]));
    problem.for_heads(out, 5, |head, out| {
        let (known, each) = ([y, g].map(|all| all.block(problem.grid, head.index)), 2 * head.queries.rows());
        with_lanes!(T, |zero| on(zero, &head, known, &statistics[head.index * each..][..each], out, add));
    });
}

/// Runs the pullback of `how` as a primitive. The bias gets no cotangent.
pub fn pullback<T: Float>(how: &Attention, call: &mut Call<'_, '_, '_>) {
    let (problem, count) = (Problem::<T>::of(how, call), call.count());
    let known = [count - 3, count - 1, count - 2].map(|i| call.input(i).slice());
    if how.packed {
        let out = call.out(0).expect("its one operand is wanted");
        let (add, [rows, width]) = (out.accumulate, problem.result());
        return backward(
            &problem,
            known,
            MatrixMut::new(out.slice(), [rows, 3 * width], 3 * width).side_by_side(),
            add,
        );
    }
    // The kernel writes all three, and cannot add to only some.
    let mut outs = [0, 1, 2].map(|i| {
        let out = call.out(i);
        let is_direct = out.as_ref().is_some_and(|out| !out.accumulate);
        (out, (!is_direct).then(|| Scratch::<T>::new(problem.operands[i].rows() * problem.operands[i].columns())))
    });
    let mut shapes = problem.operands.iter().map(|operand| [operand.rows(), operand.columns()]);
    let matrices = outs.each_mut().map(|(out, scratch)| {
        let shape = shapes.next().expect("there are three");
        match scratch {
            Some(scratch) => MatrixMut::new(scratch, shape, shape[1]),
            None => MatrixMut::new(out.as_mut().expect("it is direct").reborrow().slice(), shape, shape[1]),
        }
    });
    backward(&problem, known, matrices, false);
    for (out, scratch) in outs.into_iter().filter_map(|(out, scratch)| out.zip(scratch)) {
        copy(View::of(&scratch, out.layout()), out);
    }
}
