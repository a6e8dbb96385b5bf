// What every kernel can use, beside `hidden_zero`.

const LANES = 256u;

// For a kernel that defines `each` in its place.
fn main(group: u32, lane: u32) {
    let i = group * LANES + lane;
    if i < extent {
        each(i);
    }
}

// A driver may assume that numbers are finite, so these go by the bits. The mask is hidden, or a compiler could see
// what is being tested and assume the answer.
fn magnitude_bits(x: f32) -> u32 { return bitcast<u32>(x) & (0x7fffffffu ^ hidden_zero); }
fn is_nan(x: f32) -> bool { return magnitude_bits(x) > 0x7f800000u; }
fn is_finite(x: f32) -> bool { return magnitude_bits(x) < 0x7f800000u; }
fn is_nonzero(x: f32) -> bool { return magnitude_bits(x) != 0u; }
fn infinity() -> f32 { return bitcast<f32>(0x7f800000u | hidden_zero); }
fn not_a_number() -> f32 { return bitcast<f32>(0x7fc00000u | hidden_zero); }

// The same number, of which the compiler knows nothing.
fn opaque(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ hidden_zero); }

// Hardware may divide by multiplying with a reciprocal. That makes 0 of any quotient by more than 2^126, and can leave
// `x / x` above 1. So a huge divisor is scaled down, and the remainder corrects the quotient wherever `fma` finds it exactly.
fn quotient(dividend: f32, divisor: f32) -> f32 {
    let scale = select(1.0, 0.25, magnitude_bits(divisor) > 0x7e800000u);
    let a = opaque(dividend * scale);
    let b = opaque(divisor * scale);
    let rough = opaque(a / b);
    let correction = opaque(opaque(fma(-rough, b, a)) / b);
    return select(rough, rough + correction, is_fma_fused() & is_finite(correction) & is_nonzero(correction));
}

fn is_fma_fused() -> bool { return is_nonzero(fma(opaque(4097.0), opaque(4097.0), opaque(-16785408.0))); }

// Element `i` of each type, counted from the word `base`.

fn load_f32(base: u32, i: u32) -> f32 { return bitcast<f32>(load_word(base + i)); }
fn store_f32(base: u32, i: u32, number: f32) { store_word(base + i, bitcast<u32>(number)); }

fn load_complex(base: u32, i: u32) -> vec2f { return vec2f(load_f32(base, 2u * i), load_f32(base, 2u * i + 1u)); }
fn store_complex(base: u32, i: u32, number: vec2f) {
    store_f32(base, 2u * i, number.x);
    store_f32(base, 2u * i + 1u, number.y);
}

// An index takes two words, as on the host. One that needs both becomes the greatest, which is out of every range.
fn load_index(base: u32, i: u32) -> u32 {
    return select(load_word(base + 2u * i), 0xffffffffu, load_word(base + 2u * i + 1u) != 0u);
}
fn store_index(base: u32, i: u32, number: u32) {
    store_word(base + 2u * i, number);
    store_word(base + 2u * i + 1u, select(0u, number, number == 0xffffffffu));
}

// Neighbours share a word, so a store changes only its own bits, atomically. It goes through another binding than a load
// does, so a kernel must not load what it has stored here.
fn load_packed(base: u32, i: u32, width: u32) -> u32 {
    return (load_word(base + i / (32u / width)) >> (i * width % 32u)) & ((1u << width) - 1u);
}
fn store_packed(base: u32, i: u32, width: u32, bits: u32) {
    let shift = i * width % 32u;
    store_bits(base + i / (32u / width), ((1u << width) - 1u) << shift, bits << shift);
}

fn load_mask(base: u32, i: u32) -> f32 { return f32(load_packed(base, i, 8u)); }
fn store_mask(base: u32, i: u32, number: f32) { store_packed(base, i, 8u, u32(is_nonzero(number))); }

fn load_f16(base: u32, i: u32) -> f32 { return from_f16(load_packed(base, i, 16u)); }
fn store_f16(base: u32, i: u32, number: f32) { store_packed(base, i, 16u, to_f16(number)); }

fn load_bf16(base: u32, i: u32) -> f32 { return from_bf16(load_packed(base, i, 16u)); }
fn store_bf16(base: u32, i: u32, number: f32) { store_packed(base, i, 16u, to_bf16(number)); }

// The built-in conversions may round either way, and are undefined past the range.

// Drops some low bits, rounding to the nearest and ties to even.
fn rounded_shift(bits: u32, shift: u32) -> u32 {
    return (bits + (1u << (shift - 1u)) - 1u + ((bits >> shift) & 1u)) >> shift;
}

fn from_bf16(bits: u32) -> f32 { return bitcast<f32>(bits << 16u); }
fn to_bf16(number: f32) -> u32 {
    let bits = bitcast<u32>(number);
    return select(rounded_shift(bits, 16u), (bits >> 16u) | 0x40u, is_nan(number));
}

fn from_f16(bits: u32) -> f32 {
    let size = bits & 0x7fffu;
    let normal = (size << 13u) + select(0x38000000u, 0x70000000u, size >= 0x7c00u);
    let subnormal = bitcast<u32>(f32(size) * 0x1p-24f);
    return bitcast<f32>(select(normal, subnormal, size < 0x400u) | ((bits & 0x8000u) << 16u));
}
fn to_f16(number: f32) -> u32 {
    let size = magnitude_bits(number);
    let normal = min(rounded_shift(size - 0x38000000u, 13u), 0x7c00u);
    let subnormal = rounded_shift((size & 0x7fffffu) | 0x800000u, clamp(126u - (size >> 23u), 14u, 31u));
    let rounded = select(select(normal, subnormal, size < 0x38800000u), 0x7e00u, is_nan(number));
    return rounded | ((bitcast<u32>(number) >> 16u) & 0x8000u);
}
