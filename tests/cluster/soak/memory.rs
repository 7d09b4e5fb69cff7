//! Watching the seats' resident memory.

use std::fmt;

use super::site::Site;
use crate::harness::SEATS;

/// A seat stores about 3 MiB here, and may keep 64 MiB of log, and queue as much for each peer.
const CEILING_MIB: f64 = 384.0;
/// What the allocator and the new keys may add from one quarter to the next.
const SLACK_MIB: f64 = 4.0;

#[derive(Default)]
pub struct Memory {
    peak_mib: f64,
    /// That of the process which is spared, after each recovery.
    resident_mib: Vec<f64>,
}

impl Memory {
    pub fn sample(&mut self, site: &Site, spared: Option<u16>) {
        let peaks = SEATS.map(|seat| site.node(seat).memory_mib("VmHWM"));
        self.peak_mib = peaks.into_iter().fold(self.peak_mib, f64::max);
        assert!(self.peak_mib < CEILING_MIB, "the seats have peaked at {peaks:.0?} MiB");
        self.resident_mib.extend(spared.map(|seat| site.node(seat).memory_mib("VmRSS")));
    }

    pub fn check(&self) {
        assert!(!self.keeps_growing(), "memory keeps growing: {:.0?} MiB", self.resident_mib);
    }

    /// The least of each quarter of the samples, since what a fault takes is given back.
    fn floors(&self) -> Option<[f64; 4]> {
        let count = self.resident_mib.len();
        let floor = |quarter: usize| {
            let samples = &self.resident_mib[quarter * count / 4..(quarter + 1) * count / 4];
            samples.iter().copied().fold(f64::INFINITY, f64::min)
        };
        (count >= 4).then(|| [0, 1, 2, 3].map(floor))
    }

    /// Buffers fill in the first quarter, and one step up is no trend.
    fn keeps_growing(&self) -> bool {
        self.floors()
            .is_some_and(|[_, second, third, last]| (third - second).min(last - third) > SLACK_MIB)
    }
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at most {:.0} MiB at a seat; ", self.peak_mib)?;
        match self.floors() {
            Some(floors) => write!(f, "the spared seat's floor by quarter is {floors:.0?} MiB"),
            None => write!(f, "too short to show a trend"),
        }
    }
}

#[test]
fn a_leak_is_told_from_filling_buffers_and_from_bursts() {
    let grows = |mib: fn(f64) -> f64| {
        let resident_mib = (0..100).map(|sample| mib(sample.into())).collect();
        Memory { resident_mib, ..Memory::default() }.keeps_growing()
    };
    assert!(grows(|time| 30.0 + time / 2.0));
    assert!(grows(|time| 30.0 + time / 2.0 + time % 5.0 * 20.0));
    assert!(!grows(|time| 30.0 + (4.0 * time).min(64.0)));
    assert!(!grows(|time| 30.0 + time % 5.0 * time));
}
