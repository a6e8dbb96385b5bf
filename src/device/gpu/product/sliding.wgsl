// Convolution and pooling. A window slides along rows and columns, and positions in a plane are row-major.
//
// Each position of the result looks through the taps of its window at a `source` tensor. That is the input, or for an
// `ADJOINT` the output.

const NOWHERE = 0xffffffffu;

fn source_size() -> vec2u { return select(vec2u(input0, input1), vec2u(output0, output1), ADJOINT); }
fn result_size() -> vec2u { return select(vec2u(output0, output1), vec2u(input0, input1), ADJOINT); }
fn area(size: vec2u) -> u32 { return size.x * size.y; }
fn coordinates(position: u32, width: u32) -> vec2u { return vec2u(position / width, position % width); }

// The position in a plane of the source that a position of the result meets through a tap, if any.
fn met(position: u32, tap: u32) -> u32 {
    let own = coordinates(position, result_size().y);
    let stride = vec2u(stride0, stride1);
    let offset = coordinates(tap, taps1) * vec2u(dilation0, dilation1) - vec2u(padding0, padding1);
    // A coordinate before the start wraps round, and so is past the end.
    var other = own * stride + offset;
    if ADJOINT {
        let distance = own - offset;
        other = distance / stride;
        other = select(vec2u(NOWHERE), other, (other * stride == distance) & (distance < vec2u(0x80000000u)));
    }
    return select(NOWHERE, other.x * source_size().y + other.y, all(other < source_size()));
}

// Convolution is a product with a matrix for each group. One factor is the source, unfolded as it is read: by channel and
// tap one way, and by sample and position the other. The weight's gradient sums over the latter.

fn unfolded_position(k: u32, column: u32) -> vec3u {
    let by_tap = coordinates(select(k, column, OF_WEIGHT), taps0 * taps1);
    let by_position = coordinates(select(column, k, OF_WEIGHT), area(result_size()));
    return vec3u(by_position.x, by_tap.x, met(by_position.y, by_tap.y));
}

fn unfolded(group: u32, k: u32, column: u32) -> vec2f {
    let at = unfolded_position(k, column);
    var value = 0.0;
    if at.z != NOWHERE {
        value = source(at.x, group, at.y, at.z);
    }
    return vec2f(value, 0.0);
}

fn is_padding(group: u32, row: u32, k: u32, column: u32) -> bool { return unfolded_position(k, column).z == NOWHERE; }

fn image_position(group: u32, row: u32, column: u32) -> u32 {
    let at = coordinates(column, area(result_size()));
    return ((at.x * groups + group) * rows + row) * area(result_size()) + at.y;
}

// Pooling is a fold, with a line of taps for each element of the result.

// The element of the source that a line meets through a tap, if any.
fn pooled(line: u32, tap: u32) -> u32 {
    let at = coordinates(line, area(result_size()));
    let position = met(at.y, tap);
    return select(at.x * area(source_size()) + position, NOWHERE, position == NOWHERE);
}

fn max_term(line: u32, tap: u32) -> vec4f {
    let at = pooled(line, tap);
    if at == NOWHERE {
        return vec4f();
    }
    return candidate(source(at), tap);
}

fn finish_max(line: u32) {
    set_result(line, first.x);
    set_winner(line, f32(position_of(first)));
}

fn set_winner(line: u32, tap: f32) {}

fn chosen_term(line: u32, tap: u32) -> vec4f {
    let at = pooled(line, tap);
    if at == NOWHERE || u32(winner(select(line, at, ADJOINT))) != tap {
        return vec4f();
    }
    return vec4f(source(at), 0.0, 0.0, 0.0);
}

// How many taps of an output lie before a coordinate, which is counted from the start of the padding.
fn taps_before(output: vec2u, end: vec2u) -> vec2u {
    let dilation = vec2u(dilation0, dilation1);
    let start = output * vec2u(stride0, stride1);
    return min(vec2u(taps0, taps1), (max(end, start) - start + dilation - 1u) / dilation);
}

fn divisor(element: u32) -> f32 {
    let output = coordinates(element % (output0 * output1), output1);
    let padding = vec2u(padding0, padding1);
    let end = padding + vec2u(input0, input1) + padding * counts_padding;
    return f32(area(taps_before(output, end) - taps_before(output, padding * (1u - counts_padding))));
}

fn average_term(line: u32, tap: u32) -> vec4f {
    let at = pooled(line, tap);
    if at == NOWHERE {
        return vec4f();
    }
    return vec4f(source(at) / divisor(select(line, at, ADJOINT)), 0.0, 0.0, 0.0);
}

fn finish_sum(line: u32) { set_result(line, first.x); }
