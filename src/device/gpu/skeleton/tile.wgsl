// One tile of a product, by one workgroup. It has `SIDE` by `SIDE` blocks of 64 by 64, and a lane keeps 4 by 4 sums of each
// block in registers.
//
// A *quad* is the four rows or columns `at`, `at + 16`, `at + 32` and `at + 48` of the tile. A kernel defines
// `left_quad(which, at, k)` and `right_quad(which, at, k)`, where `which` tells its products apart.

const SIDE = 1u;
// How many terms are staged at once. Each lane stages one quad of each factor.
const DEPTH = 16u / SIDE;
const QUADS = 16u * SIDE;
// One more, so that lanes that store different terms use different banks.
const PITCH = QUADS + 1u;

var<workgroup> left_tile: array<vec4f, 272>;
var<workgroup> right_tile: array<vec4f, 272>;

// The quad and the term that a lane stages. Neighbouring lanes load neighbours in memory.
fn staged_by(lane: u32, along_k: bool) -> vec2u {
    return select(vec2u(lane % QUADS, lane / QUADS), vec2u(lane / DEPTH, lane % DEPTH), along_k);
}

fn plus_outer(block: mat4x4f, a: vec4f, b: vec4f) -> mat4x4f {
    let upper = mat2x4f(fma(a.xxxx, b, block[0]), fma(a.yyyy, b, block[1]));
    return mat4x4f(upper[0], upper[1], fma(a.zzzz, b, block[2]), fma(a.wwww, b, block[3]));
}

// The sums of the terms from `start` to `end`. `[b][r][c]` is in row `lane / 16 + 16 r` and column `lane % 16 + 16 c` of
// block `b`. `along_k` says for each factor whether its terms are neighbours in memory.
fn tile_product(which: u32, start: u32, end: u32, along_k: vec2<bool>, lane: u32) -> array<mat4x4f, 4> {
    let of_left = staged_by(lane, along_k.x);
    let of_right = staged_by(lane, along_k.y);
    var blocks = array<mat4x4f, 4>();
    // The loads of one turn are under way while the terms of the turn before are multiplied.
    for (var k = start; k < end + DEPTH; k += DEPTH) {
        var next_left = vec4f();
        var next_right = vec4f();
        if k + of_left.y < end {
            next_left = left_quad(which, of_left.x / 16u * 48u + of_left.x, k + of_left.y);
        }
        if k + of_right.y < end {
            next_right = right_quad(which, of_right.x / 16u * 48u + of_right.x, k + of_right.y);
        }
        if k > start {
            for (var at = 0u; at < DEPTH * PITCH; at += PITCH) {
                let a = left_tile[at + lane / 16u];
                let b = right_tile[at + lane % 16u];
                blocks[0] = plus_outer(blocks[0], a, b);
                if SIDE == 2u {
                    let far_a = left_tile[at + lane / 16u + 16u];
                    let far_b = right_tile[at + lane % 16u + 16u];
                    blocks[1] = plus_outer(blocks[1], a, far_b);
                    blocks[2] = plus_outer(blocks[2], far_a, b);
                    blocks[3] = plus_outer(blocks[3], far_a, far_b);
                }
            }
        }
        workgroupBarrier();
        left_tile[of_left.y * PITCH + of_left.x] = next_left;
        right_tile[of_right.y * PITCH + of_right.x] = next_right;
        workgroupBarrier();
    }
    return blocks;
}
