// A batch of products by tiles, each over one of `splits` runs of `split_len` terms.
//
// A complex product is a real one with twice the terms and twice the columns, in which a quad holds two complex columns.

const PARTS = 1u + u32(COMPLEX);
const TILE_ROWS = 64u * SIDE;
const TILE_COLUMNS = 64u * SIDE / PARTS;

var<private> own_matrix: u32;
var<private> own_split: u32;
var<private> first_row: u32;
var<private> first_column: u32;

fn left_part(row: u32, k: u32) -> f32 {
    var z = vec2f();
    if row < rows {
        z = left_factor(own_matrix, row, k / PARTS);
    }
    return select(z.x, z.y, k % PARTS == 1u);
}

fn right_parts(column: u32, k: u32) -> vec2f {
    var z = vec2f();
    if column < columns {
        z = right_factor(own_matrix, k / PARTS, column);
    }
    return select(z, vec2f(-z.y, z.x), k % PARTS == 1u);
}

fn left_quad(which: u32, at: u32, k: u32) -> vec4f {
    let row = first_row + at;
    return vec4f(left_part(row, k), left_part(row + 16u, k), left_part(row + 32u, k), left_part(row + 48u, k));
}

fn right_quad(which: u32, at: u32, k: u32) -> vec4f {
    let column = first_column + at / 64u * 64u / PARTS + at % 16u;
    let near = vec4f(right_parts(column, k), right_parts(column + 16u, k));
    if COMPLEX {
        return near;
    }
    return vec4f(near.xz, right_parts(column + 32u, k).x, right_parts(column + 48u, k).x);
}

// A hole is staged as 0, which makes NaN of an infinite factor. So a NaN is summed again, over the terms that exist.
fn without_holes(row: u32, column: u32, start: u32, end: u32) -> vec2f {
    var sum = vec2f();
    for (var k = start; k < end && !is_nan(sum.x); k++) {
        sum += product_term(own_matrix, row, k, column);
    }
    return sum;
}

// The `emit` of the first of two launches.
fn keep_split(matrix: u32, row: u32, column: u32, sum: vec2f) {
    set_split_sums(own_split, (matrix * rows + row) * columns + column, sum);
}

fn main(group: u32, lane: u32) {
    let across = (columns + TILE_COLUMNS - 1u) / TILE_COLUMNS;
    let down = (rows + TILE_ROWS - 1u) / TILE_ROWS;
    first_column = group % across * TILE_COLUMNS;
    first_row = group / across % down * TILE_ROWS;
    own_split = group / across / down % splits;
    own_matrix = group / across / down / splits;
    let start = own_split * split_len;
    let end = min(start + split_len, terms);
    let blocks = tile_product(0u, start * PARTS, end * PARTS, vec2u(left_along_k, right_along_k) != vec2u(), lane);

    // A loop, so that the shader has one copy of the epilogue. It takes the sums from the front as they move up.
    var waiting = blocks;
    for (var n = 0u; n < 16u * SIDE * SIDE; n += PARTS) {
        let row = first_row + n / 32u * 64u + n / 4u % 4u * 16u + lane / 16u;
        let column = first_column + (n / 16u % 2u * 64u + n % 4u * 16u) / PARTS + lane % 16u;
        let front = waiting[0];
        var sum = vec2f(front[0].x, select(0.0, front[0].y, COMPLEX));
        waiting[0][0] = select(front[0].yzwx, front[0].zwxy, COMPLEX);
        if (n + PARTS) % 4u == 0u {
            waiting[0] = mat4x4f(front[1], front[2], front[3], front[3]);
        }
        if SIDE == 2u && (n + PARTS) % 16u == 0u {
            waiting = array(waiting[1], waiting[2], waiting[3], waiting[3]);
        }
        if row < rows && column < columns {
            if HOLES && is_nan(sum.x) {
                sum = without_holes(row, column, start, end);
            }
            emit(own_matrix, row, column, sum);
        }
    }
}
