//! Reads the small text files that people edit: configuration and keys.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use zeroize::Zeroizing;

const MAX_LEN: usize = 64 * 1024;

/// The file's text, wiped when dropped. No error quotes it.
pub fn read(path: &Path) -> io::Result<Zeroizing<String>> {
    read_from(File::open(path)?)
}

/// The same, of a file that is open.
pub fn read_from(file: File) -> io::Result<Zeroizing<String>> {
    // Never grows, which would leave a copy of a key behind.
    let mut bytes = Zeroizing::new(Vec::with_capacity(MAX_LEN + 2));
    file.take(MAX_LEN as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_LEN {
        return Err(io::Error::other("it is over 64 KiB; check that it is the right file"));
    }
    match str::from_utf8(&bytes) {
        // ASCII saved as UTF-16 is valid UTF-8, with every other byte zero.
        Ok(text) if !text.contains('\0') => Ok(Zeroizing::new(text.to_owned())),
        _ => Err(io::Error::other("it is UTF-16, another encoding or binary; save it as UTF-8 text")),
    }
}

/// What to tell the user about a file that could not be read or written.
pub fn explain(error: &io::Error) -> String {
    let remedy = match error.kind() {
        io::ErrorKind::Other => "",
        io::ErrorKind::PermissionDenied => "; give this user access to it",
        io::ErrorKind::IsADirectory => "; name a file inside it",
        _ => "; check the path",
    };
    format!("{error}{remedy}")
}
