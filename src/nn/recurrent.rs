//! LSTM and GRU layers.

use smallvec::SmallVec;

use super::layer::{layers, path};
use crate::num::RealElement;
use crate::ops::recurrent::{Sequences, Weights};
use crate::ops::{concat, stack};
use crate::prim::Cell;
use crate::store::{Param, Params};
use crate::tape::{Tensor, Var};

/// The shape of an [`Lstm`] or a [`Gru`], beside its sizes. The default is PyTorch's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RecurrentOptions {
    /// How many layers are stacked. The default is 1.
    pub layers: usize,
    /// Whether each layer also reads each sequence from its end, which doubles the width of its output.
    pub bidirectional: bool,
    /// Whether inputs and outputs are `[batch, time, width]` rather than `[time, batch, width]`. States do not change.
    pub batch_first: bool,
    /// Whether there are biases, as there are by default.
    pub bias: bool,
    /// The probability of dropout between one layer and the next, while training.
    pub dropout: f64,
}

impl Default for RecurrentOptions {
    fn default() -> Self {
        Self { layers: 1, bidirectional: false, batch_first: false, bias: true, dropout: 0.0 }
    }
}

/// The parameters of one direction of one recurrent layer. Each has the rows of one gate after those of another.
#[derive(Clone, Copy, Debug)]
pub struct RecurrentWeights<T = f32> {
    /// `[gates * hidden, inputs]`
    pub weight_ih: Param<T>,
    /// `[gates * hidden, hidden]`
    pub weight_hh: Param<T>,
    /// `bias_ih` and `bias_hh`, each `[gates * hidden]`.
    pub biases: Option<[Param<T>; 2]>,
}

/// What the two kinds of network share, with the element type erased.
#[derive(Clone, Copy)]
struct Network {
    cell: Cell,
    options: RecurrentOptions,
}

impl Network {
    fn directions(self) -> usize {
        1 + usize::from(self.options.bidirectional)
    }

    #[track_caller]
    fn add<T: RealElement>(
        self,
        params: &mut Params,
        prefix: &str,
        inputs: usize,
        hidden: usize,
    ) -> Vec<RecurrentWeights<T>> {
        let (RecurrentOptions { layers, bias, dropout, .. }, op) = (self.options, self.cell.name());
        assert!(layers > 0 && hidden > 0, "{op} with {layers} layers of {hidden} units: it needs at least one of each");
        assert!((0.0..=1.0).contains(&dropout), "{op} with dropout {dropout}: that is not a probability");
        let (rows, bound, mut all) = (self.cell.gates() * hidden, (hidden as f64).sqrt().recip(), Vec::new());
        for layer in 0..layers {
            for direction in &["", "_reverse"][..self.directions()] {
                let full = |kind: &str| path(prefix, format_args!("{kind}_l{layer}{direction}"));
                let columns = if layer == 0 { inputs } else { self.directions() * hidden };
                let weight_ih = params.uniform(&full("weight_ih"), &[rows, columns], bound);
                let weight_hh = params.uniform(&full("weight_hh"), &[rows, hidden], bound);
                let biases =
                    bias.then(|| ["bias_ih", "bias_hh"].map(|kind| params.uniform(&full(kind), &[rows], bound)));
                all.push(RecurrentWeights { weight_ih, weight_hh, biases });
            }
        }
        all
    }

    /// The batch size and the number of times, once everything is known to fit.
    #[track_caller]
    fn check(
        self,
        weights: &[Weights<'_>],
        shape: &[usize],
        state: &[Tensor<'_>],
        lengths: Option<&[usize]>,
    ) -> [usize; 2] {
        let (op, directions) = (self.cell.name(), self.directions());
        let count = self.options.layers * directions;
        assert!(
            count > 0 && weights.len() == count,
            "{op} with {} sets of weights: its options need {count}",
            weights.len()
        );
        let [inputs, hidden] = weights[0].matrices.map(|matrix| matrix.len_of(-1));
        let rows = self.cell.gates() * hidden;
        for (i, Weights { matrices, biases }) in weights.iter().enumerate() {
            let (shapes, columns) =
                (matrices.map(Tensor::shape), if i < directions { inputs } else { directions * hidden });
            let fits = hidden > 0 && shapes == [[rows, columns], [rows, hidden]];
            assert!(fits, "{op} with weights {shapes:?}: it needs [{rows}, {columns}] and [{rows}, {hidden}]");
            assert!(biases.iter().flatten().all(|bias| bias.shape() == [rows]), "{op} needs biases of [{rows}]");
        }
        let [batch, times] = match *shape {
            [times, width] if width == inputs => [1, times],
            [batch, times, width] if width == inputs && self.options.batch_first => [batch, times],
            [times, batch, width] if width == inputs => [batch, times],
            _ => {
                let axes = if self.options.batch_first { "batch, time" } else { "time, batch" };
                panic!("{op} of {shape:?}: it takes [{axes}, {inputs}] or [time, {inputs}]")
            }
        };
        let expected: &[usize] = if shape.len() == 3 { &[count, batch, hidden] } else { &[count, hidden] };
        for part in state {
            assert!(
                part.shape() == expected,
                "{op} of {shape:?} from a state of {:?}: it needs {expected:?}",
                part.shape()
            );
        }
        if let Some(lengths) =
            lengths.filter(|lengths| lengths.len() != batch || lengths.iter().any(|&length| length > times))
        {
            panic!("{op} of {shape:?} with lengths {lengths:?}: it needs {batch}, each at most {times}");
        }
        [batch, times]
    }

    /// The last layer's output, and each part of the last state if that is wanted.
    #[track_caller]
    fn run<'t>(
        self,
        weights: &[Weights<'t>],
        x: Tensor<'t>,
        state: &[Tensor<'t>],
        lengths: Option<&[usize]>,
        wants_last: bool,
    ) -> (Tensor<'t>, Few<'t>) {
        let [batch, times] = self.check(weights, x.shape(), state, lengths);
        let (positions, hidden, directions) = (batch * times, weights[0].matrices[1].len_of(-1), self.directions());
        let sequences = Sequences::new(x.core(), [batch, times], self.options.batch_first, lengths);
        let (mut rows, mut last) = (x.reshaped(&[positions, x.len_of(-1)]), Few::new());
        for (layer, weights) in weights.chunks(directions).enumerate() {
            let (input, mut outputs) = (if layer > 0 { rows.dropout(self.options.dropout) } else { rows }, Few::new());
            for (direction, &weights) in weights.iter().enumerate() {
                let own: Few<'t> =
                    state.iter().map(|part| part.index_axis(0, last.len()).reshaped(&[batch, hidden])).collect();
                let first = if own.is_empty() { None } else { Some(joined(&own, 0)) };
                let result = sequences.run(self.cell, direction == 1, input, weights, first, wants_last);
                outputs.push(result.narrow(0, 0, positions));
                last.push(result.narrow(0, positions, result.len_of(0) - positions));
            }
            rows = joined(&outputs, 1);
        }
        let shape: SmallVec<[usize; 3]> =
            x.shape()[..x.ndim() - 1].iter().copied().chain([directions * hidden]).collect();
        let (all, mut parts) = (if let [only] = last[..] { only.unsqueeze(0) } else { stack(&last, 0) }, Few::new());
        for part in 0..if wants_last { self.cell.states() } else { 0 } {
            let part = all.narrow(1, part * batch, batch).converted(x.dtype());
            parts.push(if x.ndim() == 3 { part } else { part.squeeze(1) });
        }
        (rows.reshaped(&shape).converted(x.dtype()), parts)
    }
}

type Few<'t> = SmallVec<[Tensor<'t>; 16]>;

#[track_caller]
fn joined<'t>(parts: &[Tensor<'t>], axis: isize) -> Tensor<'t> {
    if let [only] = parts { *only } else { concat(parts, axis) }
}

#[track_caller]
fn read<'t, T: RealElement>(weights: &[RecurrentWeights<T>], x: Var<'t, T>) -> SmallVec<[Weights<'t>; 16]> {
    let param = |param| x.tape().param(param).erased();
    let one = |own: &RecurrentWeights<T>| Weights {
        matrices: [own.weight_ih, own.weight_hh].map(param),
        biases: own.biases.map(|biases| biases.map(param)),
    };
    x.core().at_caller(|| weights.iter().map(one).collect())
}

macro_rules! networks {
    ($($(#[$doc:meta])* $Name:ident: $cell:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $Name<T = f32> {
            /// Layer by layer, the forward direction before any reverse one.
            pub weights: Vec<RecurrentWeights<T>>,
            /// What it was made with.
            pub options: RecurrentOptions,
        }

        impl<T: RealElement> $Name<T> {
            /// Adds one layer: `name.weight_ih_l0`, `name.weight_hh_l0`, `name.bias_ih_l0` and `name.bias_hh_l0`, all
            /// uniform within `±1/√hidden`.
            #[track_caller]
            pub fn new(params: &mut Params, name: &str, inputs: usize, hidden: usize) -> Self {
                Self::with(params, name, inputs, hidden, RecurrentOptions::default())
            }

            /// Like [`new`](Self::new), with options. The names of later layers end in `_l1` and so on, and those of a
            /// second direction in `_reverse` after that.
            ///
            /// # Panics
            /// If there are no layers or no hidden units.
            #[track_caller]
            pub fn with(params: &mut Params, name: &str, inputs: usize, hidden: usize, options: RecurrentOptions) -> Self {
                Self { weights: Network { cell: $cell, options }.add(params, name, inputs, hidden), options }
            }

            /// The last layer's hidden state at every time, from a state of zeros. See [`run`](Self::run).
            #[track_caller]
            pub fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
                let network = Network { cell: $cell, options: self.options };
                network.run(&read(&self.weights, x), x.erased(), &[], None, false).0.typed()
            }
        }
    )*};
}
networks! {
    /// Long short-term memory, with the gates in PyTorch's order: input, forget, candidate, output.
    ///
    /// ```text
    /// i, f, g, o = W_ih x + b_ih + W_hh h + b_hh
    /// c = σ(f) c + σ(i) tanh(g)
    /// h = σ(o) tanh(c)
    /// ```
    Lstm: Cell::Lstm;

    /// Gated recurrent units, with the gates in PyTorch's order: reset, update, candidate.
    ///
    /// ```text
    /// r, z = σ(W_ih x + b_ih + W_hh h + b_hh)
    /// n = tanh(W_in x + b_in + r (W_hn h + b_hn))
    /// h = (1 - z) n + z h
    /// ```
    Gru: Cell::Gru;
}

impl<T: RealElement> Lstm<T> {
    /// Takes `[time, batch, inputs]` to `[time, batch, directions * hidden]`, and also returns the last state.
    ///
    /// A state is `[h, c]`, each `[layers * directions, batch, hidden]`; the default is zeros. For one sequence, leave
    /// out the batch axis throughout. With `lengths`, each sequence ends after that many times, in any order: what
    /// follows is never read, its outputs are zero, and the last state is the one at its own end.
    ///
    /// # Panics
    /// If the input, the state or the lengths do not fit.
    #[track_caller]
    pub fn run<'t>(
        &self,
        x: Var<'t, T>,
        state: Option<[Var<'t, T>; 2]>,
        lengths: Option<&[usize]>,
    ) -> (Var<'t, T>, [Var<'t, T>; 2]) {
        let (network, state) =
            (Network { cell: Cell::Lstm, options: self.options }, state.map(|state| state.map(Var::erased)));
        let (y, last) =
            network.run(&read(&self.weights, x), x.erased(), state.as_slice().as_flattened(), lengths, true);
        (y.typed(), [last[0].typed(), last[1].typed()])
    }
}

impl<T: RealElement> Gru<T> {
    /// As [`Lstm::run`], with a state that is `h` alone.
    #[track_caller]
    pub fn run<'t>(
        &self,
        x: Var<'t, T>,
        state: Option<Var<'t, T>>,
        lengths: Option<&[usize]>,
    ) -> (Var<'t, T>, Var<'t, T>) {
        let network = Network { cell: Cell::Gru, options: self.options };
        let (y, last) =
            network.run(&read(&self.weights, x), x.erased(), state.map(Var::erased).as_slice(), lengths, true);
        (y.typed(), last[0].typed())
    }
}

layers! {
    [T: RealElement] Lstm<T>;
    [T: RealElement] Gru<T>;
}
