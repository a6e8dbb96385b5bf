// An LSTM or a GRU, one `time` to a launch. Each packed row keeps its four `gates`, and the `states` before its step.

fn length_of(rank: u32) -> u32 { return starts(rank + 1u) - starts(rank); }

// The caller's row for a step of a sequence, and for a part of its first or last state.
fn position(rank: u32, nth: u32) -> u32 {
    return order(rank) * sequence_stride + select(nth, length_of(rank) - 1u - nth, reverse != 0u) * time_stride;
}
fn state_row(part: u32, rank: u32) -> u32 { return part * batch + order(rank); }

// What is not there is zero, or is not wanted.
fn first_state(row: u32, unit: u32) -> f32 { return 0.0; }
fn last_state(row: u32, unit: u32) -> f32 { return 0.0; }
fn set_first_state(row: u32, unit: u32, value: f32) {}
fn set_last_state(row: u32, unit: u32, value: f32) {}
fn hidden_bias(gate: u32, unit: u32) -> f32 { return 0.0; }
fn multiplied(rank: u32, gate: u32, unit: u32) -> f32 { return 0.0; }

// Keeps a part of the state after some steps, for the next step or as the last state.
fn keep_state(part: u32, rank: u32, steps: u32, unit: u32, value: f32) {
    if steps < length_of(rank) {
        set_states(part, starts(rank) + steps, unit, value);
    } else {
        set_last_state(state_row(part, rank), unit, value);
    }
}

fn begin_states(i: u32) {
    let at = vec3u(i / hidden / batch, i / hidden % batch, i % hidden);
    keep_state(at.x, at.y, 0u, at.z, first_state(state_row(at.x, at.y), at.z));
}

// A step is a fold with a line for each unit of each sequence, whose four sums are the gates' products with the state.
// A GRU repeats its third gate. A large batch has been `multiplied` by tiles, and its lines are empty.

var<private> own_row: u32;
fn begin_step(line: u32) { own_row = starts(line / hidden) + time; }

fn gate_term(line: u32, k: u32) -> vec4f {
    let unit = line % hidden;
    let weights = vec4f(weight(0u, unit, k), weight(1u, unit, k), weight(2u, unit, k), weight(GATES - 1u, unit, k));
    return weights * states(0u, own_row, k);
}

fn state_factor(matrix: u32, rank: u32, k: u32) -> vec2f { return vec2f(states(0u, starts(rank) + time, k), 0.0); }

fn finish_step(line: u32) {
    let rank = line / hidden;
    let unit = line % hidden;
    var of_state = first;
    var opened = vec4f();
    for (var gate = 0u; gate < GATES; gate++) {
        of_state[gate] += multiplied(rank, gate, unit) + hidden_bias(gate, unit);
        opened[gate] = gates(own_row, gate, unit);
    }
    let sums = opened + of_state;
    opened = vec4f(real_sigmoid(sums.x), real_sigmoid(sums.y), opened.z, of_state.z);
    var after: f32;
    if GATES == 4u {
        opened = vec4f(opened.xy, real_tanh(sums.z), real_sigmoid(sums.w));
        let cell = opened.x * opened.z + opened.y * states(1u, own_row, unit);
        keep_state(1u, rank, time + 1u, unit, cell);
        after = opened.w * real_tanh(cell);
    } else {
        opened.z = real_tanh(opened.x * of_state.z + opened.z);
        after = opened.y * opaque(states(0u, own_row, unit) - opened.z) + opened.z;
    }
    for (var gate = 0u; gate < 4u; gate++) {
        set_gates(own_row, gate, unit, opened[gate]);
    }
    keep_state(0u, rank, time + 1u, unit, after);
    set_y(position(rank, time), unit, after);
}

// A step back is a product, which pulls the gates of step `time` back to the state before it. Its epilogue pulls that
// back through the cell of the step before. Here `y` and the first and last states are cotangents.
// What reaches a state by another way than that product is `passed`: an LSTM's cell, or a GRU's hidden state.

fn cotangent_factor(matrix: u32, rank: u32, k: u32) -> vec2f {
    var value = 0.0;
    if time < length_of(rank) {
        value = of_hidden_gates(starts(rank) + time, k);
    }
    return vec2f(value, 0.0);
}

fn step_back(matrix: u32, rank: u32, unit: u32, sum: vec2f) {
    var of_state = vec2f(last_state(state_row(0u, rank), unit), last_state(state_row(GATES - 3u, rank), unit));
    if time < length_of(rank) {
        of_state = vec2f(sum.x + select(passed(rank, unit), 0.0, GATES == 4u), passed(rank, unit));
    }
    if time == 0u {
        for (var part = 0u; part < GATES - 2u; part++) {
            set_first_state(state_row(part, rank), unit, of_state[part]);
        }
        return;
    }
    let row = starts(rank) + time - 1u;
    let opened = vec4f(gates(row, 0u, unit), gates(row, 1u, unit), gates(row, 2u, unit), gates(row, 3u, unit));
    let shut = 1.0 - opened;
    let of_after = of_state.x + y(position(rank, time - 1u), unit);
    let before = states(GATES - 3u, row, unit);
    var pulled: array<f32, 6>;
    if GATES == 4u {
        let squashed = real_tanh(opened.x * opened.z + opened.y * before);
        let of_cell = of_after * opened.w * (1.0 - squashed * squashed) + of_state.y;
        pulled[0] = of_cell * opened.x * shut.x * opened.z;
        pulled[1] = of_cell * opened.y * shut.y * before;
        pulled[2] = of_cell * opened.x * (1.0 - opened.z * opened.z);
        pulled[3] = of_after * opened.w * shut.w * squashed;
        set_passed(rank, unit, of_cell * opened.y);
    } else {
        let of_new = of_after * shut.y * (1.0 - opened.z * opened.z);
        let of_reset = of_new * opened.x * shut.x * opened.w;
        let of_update = of_after * opened.y * shut.y * (before - opened.z);
        pulled = array(of_reset, of_update, of_new, of_reset, of_update, of_new * opened.x);
        set_passed(rank, unit, of_after * opened.y);
    }
    for (var gate = 0u; gate < select(6u, 4u, GATES == 4u); gate++) {
        set_of_gates(row, gate * hidden + unit, pulled[gate]);
    }
}
