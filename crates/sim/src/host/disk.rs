//! A disk that loses what was not synced, and that its host can tamper with.

use std::collections::BTreeMap;

use recipe_replica::{DiskReply, DiskRequest, FileKind, FileName};

use crate::dice::Dice;

/// A power cut keeps or loses unsynced bytes in pieces of this size.
const SECTOR_BYTES: usize = 32;
/// How far a journal is filled with zeros ahead of its records.
const WRITTEN_AHEAD_BYTES: usize = 40;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct File {
    bytes: Vec<u8>,
    /// Files only grow, so what is durable is a prefix. `None` until the name itself is durable.
    synced: Option<usize>,
}

/// One data directory. A clone is a copy that can be put back later; the default is an empty disk.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Disk {
    files: BTreeMap<FileName, File>,
    /// Files whose removal is not durable yet.
    removed: Vec<(FileName, File)>,
    /// It reports syncs that it has not done.
    pub fakes_syncs: bool,
    /// Every write fails.
    pub is_full: bool,
}

impl Disk {
    pub(crate) fn holding(name: FileName, bytes: Vec<u8>) -> Self {
        Disk {
            files: [(name, File { synced: Some(bytes.len()), bytes })].into(),
            ..Disk::default()
        }
    }

    /// The files, in the order in which they were begun.
    pub fn files(&self) -> Vec<FileName> {
        self.files.keys().copied().collect()
    }

    /// A file's bytes, to read or to alter.
    pub fn file(&mut self, name: FileName) -> Option<&mut Vec<u8>> {
        self.files.get_mut(&name).map(|file| &mut file.bytes)
    }

    /// Removes a file.
    pub fn remove(&mut self, name: FileName) {
        self.files.remove(&name);
    }

    /// The size of all files.
    pub fn bytes(&self) -> usize {
        self.files.values().map(|file| file.bytes.len()).sum()
    }

    fn sync(&mut self, name: FileName, length: usize) {
        if let Some(file) = self.files.get_mut(&name).filter(|_| !self.fakes_syncs)
            && file.synced.replace(length).is_none()
        {
            self.removed.clear();
        }
    }

    /// The part of a request that survives the death of its process: a write reaches the cache.
    pub(crate) fn begin(&mut self, request: &DiskRequest) -> Result<(), String> {
        let DiskRequest::Write { file, offset, bytes } = request else { return Ok(()) };
        if self.is_full {
            return Err(format!("no space left for {file}"));
        } else if *offset == 0 && self.files.contains_key(file) {
            return Err(format!("{file} exists"));
        }
        let stored = &mut self.files.entry(*file).or_default().bytes;
        stored.resize(*offset as usize, 0);
        stored.extend_from_slice(bytes);
        if file.kind == FileKind::Journal {
            stored.extend([0; WRITTEN_AHEAD_BYTES]);
        }
        Ok(())
    }

    pub(crate) fn finish(&mut self, request: DiskRequest) -> Option<DiskReply> {
        let missing = |file| DiskReply::Failed(format!("{file} is missing"));
        Some(match request {
            DiskRequest::List => {
                self.files()
                    .into_iter()
                    .for_each(|name| self.sync(name, self.files[&name].bytes.len()));
                DiskReply::Listed(self.files())
            }
            DiskRequest::Read { file, offset, len } => {
                self.files.get(&file).map_or(missing(file), |stored| {
                    let rest = stored.bytes.get(offset as usize..).unwrap_or_default();
                    DiskReply::Read(rest[..len.min(rest.len())].to_vec())
                })
            }
            DiskRequest::Write { file, offset, bytes } => {
                if file.kind == FileKind::Journal {
                    self.sync(file, offset as usize + bytes.len());
                }
                DiskReply::Written(file)
            }
            DiskRequest::Publish { number } => {
                let [draft, checkpoint] =
                    [FileKind::Draft, FileKind::Checkpoint].map(|kind| FileName { number, kind });
                let Some(File { bytes, .. }) = self.files.remove(&draft) else {
                    return Some(missing(draft));
                };
                let length = bytes.len();
                self.files.insert(checkpoint, File { bytes, synced: None });
                self.sync(checkpoint, length);
                DiskReply::Published
            }
            DiskRequest::Remove { files } => {
                self.removed.extend(files.iter().filter_map(|name| self.files.remove_entry(name)));
                return None;
            }
        })
    }

    /// Returns whether any write was torn or lost. `loses_all` spares nothing that was not synced.
    pub(crate) fn lose_power(&mut self, loses_all: bool, dice: &mut Dice) -> bool {
        let before = self.files.clone();
        self.files.extend(self.removed.drain(..).filter(|_| dice.percent(50)));
        self.files.retain(|_, file| file.synced.is_some() || dice.percent(50));
        for file in self.files.values_mut() {
            let synced = file.synced.unwrap_or(0).min(file.bytes.len());
            match dice.below(4) {
                _ if loses_all => file.bytes.truncate(synced),
                0 => {}
                1 => file.bytes.truncate(synced + dice.below(file.bytes.len() - synced)),
                2 => file.bytes[synced..]
                    .chunks_mut(SECTOR_BYTES)
                    .filter(|_| dice.percent(50))
                    .for_each(|sector| sector.fill(0)),
                _ => file.bytes[synced..].fill(0),
            }
            file.synced = Some(file.bytes.len());
        }
        before
            .iter()
            .any(|(name, old)| self.files.get(name).is_none_or(|new| new.bytes != old.bytes))
    }

    pub(crate) fn flip(&mut self, dice: &mut Dice) {
        if let Some(file) = dice.choose(self.files.values_mut()) {
            dice.flip_a_bit(&mut file.bytes);
        }
    }

    pub(crate) fn truncate(&mut self, dice: &mut Dice) {
        match (dice.choose(self.files()), dice.percent(25)) {
            (Some(name), true) => self.remove(name),
            (Some(name), false) => self
                .file(name)
                .into_iter()
                .for_each(|bytes| bytes.truncate(dice.below(bytes.len()))),
            (None, _) => {}
        }
    }

    /// Puts in a file from `other`, under its own name or in place of one of ours.
    pub(crate) fn swap(&mut self, other: &Disk, dice: &mut Dice) {
        if let Some((&name, file)) = dice.choose(&other.files) {
            let name = dice.choose(self.files()).filter(|_| dice.percent(50)).unwrap_or(name);
            self.files.insert(name, file.clone());
        }
    }
}
