//! Payne and Hanek's reduction of an angle, in integers. It needs no fused multiplication, and takes any angle.

use std::f32::consts::{FRAC_PI_2, FRAC_PI_4};

use super::listing::{HIDDEN_ZERO, Term, bind};

/// The binary digits of `2/π`, after a word for its whole part.
const DIGITS: [u32; 8] = [0, 0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab];

/// For the bits of a positive `n π/2 + rest`: `n` modulo 4, and the bits of `rest`.
pub fn quarter_turns(angle: Term) -> [Term; 2] {
    // The 96 digits whose products with the significand are neither multiples of 4 nor too small to count.
    let start = bind("(# >> 23u) - 120u", &[angle]);
    let words =
        |first: usize| bind("vec4(#, #, #, #)", &std::array::from_fn::<_, 4, _>(|i| Term::Bits(DIGITS[first + i])));
    let words = (1..=4).fold(words(0), |earlier, first| {
        bind("select(#, #, # >= #)", &[earlier, words(first), start, Term::Bits(32 * first as u32)])
    });
    let shift = bind("vec3(# & 31u)", &[start]);
    let window = bind("(#.xyz << #) | ((#.yzw >> vec3(1u)) >> (31u - #))", &[words, shift, words, shift]);

    // The product, as 64 bits of which two are whole. The upper halves of products come from 16-bit pieces.
    let significand = bind("(# & 0x7fffffu) | 0x800000u", &[angle]);
    let (a, b) = (bind("# >> 16u", &[significand]), bind("# & 0xffffu", &[significand]));
    let (c, d) = (bind("#.yz >> vec2(16u)", &[window]), bind("#.yz & vec2(0xffffu)", &[window]));
    let first = bind("# * # + ((# * #) >> vec2(16u))", &[b, c, b, d]);
    let second = bind("# * # + (# & vec2(0xffffu))", &[a, d, first]);
    let uppers = bind("# * # + (# >> vec2(16u)) + (# >> vec2(16u))", &[a, c, first, second]);
    let low = bind("# * #.y + #.y", &[significand, window, uppers]);
    let high = bind("# * #.x + #.x + u32(# < #.y)", &[significand, window, uppers, low, uppers]);

    // The distance to the nearest whole number, by its magnitude, so that its two words do not cancel.
    let count = bind("(# + 0x20000000u) >> 30u", &[high]);
    let sign = bind("0u - ((# >> 29u) & 1u)", &[high]);
    let (high, low) = (bind("(# ^ #) & 0x1fffffffu", &[high, sign]), bind("# ^ #", &[low, sign]));
    let sum = bind("f32(#) * # + f32(#)", &[low, Term::Number(2_f32.powi(-32)), high]);
    let sum = bind(&format!("bitcast<f32>(bitcast<u32>(#) + {HIDDEN_ZERO})"), &[sum]);
    let unit = Term::Number(FRAC_PI_2 * 2_f32.powi(-30));
    let rest = bind("bitcast<u32>(# * #) | (# & 0x80000000u)", &[sum, unit, sign]);

    let is_small = bind("# < #", &[angle, Term::Bits(FRAC_PI_4.to_bits())]);
    [bind("select(#, 0u, #)", &[count, is_small]), bind("select(#, #, #)", &[rest, angle, is_small])]
}
