//! What a host controls: network, disk, clock and memory.

mod clock;
mod disk;
mod memory;
mod network;
mod platform;

pub use self::clock::ClockRate;
pub(crate) use self::clock::{ClientDate, HostClock, SOME_DAY_IN_2027};
pub use self::disk::Disk;
pub(crate) use self::memory::HostMemory;
pub(crate) use self::network::{Endpoint, Network, Packet};
pub use self::network::{Frame, Lane, Weather};
pub use self::platform::Build;
pub(crate) use self::platform::{SimulatedPlatform, TrueTime};
