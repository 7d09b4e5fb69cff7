//! Whose files are whose, when root works in another user's directory.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use rustix::fs::{Mode, OFlags, open};
use rustix::process::geteuid;

/// Gives a new file the user and the group of `model`, such as its directory or the file that it
/// replaces. Otherwise what root writes would be closed to the service that the directory is for.
pub fn own_like(file: &File, model: &fs::Metadata) -> io::Result<()> {
    // Only root may give a file away, and a service's filter of system calls may kill another that tries.
    if !geteuid().is_root() {
        return Ok(());
    }
    let own = file.metadata()?;
    if (own.uid(), own.gid()) != (model.uid(), model.gid()) {
        // Where the file system has no owners, or root has no capabilities, it stays root's.
        let _ = fchown(file, Some(model.uid()), Some(model.gid()));
    }
    Ok(())
}

/// The same for a directory that was just made. It follows no link: the user who owns its parent
/// could have put one in its place, to be given whatever that leads to.
pub fn own_directory_like(path: &Path, model: &fs::Metadata) -> io::Result<()> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    own_like(&open(path, flags, Mode::empty())?.into(), model)
}

/// Makes a denied permission name the file that is in the way, which is `path` or a directory above
/// it, and that file's owner. Any other error stays as it is.
pub fn explain_denial(path: &Path, error: io::Error) -> io::Error {
    // An error without a number has been explained already.
    if error.kind() != ErrorKind::PermissionDenied || error.raw_os_error().is_none() {
        return error;
    }
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let Some((obstacle, found)) = path.ancestors().find_map(|it| Some((it, it.metadata().ok()?)))
    else {
        return error;
    };
    let message = format!(
        "permission denied, as {} belongs to {} with mode {:03o} and this command runs as {}",
        obstacle.display(),
        name_user(found.uid()),
        found.mode() & 0o777,
        name_user(geteuid().as_raw()),
    );
    io::Error::new(ErrorKind::PermissionDenied, message)
}

/// Reads the file itself, since a static binary cannot load the system's name services.
fn name_user(uid: u32) -> String {
    let users = fs::read_to_string("/etc/passwd").unwrap_or_default();
    let name = users.lines().find_map(|line| {
        let mut fields = line.split(':');
        let (name, number) = (fields.next()?, fields.nth(1)?);
        (number.parse() == Ok(uid)).then_some(name)
    });
    name.map_or_else(|| format!("uid {uid}"), |name| format!("{name} (uid {uid})"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_in_a_new_directorys_place_is_not_followed() {
        let place = tempfile::tempdir().unwrap();
        let (link, model) = (place.path().join("link"), place.path().metadata().unwrap());
        std::os::unix::fs::symlink(place.path(), &link).unwrap();
        assert!(own_directory_like(place.path(), &model).is_ok());
        assert!(own_directory_like(&link, &model).is_err());
    }
}
