// Folds each line once or twice, and then finishes the line and, if `MAPS`, each of its elements.
//
// A kernel defines the hooks below. A long line takes a launch for each fold, which leaves a partial total for each slice;
// `FOLDED` says how many folds have been through that.

// The totals of the folds.
var<private> first: vec4f;
var<private> second: vec4f;

fn begin_line(line: u32) {}
fn first_term(line: u32, i: u32) -> vec4f { return vec4f(); }
fn second_term(line: u32, i: u32) -> vec4f { return vec4f(); }
fn finish_line(line: u32) {}
fn finish_element(line: u32, i: u32) {}
// A kernel that knows a line's totals can spare its terms.
fn needs_terms() -> bool { return true; }

// As `Monoid` has them.
const SUM = 0u;
const PEAKS = 1u;
const PRODUCT = 2u;
const BEST = 3u;

fn neutral(monoid: u32) -> vec4f {
    if monoid == PEAKS {
        return vec4f(-infinity(), -infinity(), 0.0, 0.0);
    }
    return vec4f(f32(monoid == PRODUCT), 0.0, 0.0, 0.0);
}

// A term for `BEST`, which takes the first of the greatest. Each half of a position is exact in a float.
fn candidate(value: f32, i: u32) -> vec4f { return vec4f(value, f32(i >> 16u), f32(i & 0xffffu), 1.0); }
fn position_of(best: vec4f) -> u32 { return (u32(best.y) << 16u) | u32(best.z); }

fn combine(monoid: u32, a: vec4f, b: vec4f) -> vec4f {
    if monoid == PEAKS {
        return vec4f(greater(a.x, b.x), greater(a.y, b.y), a.zw + b.zw);
    } else if monoid == PRODUCT {
        return vec4f(scaled_times(a.xyz, b.xyz), 0.0);
    } else if monoid == BEST {
        let of_a = order_of(a.x) * u32(a.w);
        let of_b = order_of(b.x) * u32(b.w);
        return select(a, b, of_b > of_a || (of_b == of_a && position_of(b) < position_of(a)));
    }
    return a + b;
}

fn partial(nth: u32, line: u32, slice: u32, part: u32) -> f32 { return 0.0; }

fn fold(nth: u32, monoid: u32) -> vec4f {
    var total = neutral(monoid);
    if nth < FOLDED {
        for (var s = member; s < partials; s += team) {
            let low = vec2f(partial(nth, own_line, s, 0u), partial(nth, own_line, s, 1u));
            total = combine(monoid, total, vec4f(low, partial(nth, own_line, s, 2u), partial(nth, own_line, s, 3u)));
        }
    } else {
        let end = select(0u, slice_end, has_line && needs_terms());
        for (var i = slice_start + member; i < end; i += team) {
            if nth == 0u {
                total = combine(monoid, total, first_term(own_line, i));
            } else {
                total = combine(monoid, total, second_term(own_line, i));
            }
        }
    }
    // A butterfly, after which every member has the total.
    for (var distance = team / 2u; distance > 0u; distance /= 2u) {
        shown[own_lane] = total;
        workgroupBarrier();
        total = combine(monoid, opaque_quad(total), shown[own_lane ^ (distance * spacing)]);
        workgroupBarrier();
    }
    return opaque_quad(total);
}

fn opaque_quad(a: vec4f) -> vec4f { return bitcast<vec4f>(bitcast<vec4u>(a) ^ vec4u(hidden_zero)); }

fn fold_all(group: u32, lane: u32) {
    join_team(group, lane);
    begin_line(own_line);
    if FOLDS > 0u {
        first = fold(0u, FIRST);
    }
    if FOLDS > 1u {
        second = fold(1u, SECOND);
    }
}

// The `main` of a launch that only folds.
fn keep_partial(group: u32, lane: u32) {
    fold_all(group, lane);
    let total = select(first, second, FOLDED == 1u);
    if has_line && member == 0u {
        for (var part = 0u; part < 4u; part++) {
            set_partial(FOLDED, own_line, own_slice, part, total[part]);
        }
    }
}

fn main(group: u32, lane: u32) {
    fold_all(group, lane);
    if has_line && member == 0u && own_slice == 0u {
        finish_line(own_line);
    }
    if MAPS && has_line {
        for (var i = slice_start + member; i < slice_end; i += team) {
            finish_element(own_line, i);
        }
    }
}
