// Normalisation of each line of `x`, with a `weight` and a `bias` for each element.
//
// A line's *statistics* are a rough mean, what that is short of the mean, and the reciprocal of the deviation. A mean in
// two parts keeps its accuracy when it dwarfs the deviation. Squares are taken in units of the line's range.

fn weight(line: u32, i: u32) -> f32 { return 1.0; }
fn bias(line: u32, i: u32) -> f32 { return 0.0; }

fn range_term(line: u32, i: u32) -> vec4f {
    let value = x(line, i);
    return vec4f(value, -value, value / f32(line_len), 0.0);
}

fn rough_mean() -> f32 { return select(0.0, min(max(first.z, -first.y), first.x), CENTRED); }

fn range_exponent() -> i32 {
    return exponent_of(max(root_eps, max(first.x - rough_mean(), first.y + rough_mean())));
}

fn square_term(line: u32, i: u32) -> vec4f {
    let offset = opaque(opaque(x(line, i) - rough_mean()) * two_to(-range_exponent()));
    return vec4f(offset, offset * offset, 0.0, 0.0);
}

// The rest of the mean, and the variance, in those units.
fn moments() -> vec2f {
    let rest = select(0.0, second.x / f32(line_len), CENTRED);
    return vec2f(rest, greater(0.0, second.y / f32(line_len) - rest * rest));
}

// Where the mean and the variance are given, the folds are needed only if a line's own variance has left the range.
var<private> given: vec2f;
fn begin_given(line: u32) { given = vec2f(given_mean(line), given_variance(line) + root_eps * root_eps); }
fn is_extreme() -> bool { return FOLDS > 0u && !is_nan(given.y) && (given.y < 1e-20 || given.y > 1e20); }

fn line_statistics() -> vec3f {
    if !needs_terms() {
        return vec3f(given.x, 0.0, 1.0 / real_sqrt(given.y));
    }
    let least = opaque(root_eps * two_to(-range_exponent()));
    let inverse = opaque(1.0 / real_sqrt(moments().y + least * least));
    return vec3f(rough_mean(), moments().x * two_to(range_exponent()), inverse * two_to(-range_exponent()));
}

fn standardised(value: f32, by: vec3f) -> f32 { return opaque(opaque(value - by.x) - by.y) * by.z; }

fn finish_normalised(line: u32, i: u32) {
    set_y(line, i, opaque(standardised(x(line, i), line_statistics())) * weight(line, i) + bias(line, i));
}

fn keep_statistics(line: u32) {
    let all_three = line_statistics();
    set_statistics(0u, line, all_three.x);
    set_statistics(1u, line, all_three.y);
    set_statistics(2u, line, all_three.z);
}

fn finish_moments(line: u32) {
    let unit = two_to(range_exponent());
    set_statistics(0u, line, rough_mean() + moments().x * unit);
    set_statistics(1u, line, opaque(moments().y * unit) * unit);
}

// The pullback to `x`. It takes from the cotangent `g` its mean, and its part along the standardised line.

var<private> kept: vec3f;
fn begin_kept(line: u32) { kept = vec3f(statistics(0u, line), statistics(1u, line), statistics(2u, line)); }

fn projection_term(line: u32, i: u32) -> vec4f {
    return vec4f(vec2f(f32(CENTRED), opaque(standardised(x(line, i), kept))) * g(line, i) * weight(line, i), 0.0, 0.0);
}

fn pull_to_x(line: u32, i: u32) {
    var slope = g(line, i) * weight(line, i);
    if FOLDS > 0u {
        slope -= (first.x + first.y * opaque(standardised(x(line, i), kept))) / f32(line_len);
    }
    set_y(line, i, opaque(slope) * kept.z);
}

// The pullback to the weight and the bias, for which a line is the elements that share one of each.

fn affine_term(line: u32, i: u32) -> vec4f {
    let own = vec3f(statistic0(line, i), statistic1(line, i), statistic2(line, i));
    return vec4f(vec2f(opaque(standardised(x(line, i), own)), 1.0) * g(line, i), 0.0, 0.0);
}

fn set_of_weight(line: u32, value: f32) {}
fn set_of_bias(line: u32, value: f32) {}
fn pull_to_affine(line: u32) {
    set_of_weight(line, first.x);
    set_of_bias(line, first.y);
}
