//! How much memory and disk a node may use.

use std::path::Path;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use clap::Args;
use recipe_host::resources::{Resources, file_system_bytes, memory_bytes};
use recipe_replica::Limits;

use crate::config::{Config, Durability, SeatConfig};

/// Less is a forgotten unit.
const LEAST: ByteSize = ByteSize::mib(1);

#[derive(Args)]
pub struct Room {
    /// The memory that it may use, such as 8GiB [default: its share of the machine or container]
    #[arg(long, env = "RECIPE_MEMORY", value_name = "SIZE", value_parser = parse_size)]
    memory: Option<ByteSize>,
    /// Refuse writes with OOM once keys and values take this much [default: a third of the memory, or
    /// a quarter of the disk if that is less]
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
        data: &Path,
        arena: Option<&Path>,
    ) -> Result<Limits> {
        let is_local = |seat: &SeatConfig| seat.host.loopback_address().is_some();
        let is_beside = |it: &&SeatConfig| it.host == seat.host || is_local(it) && is_local(seat);
        let replicas = config.seats.iter().filter(is_beside).count() as u64;
        let users = replicas * if arena == Some(data) { 2 } else { 1 };
        let share = |path: &Path| {
            let bytes = file_system_bytes(path)
                .with_context(|| format!("cannot learn the size of {}", path.display()))?;
            // A file system without a limit, such as ramfs, gives 0.
            Ok::<_, anyhow::Error>(Some(bytes / users).filter(|&bytes| bytes > 0))
        };
        let resources = Resources {
            memory_bytes: self.memory.map_or_else(|| memory_bytes(replicas), |it| it.as_u64()),
            disk_bytes: share(data)?.filter(|_| config.durability == Durability::Disk),
            arena_bytes: arena.map(share).transpose()?.flatten(),
        };
        let mut limits = resources.limits();
        if let Some(size) = self.max_store {
            limits.capacity.store_bytes = size.as_u64();
        }
        Ok(limits)
    }
}
