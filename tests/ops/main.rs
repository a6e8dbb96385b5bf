//! The tensor ops: the table of cases, and what differences cannot judge.

mod coverage;
mod edges;
mod judge;
mod kernels;
mod products;
mod programs;
mod pytorch;
mod sizes;
mod table;
