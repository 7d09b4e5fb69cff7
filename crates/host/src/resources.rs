//! The limits that suit a machine's memory and disk.

use std::fs;
use std::io;
use std::path::Path;

use recipe_replica::{Capacity, Limits};
use rustix::process::{Resource, getrlimit};

const MIB: u64 = 1 << 20;
/// No limit that is derived here may keep the longest command from getting through.
const COMMAND_BYTES: u64 = 17 * MIB;
/// A store with less room than one value of the longest kind is of no use.
const LEAST_STORE_BYTES: u64 = 16 * MIB;
/// A long command or reply then stays under the half at which clients begin to give way.
const LEAST_CLIENT_BYTES: u64 = 48 * MIB;
const USUAL_CLIENT_BYTES: u64 = 256 * MIB;
/// A member can then be two long commands behind, and stay in the view.
const LEAST_LOG_BYTES: u64 = 36 * MIB;
const LEAST_JOURNAL_BYTES: u64 = 4 * MIB;
/// Measured with the least limits: the program, the clients, the log, and the copies of a long command
/// on its way to the disk and the store.
const LEAST_OWN_BYTES: u64 = 148 * MIB;
/// Each peer can have a long command arriving, and another in the log. The first fits in the above.
const PEER_BYTES: u64 = 44 * MIB;
/// The store is held twice, and one long value can land beyond its room.
const LEAST_HELD_BYTES: u64 = 4 * LEAST_STORE_BYTES;
/// Commands that are under way have half as much again as the clients' budget, and so has TLS.
const CLIENT_COST: u64 = 2;
const PLENTY_BYTES: u64 = 4096 * MIB;
const BUDGET_PER_CONNECTION: u64 = 24 << 10;
const BUDGET_PER_HANDSHAKE: u64 = 128 << 10;

/// What one replica has to itself.
#[derive(Clone, Copy, Debug)]
pub struct Resources {
    /// Its memory.
    pub memory_bytes: u64,
    /// The disk of its data directory, if it keeps data there.
    pub disk_bytes: Option<u64>,
    /// The file system that holds its values, if they are not in its memory.
    pub arena_bytes: Option<u64>,
    /// How many seats its cluster has.
    pub seats: u64,
    /// The room for keys and values, if its operator has chosen that, and so answers for it.
    pub max_store_bytes: Option<u64>,
}

/// What a replica needs, where it has less.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    /// So many bytes of memory.
    Memory(u64),
    /// So many bytes of file systems, of which one is too small.
    Disk {
        /// For the data directory.
        data: u64,
        /// For the values' file, if there is one.
        arena: u64,
    },
}

impl Resources {
    /// The limits under which the whole process stays within these.
    ///
    /// The store comes first, with up to a third of the memory, since a checkpoint or a transfer can
    /// hold it twice. What it leaves takes the other limits from their least towards the usual ones.
    pub fn limits(self) -> Result<Limits, Shortage> {
        let usual = Limits::default();
        let least_bytes = LEAST_OWN_BYTES + self.seats.saturating_sub(2) * PEER_BYTES;
        let divisible_bytes = self.memory_bytes.saturating_sub(least_bytes);
        if divisible_bytes < LEAST_HELD_BYTES {
            return Err(Shortage::Memory(least_bytes + LEAST_HELD_BYTES));
        }
        let index_bytes = (self.memory_bytes / 3).min(divisible_bytes / 2);
        let journal_bytes = (self.disk_bytes.unwrap_or(u64::MAX) / 32)
            .clamp(LEAST_JOURNAL_BYTES, usual.journal_bytes);
        let store_bytes = match self.max_store_bytes {
            Some(chosen) => chosen,
            None if self.arena_bytes.is_some() => self.room_on_disk(journal_bytes)?,
            None => self.room_on_disk(journal_bytes)?.min(index_bytes),
        };

        let held_bytes = 2 * store_bytes.min(index_bytes);
        let usual_client_bytes = (self.memory_bytes / 8).max(USUAL_CLIENT_BYTES);
        let wanted_bytes = CLIENT_COST * (usual_client_bytes - LEAST_CLIENT_BYTES)
            + (usual.catch_up_log_bytes as u64 - LEAST_LOG_BYTES)
            + self.seats * (usual.log_bytes as u64 - LEAST_LOG_BYTES) / 4;
        let granted_bytes = wanted_bytes.min(divisible_bytes - held_bytes);
        let scale = |least: u64, usual: u64| {
            least
                + (u128::from(usual - least) * u128::from(granted_bytes) / u128::from(wanted_bytes))
                    as u64
        };
        let own_client_bytes = scale(LEAST_CLIENT_BYTES, usual_client_bytes);
        // Clients borrow what the store has not filled yet, but none of what one long value can fill.
        let lent_bytes = held_bytes.saturating_sub(LEAST_HELD_BYTES) / CLIENT_COST;
        let client_bytes = usual_client_bytes.min(own_client_bytes + lent_bytes);
        // A checkpoint holds the entries that are not committed, too.
        let log_on_disk = (self.disk_bytes.unwrap_or(u64::MAX) / 16).max(LEAST_LOG_BYTES);
        let catch_up_log_bytes = size(scale(LEAST_LOG_BYTES, usual.catch_up_log_bytes as u64));
        Ok(Limits {
            capacity: Capacity { store_bytes, index_bytes },
            client_memory_bytes: size(client_bytes),
            lent_memory_bytes: size(client_bytes - own_client_bytes),
            output_bytes: usual.output_bytes.min(size(client_bytes / 4)),
            connections: usual.connections.min(size(client_bytes / BUDGET_PER_CONNECTION)),
            handshakes: usual.handshakes.min(size(client_bytes / BUDGET_PER_HANDSHAKE)),
            log_bytes: size(scale(LEAST_LOG_BYTES, usual.log_bytes as u64).min(log_on_disk)),
            catch_up_log_bytes,
            journal_bytes,
            ..usual
        })
    }

    /// Makes this process frugal with freed memory, unless it has plenty.
    pub fn tune_allocator(self) {
        if self.memory_bytes < PLENTY_BYTES {
            crate::allocator::return_large_blocks();
        } else {
            crate::allocator::keep_large_blocks();
        }
    }

    /// The room for keys and values that its file systems allow.
    fn room_on_disk(self, journal_bytes: u64) -> Result<u64, Shortage> {
        // Each seat can land a long command in a store that is just short of full.
        let beyond_room = self.seats * COMMAND_BYTES;
        // A disk holds the data three and a half times, beside a segment that is being replaced and a
        // spare of twice that length. Each of two checkpoints can also hold what is beyond the room
        // and an entry that is not committed, and each of two segments can end in a long entry.
        let beside_data = 2 * beyond_room + 4 * COMMAND_BYTES;
        let for_data = |disk: u64| {
            (disk.saturating_sub(beside_data + 3 * journal_bytes) / 7 * 2).min(disk / 4)
        };
        // Scattered values can take 2.25 times the room and 64 MiB, in a file that grows by 64 MiB.
        let beside_values = beyond_room + 128 * MIB;
        let for_values = |arena: u64| (arena.saturating_sub(beside_values) / 9 * 4).min(arena / 3);

        let rooms = [self.disk_bytes.map(for_data), self.arena_bytes.map(for_values)];
        let room = rooms.into_iter().flatten().min().unwrap_or(u64::MAX);
        if room >= LEAST_STORE_BYTES {
            return Ok(room);
        }
        // The journals take 3 of every 32 bytes.
        let data = (beside_data + LEAST_STORE_BYTES * 7 / 2).div_ceil(29) * 32 + MIB;
        let arena = self.arena_bytes.map_or(0, |_| beside_values + LEAST_STORE_BYTES * 9 / 4);
        Err(Shortage::Disk { data, arena })
    }
}

fn size(bytes: u64) -> usize {
    usize::try_from(bytes).unwrap_or(usize::MAX)
}

/// How much a transport may hold unsent for each peer, under these limits.
pub fn unsent_bytes(limits: &Limits) -> usize {
    limits.log_bytes / 4
}

/// The memory of one of `replicas` that share this machine and its control group, within the limits
/// on this process.
pub fn memory_bytes(replicas: u64) -> u64 {
    let machine = rustix::system::sysinfo();
    let machine = u64::from(machine.mem_unit).saturating_mul(machine.totalram as _);
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let shared = group_limit(&groups, Path::new("/sys/fs/cgroup")).unwrap_or(machine).min(machine);
    let own = [Resource::As, Resource::Data].into_iter().filter_map(|it| getrlimit(it).current);
    own.fold(shared / replicas.max(1), u64::min)
}

/// What is free to any user on the file system that holds `path`. `None` for one without a limit, such
/// as ramfs.
pub fn free_bytes(path: &Path) -> io::Result<Option<u64>> {
    let system = rustix::fs::statvfs(path)?;
    Ok((system.f_blocks > 0).then(|| system.f_bavail.saturating_mul(system.f_frsize)))
}

/// The lowest limit on memory among these control groups and those above them.
fn group_limit(groups: &str, root: &Path) -> Option<u64> {
    let files =
        groups.lines().filter_map(|line| match line.split_once(':')?.1.split_once(":/")? {
            ("", group) => Some((root.to_owned(), group, "memory.max")),
            ("memory", group) => Some((root.join("memory"), group, "memory.limit_in_bytes")),
            _ => None,
        });
    let files = files.flat_map(|(root, group, name)| {
        Path::new(group).ancestors().map(move |group| root.join(group).join(name))
    });
    files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_on_any_enclosing_group_counts() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("system.slice/recipe.service/memory.max", "max\n"),
            ("system.slice/memory.max", "4096\n"),
            ("memory/memory.limit_in_bytes", "8192\n"),
        ] {
            let file = root.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, text).unwrap();
        }
        for (groups, limit) in [
            ("0::/system.slice/recipe.service\n", Some(4096)),
            ("5:cpu:/system.slice\n4:memory:/docker/1f\n", Some(8192)),
            ("0::/\n", None),
        ] {
            assert_eq!(group_limit(groups, root.path()), limit, "{groups}");
        }
    }

    const GIB: u64 = 1 << 30;
    const PLENTY: Resources = Resources {
        memory_bytes: 6 * GIB,
        disk_bytes: Some(100 * GIB),
        arena_bytes: None,
        seats: 5,
        max_store_bytes: None,
    };

    #[test]
    fn the_scarcer_of_memory_and_disk_bounds_the_store() {
        for (disk_bytes, arena_bytes, store_bytes) in [
            (None, None, 2 * GIB),
            (Some(6 * GIB), None, 3 * GIB / 2),
            (Some(80 * GIB), Some(30 * GIB), 10 * GIB),
        ] {
            let limits = Resources { disk_bytes, arena_bytes, ..PLENTY }.limits().unwrap();
            assert_eq!(limits.capacity, Capacity { store_bytes, index_bytes: 2 * GIB });
        }
    }

    #[test]
    fn a_machine_with_plenty_gets_the_usual_limits() {
        let limits = PLENTY.limits().unwrap();
        let usual = Limits {
            capacity: limits.capacity,
            client_memory_bytes: 768 << 20,
            ..Limits::default()
        };
        assert_eq!(format!("{limits:?}"), format!("{usual:?}"));
    }

    #[test]
    fn a_small_disk_is_refused_or_holds_its_room_beside_the_journals() {
        let on = |disk| Resources { disk_bytes: Some(disk * MIB), seats: 3, ..PLENTY }.limits();
        assert!(matches!(on(200), Err(Shortage::Disk { .. })));
        for disk in [256, 512, 1024, 4096] {
            let Limits { capacity, journal_bytes, .. } = on(disk).unwrap();
            assert!(
                capacity.store_bytes * 7 / 2 + 3 * journal_bytes + 4 * COMMAND_BYTES < disk * MIB
            );
        }
    }

    #[test]
    fn the_size_that_a_refusal_names_is_enough() {
        for seats in [1, 3, 7, 15] {
            let small = Resources {
                memory_bytes: MIB,
                disk_bytes: Some(MIB),
                arena_bytes: Some(MIB),
                seats,
                ..PLENTY
            };
            let Err(Shortage::Memory(memory_bytes)) = small.limits() else { panic!("not refused") };
            let small = Resources { memory_bytes, ..small };
            let Err(Shortage::Disk { data, arena }) = small.limits() else { panic!("not refused") };
            let enough = Resources { disk_bytes: Some(data), arena_bytes: Some(arena), ..small };
            assert_eq!(enough.limits().unwrap().capacity.store_bytes, LEAST_STORE_BYTES);
        }
    }
}
