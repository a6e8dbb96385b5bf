//! The option `--device`.

use wengert::Device;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum DeviceName {
    Cpu,
    /// The best adapter, if the program was built with `--features gpu`
    Gpu,
}

impl DeviceName {
    /// A GPU's name goes to standard error. If there is none to be had, the program ends as it does for a bad option.
    pub fn open(self) -> Device {
        if self == Self::Cpu {
            return Device::cpu();
        }
        let gpu = Device::gpu().unwrap_or_else(|error| {
            eprintln!("error: {error}");
            std::process::exit(2)
        });
        eprintln!("device: {gpu}");
        gpu
    }
}
