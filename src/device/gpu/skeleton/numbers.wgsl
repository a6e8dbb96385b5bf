// Kernels that take real and complex numbers hold both as a `vec2f`. The compiler drops what a real one does not use.
const COMPLEX = false;

fn times(a: vec2f, b: vec2f) -> vec2f {
    if COMPLEX {
        return vec2f(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
    }
    return vec2f(a.x * b.x, 0.0);
}

// Zero if either factor is, whatever the other.
fn times_or_zero(a: f32, b: f32) -> f32 { return select(0.0, a * b, is_nonzero(a) && is_nonzero(b)); }

fn is_minus_infinity(a: f32) -> bool { return bitcast<u32>(a) == (0xff800000u ^ hidden_zero); }

// NaN wins.
fn greater(a: f32, b: f32) -> f32 { return select(a, b, is_nan(b) || (!is_nan(a) && b > a)); }

// In the order of the numbers, with both zeros equal and NaN the greatest. It is never 0.
fn order_of(a: f32) -> u32 {
    let distance = magnitude_bits(a);
    let signed = select(0x80000000u + distance, 0x80000000u - distance, bitcast<i32>(a) < 0);
    return select(signed, 0xffffffffu, is_nan(a));
}

// The power of two at or below a number, held to where both it and its reciprocal are normal.
fn exponent_of(a: f32) -> i32 { return clamp(i32(magnitude_bits(a) >> 23u) - 127, -126, 126); }
fn two_to(exponent: i32) -> f32 { return bitcast<f32>(u32(exponent + 127) << 23u); }

// A *scaled* number is (real, imaginary, e), which stands for the first two times 2^e. Products of them stay in range.
fn scaled(z: vec2f, exponent: f32) -> vec3f {
    let own = max(exponent_of(z.x), exponent_of(z.y));
    return vec3f(opaque_pair(z * two_to(-own)), exponent + f32(own));
}

fn scaled_times(a: vec3f, b: vec3f) -> vec3f { return scaled(times(a.xy, b.xy), a.z + b.z); }

fn unscaled(a: vec3f) -> vec2f {
    let exponent = i32(clamp(a.z, -252.0, 252.0));
    return opaque_pair(a.xy * two_to(exponent / 2)) * two_to(exponent - exponent / 2);
}

fn opaque_pair(z: vec2f) -> vec2f { return vec2f(opaque(z.x), select(0.0, opaque(z.y), COMPLEX)); }

// For lanes to show each other a value.
var<workgroup> shown: array<vec4f, 256>;
