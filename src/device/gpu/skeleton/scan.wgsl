// Runs the recurrence `h = h * factor + term` along each line.
//
// A kernel defines `advance(line, i) -> Advance`, and `finish_element(line, i, so_far: Advance)`. A long line takes two
// launches, of which the first leaves what each slice does to `h`.

// What some steps do to `h`. Their factor is a scaled number.
struct Advance { by: vec3f, plus: vec2f }

// Whether factors are 0 or 1, and 0 starts afresh whatever came before.
const RESETS = false;

var<workgroup> shown_exponents: array<f32, 256>;

fn followed_by(a: Advance, b: Advance) -> Advance {
    if RESETS {
        return Advance(a.by * b.by, select(b.plus, a.plus + b.plus, b.by.x != 0.0));
    } else if FACTORS {
        let before = scaled(a.plus, 0.0);
        let carried = unscaled(vec3f(times(before.xy, b.by.xy), before.z + b.by.z));
        return Advance(scaled_times(a.by, b.by), carried + b.plus);
    }
    return Advance(b.by, a.plus + b.plus);
}

// Shows its team a value, and returns that of the lane `source`.
fn exchange(own: Advance, source: u32) -> Advance {
    shown[own_lane] = vec4f(own.by.xy, own.plus);
    if FACTORS {
        shown_exponents[own_lane] = own.by.z;
    }
    workgroupBarrier();
    var other = Advance(vec3f(shown[source].xy, 0.0), shown[source].zw);
    if FACTORS {
        other.by.z = shown_exponents[source];
    }
    workgroupBarrier();
    return other;
}

fn partial(line: u32, slice: u32, part: u32) -> f32 { return 0.0; }
fn skip_element(line: u32, i: u32, so_far: Advance) {}

// No step stands for "nothing yet", since an infinite factor would make NaN of it.
var<private> has_carry: bool;
var<private> carry: Advance;

// Takes `carry` through some elements, or through the partial results of some slices.
fn sweep(start: u32, end: u32, of_slices: bool) {
    for (var next = start; next < end; next += team) {
        let i = min(next + member, end - 1u);
        var own: Advance;
        if of_slices {
            own.by = vec3f(partial(own_line, i, 0u), partial(own_line, i, 1u), partial(own_line, i, 2u));
            own.plus = vec2f(partial(own_line, i, 3u), partial(own_line, i, 4u));
        } else {
            own = advance(own_line, i);
        }
        for (var distance = 1u; distance < team; distance *= 2u) {
            let before = exchange(own, own_lane - min(distance, member) * spacing);
            if member >= distance {
                own = followed_by(before, own);
            }
        }
        if has_carry {
            own = followed_by(carry, own);
        }
        if !of_slices && has_line && next + member < end {
            finish_element(own_line, i, own);
        }
        carry = exchange(own, own_lane + (min(team, end - next) - 1u - member) * spacing);
        has_carry = true;
    }
}

// The `main` of the first of two launches.
fn keep_partial(group: u32, lane: u32) {
    join_team(group, lane);
    sweep(slice_start, slice_end, false);
    var parts = array(carry.by.x, carry.by.y, carry.by.z, carry.plus.x, carry.plus.y);
    if has_line && member == 0u {
        for (var part = 0u; part < 5u; part++) {
            set_partial(own_line, own_slice, part, parts[part]);
        }
    }
}

fn main(group: u32, lane: u32) {
    join_team(group, lane);
    if SLICED {
        sweep(0u, own_slice, true);
    }
    sweep(slice_start, slice_end, false);
}
