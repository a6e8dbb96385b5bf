// The entry of every shader. A dispatch runs several jobs, each a kernel with its arguments and a range of workgroups.
// The arguments start with (jobs, workgroups, 0, 0), and then have (first workgroup, kernel, first quad, 0) for each job.

// Zero, which the compiler does not know. It cannot fold or reassociate what has been through it.
var<private> hidden_zero: u32;

@compute @workgroup_size(256)
fn dispatch(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) grid: vec3u,
    @builtin(local_invocation_index) lane: u32,
) {
    let header = arguments[0];
    let group = id.y * grid.x + id.x;
    hidden_zero = header.z;
    var low = 1u;
    var count = header.x;
    while count > 1u {
        let half = count / 2u;
        low += select(0u, half, arguments[low + half].x <= group);
        count -= half;
    }
    let job = arguments[low];
    if group < header.y {
        enter(job.y, job.z, group - job.x, lane);
    }
}
