//! Why a journal's directory cannot be used.

use std::io::{self, ErrorKind};

/// Why a journal's directory cannot be used. Each text names the directory, the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are described by their error's text")]
pub enum Error {
    /// Another member holds the directory.
    #[error("the journal in {directory} is in use by another member; stop that one, or give each its own directory")]
    Locked { directory: String },
    /// The directory holds something that is not a journal's.
    #[error("{directory} holds {file:?}, which is not part of a journal; give the journal a directory of its own")]
    Foreign { directory: String, file: String },
    /// The directory holds another group's journal.
    #[error(
        "{directory} holds the journal of the group {found:?}, not of {wanted:?}; give each group its own directory"
    )]
    OtherGroup { directory: String, found: String, wanted: String },
    /// A later release wrote the files.
    #[error(
        "the journal in {directory} has format version {version}, which is too new for this release; upgrade vcast"
    )]
    Newer { directory: String, version: u8 },
    /// The directory holds no journal.
    #[error("there is no journal in {directory}; name the directory that a member was given")]
    Missing { directory: String },
    /// The directory holds a backup.
    #[error("{directory} is a backup, on which no member may run; copy it with `vcast journal restore`")]
    Backup { directory: String },
    /// An offline reader has come to damage.
    #[error(
        "the journal in {directory} is damaged after entry {after}; `vcast journal verify` tells how far, and its \
         member repairs it from the others when it reads those entries"
    )]
    Unreadable { directory: String, after: u64 },
    /// An offline reader has been overtaken by the retention.
    #[error("the member deleted the entries after {after} from {directory} before they were read; start again")]
    Overtaken { directory: String, after: u64 },
    /// A copy would overwrite something.
    #[error("{directory} is not empty; name a new or an empty directory")]
    NotEmpty { directory: String },
    /// The directory may not be written, or read.
    #[error(
        "the journal in {directory} cannot be used: {cause}; check its owner, its permissions and how it is mounted"
    )]
    Denied { directory: String, cause: io::Error },
    /// There is no room for more.
    #[error("the disk of the journal in {directory} is full; nothing is lost: make room, and start again")]
    Full { directory: String },
    /// Files cannot be read, and no peer can repair them in place.
    #[error(
        "the journal in {directory} is damaged: {what}; if the other voters are sound, move the directory away and \
         start the member with an empty one, or else restore a backup"
    )]
    Damaged { directory: String, what: String },
    /// An entry was asked for that has been deleted.
    #[error("entry {index} is no longer retained in {directory}; start at entry {first} or later")]
    NotRetained { directory: String, index: u64, first: u64 },
    /// The store has stopped.
    #[error("the journal in {directory} is closed; its member has left the group or stopped")]
    Closed { directory: String },
    /// The store was asked for something that the protocol never asks.
    #[error("the journal in {directory} was asked to {what}; this is a bug in vcast: please report it")]
    Misused { directory: String, what: String },
    /// A read, a write or a sync failed.
    #[error(
        "the journal in {directory} cannot be read or written: {cause}; check the path and the disk, and start again"
    )]
    Io { directory: String, cause: io::Error },
}

impl Error {
    /// Names the cause of a failure in `directory`.
    pub fn from_io(directory: String, cause: io::Error) -> Self {
        let cause = match cause.downcast::<Self>() {
            Ok(error) => return error,
            Err(cause) => cause,
        };
        match cause.kind() {
            ErrorKind::WouldBlock => Self::Locked { directory },
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Self::Full { directory },
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => Self::Denied { directory, cause },
            _ => Self::Io { directory, cause },
        }
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match &error {
            Error::Full { .. } => ErrorKind::StorageFull,
            Error::Denied { cause, .. } | Error::Io { cause, .. } => cause.kind(),
            _ => ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}
