// The `whole` is [outer, bound, inner], and the `part` that `picks` pick from it is [outer, count, inner].
// Indices have been checked, but no kernel relies on that to stay in bounds.

fn gather(i: u32) { set_part(i, whole(i / inner / count, min(picks(i), bound - 1u), i % inner)); }

// A scatter has a line for each outer and inner position, along which a few parts are added in order by one lane.
fn add_to_whole(line: u32, index: u32, value: Part) { set_whole(line / inner, min(index, bound - 1u), line % inner, value); }

fn scatter_few(line: u32) {
    for (var i = 0u; i < few; i++) {
        add_to_whole(line, picks(line, i), part(line, i));
    }
}

// Many are sorted by their `picks`, and then a scan adds up each run of equal ones.
fn advance(line: u32, i: u32) -> Advance {
    let goes_on = i > 0u && picks(line, i) == picks(line, max(i, 1u) - 1u);
    return Advance(vec3f(f32(goes_on), 0.0, 0.0), part(line, positions(line, i)));
}

fn finish_run(line: u32, i: u32, so_far: Advance) {
    if i + 1u == count || picks(line, i) != picks(line, min(i + 1u, count - 1u)) {
        add_to_whole(line, picks(line, i), so_far.plus);
    }
}

// Zeroes all of each matrix but the diagonals from `lowest` to `highest`.
fn keep_band(i: u32) {
    let diagonal = i32(i % columns) - i32(i / columns % rows);
    let value = whole(i);
    set_part(i, select(Part(), value, diagonal >= bitcast<i32>(lowest) && diagonal <= bitcast<i32>(highest)));
}
