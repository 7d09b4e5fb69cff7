//! Whole directories.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// The contents of every file under a directory, by relative path.
pub type Snapshot = BTreeMap<PathBuf, Vec<u8>>;

pub fn snapshot(directory: &Path) -> Snapshot {
    let mut files = Snapshot::new();
    for entry in fs::read_dir(directory).unwrap() {
        let entry = entry.unwrap();
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            let inner = snapshot(&entry.path()).into_iter();
            files.extend(inner.map(|(path, bytes)| (name.join(path), bytes)));
        } else if !name.to_string_lossy().starts_with(".tmp") {
            // A running process may be about to rename such a file.
            files.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    files
}

/// Makes `directory` hold these files and no others.
pub fn restore(directory: &Path, files: &Snapshot) {
    if directory.exists() {
        fs::remove_dir_all(directory).unwrap();
    }
    for (name, bytes) in files {
        let path = directory.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
}

/// Replaces text that must be there.
#[track_caller]
pub fn edit(path: &Path, old: &str, new: &str) {
    let text = fs::read_to_string(path).unwrap();
    assert!(text.contains(old), "{old:?} is not in {text}");
    fs::write(path, text.replace(old, new)).unwrap();
}

/// Flips one bit of a file.
pub fn flip(path: &Path, offset: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[offset] ^= 1;
    fs::write(path, bytes).unwrap();
}
