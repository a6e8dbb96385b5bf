//! Training on several ranks. Each test starts itself again under Open MPI's `mpirun`, in local processes.

#[path = "../support/example.rs"]
mod example;
mod failures;
mod launch;
mod programs;
#[path = "../training/support.rs"]
#[expect(dead_code, reason = "no fixture is read")]
mod support;
mod training;
