// One pass of a stable merge sort of each line of `len` values: it merges each `fan` sorted runs of `run` values.
// Each value finds its own place, which is how many of the others come before it.

fn key(line: u32, i: u32) -> u32 { return order_of(values(line, i)) ^ flipped; }
fn index_key(line: u32, i: u32) -> u32 { return values(line, i); }

// Where the value came from. In the first pass that is where it is.
fn positions(line: u32, i: u32) -> u32 { return i; }

fn merge(element: u32) {
    let line = element / len;
    let i = element % len;
    let own = key(line, i);
    let own_run = i / run;
    let first_run = own_run / fan * fan;
    var place = first_run * run + i % run;
    for (var other = first_run; other < min(first_run + fan, (len + run - 1u) / run); other++) {
        var low = other * run;
        var high = select(min(low + run, len), low, other == own_run);
        while low < high {
            let middle = (low + high) / 2u;
            let theirs = key(line, middle);
            if theirs < own || (theirs == own && other < own_run) {
                low = middle + 1u;
            } else {
                high = middle;
            }
        }
        place += low - other * run;
    }
    set_merged_values(line, place, values(line, i));
    if place < wanted {
        set_merged_positions(line, place, positions(line, i));
    }
}

// The position of the greatest alone takes only a fold.
fn best_term(line: u32, i: u32) -> vec4f { return candidate(values(line, i), i); }
fn finish_best(line: u32) { set_best(line, position_of(first)); }
