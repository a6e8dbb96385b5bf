//! The group of processes that a launcher has started.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::meeting::{self, Topic};
use super::shard::Shard;
use super::transport::{self, Post};
use crate::memory::Buffer;

/// The variables in which Open MPI, MPICH and its kin, and Slurm tell a process how many there are.
const LAUNCHERS: [&str; 4] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"];

/// The processes, or *ranks*, that `mpirun` or `srun` has started to train one model. Without a launcher there is one.
///
/// ```
/// # use wengert::prelude::*;
/// # let (x, y) = (Array2::<f32>::ones((10, 2)), Array2::<f32>::ones((10, 1)));
/// let (world, mut params) = (World::join()?, Params::new(0));
/// let (model, mut adam) = (Linear::new(&mut params, "model", 2, 1), Adam::new(1e-2));
/// params.share(&world)?;
/// for batch in Batches::new(10, 4).shard(&world).epoch(0) {
///     adam.step(&mut params, |tape| model.forward(tape.constant(batch.of(&x))).mse(batch.of(&y)))?;
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Every rank must make the same steps and the same calls of [`sum`](Self::sum) and [`once`](Self::once), in the same
/// order and on the thread that joined. If one does not, or panics, the whole job ends. A rank leaves the world when
/// this, its clones and the stores that it shares have been dropped.
#[derive(Clone, Debug)]
pub struct World(Arc<Member>);

#[derive(Debug)]
struct Member {
    rank: usize,
    size: usize,
    /// What [`World::set_rows`] has said.
    given: Mutex<Option<Shard>>,
}

/// What a store that is shared holds.
pub struct Sharing {
    pub world: World,
    /// The letters that carry gradients, each way, which the next step reuses.
    pub letters: Mutex<[Vec<Buffer>; 2]>,
}

impl Clone for Sharing {
    fn clone(&self) -> Self {
        Self { world: self.world.clone(), letters: Mutex::default() }
    }
}

/// Why ranks cannot work together.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WorldError {
    /// A launcher has started several ranks, and the library was built without its feature `mpi`.
    FeatureOff,
    /// MPI has been started before in this process, and cannot be again.
    AlreadyUsed,
    /// The launcher has started more ranks than MPI knows of, so the two do not belong together.
    OtherLauncher,
    /// A rank's store differs from that of rank 0.
    OtherModel {
        /// The first such rank.
        rank: usize,
        /// The first difference, as that rank has it.
        found: String,
        /// What rank 0 has in its place.
        expected: String,
    },
}

impl World {
    /// Joins the other ranks. Those that share cores divide them, unless the number of threads has been set.
    ///
    /// # Errors
    /// If several were launched and the feature `mpi` is off, or MPI cannot be started.
    pub fn join() -> Result<Self, WorldError> {
        static JOINED: Mutex<Weak<Member>> = Mutex::new(Weak::new());
        let mut joined = JOINED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(member) = joined.upgrade() {
            return Ok(Self(member));
        }
        let launched = LAUNCHERS.iter().find_map(|name| std::env::var(name).ok()?.parse::<usize>().ok());
        let [rank, size] = if launched.is_some_and(|size| size > 1) { start()? } else { [0, 1] };
        let member = Arc::new(Member { rank, size, given: Mutex::new(None) });
        *joined = Arc::downgrade(&member);
        if size < launched.unwrap_or(1) { Err(WorldError::OtherLauncher) } else { Ok(Self(member)) }
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.0.rank
    }

    /// How many ranks there are.
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// The sums over the ranks of some numbers, such as a count of right answers. Every rank gets the same bits.
    #[track_caller]
    pub fn sum<const N: usize>(&self, numbers: [f64; N]) -> [f64; N] {
        let sums = self.add_up(Topic::Sum, 0, &numbers, false);
        std::array::from_fn(|i| sums[i])
    }

    /// Runs `work` on rank 0 alone, to print or to save. The others wait for it, and get `None`.
    #[track_caller]
    pub fn once<R>(&self, work: impl FnOnce() -> R) -> Option<R> {
        let result = (self.rank() == 0).then(work);
        self.meet(Topic::Once, 0, &[], false);
        result
    }

    /// Says how many rows this rank has in the steps that follow, if they do not come from
    /// [sharded `Batches`](crate::nn::Batches::shard). Each rank's loss counts in proportion to its rows.
    pub fn set_rows(&self, rows: usize) {
        *self.0.given.lock().unwrap_or_else(PoisonError::into_inner) = Some(Shard::new(rows));
    }

    /// Everyone's words, by rank.
    #[track_caller]
    pub(crate) fn meet(&self, topic: Topic, subject: u64, words: &[u64], is_idle: bool) -> Vec<Vec<u64>> {
        if self.size() == 1 { vec![words.to_vec()] } else { meeting::meet(topic, subject, words, is_idle) }
    }

    /// Everyone's text, by rank.
    #[track_caller]
    pub(crate) fn tell(&self, topic: Topic, text: &str, is_idle: bool) -> Vec<String> {
        let all = self.meet(topic, 0, &Vec::from_iter(text.chars().map(u64::from)), is_idle);
        all.into_iter()
            .map(|words| words.into_iter().filter_map(|word| char::from_u32(word as u32)).collect())
            .collect()
    }

    /// The sums of everyone's numbers, added in the order of the ranks.
    #[track_caller]
    pub(crate) fn add_up(&self, topic: Topic, subject: u64, numbers: &[f64], is_idle: bool) -> Vec<f64> {
        let words = Vec::from_iter(numbers.iter().map(|number| number.to_bits()));
        let all = self.meet(topic, meeting::digest((subject, words.len())), &words, is_idle);
        let terms = |i: usize| all.iter().filter_map(move |words| words.get(i).copied().map(f64::from_bits));
        (0..words.len()).map(|i| terms(i).sum()).collect()
    }

    pub(crate) fn broadcast(&self, words: &mut [u64]) {
        transport::with(|transport| transport.broadcast(words));
    }

    /// As [`Transport::mail`](transport::Transport::mail).
    pub(crate) fn mail(&self, outgoing: &mut [Buffer], incoming: &mut [Buffer], work: &mut dyn FnMut(Post<'_>)) {
        transport::with(|transport| transport.mail(outgoing, incoming, work));
    }

    /// Runs work that the others wait for, so that the job ends if it panics.
    #[track_caller]
    pub(crate) fn awaited<R>(&self, work: impl FnOnce() -> R) -> R {
        transport::with(|_| work())
    }
}

fn start() -> Result<[usize; 2], WorldError> {
    #[cfg(feature = "mpi")]
    return super::mpi::start().ok_or(WorldError::AlreadyUsed);
    #[cfg(not(feature = "mpi"))]
    Err(WorldError::FeatureOff)
}

impl Drop for Member {
    fn drop(&mut self) {
        // If others are still at work, they now know, and end the job.
        if transport::is_installed() && transport::with(|_| !std::thread::panicking() && meeting::leave(self.rank)) {
            transport::close();
        }
    }
}

impl fmt::Display for WorldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FeatureOff => write!(f, "several ranks were launched: turn on wengert's feature `mpi`"),
            Self::AlreadyUsed => write!(f, "MPI has been started before: join once, and keep the `World`"),
            Self::OtherLauncher => {
                write!(f, "MPI does not see the other ranks: use its own `mpirun`, or `srun --mpi=pmix`")
            }
            Self::OtherModel { rank, found, expected } => {
                write!(f, "the models differ: rank {rank} has {found}, where rank 0 has {expected}")
            }
        }
    }
}

impl std::error::Error for WorldError {}
