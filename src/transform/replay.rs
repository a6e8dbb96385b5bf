//! Runs a recorded tape again, on other inputs.

use std::collections::HashMap;

use crate::num::Dynamic;
use crate::ops::callback_of;
use crate::prim::{Alias, Prim, ViewOp};
use crate::tape::{Leaf, Op, Tape, Tensor, Var};

/// Records on `tape` what was recorded up to the newest of `outputs`, and returns their counterparts.
///
/// The second of each pair of `inputs` takes the place of the first. Parameters and buffers come from the store of
/// `tape`, and random numbers from its stream.
///
/// # Panics
/// If a pair differs in shape or type, if the recording draws from more than one stream, or if it holds a value that was
/// computed off the tape: by a scope, or by a sweep in place.
pub fn replay<'a, 't>(
    tape: &'t Tape<'a>,
    inputs: &[(Var<'a, Dynamic>, Var<'t, Dynamic>)],
    outputs: &[Var<'a, Dynamic>],
) -> Vec<Var<'t, Dynamic>> {
    let Some(last) = outputs.iter().max_by_key(|y| y.node().id) else { return Vec::new() };
    let (core, old) = (tape.core(), last.core());
    let given: HashMap<_, _> = inputs.iter().map(|&(x, new)| (x.node().id, new)).collect();
    // The store is read first, before a checkpoint that runs again updates a buffer.
    let stored: HashMap<_, _> = old.known_params().map(|(key, x)| (x.node().id, core.param(key))).collect();
    let keys: HashMap<_, _> = old.updated_keys().into_iter().collect();
    let draws: HashMap<_, _> = (0..old.context().draws).map(|draw| (old.key_of(draw), draw)).collect();
    let first_draw = core.context().draws;
    let nodes: Vec<Tensor<'t>> = last.history().collect();
    let mut new: Vec<Tensor<'t>> = Vec::new();
    while let Some(&y) = nodes.iter().rev().nth(new.len()) {
        // A primitive's results are listed together, and are made at once.
        let (node, more) = (y.node(), usize::from(y.node().result));
        let fitted = |x: &Tensor<'t>| match x.layout().contiguous {
            true => new[x.node().id as usize].contiguous(),
            false => new[x.node().id as usize],
        };
        let args: Vec<_> = node.inputs.iter().map(fitted).collect();
        let key = keys.get(&node.id).copied();
        let again = core.at_site(node.site, || match (node.op, key) {
            _ if given.contains_key(&node.id) => given[&node.id],
            _ if stored.contains_key(&node.id) => stored[&node.id],
            (Op::Leaf(Leaf::Seed), _) => match draws.get(y.host().slice::<usize>()) {
                Some(draw) => core.seed_of(first_draw + draw),
                None => panic!("the draw at {} cannot run again: it is from another stream", node.site),
            },
            (Op::Leaf(Leaf::Scope | Leaf::Gradient), _) => {
                panic!("the `{}` at {} cannot run again", y.name(), node.site)
            }
            (Op::Leaf(leaf), _) => core.leaf(leaf, core.import(y.host()), !y.is_constant()),
            (Op::Prim(Prim::View(ViewOp::Alias(Alias::Update))), Some(key)) => {
                // A checkpoint has noted its own updates again.
                if !matches!(node.inputs[0].node().op, Op::Leaf(Leaf::Adopted)) {
                    core.log_update(key, args[0]);
                }
                core.param(key)
            }
            (Op::Prim(prim), _) => core.apply(prim, &args),
            (Op::Host(_), _) => callback_of(y).expect("it is a host op").again(&args),
        });
        let own = again.result(more);
        assert!((own.shape(), own.dtype()) == (y.shape(), y.dtype()), "a replay needs the same shapes and types");
        new.extend((0..=more).rev().map(|result| again.result(result)));
    }
    outputs.iter().map(|y| new[y.node().id as usize]).collect()
}
