//! How much memory and disk a node may use.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use bytesize::ByteSize;
use clap::Args;
use recipe_host::resources::{Resources, Shortage, free_bytes, memory_bytes};
use recipe_replica::Limits;

use crate::config::{Config, Durability, SeatConfig};
use crate::directory::{ClusterDirectory, DATA};

/// Less is a forgotten unit.
const LEAST: ByteSize = ByteSize::mib(1);

#[derive(Args)]
pub struct Room {
    /// The memory that it may use, such as 8GiB [default: its share of the machine or container]
    #[arg(long, env = "RECIPE_MEMORY", value_name = "SIZE", value_parser = parse_size)]
    memory: Option<ByteSize>,
    /// Refuse writes with OOM once keys and values take this much [default: up to a third of the memory
    /// and a quarter of the disk]
    #[arg(long, env = "RECIPE_MAX_STORE", value_name = "SIZE", value_parser = parse_size)]
    max_store: Option<ByteSize>,
}

fn parse_size(text: &str) -> Result<ByteSize, String> {
    let size = text.parse().ok().filter(|&size| size >= LEAST);
    size.ok_or_else(|| "give a size of at least 1MiB with its unit, such as 512MiB or 8GB".into())
}

impl Room {
    /// `arena` is the directory of the values' file, if they are in one.
    pub fn limits(
        &self,
        config: &Config,
        seat: &SeatConfig,
        directory: &ClusterDirectory,
        arena: Option<&Path>,
    ) -> Result<Limits> {
        let is_local = |seat: &SeatConfig| seat.host.loopback_address().is_some();
        let is_beside = |it: &&SeatConfig| it.host == seat.host || is_local(it) && is_local(seat);
        let data_of = |seat: &SeatConfig| directory.node(seat.id).join(DATA);
        let neighbours: Vec<_> = config.seats.iter().filter(is_beside).map(data_of).collect();
        let data = data_of(seat);
        let keeps_data = config.durability == Durability::Disk;
        let is_shared = keeps_data && arena.is_some_and(|arena| device(arena) == device(&data));
        let share =
            |path| Share::of(path, &neighbours, path == data, if is_shared { 2 } else { 1 });
        let (disk, values) = (share(&data)?, arena.map(share).transpose()?);
        let resources = Resources {
            memory_bytes: self
                .memory
                .map_or_else(|| memory_bytes(neighbours.len() as u64), |it| it.as_u64()),
            disk_bytes: disk.bytes().filter(|_| keeps_data),
            arena_bytes: values.as_ref().map(|share| share.bytes().unwrap_or(u64::MAX)),
            seats: config.seats.len() as u64,
            max_store_bytes: self.max_store.map(|size| size.as_u64()),
        };
        resources.tune_allocator();
        resources.limits().map_err(|shortage| match shortage {
            Shortage::Memory(needed) => anyhow!(
                "a seat of {} needs {} of memory, and this one has {}; give it that much, \
                 with --memory if it shares the machine",
                config.seats.len(),
                at_least(needed),
                ByteSize(resources.memory_bytes)
            ),
            // A file system that holds both has to suit both.
            Shortage::Disk { data, arena } if is_shared => disk.refusal(data.max(arena)),
            Shortage::Disk { data, arena } => match values {
                Some(values) if values.bytes().is_some_and(|it| it < arena) => {
                    values.refusal(arena)
                }
                _ => disk.refusal(data),
            },
        })
    }
}

/// In a form that can be given as an option.
fn at_least(bytes: u64) -> String {
    format!("{}MiB", bytes.div_ceil(1 << 20))
}

fn device(path: &Path) -> Option<u64> {
    Some(path.metadata().ok()?.dev())
}

/// One of the equal parts into which the seats on a host divide a file system.
struct Share<'a> {
    path: &'a Path,
    /// What is free, and what their data takes already. `None` if there is no limit.
    total_bytes: Option<u64>,
    parts: u64,
}

impl<'a> Share<'a> {
    /// `neighbours` are the data directories of the seats on this host, each of which has `uses` for it.
    fn of(path: &'a Path, neighbours: &[PathBuf], is_data: bool, uses: u64) -> Result<Self> {
        let free = free_bytes(path)
            .with_context(|| format!("cannot learn the size of {}", path.display()))?;
        let is_here = |data: &&PathBuf| device(data) == device(path);
        // One whose directory cannot be seen from here may well be on it too.
        let has_own = |data: &&PathBuf| is_data && device(data).is_some() && !is_here(data);
        let seats = neighbours.len() - neighbours.iter().filter(has_own).count();
        let files = neighbours.iter().filter(is_here).flat_map(fs::read_dir).flatten().flatten();
        let taken: u64 = files.flat_map(|file| file.metadata()).map(|it| it.blocks() * 512).sum();
        Ok(Share {
            path,
            total_bytes: free.map(|free| free.saturating_add(taken)),
            parts: seats as u64 * uses,
        })
    }

    fn bytes(&self) -> Option<u64> {
        Some(self.total_bytes? / self.parts)
    }

    fn refusal(&self, needed_bytes: u64) -> anyhow::Error {
        anyhow!(
            "{} needs {} on its file system, and has {}; make room there, or move it to a larger one",
            self.path.display(),
            at_least(needed_bytes * self.parts),
            ByteSize(self.total_bytes.unwrap_or(0))
        )
    }
}
