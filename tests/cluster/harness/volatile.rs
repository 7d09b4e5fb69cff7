//! A disk in memory that loses, in a power cut, all that was not synced.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use recipe_host::{Access, Volume, VolumeFile};
use recipe_replica::{FileKind, FileName};
use rustix::io::Errno;

/// What is wrong with a disk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Defect {
    Full,
    FailsSyncs,
    /// As if the host left out the syncs of files that it opens as this kind.
    SkipsSyncsOf(FileKind),
    /// As if the host left out the syncs of the directory.
    SkipsSyncsOfNames,
}

#[derive(Clone, Default)]
pub struct VolatileDisk(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    is_off: bool,
    defect: Option<Defect>,
    names: BTreeMap<FileName, Inode>,
    synced_names: BTreeMap<FileName, Inode>,
}

type Inode = Arc<Mutex<Contents>>;

#[derive(Default)]
struct Contents {
    cached: Vec<u8>,
    synced: Vec<u8>,
    dirty: Vec<Range<usize>>,
}

struct OpenFile {
    disk: VolatileDisk,
    kind: FileKind,
    inode: Inode,
}

impl VolatileDisk {
    pub fn set_defect(&self, defect: Option<Defect>) {
        self.0.lock().unwrap().defect = defect;
    }

    /// Fails every operation from now on, and returns the disk as it is when power returns.
    pub fn cut_power(&self) -> VolatileDisk {
        let mut state = self.0.lock().unwrap();
        state.is_off = true;
        let survivor = |(&name, inode): (_, &Inode)| {
            let synced = inode.lock().unwrap().synced.clone();
            let contents = Contents { cached: synced.clone(), synced, dirty: Vec::new() };
            (name, Arc::new(Mutex::new(contents)))
        };
        let names: BTreeMap<_, _> = state.synced_names.iter().map(survivor).collect();
        let state = State { synced_names: names.clone(), names, ..State::default() };
        VolatileDisk(Arc::new(Mutex::new(state)))
    }

    fn powered(&self) -> io::Result<MutexGuard<'_, State>> {
        Some(self.0.lock().unwrap()).filter(|state| !state.is_off).ok_or(Errno::NODEV.into())
    }
}

impl Volume for VolatileDisk {
    fn path(&self) -> &Path {
        Path::new("volatile")
    }

    fn list(&self) -> io::Result<Vec<FileName>> {
        Ok(self.powered()?.names.keys().copied().collect())
    }

    fn open(&self, file: FileName, access: Access) -> io::Result<Box<dyn VolumeFile>> {
        let names = &mut self.powered()?.names;
        let inode = match (names.get(&file), access) {
            (Some(_), Access::Create) => return Err(Errno::EXIST.into()),
            (None, Access::Create) => names.entry(file).or_default().clone(),
            (inode, _) => inode.ok_or(Errno::NOENT)?.clone(),
        };
        Ok(Box::new(OpenFile { disk: self.clone(), kind: file.kind, inode }))
    }

    fn rename(&self, from: FileName, to: FileName) -> io::Result<()> {
        let names = &mut self.powered()?.names;
        let inode = names.remove(&from).ok_or(Errno::NOENT)?;
        names.insert(to, inode);
        Ok(())
    }

    /// The worst case is that a removal lasts at once, ahead of the names that made it safe.
    fn remove(&self, file: FileName) -> io::Result<()> {
        let mut state = self.powered()?;
        state.synced_names.remove(&file);
        state.names.remove(&file).map(drop).ok_or(Errno::NOENT.into())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.powered()?;
        if state.defect != Some(Defect::SkipsSyncsOfNames) {
            state.synced_names = state.names.clone();
        }
        Ok(())
    }
}

impl VolumeFile for OpenFile {
    fn read(&mut self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let cached = &self.inode.lock().unwrap().cached;
        let rest = cached.get(offset as usize..).unwrap_or_default();
        Ok(rest[..length.min(rest.len())].to_vec())
    }

    fn write(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        if self.disk.powered()?.defect == Some(Defect::Full) {
            return Err(Errno::NOSPC.into());
        }
        let Contents { cached, dirty, .. } = &mut *self.inode.lock().unwrap();
        let range = offset as usize..offset as usize + bytes.len();
        cached.resize(cached.len().max(range.end), 0);
        cached[range.clone()].copy_from_slice(bytes);
        dirty.push(range);
        Ok(())
    }

    fn length(&self) -> io::Result<u64> {
        Ok(self.inode.lock().unwrap().cached.len() as u64)
    }

    fn sync(&mut self) -> io::Result<()> {
        // Held to the end, so that a sync is wholly before a power cut or wholly after it.
        let state = self.disk.powered()?;
        match state.defect {
            Some(Defect::FailsSyncs) => return Err(Errno::IO.into()),
            Some(Defect::SkipsSyncsOf(kind)) if kind == self.kind => return Ok(()),
            _ => {}
        }
        let Contents { cached, synced, dirty } = &mut *self.inode.lock().unwrap();
        synced.resize(cached.len(), 0);
        dirty.drain(..).for_each(|range| synced[range.clone()].copy_from_slice(&cached[range]));
        Ok(())
    }
}
