//! The tensor ops: the table of cases, and what differences cannot judge.

mod judge;
mod programs;
mod table;
