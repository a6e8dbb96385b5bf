//! The ops behind the layers of networks.

pub mod attention;
pub mod channel_norm;
pub mod channels_last;
pub mod dropout;
pub mod layer_norm;
pub mod pool;
pub mod recurrent;
