//! Sums gradients over the ranks, in a few flat buckets.
//!
//! Each rank owns one slice of each bucket. It gets that slice from the others, adds them to its own in the order of the
//! ranks, and sends the sum back. So every number is summed once, in one order, and all ranks end with the same bits.

use std::ops::Range;

use crate::device::cpu::View;
use crate::distributed::World;
use crate::memory::Buffer;
use crate::num::{DType, Float, with_float};
use crate::store::{Dense, Entry, Key, Params, PerParam, Role};

/// A bucket is full at this share of the model, unless it has so few bytes that a message would cost more than they do.
const SHARE: usize = 4;
const LEAST_BYTES: usize = 1 << 20;

/// The real numbers of some gradients, end to end.
pub struct Bucket {
    dtype: DType,
    /// Each with its number of them.
    members: Vec<(Key, usize)>,
    len: usize,
}

impl Bucket {
    /// Those of the trainable parameters, the last first, as a sweep tends to finish them.
    pub fn all_of(params: &Params) -> Vec<Self> {
        let trainable: Vec<_> = params.entries.values().filter(|entry| entry.role == Role::Trainable).collect();
        let real = |entry: &Entry| entry.value.dtype().compute().real();
        let total: usize = trainable.iter().map(|entry| entry.value.real_len() * real(entry).size()).sum();
        let mut buckets = Vec::<Self>::new();
        for entry in trainable.into_iter().rev() {
            let (dtype, len) = (real(entry), entry.value.real_len());
            let has_room = |bucket: &Self| bucket.len * dtype.size() < LEAST_BYTES.max(total / SHARE);
            match buckets.iter_mut().find(|bucket| bucket.dtype == dtype && has_room(bucket)) {
                Some(bucket) => {
                    bucket.members.push((entry.key, len));
                    bucket.len += len;
                }
                None => buckets.push(Self { dtype, members: vec![(entry.key, len)], len }),
            }
        }
        buckets
    }

    pub fn keys(&self) -> impl Iterator<Item = Key> {
        self.members.iter().map(|&(key, _)| key)
    }

    fn slice(&self, rank: usize, world: &World) -> Range<usize> {
        self.len * rank / world.size()..self.len * (rank + 1) / world.size()
    }

    /// The stretches of gradients that make up a rank's slice, each with its place in the gradient and in a letter.
    fn pieces(&self, rank: usize, world: &World) -> impl Iterator<Item = (Key, Range<usize>, Range<usize>)> {
        let (slice, mut end) = (self.slice(rank, world), 0);
        self.members.iter().filter_map(move |&(key, len)| {
            end += len;
            let (first, last) = ((end - len).max(slice.start), end.min(slice.end));
            (first < last).then(|| (key, first + len - end..last + len - end, first - slice.start..last - slice.start))
        })
    }

    /// Writes a rank's slice into a letter. `lend` shows each gradient that there is, and the others count as zeros.
    pub fn pack(&self, rank: usize, world: &World, letter: &mut Buffer, lend: Lend<'_>) {
        with_float!(self.dtype, T => for (key, own, place) in self.pieces(rank, world) {
            let (place, mut is_filled) = (&mut letter.slice_mut::<T>(place.end)[place], false);
            lend(key, &mut |gradient| {
                place.copy_from_slice(&gradient.slice()[own.clone()]);
                is_filled = true;
            });
            if !is_filled {
                place.fill(0.0);
            }
        });
    }

    /// Adds a letter to a rank's slice of the gradients that there are, or puts it in their place.
    fn unpack<T: Float>(&self, rank: usize, world: &World, letter: &Buffer, gradients: &mut PerParam, adds: bool) {
        for (key, own, place) in self.pieces(rank, world) {
            let Some(gradient) = gradients.get_mut(key) else { continue };
            let (own, sent) = (&mut gradient.slice_mut::<T>()[own], &letter.slice::<T>(place.end)[place]);
            match adds {
                true => own.iter_mut().zip(sent).for_each(|(own, &sent)| *own += sent),
                false => own.copy_from_slice(sent),
            }
        }
    }
}

/// Shows a function the gradient of a parameter, if there is one.
pub type Lend<'a> = &'a mut dyn FnMut(Key, &mut dyn FnMut(View<'_>));

pub fn lend_from(gradients: &PerParam) -> impl FnMut(Key, &mut dyn FnMut(View<'_>)) {
    |key, read| gradients.get(key).into_iter().for_each(|gradient: &Dense| read(gradient.view(&gradient.layout())))
}

/// Makes room for the others' slices of each bucket, and for their letters of this rank's.
pub fn prepare(buckets: &[Bucket], world: &World, [theirs, ours]: &mut [Vec<Buffer>; 2]) {
    for (letters, is_ours) in [(theirs, false), (ours, true)] {
        letters.resize_with(buckets.len() * world.size(), Buffer::default);
        for (number, letter) in
            letters.iter_mut().enumerate().filter(|(number, _)| number % world.size() != world.rank())
        {
            let (bucket, owner) =
                (&buckets[number / world.size()], if is_ours { world.rank() } else { number % world.size() });
            let bytes = (bucket.slice(owner, world).len() * bucket.dtype.size()).next_multiple_of(8);
            if letter.bytes() != bytes {
                *letter = Buffer::zeroed(bytes);
            }
        }
    }
}

/// Turns `gradients` into the sums, once the letters of this rank's slices have come.
pub fn sum(buckets: &[Bucket], world: &World, [theirs, ours]: &mut [Vec<Buffer>; 2], gradients: &mut PerParam) {
    let others = || (0..world.size()).filter(|&rank| rank != world.rank());
    for (bucket, letters) in buckets.iter().zip(ours.chunks(world.size())) {
        with_float!(bucket.dtype, T => for rank in others() {
            bucket.unpack::<T>(world.rank(), world, &letters[rank], gradients, true);
        });
    }
    world.mail(ours, theirs, &mut |post| {
        for (number, bucket) in buckets.iter().enumerate() {
            post(number, &mut |_, letter| bucket.pack(world.rank(), world, letter, &mut lend_from(gradients)));
        }
    });
    for (bucket, letters) in buckets.iter().zip(theirs.chunks(world.size())) {
        with_float!(bucket.dtype, T => for rank in others() {
            bucket.unpack::<T>(rank, world, &letters[rank], gradients, false);
        });
    }
}
