//! The limits that suit a machine's memory and disk.

use std::fs;
use std::io;
use std::path::Path;

use recipe_replica::{Capacity, Limits};
use rustix::process::{Resource, getrlimit};

/// With less, the longest reply would not fit beside the other clients'.
const LEAST_CLIENT_MEMORY_BYTES: u64 = 256 << 20;

/// What one replica has to itself.
#[derive(Clone, Copy, Debug)]
pub struct Resources {
    /// Its memory.
    pub memory_bytes: u64,
    /// The disk of its data directory, if it keeps data there.
    pub disk_bytes: Option<u64>,
    /// The file system that holds its values, if they are not in its memory.
    pub arena_bytes: Option<u64>,
}

impl Resources {
    /// The store gets a third of the memory, since a checkpoint or a transfer can hold it twice. It
    /// gets a quarter of the disk, which holds it up to three and a half times.
    pub fn limits(self) -> Limits {
        let index_bytes = self.memory_bytes / 3;
        let store_bytes = (self.arena_bytes.map_or(index_bytes, |bytes| bytes / 3))
            .min(self.disk_bytes.map_or(u64::MAX, |bytes| bytes / 4));
        let client_bytes = (self.memory_bytes / 8).max(LEAST_CLIENT_MEMORY_BYTES);
        Limits {
            client_memory_bytes: usize::try_from(client_bytes).unwrap_or(usize::MAX),
            capacity: Capacity { store_bytes, index_bytes },
            ..Limits::default()
        }
    }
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

/// The size of the file system that holds `path`.
pub fn file_system_bytes(path: &Path) -> io::Result<u64> {
    let system = rustix::fs::statvfs(path)?;
    Ok(system.f_blocks.saturating_mul(system.f_frsize))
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

    #[test]
    fn the_scarcer_of_memory_and_disk_bounds_the_store() {
        for (disk_bytes, arena_bytes, store_bytes) in
            [(None, None, 100), (Some(200), None, 50), (Some(8000), Some(3000), 1000)]
        {
            let limits = Resources { memory_bytes: 300, disk_bytes, arena_bytes }.limits();
            assert_eq!(limits.capacity, Capacity { store_bytes, index_bytes: 100 });
        }
    }
}
