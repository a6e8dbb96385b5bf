//! Starts jobs, each with a time limit.

use std::ffi::OsStr;
use std::process::Command;

use wengert::World;

/// What `timeout` exits with.
const TIMED_OUT: i32 = 124;

#[derive(Clone, Copy)]
pub enum Network {
    SharedMemory,
    Loopback,
}

pub fn mpirun(ranks: usize, network: Network, program: impl AsRef<OsStr>) -> Command {
    let layers = match network {
        Network::SharedMemory => "--mca btl self,vader",
        Network::Loopback => "--mca btl self,tcp --mca btl_tcp_if_include lo",
    };
    let options = "--allow-run-as-root --oversubscribe --bind-to none --mca oob_tcp_if_include lo --mca pml ob1 \
                   --mca osc ^ucx --mca mpi_yield_when_idle 1";
    let mut command = Command::new("timeout");
    command.args(["120", "mpirun", "-n", &ranks.to_string()]).args(options.split(' ')).args(layers.split(' '));
    command.arg(program).env_remove("WENGERT_THREADS");
    command
}

pub struct Ended {
    pub is_success: bool,
    pub out: String,
    pub errors: String,
}

#[track_caller]
pub fn run(command: &mut Command) -> Ended {
    let output = command.output().unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.code() != Some(TIMED_OUT), "the job hung\n{out}{errors}");
    Ended { is_success: output.status.success(), out, errors }
}

/// In a rank, does the work. Otherwise gives the command that runs the calling test as a job.
pub fn job(work: impl FnOnce(&World)) -> Option<impl Fn(usize, Network) -> Command> {
    if std::env::var_os("OMPI_COMM_WORLD_SIZE").is_some() {
        work(&World::join().unwrap());
        return None;
    }
    let test = std::thread::current().name().unwrap().to_owned();
    Some(move |ranks, network| {
        let mut command = mpirun(ranks, network, std::env::current_exe().unwrap());
        command.args(["--exact", &test, "--nocapture"]);
        command
    })
}

/// Has every rank of these jobs pass the calling test.
#[track_caller]
pub fn passes_on(jobs: &[(usize, Network)], work: impl FnOnce(&World)) {
    let Some(command) = job(work) else { return };
    for &(ranks, network) in jobs {
        let Ended { is_success, out, errors } = run(&mut command(ranks, network));
        assert!(is_success && out.matches("1 passed").count() == ranks, "on {ranks} ranks\n{out}{errors}");
    }
}

/// Expects a job of three ranks to fail, and to say this.
#[track_caller]
pub fn fails_with(message: &str, work: impl FnOnce(&World)) {
    let Some(command) = job(work) else { return };
    for network in [Network::SharedMemory, Network::Loopback] {
        let Ended { is_success, out, errors } = run(&mut command(3, network));
        assert!(!is_success && errors.contains(message), "{out}{errors}");
    }
}
