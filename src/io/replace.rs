//! Replacing a file in one step.

use std::fs::{self, File, Metadata};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process;

/// Fills a new file beside `path`, flushes it to the disk, and only then gives it that name.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let old = match fs::metadata(path) {
        Ok(old) if !old.is_file() => return Err(io::Error::other("it is not a regular file")),
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        old => old.ok(),
    };
    let path = behind_links(path)?;
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    // The keys of a hasher are random, but a forked process has its parent's.
    let name = folder.join(format!(".wengert-{:016x}", RandomState::new().hash_one(process::id())));
    let mut new = BufWriter::new(match &old {
        Some(old) => create_like(&name, old),
        None => File::create_new(&name),
    }?);
    let written = write(&mut new).and_then(|()| new.flush()).and_then(|()| new.get_ref().sync_all());
    drop(new);
    written.and_then(|()| fs::rename(&name, &path)).inspect_err(|_| _ = fs::remove_file(&name))?;
    // The new name is part of the folder. Not every folder can be flushed, and the file has been replaced either way.
    _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

/// Where a chain of links ends, whether or not a file is there.
fn behind_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..64 {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    Err(io::Error::other("it leads through too many links"))
}

/// A new file with the owner, group and permissions of `old`, as far as the user and the file system allow.
#[cfg(unix)]
fn create_like(path: &Path, old: &Metadata) -> io::Result<File> {
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
    // Even if its permissions cannot be set afterwards, it is then no more open than the old one.
    let file = File::options().write(true).create_new(true).mode(old.mode() & 0o777).open(path)?;
    _ = fchown(&file, None, Some(old.gid()));
    _ = file.set_permissions(old.permissions());
    _ = fchown(&file, Some(old.uid()), None);
    Ok(file)
}

#[cfg(not(unix))]
fn create_like(path: &Path, old: &Metadata) -> io::Result<File> {
    let file = File::create_new(path)?;
    _ = file.set_permissions(old.permissions());
    Ok(file)
}
