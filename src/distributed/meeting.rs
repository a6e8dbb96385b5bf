//! Ranks say what they have come for before they exchange anything, so one that is out of step is an error, not a hang.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use super::transport;

#[derive(Clone, Copy, PartialEq)]
pub enum Topic {
    Leave,
    Share,
    Sum,
    Once,
    StartOfStep,
    /// A sum that a layer needs. An idle rank attends these while it waits for the end of the step.
    WithinStep,
    EndOfStep,
}

const DOINGS: [&str; 7] = [
    "has ended",
    "shares a store",
    "calls `sum`",
    "calls `once`",
    "starts a step",
    "takes a batch's statistics",
    "ends a step",
];

/// A number that tells values apart, and is the same in every process of one program.
pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// What a rank says first.
#[derive(Clone, Copy)]
struct Greeting {
    rank: usize,
    topic: u64,
    subject: u64,
    words: usize,
    is_idle: bool,
}

fn greet(topic: Topic, subject: u64, words: usize, is_idle: bool) -> Vec<Greeting> {
    let all = transport::with(|transport| transport.gather(&[topic as u64, subject, words as u64, is_idle.into()]));
    let heard = |(rank, &[topic, subject, words, is_idle]): (usize, &[u64; 4])| Greeting {
        rank,
        topic,
        subject,
        words: words as usize,
        is_idle: is_idle == 1,
    };
    all.as_chunks().0.iter().enumerate().map(heard).collect()
}

/// Says that this rank has ended, and returns whether all have. If not, it has said so, and the job must fail.
pub fn leave(rank: usize) -> bool {
    let busy = greet(Topic::Leave, 0, 0, false).into_iter().find(|other| other.topic != Topic::Leave as u64);
    busy.inspect(|other| eprintln!("rank {rank} has ended while rank {} {}", other.rank, DOINGS[other.topic as usize]))
        .is_none()
}

/// Everyone's words, by rank. All must name the same topic and subject.
#[track_caller]
pub fn meet(topic: Topic, subject: u64, words: &[u64], is_idle: bool) -> Vec<Vec<u64>> {
    loop {
        let mut all = greet(topic, subject, words.len(), is_idle);
        let first = *all.iter().find(|other| !other.is_idle).unwrap_or(&all[0]);
        let is_within = first.topic == Topic::WithinStep as u64;
        all.iter_mut()
            .filter(|other| other.is_idle && is_within)
            .for_each(|idle| *idle = Greeting { words: 0, ..first });
        if let Some(&other) = all.iter().find(|other| (other.topic, other.subject) != (first.topic, first.subject)) {
            out_of_step(first, other);
        }
        let (most, mut padded) = (all.iter().map(|other| other.words).max().unwrap_or(0), words.to_vec());
        padded.resize(most, 0);
        let said = if most == 0 { padded } else { transport::with(|transport| transport.gather(&padded)) };
        if !(is_idle && is_within) {
            return all.iter().enumerate().map(|(rank, other)| said[rank * most..][..other.words].to_vec()).collect();
        }
    }
}

#[track_caller]
fn out_of_step(a: Greeting, b: Greeting) -> ! {
    let [doing, other_doing] = [a, b].map(|greeting| DOINGS[greeting.topic as usize]);
    if a.topic.min(b.topic) == Topic::Leave as u64 {
        // The one that has ended may have its reason still to print.
        std::thread::sleep(Duration::from_secs(1));
    }
    let cause = match a.topic == b.topic {
        false => "every rank must make the same calls in the same order",
        true if a.topic == Topic::StartOfStep as u64 => "they differ in their weights, or in which are frozen",
        true => "they are at different layers, or have different numbers of values",
    };
    let line = std::panic::Location::caller();
    transport::with(|_| panic!("rank {} {doing} and rank {} {other_doing}, here at {line}: {cause}", a.rank, b.rank))
}
