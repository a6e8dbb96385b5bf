//! Time and memory, by op and by line.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::ops::AddAssign;
use std::panic::Location;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::table::{share, size, sorted, write_ranking};
use crate::tape::Tensor;
use crate::tape::probe::{Event, listen};

type Line = &'static Location<'static>;

/// What some ops took in one direction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// How many times an op, or a pullback, ran.
    pub calls: u64,
    /// The time on the wall clock.
    pub time: Duration,
    /// Forward, the bytes of the values that the tape keeps; a view or a borrowed input has none. Backward, the bytes of
    /// the cotangents and temporaries that were started, although the sweep reuses their memory.
    pub bytes: u64,
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        *self = Self { calls: self.calls + other.calls, time: self.time + other.time, bytes: self.bytes + other.bytes };
    }
}

/// The cost of an op, of a line, or of an op on a line.
#[derive(Clone, Copy, Debug)]
pub struct ProfileRow<K> {
    /// What the row is about.
    pub key: K,
    /// The cost of the values.
    pub forward: Cost,
    /// The cost of the pullbacks, with all that they ran or recorded.
    pub backward: Cost,
}

/// What [`profile`] measured. It prints as two tables, by op and by line, the slowest first. A precision, as in
/// `{:.30}`, is the most rows that each shows; the default is 12.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// How long the closure ran. What the rows do not add up to passed outside ops, as in an optimizer's update.
    pub elapsed: Duration,
    /// How many times a value came back from a GPU: to be read, tested for being finite, or worked on by the CPU.
    pub downloads: u64,
    /// The bytes of those values.
    pub downloaded_bytes: u64,
    /// Forward, then backward.
    costs: HashMap<(&'static str, Line), [Cost; 2]>,
}

/// Runs `work`, and measures every op and pullback that it runs on this thread, on any tape.
///
/// Each op runs as it is called, unfused, so that it has a time of its own; [`plan`](super::plan) shows what runs
/// otherwise. A forward op is timed from the start of its kernel until its node is on the tape. Measuring reads the clock twice for
/// each op, so it overstates ops on a few numbers.
///
/// # Panics
/// On `wasm32-unknown-unknown`, which has no clock.
///
/// ```
/// use wengert::{inspect::profile, prelude::*};
///
/// let tape = Tape::new();
/// let x = tape.var(Array1::<f32>::zeros(1000));
/// let (_, measured) = profile(|| x.tanh().sum().backward());
/// let tanh = measured.by_op().into_iter().find(|row| row.key == "tanh").unwrap();
/// assert_eq!((tanh.forward.bytes, tanh.backward.calls), (4000, 1));
/// println!("{measured}");
/// ```
pub fn profile<R>(work: impl FnOnce() -> R) -> (R, Profile) {
    let meter = Rc::new(RefCell::new(Meter::default()));
    let (listener, start) = (Rc::clone(&meter), Instant::now());
    let result = listen(Rc::new(move |event| listener.borrow_mut().hear(event)), work);
    (result, Profile { elapsed: start.elapsed(), ..meter.take().profile })
}

#[derive(Default)]
struct Meter {
    profile: Profile,
    /// When the op or pullback in progress began, and what it has filled since.
    start: Option<Instant>,
    bytes: u64,
    /// How many sweeps are in progress. All that happens within a pullback is put down to it.
    sweeps: usize,
}

impl Meter {
    fn hear(&mut self, event: Event<'_>) {
        match (event, self.sweeps) {
            (Event::Filling(bytes), _) => {
                self.bytes += bytes as u64;
                self.start.get_or_insert_with(Instant::now);
            }
            (Event::Downloading(bytes), _) => {
                self.profile.downloads += 1;
                self.profile.downloaded_bytes += bytes as u64;
            }
            (Event::Recorded(y), 0) if y.node().result == 0 => self.charge(y, false),
            (Event::Pulled(y), 1) => {
                self.charge(y, true);
                self.start = Some(Instant::now());
            }
            (Event::SweepStarted, 0) => (self.sweeps, self.start, self.bytes) = (1, Some(Instant::now()), 0),
            (Event::SweepEnded, 0 | 1) => (self.sweeps, self.start, self.bytes) = (0, None, 0),
            (Event::SweepStarted, _) => self.sweeps += 1,
            (Event::SweepEnded, _) => self.sweeps -= 1,
            (Event::Recorded(_) | Event::Pulled(_), _) => {}
        }
    }

    fn charge(&mut self, y: Tensor<'_>, backward: bool) {
        let time = self.start.take().map_or(Duration::ZERO, |start| start.elapsed());
        let costs = self.profile.costs.entry((y.name(), y.node().site)).or_default();
        costs[usize::from(backward)] += Cost { calls: 1, time, bytes: std::mem::take(&mut self.bytes) };
    }
}

impl Profile {
    /// A row for each op, the slowest first.
    pub fn by_op(&self) -> Vec<ProfileRow<&'static str>> {
        self.by(|op, _| op)
    }

    /// A row for each line, as its file and number, the slowest first.
    pub fn by_line(&self) -> Vec<ProfileRow<(&'static str, u32)>> {
        self.by(|_, line| (line.file(), line.line()))
    }

    /// A row for each key that an op and its line are given, the slowest first.
    pub fn by<K: Ord + Hash + Clone>(&self, key: impl Fn(&'static str, Line) -> K) -> Vec<ProfileRow<K>> {
        let mut sums = HashMap::<K, [Cost; 2]>::new();
        for (&(op, line), costs) in &self.costs {
            sums.entry(key(op, line)).or_default().iter_mut().zip(costs).for_each(|(sum, &cost)| *sum += cost);
        }
        let rows = sums.into_iter().map(|(key, [forward, backward])| ProfileRow { key, forward, backward }).collect();
        sorted(rows, |a, b| b.time().cmp(&a.time()).then_with(|| a.key.cmp(&b.key)))
    }

    fn write_rows<K>(
        &self,
        f: &mut fmt::Formatter<'_>,
        heading: &str,
        rows: &[ProfileRow<K>],
        name: impl Fn(&K) -> String,
    ) -> fmt::Result {
        let cells = |row: &ProfileRow<K>| {
            let [time, back_time] = [row.forward, row.backward].map(|cost| format!("{:.1?}", cost.time));
            let [memory, back_memory] = [row.forward, row.backward].map(|cost| size(cost.bytes));
            let (share, calls) = (share(row.time(), self.elapsed), row.forward.calls.to_string());
            [share, calls, time, memory, back_time, back_memory, name(&row.key)]
        };
        write_ranking(f, ["share", "calls", "forward", "memory", "backward", "memory", heading], rows.iter().map(cells))
    }
}

impl<K> ProfileRow<K> {
    /// The time in both directions.
    pub fn time(&self) -> Duration {
        self.forward.time + self.backward.time
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [forward, backward] =
            [0, 1].map(|pass| self.costs.values().map(|costs| costs[pass].time).sum::<Duration>());
        let (all, outside) = (self.elapsed, self.elapsed.saturating_sub(forward + backward));
        writeln!(f, "{all:.1?}: {forward:.1?} forward, {backward:.1?} backward, {outside:.1?} outside ops")?;
        if self.downloads > 0 {
            writeln!(f, "trips to the host: {}, of {} in all", self.downloads, size(self.downloaded_bytes))?;
        }
        self.write_rows(f, "op", &self.by_op(), ToString::to_string)?;
        self.write_rows(f, "line", &self.by_line(), |(file, line)| format!("{file}:{line}"))
    }
}
