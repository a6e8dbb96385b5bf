// The CPU's random numbers. A number of 64 bits is (low half, high half).

fn wide_plus(a: vec2u, b: vec2u) -> vec2u { return vec2u(a.x + b.x, a.y + b.y + u32(a.x + b.x < a.x)); }

fn wide_times(a: vec2u, b: vec2u) -> vec2u {
    let quarters = vec2u(a.x & 0xffffu, a.x >> 16u).xyxy * vec2u(b.x & 0xffffu, b.x >> 16u).xxyy;
    let middle = (quarters.x >> 16u) + (quarters.y & 0xffffu) + quarters.z;
    return vec2u(a.x * b.x, quarters.w + (quarters.y >> 16u) + (middle >> 16u) + a.x * b.y + a.y * b.x);
}

fn xor_shifted(a: vec2u, shift: u32) -> vec2u { return a ^ vec2u((a.x >> shift) | (a.y << (32u - shift)), a.y >> shift); }

// As in `num::random`.
fn split_mix(key: vec2u, position: vec2u) -> vec2u {
    var bits = wide_plus(key, wide_times(wide_plus(position, vec2u(1u, 0u)), vec2u(0x7f4a7c15u, 0x9e3779b9u)));
    bits = wide_times(xor_shifted(bits, 30u), vec2u(0x1ce4e5b9u, 0xbf58476du));
    bits = wide_times(xor_shifted(bits, 27u), vec2u(0x133111ebu, 0x94d049bbu));
    return xor_shifted(bits, 31u);
}

fn drawn(position: u32) -> vec2u { return split_mix(vec2u(seed(0u), seed(1u)), vec2u(position, 0u)); }

fn uniform_part(i: u32) -> f32 { return f32(drawn(i).y >> (32u - digits)) * unit; }

// The 53 bits that the CPU takes, as a fraction.
fn as_fraction(bits: vec2u) -> f32 { return f32(bits.y) * 0x1p-32f + f32(bits.x >> 11u) * 0x1p-53f; }

// The Box-Muller transform, with radii from the first half of the draws and angles from the second. Both are reduced as
// integers, since a fraction near 1 would lose their digits.
fn normal_part(i: u32) -> f32 {
    let pairs = parts / 2u;
    let is_odd_one = i == 2u * pairs;
    let pair = select(i - select(0u, pairs, i >= pairs), i, is_odd_one);
    let radial = drawn(pair);
    let near_one = real_ln(as_fraction(~radial) + 0x1p-53f);
    let logarithm = select(real_ln_1p(-as_fraction(radial)), near_one, radial.y >= 0x80000000u);
    // A sine is the cosine of a quarter turn less.
    let turn = drawn(pair + select(pairs, 1u, is_odd_one)).y - select(0u, 0x40000000u, i >= pairs && !is_odd_one);
    let quarter = (turn + 0x20000000u) >> 30u;
    let angle = f32(bitcast<i32>(turn - (quarter << 30u))) * (6.283185307179586 * 0x1p-32);
    let size = select(real_cos(angle), real_sin(angle), quarter % 2u == 1u);
    return real_sqrt(-2.0 * logarithm) * unit * select(size, -size, quarter == 1u || quarter == 2u);
}

fn draw(i: u32) {
    if COMPLEX {
        set_y(i, vec2f(random_part(2u * i), random_part(2u * i + 1u)));
    } else {
        set_y(i, vec2f(random_part(i), 0.0));
    }
}

fn dropout_key() -> vec2u { return split_mix(vec2u(), drawn(0u)); }

// Each draw decides two positions of dropout's mask, by its low half and then its high half.
fn is_kept(key: vec2u, position: vec2u) -> bool {
    let bits = split_mix(key, vec2u((position.x >> 1u) | (position.y << 31u), position.y >> 1u));
    return select(bits.x, bits.y, position.x % 2u == 1u) >= threshold;
}

fn drop_out(i: u32) {
    set_y(i, select(vec2f(), x(i) * gain, is_kept(dropout_key(), vec2u(select(i, 2u * i + 1u, COMPLEX), 0u))));
}
