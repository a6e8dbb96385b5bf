//! The gradient of a batch whose rows lie on several ranks.

mod buckets;
mod step;
