//! How the programs write their plots and graphs.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

/// Gives `path` the whole text or, after an error such as a full disk, leaves it as it was.
pub fn write_whole(path: &Path, text: &str) -> io::Result<()> {
    let old = fs::metadata(path).ok();
    // A pipe or a stream, such as `/dev/stdout`, cannot be replaced.
    if old.as_ref().is_some_and(|old| !old.is_file()) || path.starts_with("/dev/fd") || path == Path::new("/dev/stdout")
    {
        return fs::write(path, text);
    }
    if old.as_ref().is_some_and(|old| old.permissions().readonly()) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    // Through a link, it is the file linked to that is written, even if it does not exist yet.
    let path = if old.is_some() { fs::canonicalize(path)? } else { std::path::absolute(path)? };
    let path = fs::read_link(&path).map_or(path.clone(), |linked| path.with_file_name(linked));
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let mut new = tempfile::Builder::new().prefix(".wengert-").make_in(folder, |name| File::create_new(name))?;
    if let Some(old) = old {
        // Some file systems have no permissions to set.
        _ = new.as_file().set_permissions(old.permissions());
    }
    new.as_file_mut().write_all(text.as_bytes())?;
    new.as_file().sync_all()?;
    new.persist(&path).map(drop).map_err(|error| error.error)
}

/// Text as XML character data, which cannot hold control characters even in escaped form.
pub fn xml_text(text: &str) -> String {
    let text = text.replace(|c: char| c.is_control() || c == '\u{fffe}' || c == '\u{ffff}', " ");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
