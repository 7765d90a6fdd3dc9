//! The directory of counters files. A node locks its file while it lives, so one that can be locked is stale.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;

/// The environment variable that names another directory.
pub const DIRECTORY_VARIABLE: &str = "VCAST_COUNTERS_DIR";
const EXTENSION: &str = "vcast-counters";

/// A directory of counters files.
#[derive(Clone, Debug)]
pub struct Directory(PathBuf);

impl Directory {
    /// This user's. The default is in memory, and the same for a service as for a shell.
    pub fn own() -> io::Result<Self> {
        let named = std::env::var_os(DIRECTORY_VARIABLE).filter(|path| !path.is_empty());
        let path = std::path::absolute(named.unwrap_or_else(|| format!("/dev/shm/vcast-{}", outer_uid()).into()))?;
        match DirBuilder::new().mode(0o700).create(&path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => fs::symlink_metadata(&path),
        }
        .and_then(|found| match found.is_dir() && found.uid() == geteuid().as_raw() && found.mode() & 0o022 == 0 {
            true => Ok(()),
            false => Err(io::Error::other("it is not a directory that only this user can change")),
        })
        .map_err(|error| {
            io::Error::other(format!("cannot use {path:?} for counters: {error}; name another in {DIRECTORY_VARIABLE}"))
        })?;
        Ok(Self(path))
    }

    /// Another user's, as root or a container's host may read.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The files of running nodes, in the order of their names. Removes those of dead ones.
    pub fn live(&self) -> io::Result<impl Iterator<Item = (PathBuf, File)> + use<>> {
        let entries =
            fs::read_dir(&self.0)?.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
        let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
        paths.retain(|path| path.extension() == Some(EXTENSION.as_ref()));
        paths.sort();
        Ok(paths.into_iter().filter_map(|path| {
            let file = options().open(&path).ok()?;
            match file.try_lock_shared() {
                Ok(()) => fs::remove_file(&path).ok().and(None),
                Err(TryLockError::WouldBlock) => Some((path, file)),
                Err(TryLockError::Error(_)) => None,
            }
        }))
    }

    /// Makes and locks a node's file.
    pub(crate) fn create(&self) -> io::Result<(PathBuf, File)> {
        self.live()?.for_each(drop);
        for _ in 0..8 {
            // Containers that share the directory can have the same pids.
            let unique = getrandom::u32().map_err(|error| io::Error::other(error.to_string()))?;
            let path = self.0.join(format!("{}-{unique:08x}.{EXTENSION}", std::process::id()));
            let file = options().create_new(true).open(&path)?;
            // Until it is locked, another process may take it for stale.
            if file.try_lock().is_ok() && file.metadata()?.nlink() > 0 {
                return Ok((path, file));
            }
        }
        Err(io::Error::other(format!("files in {:?} cannot be locked", self.0)))
    }
}

/// The user's id outside its user namespace. Inside, many users are 0, and they may share `/dev/shm`.
pub(crate) fn outer_uid() -> u64 {
    let (inner, map) = (geteuid().as_raw().into(), fs::read_to_string("/proc/self/uid_map").unwrap_or_default());
    let numbers: Vec<u64> = map.split_whitespace().filter_map(|number| number.parse().ok()).collect();
    let range = numbers.as_chunks().0.iter().find(|&&[first, _, count]| (first..first + count).contains(&inner));
    range.map_or(inner, |[first, outer, _]| outer + (inner - first))
}

fn options() -> OpenOptions {
    File::options().read(true).write(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).clone()
}
