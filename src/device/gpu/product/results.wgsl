// What becomes of each element of a product: a bias and an activation, and then `finish(i, value)`, which stores it or
// is the epilogue of a chain.

alias Number = f32;
fn as_number(z: vec2f) -> Number { return z.x; }

fn bias(matrix: u32, row: u32, column: u32) -> vec2f { return vec2f(); }
fn activate(value: Number) -> Number { return value; }
fn result_position(matrix: u32, row: u32, column: u32) -> u32 { return (matrix * rows + row) * columns + column; }

fn emit(matrix: u32, row: u32, column: u32, sum: vec2f) {
    finish(result_position(matrix, row, column), activate(as_number(sum + bias(matrix, row, column))));
}
