//! Disks whose syncs take as long as a test says, under real processes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use tempfile::TempDir;

use crate::harness::run;

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    // Another run of the tests may have it loaded, so it is built aside and then renamed.
    let place = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let aside = TempDir::new_in(place).unwrap();
    let (built, library) = (aside.path().join("built"), place.join("slow_sync.so"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/cluster/slow/slow_sync.rs");
    let mut rustc = Command::new("rustc");
    run(rustc.args(["--edition=2024", "--crate-type=cdylib", source, "-o"]).arg(&built)).succeeds();
    fs::rename(built, &library).unwrap();
    library
});

pub struct Disk {
    /// Holds the delay.
    setting: PathBuf,
}

impl Disk {
    /// `place` is a directory that lasts as long as the disk.
    pub fn new(place: &Path, sync_time: Duration) -> Self {
        let disk = Disk { setting: place.join("sync-ms") };
        disk.set_sync_time(sync_time);
        disk
    }

    /// Puts all the syncs of `command` on this disk.
    pub fn attach(&self, command: &mut Command) {
        // The loader splits its list at spaces, which the directory's path may have.
        let (directory, name) = (LIBRARY.parent().unwrap(), LIBRARY.file_name().unwrap());
        command.env("LD_LIBRARY_PATH", directory).env("LD_PRELOAD", name);
        command.env("SLOW_SYNC_FILE", &self.setting);
    }

    /// Also for the syncs that are under way.
    pub fn set_sync_time(&self, time: Duration) {
        let draft = self.setting.with_extension("new");
        fs::write(&draft, time.as_millis().to_string()).unwrap();
        fs::rename(draft, &self.setting).unwrap();
    }
}
