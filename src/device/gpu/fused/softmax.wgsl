// Softmax and its relatives. The first fold finds the peak of a line, and the second adds up the exponentials.

fn peak_term(line: u32, i: u32) -> vec4f { return vec4f(x(line, i) * vec2f(1.0, -1.0), 0.0, 0.0); }

fn peak() -> f32 {
    let extreme = select(first.x, -first.y, scale < 0.0);
    return select(0.0, extreme, is_finite(extreme));
}

fn power(value: f32) -> f32 {
    // A difference of halves cannot overflow before a small scale brings it back.
    let unit = select(1.0, 0.5, abs(scale) < 1.0);
    return real_exp(opaque(opaque(value * unit) - opaque(peak() * unit)) * (scale * select(1.0, 2.0, unit < 1.0)));
}

// The peak adds exactly 1 to the total, in which the rest of the line may drown. So that is also summed apart.
fn power_term(line: u32, i: u32) -> vec4f {
    let own = power(x(line, i));
    return vec4f(own, select(0.0, own, own < 1.0), 0.0, 0.0);
}

// A line that is all minus infinity has a total of 0.
fn log_total() -> f32 {
    let total = second.x;
    let has_leader = !is_nan(total) && total < exp(-leading);
    return select(0.0, real_ln_1p(select(total - 1.0, second.y, has_leader)), is_nonzero(total));
}

fn log_total_or_none() -> f32 { return select(-infinity(), log_total(), is_nonzero(second.x)); }

fn finish_probability(line: u32, i: u32) {
    set_y(line, i, select(0.0, power(x(line, i)) / second.x, is_nonzero(second.x)));
}
fn finish_logarithm(line: u32, i: u32) { set_y(line, i, opaque(x(line, i) - peak()) - log_total()); }
fn finish_log_sum_exp(line: u32) { set_each_line(line, peak() + log_total_or_none()); }
fn finish_cross_entropy(line: u32) {
    set_each_line(line, opaque(peak() - x(line, min(labels(line), line_len - 1u))) + log_total_or_none());
}

// The pullbacks, of the result `x` and its cotangent `g`.

fn weighted_term(line: u32, i: u32) -> vec4f { return vec4f(times_or_zero(x(line, i), g(line, i)), 0.0, 0.0, 0.0); }
fn pull_probability(line: u32, i: u32) { set_y(line, i, times_or_zero(x(line, i), g(line, i) - first.x) * scale); }

fn leads(logarithm: f32) -> bool { return !is_nan(logarithm) && logarithm >= leading; }
fn cotangent_term(line: u32, i: u32) -> vec4f {
    let own = g(line, i);
    return vec4f(own, select(own, 0.0, leads(x(line, i))), 0.0, 0.0);
}
fn pull_logarithm(line: u32, i: u32) {
    let logarithm = x(line, i);
    let of_leader = -times_or_zero(less_one(logarithm), first.x) - first.y;
    set_y(line, i, select(g(line, i) - times_or_zero(real_exp(logarithm), first.x), of_leader, leads(logarithm)));
}

// Here `x` is the softmax.
fn pull_cross_entropy(element: u32) {
    let line = element / classes;
    var slope = x(element);
    if element % classes == labels(line) {
        slope = select(slope - 1.0, less_one(-losses(line)), leads(-losses(line)));
    }
    set_y(element, times_or_zero(slope, g(line)));
}
