//! The key with which one user's nodes seal their datagrams on loopback, unless they are given another.
//!
//! Its file is in `/dev/shm`, which a shell, cron and a systemd service all see alike, whatever their
//! environment. Every user can create files there, so a name proves nothing: a file counts only if this
//! user owns it and nobody else may open it, and a name that is taken is passed over.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::unistd::{Uid, geteuid};

use crate::stats::outer_uid;
use crate::{Config, KeyError, Keyring};
use vcast_transport::Interface;
use vcast_wire::key::secrets;
use vcast_wire::key::{self, Secret};
use vcast_wire::text_file;

const DIRECTORY: &str = "/dev/shm";
const PREFIX: &str = "vcast-key-";

/// Finds, makes and maintains a user's key file.
#[derive(Clone, Debug)]
pub struct UserKey {
    directory: PathBuf,
    owner: Uid,
}

impl UserKey {
    /// The key of the user that this process runs as.
    pub fn own() -> Self {
        Self { directory: DIRECTORY.into(), owner: geteuid() }
    }

    /// The same, if a node with `config` on `interface` is to use it.
    pub fn for_node(config: &Config, interface: &Interface) -> Option<Self> {
        (interface.loopback && config.key_file.is_none() && !config.insecure).then(Self::own)
    }

    /// Reads the key, if it has been made.
    pub fn find(&self) -> Result<Option<Keyring>, KeyError> {
        let Some((path, file)) = self.open().map_err(|error| self.unusable(error))? else {
            return Ok(None);
        };
        let keys = text_file::read_from(file).ok().and_then(|text| Keyring::parse(&text).ok());
        let damaged = || io::Error::other(format!("{path:?} holds no key, and has to be removed"));
        keys.map(Some).ok_or_else(|| self.unusable(damaged()))
    }

    /// Reads the key, and makes it on first use.
    pub fn find_or_create(&self) -> Result<Keyring, KeyError> {
        self.find_or_store(&*key::random_secret()?)
    }

    /// The keys that a running node should use next, given those `in_use`. It is called about once a second.
    ///
    /// systemd empties `/dev/shm` of a user's files at logout, so a missing file is written again. If another
    /// process has made a new key first, each call takes one step of a rotation to it, and running groups go on.
    pub fn refresh(&self, in_use: &Keyring) -> Result<Keyring, KeyError> {
        // A process that has changed its user must not hand the old user's key to the new one.
        if geteuid() != self.owner {
            return Ok(in_use.clone());
        }
        let sealing = &secrets(in_use)[0];
        let stored = self.find_or_store(sealing)?;
        let wanted = &secrets(&stored)[0];
        if wanted == sealing {
            Ok(stored)
        } else if secrets(in_use).contains(wanted) {
            Keyring::from_bytes(&[*wanted, *sealing])
        } else {
            Keyring::from_bytes(&[*sealing, *wanted])
        }
    }

    fn find_or_store(&self, secret: &Secret) -> Result<Keyring, KeyError> {
        if let Some(keys) = self.find()? {
            return Ok(keys);
        }
        self.store(secret).map_err(|error| self.unusable(error))?;
        self.find()?.ok_or_else(|| self.unusable(io::Error::other("a file made there is not this user's alone")))
    }

    fn is_private(&self, file: &Metadata) -> bool {
        file.is_file() && file.uid() == self.owner.as_raw() && file.mode() & 0o077 == 0
    }

    /// Opens this user's key file. Should there be several, every process takes the first by name.
    fn open(&self) -> io::Result<Option<(PathBuf, File)>> {
        let mut paths = Vec::new();
        for entry in fs::read_dir(&self.directory)? {
            let entry = entry?;
            let named = entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes());
            if named && entry.metadata().is_ok_and(|found| self.is_private(&found)) {
                paths.push(entry.path());
            }
        }
        paths.sort();
        for path in paths {
            match File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(&path) {
                // The name may have passed to another file since it was listed.
                Ok(file) if self.is_private(&file.metadata()?) => return Ok(Some((path, file))),
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(None)
    }

    /// Writes `secret` to a draft and then links that, so that no process reads half a key.
    fn store(&self, secret: &Secret) -> io::Result<()> {
        let unique = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
        let draft = self.directory.join(format!(".{PREFIX}{unique:016x}"));
        key::write_new(&draft, secret)?;
        let linked = self.link(&draft);
        fs::remove_file(&draft).and(linked)
    }

    /// Processes that race try the same names in the same order, and a link never replaces a file, so one wins.
    fn link(&self, draft: &Path) -> io::Result<()> {
        let user = outer_uid();
        for attempt in 0u64.. {
            let path = self.directory.join(format!("{PREFIX}{user}.{attempt}"));
            match fs::hard_link(draft, &path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                outcome => return outcome,
            }
            if fs::symlink_metadata(&path).is_ok_and(|found| self.is_private(&found)) {
                break;
            }
        }
        Ok(())
    }

    fn unusable(&self, error: io::Error) -> KeyError {
        KeyError::UserKey { directory: self.directory.clone(), error }
    }
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::{PermissionsExt, symlink};
    use std::sync::Barrier;

    use tempfile::TempDir;

    use super::*;

    fn fresh() -> (TempDir, UserKey) {
        let directory = TempDir::new().unwrap();
        let user = UserKey { directory: directory.path().to_owned(), ..UserKey::own() };
        (directory, user)
    }

    fn name(user: &UserKey, attempt: u32) -> PathBuf {
        user.directory.join(format!("{PREFIX}{}.{attempt}", outer_uid()))
    }

    #[test]
    fn first_uses_that_race_agree_on_one_key() {
        for _ in 0..20 {
            let ((directory, user), start) = (fresh(), Barrier::new(8));
            let first_use = || {
                start.wait();
                user.find_or_create().unwrap()
            };
            let keys = std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(first_use)).map(|t| t.join().unwrap()));
            assert!(keys.iter().all(|key| *key == keys[0]));
            assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
        }
    }

    #[test]
    fn taken_names_are_passed_over_even_after_they_come_free() {
        let (_directory, user) = fresh();
        let (elsewhere, readable) = (user.directory.join("elsewhere"), name(&user, 0));
        let planted = [&elsewhere, &readable].map(|path| Keyring::create(path).unwrap());
        fs::set_permissions(&readable, Permissions::from_mode(0o644)).unwrap();
        symlink(&elsewhere, name(&user, 1)).unwrap();
        fs::create_dir(name(&user, 2)).unwrap();
        nix::unistd::mkfifo(&name(&user, 3), nix::sys::stat::Mode::S_IRWXU).unwrap();

        let key = user.find_or_create().unwrap();
        assert!(!planted.contains(&key));
        fs::remove_file(readable).unwrap();
        assert_eq!(user.find_or_create().unwrap(), key);
    }

    #[test]
    fn the_file_of_another_user_does_not_count() {
        let (_directory, user) = fresh();
        user.find_or_create().unwrap();
        let other = UserKey { owner: Uid::from_raw(user.owner.as_raw() + 1), ..user };
        assert_eq!(other.find().unwrap(), None);
    }

    #[test]
    fn a_running_node_restores_a_removed_key_and_rotates_to_a_new_one() {
        let (_directory, user) = fresh();
        let old = user.find_or_create().unwrap();
        fs::remove_file(name(&user, 0)).unwrap();
        assert_eq!(user.refresh(&old).unwrap(), old);
        assert_eq!(user.find().unwrap(), Some(old.clone()));

        fs::remove_file(name(&user, 0)).unwrap();
        let new = user.find_or_create().unwrap();
        let (mut in_use, [old, new]) = (old.clone(), [&old, &new].map(|keys| secrets(keys)[0]));
        for step in [&[old, new][..], &[new, old], &[new], &[new]] {
            in_use = user.refresh(&in_use).unwrap();
            assert_eq!(secrets(&in_use), step);
        }
    }

    #[test]
    fn a_damaged_key_or_a_missing_directory_is_an_error_with_a_remedy() {
        let (directory, user) = fresh();
        user.find_or_create().unwrap();
        fs::write(name(&user, 0), "").unwrap();
        assert!(user.find_or_create().unwrap_err().to_string().contains("has to be removed"));
        drop(directory);
        assert!(user.find_or_create().unwrap_err().to_string().contains("set key_file"));
    }
}
