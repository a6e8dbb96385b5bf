// Hooks for folds and scans of `x`, and of `other` if there are two inputs.

fn sum_term(line: u32, i: u32) -> vec4f { return vec4f(x(line, i), 0.0, 0.0); }
fn dot_term(line: u32, i: u32) -> vec4f { return vec4f(times(x(line, i), other(line, i)), 0.0, 0.0); }
fn finish_sum(line: u32) { set_y(line, first.xy); }
fn finish_mean(line: u32) { set_y(line, first.xy / f32(line_len)); }

fn product_term(line: u32, i: u32) -> vec4f { return vec4f(scaled(x(line, i), 0.0), 0.0); }
fn finish_product(line: u32) { set_y(line, unscaled(first.xyz)); }

fn range_term(line: u32, i: u32) -> vec4f { return vec4f(x(line, i).xx * vec2f(1.0, -1.0), 0.0, 0.0); }
fn finish_max(line: u32) { set_y(line, first.xx); }
fn finish_min(line: u32) { set_y(line, -first.yy); }

// The squares of a norm are taken in units of its largest part.
fn size_term(line: u32, i: u32) -> vec4f { return vec4f(abs(x(line, i)), 0.0, 0.0); }
fn norm_exponent() -> i32 { return exponent_of(greater(first.x, first.y)); }
fn square_term(line: u32, i: u32) -> vec4f {
    let z = opaque_pair(x(line, i) * two_to(-norm_exponent()));
    return vec4f(dot(z, z), 0.0, 0.0, 0.0);
}
fn finish_norm(line: u32) { set_y(line, vec2f(real_sqrt(second.x) * two_to(norm_exponent()), 0.0)); }

// A recurrence in reverse is the adjoint, whose factors are conjugated and come one step later.
fn scanned(i: u32) -> u32 { return select(i, line_len - 1u - i, reverse != 0u); }
fn advance(line: u32, i: u32) -> Advance {
    var own = Advance(vec3f(), x(line, scanned(i)));
    if FACTORS {
        let factor = other(line, min(scanned(i) + reverse, line_len - 1u));
        own.by = scaled(select(own.plus, factor * vec2f(1.0, 1.0 - 2.0 * f32(reverse)), TERMS || i > 0u), 0.0);
    }
    return own;
}
fn finish_scanned(line: u32, i: u32, so_far: Advance) {
    set_y(line, scanned(i), select(unscaled(so_far.by), so_far.plus, TERMS));
}

// A lane of `AllFinite` looks at a few elements. All that store anything store the same.
fn clear_unless_finite(group: u32, lane: u32) {
    var are_finite = true;
    for (var i = group * LANES * TESTED + lane; i < min(len, (group + 1u) * LANES * TESTED); i += LANES) {
        let z = x(i);
        are_finite &= is_finite(z.x) && is_finite(z.y);
    }
    if !are_finite {
        set_flag(0u, 0.0);
    }
}
