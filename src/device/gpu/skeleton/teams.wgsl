// There are `lines` lines of `line_len` elements, each cut into `slices` of `slice_len`. A team of `team` lanes, which lie
// `spacing` apart, takes one slice. All the teams of a workgroup have the same slice, so their loops keep step.

var<private> own_lane: u32;
var<private> own_line: u32;
var<private> own_slice: u32;
// A lane's place in its team.
var<private> member: u32;
// A team past the last line repeats that one, and stores nothing.
var<private> has_line: bool;
var<private> slice_start: u32;
var<private> slice_end: u32;

fn join_team(group: u32, lane: u32) {
    let line = group / slices * (LANES / team) + select(lane % spacing, lane / team, spacing == 1u);
    own_lane = lane;
    own_line = min(line, lines - 1u);
    own_slice = group % slices;
    member = lane / spacing % team;
    has_line = line < lines;
    slice_start = own_slice * slice_len;
    slice_end = min(slice_start + slice_len, line_len);
}
