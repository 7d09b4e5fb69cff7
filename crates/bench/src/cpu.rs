//! The CPU time that processes have used, from `/proc`.

use std::{fs, process};

/// `utime` and `stime` are the fields from this one on, counting after the program's name.
const FIRST_TIME_FIELD: usize = 11;

/// The processes whose time a benchmark accounts for, besides its own.
#[derive(Default)]
pub(crate) struct Processes {
    pub(crate) servers: Vec<u32>,
    /// Those that act as a client on the generator's behalf.
    pub(crate) drivers: Vec<u32>,
}

impl Processes {
    /// The microseconds of the servers and of the generator, where they are known.
    pub(crate) fn used_us(&self) -> [Option<f64>; 2] {
        let servers = self.servers.iter().copied().map(used_us).sum::<Option<f64>>();
        let generator = self.drivers.iter().copied().chain([process::id()]).map(used_us).sum();
        [servers.filter(|_| !self.servers.is_empty()), generator]
    }
}

fn used_us(process: u32) -> Option<f64> {
    let ticks = ticks(&fs::read_to_string(format!("/proc/{process}/stat")).ok()?)?;
    Some(ticks as f64 * 1e6 / rustix::param::clock_ticks_per_second() as f64)
}

fn ticks(stat: &str) -> Option<u64> {
    let (_name, fields) = stat.rsplit_once(')')?;
    let times = fields.split_whitespace().skip(FIRST_TIME_FIELD).take(2);
    times.map(|ticks| ticks.parse::<u64>().ok()).sum()
}

#[cfg(test)]
mod tests {
    #[test]
    fn user_and_system_time_add_up_whatever_the_program_is_called() {
        let stat = "7 (a b) c) S 1 7 7 0 -1 4194304 90 0 0 0 30 12 500 600 20 0 1";
        assert_eq!(super::ticks(stat), Some(42));
    }
}
