//! One store on several ranks.

use std::sync::Mutex;

use super::{Entry, Params};
use crate::distributed::{Sharing, Topic, World, WorldError};
use crate::num::Isa;

impl Params {
    /// Makes this store one with that of every other rank, once the model is built. All take the weights and the random
    /// state of rank 0. From then on a step, or [`Grads::accumulate`](super::Grads::accumulate), is that of all their rows.
    ///
    /// # Errors
    /// On every rank, if the stores differ in their tensors' names, shapes, types or roles, or lie on devices that
    /// would round an update differently. Then nothing changes.
    #[track_caller]
    pub fn share(&mut self, world: &World) -> Result<(), WorldError> {
        if !cfg!(feature = "mpi") || world.size() == 1 {
            return Ok(());
        }
        let descriptions = world.tell(Topic::Share, &self.description(), false);
        if let Some(rank) = descriptions.iter().position(|own| *own != descriptions[0]) {
            let [own, first] = [rank, 0].map(|rank| descriptions[rank].lines().chain(["no more tensors"]));
            let (found, expected) = own.zip(first).find(|(own, first)| own != first).expect("they differ");
            return Err(WorldError::OtherModel { rank, found: found.into(), expected: expected.into() });
        }
        let mut random = [self.seed, *self.streams.get_mut()];
        world.broadcast(&mut random);
        [self.seed, *self.streams.get_mut()] = random;
        for entry in self.entries.values_mut() {
            let mut words = Vec::from_iter(entry.value.parts().map(f64::to_bits));
            world.broadcast(&mut words);
            entry.value.set_parts(words.into_iter().map(f64::from_bits));
        }
        self.sharing = Some(Sharing { world: world.clone(), letters: Mutex::default() });
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn sharing(&self) -> Option<&Sharing> {
        if cfg!(feature = "mpi") { self.sharing.as_ref() } else { None }
    }

    /// A line for where it computes, and one for each tensor.
    fn description(&self) -> String {
        let fuses = if Isa::current().lanes::<f32>() == 1 { "without" } else { "with" };
        let describe = |Entry { name, role, value, .. }: &Entry| {
            format!("{name:?}, {role:?}, {} {:?}\n", value.dtype(), value.layout().shape)
        };
        format!("the device {}, {fuses} SIMD\n", self.device())
            + &String::from_iter(self.entries.values().map(describe))
    }
}
