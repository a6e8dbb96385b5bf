// The result of attention, under a running peak of each query's scores. It keeps that and the reciprocal of the total.

// The weight of a hidden key is minus zero.
const HIDDEN = 0x80000000u;

// Combines the quads of the 16 lanes that have the same queries.
fn over_keys(own: vec4f, lane: u32, adds: bool) -> vec4f {
    shown[lane] = own;
    workgroupBarrier();
    var total = shown[lane / 16u * 16u];
    for (var other = 1u; other < 16u; other++) {
        let next = shown[lane / 16u * 16u + other];
        total = select(max(total, next), total + next, adds);
    }
    return total;
}

fn are_finite(a: vec4f) -> bool { return is_finite(a.x) & is_finite(a.y) & is_finite(a.z) & is_finite(a.w); }
fn are_blind(peaks: vec4f) -> vec4<bool> { return bitcast<vec4u>(peaks) == vec4u(0xff800000u ^ hidden_zero); }
fn by_query(sums: mat4x4f, by: vec4f) -> mat4x4f {
    return mat4x4f(sums[0] * by.x, sums[1] * by.y, sums[2] * by.z, sums[3] * by.w);
}

// A weight of zero does not cancel a value that is not finite, so sums that have met one are taken again.
fn visible_sums(lane: u32) -> mat4x4f {
    var sums = mat4x4f();
    for (var k = 0u; k < min(64u, end - first_other); k++) {
        let weights = tile_weights[k * PITCH + lane / 16u];
        let is_seen = bitcast<vec4u>(weights) != vec4u(HIDDEN);
        let values = right_quad(SUMS, lane % 16u, k);
        let upper = mat2x4f(select(vec4f(), weights.x * values, is_seen.x), select(vec4f(), weights.y * values, is_seen.y));
        let lower = mat2x4f(select(vec4f(), weights.z * values, is_seen.z), select(vec4f(), weights.w * values, is_seen.w));
        sums += mat4x4f(upper[0], upper[1], lower[0], lower[1]);
    }
    return sums;
}

// Between launches, each lane keeps six quads.
fn carried(lane: u32, quad: u32, part: u32) -> f32 { return 0.0; }
fn set_carried(lane: u32, quad: u32, part: u32, value: f32) {}
fn set_statistics(head: u32, query: u32, which: u32, value: f32) {}

fn forward(group: u32, lane: u32) {
    let others = begin_tile(group);
    var peaks = vec4f(-infinity());
    var totals = vec4f();
    var sums = mat4x4f();
    if CARRIES && start > 0u {
        var state = array<vec4f, 6>();
        for (var n = 0u; n < 24u; n++) {
            state[n / 4u][n % 4u] = carried(group * LANES + lane, n / 4u, n % 4u);
        }
        peaks = state[4];
        totals = state[5];
        sums = mat4x4f(state[0], state[1], state[2], state[3]);
    }
    for (first_other = others.x; first_other < others.y; first_other += 64u) {
        var weights = tile_product(SCORES, 0u, size, vec2(true), lane)[0];
        var higher = peaks;
        for (var n = 0u; n < 16u; n++) {
            let own = score(weights[n / 4u][n % 4u], pair_of(lane, n));
            weights[n / 4u][n % 4u] = own.of_pair;
            // A query whose scores have all overflowed has a peak and no total, and so gives NaN.
            higher[n / 4u] = max(higher[n / 4u], select(own.of_pair, greater(own.of_pair, -0x1.fffffep127f), own.is_seen));
        }
        higher = over_keys(higher, lane, false);
        var shifts = select(higher, vec4f(), are_blind(higher));
        var fades = peaks - shifts;
        for (var n = 0u; n < 4u; n++) {
            fades[n] = real_exp(fades[n]);
        }
        peaks = higher;
        totals *= fades;
        for (var n = 0u; n < 16u; n++) {
            let own = weights[n / 4u][n % 4u];
            let weight = real_exp(own - shifts[n / 4u]);
            totals[n / 4u] += weight;
            let bits = bitcast<u32>(weight * dropout_factor(pair_of(lane, n)));
            weights[n / 4u][n % 4u] = bitcast<f32>(select(bits, HIDDEN | hidden_zero, is_minus_infinity(own)));
        }
        var more = weighted_sums(weights, lane);
        if !(are_finite(more[0]) && are_finite(more[1]) && are_finite(more[2]) && are_finite(more[3])) {
            more = visible_sums(lane);
        }
        sums = by_query(sums, fades) + more;
    }
    if CARRIES && end < keys {
        var state = array(sums[0], sums[1], sums[2], sums[3], peaks, totals);
        for (var n = 0u; n < 24u; n++) {
            set_carried(group * LANES + lane, n / 4u, n % 4u, state[n / 4u][n % 4u]);
        }
        return;
    }
    let factors = select(1.0 / over_keys(totals, lane, true), vec4f(), are_blind(peaks));
    store_sums(by_query(sums, factors), lane);
    // Eight of the 16 lanes each keep one number.
    let query = first_own + lane / 16u + lane % 4u * 16u;
    if first_column == 0u && lane % 16u < 8u && query < owned {
        set_statistics(head, query, lane % 16u / 4u, select(peaks, factors, lane % 16u >= 4u)[lane % 4u]);
    }
}
