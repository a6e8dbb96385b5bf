// Products of `rows` by `terms` and `terms` by `columns`.
//
// A kernel defines `left(matrix, row, k)` and `right(matrix, k, column)`, and `emit(matrix, row, column, sum)`, which is
// called once for each element. All are on `vec2f`.

// Whether some terms are to be left out. One factor of such a term is 0.
fn is_hole(matrix: u32, row: u32, k: u32, column: u32) -> bool { return false; }

fn left_factor(matrix: u32, row: u32, k: u32) -> vec2f { return left(matrix, row, k) * vec2f(1.0, left_sign); }
fn right_factor(matrix: u32, k: u32, column: u32) -> vec2f { return right(matrix, k, column) * vec2f(1.0, right_sign); }

fn product_term(matrix: u32, row: u32, k: u32, column: u32) -> vec2f {
    let product = times(left_factor(matrix, row, k), right_factor(matrix, k, column));
    return select(product, vec2f(), is_hole(matrix, row, k, column));
}

// The hooks of a fold with a line for each element. It takes a thin product, or adds up the splits of a tiled one.

var<private> element: vec3u;

fn begin_line(line: u32) { element = vec3u(line / columns / rows, line / columns % rows, line % columns); }
fn first_term(line: u32, k: u32) -> vec4f { return vec4f(product_term(element.x, element.y, k, element.z), 0.0, 0.0); }
fn split_term(line: u32, split: u32) -> vec4f { return vec4f(split_sums(split, line), 0.0, 0.0); }
fn finish_line(line: u32) { emit(element.x, element.y, element.z, first.xy); }
