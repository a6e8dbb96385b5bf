// Attention, a tile of scores at a time. A workgroup owns 64 positions of one head, and 64 columns of their result.
//
// The result, and each of the three gradients, is a sum over the *other* positions of a weight times a row of `summed`.
// The owned positions are queries, or `by_key` keys. A launch takes the others from `start` to `end`.

// The products: of `own0` and `other0`, of `own1` and `other1`, and of the weights and `summed`.
const SCORES = 0u;
const COTANGENTS = 1u;
const SUMS = 2u;

// A quad of owned positions for each other one.
var<workgroup> tile_weights: array<vec4f, 1088>;

var<private> head: u32;
var<private> first_own: u32;
var<private> first_other: u32;
var<private> first_column: u32;
var<private> mask_key: vec2u;

fn own1(head: u32, position: u32, k: u32) -> f32 { return 0.0; }
fn other1(head: u32, position: u32, k: u32) -> f32 { return 0.0; }
fn bias(head: u32, query: u32, key: u32) -> f32 { return 0.0; }

// Positions past the end repeat the last, and what comes of them is never used.
fn left_element(which: u32, at: u32, k: u32) -> f32 {
    if which == SCORES {
        return own0(head, min(first_own + at, owned - 1u), k);
    }
    return own1(head, min(first_own + at, owned - 1u), k);
}

fn right_element(which: u32, at: u32, k: u32) -> f32 {
    if which == SUMS {
        return summed(head, first_other + k, min(first_column + at, width - 1u));
    } else if which == SCORES {
        return other0(head, min(first_other + at, end - 1u), k);
    }
    return other1(head, min(first_other + at, end - 1u), k);
}

fn left_quad(which: u32, at: u32, k: u32) -> vec4f {
    if which == SUMS {
        return tile_weights[k * PITCH + at];
    }
    let near = vec2f(left_element(which, at, k), left_element(which, at + 16u, k));
    return vec4f(near, left_element(which, at + 32u, k), left_element(which, at + 48u, k));
}

fn right_quad(which: u32, at: u32, k: u32) -> vec4f {
    let near = vec2f(right_element(which, at, k), right_element(which, at + 16u, k));
    return vec4f(near, right_element(which, at + 32u, k), right_element(which, at + 48u, k));
}

// Finds a workgroup's place, and returns the others that the causal mask leaves it.
fn begin_tile(group: u32) -> vec2u {
    let across = (width + 63u) / 64u;
    let down = (owned + 63u) / 64u;
    first_column = group % across * 64u;
    first_own = group / across % down * 64u;
    head = group / across / down;
    mask_key = dropout_key();
    if by_key != 0u {
        return vec2u(u32(max(i32(start), i32(first_own) - i32(ahead))), end);
    }
    return vec2u(start, u32(clamp(i32(first_own) + 64 + i32(ahead), 0, i32(end))));
}

// The query and the key of the `n`th of a lane's 16 scores.
fn pair_of(lane: u32, n: u32) -> vec2u {
    let pair = vec2u(first_own + lane / 16u + n / 4u * 16u, first_other + lane % 16u + n % 4u * 16u);
    return select(pair, pair.yx, by_key != 0u);
}

// A score, and whether its query sees its key.
struct Score { of_pair: f32, is_seen: bool }

fn score(product: f32, pair: vec2u) -> Score {
    var term = -infinity();
    if all(pair < select(vec2u(owned, end), vec2u(end, owned), by_key != 0u)) && i32(pair.y) - i32(pair.x) <= i32(ahead) {
        term = bias(head, pair.x, pair.y);
    }
    let is_seen = !is_minus_infinity(term);
    return Score(opaque(select(term, opaque(product * scale) + term, is_seen)), is_seen);
}

fn dropout_key() -> vec2u { return vec2u(); }
fn dropout_factor(pair: vec2u) -> f32 { return 1.0; }
fn drawn_factor(pair: vec2u) -> f32 {
    let position = wide_plus(wide_times(vec2u(head * queries + pair.x, 0u), vec2u(keys, 0u)), vec2u(pair.y, 0u));
    return select(0.0, gain, is_kept(mask_key, position));
}

// The product of a tile of weights with the rows of `summed`.
fn weighted_sums(weights: mat4x4f, lane: u32) -> mat4x4f {
    let by_other = transpose(weights);
    let at = lane % 16u * PITCH + lane / 16u;
    tile_weights[at] = by_other[0];
    tile_weights[at + 16u * PITCH] = by_other[1];
    tile_weights[at + 32u * PITCH] = by_other[2];
    tile_weights[at + 48u * PITCH] = by_other[3];
    workgroupBarrier();
    return tile_product(SUMS, 0u, min(64u, end - first_other), vec2(false), lane)[0];
}

fn store_sums(sums: mat4x4f, lane: u32) {
    var indexed = sums;
    for (var n = 0u; n < 16u; n++) {
        let at = vec2u(first_own + lane / 16u + n / 4u * 16u, first_column + lane % 16u + n % 4u * 16u);
        if all(at < vec2u(owned, width)) {
            set_result(head, at.x, at.y, indexed[n / 4u][n % 4u]);
        }
    }
}

// The gradient of the values takes the weights. Those of the queries and the keys, `of_scores`, take the scores' cotangents.
fn backward(group: u32, lane: u32) {
    let others = begin_tile(group);
    var sums = mat4x4f();
    for (first_other = others.x; first_other < others.y; first_other += 64u) {
        var weights = tile_product(SCORES, 0u, size, vec2(true), lane)[0];
        var cotangents = tile_product(COTANGENTS, 0u, value_size * of_scores, vec2(true), lane)[0];
        for (var n = 0u; n < 16u; n++) {
            let pair = pair_of(lane, n);
            let own = score(weights[n / 4u][n % 4u], pair);
            var weight = 0.0;
            if own.is_seen {
                let factor = dropout_factor(pair);
                let through = (cotangents[n / 4u][n % 4u] * factor - means(head, pair.x)) * scale;
                weight = real_exp(own.of_pair - statistics(head, pair.x, 0u)) * statistics(head, pair.x, 1u);
                weight *= select(factor, through, of_scores != 0u);
            }
            weights[n / 4u][n % 4u] = weight;
        }
        sums += weighted_sums(weights, lane);
    }
    store_sums(sums, lane);
}
