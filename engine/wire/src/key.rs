//! Cluster keys and the files that hold them.

use std::fmt;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};
use zeroize::Zeroizing;

use crate::seal::fingerprint;
use crate::text_file::{self, explain};

/// The bytes of one key.
pub type Secret = [u8; 32];

const MAX_KEYS: usize = 8;
const DIGITS: usize = 2 * size_of::<Secret>();

/// One to eight cluster keys. The first seals; all of them open.
///
/// A key file is text with one key a line, as 64 hexadecimal digits; `#` starts a comment.
/// `Debug` shows only fingerprints, which are public, and the keys are wiped on drop.
#[derive(Clone, PartialEq, Eq)]
pub struct Keyring(Zeroizing<Vec<Secret>>);

/// Why keys could not be read or made. Never holds any part of a key.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// Another error, with the file that it concerns.
    #[error("key file {path:?}: {cause}")]
    File {
        /// The key file.
        path: PathBuf,
        /// What is wrong with it.
        cause: Box<KeyError>,
    },
    /// The file could not be read or written, or is not text.
    #[error("{}", explain(.0))]
    Io(io::Error),
    /// There is no such file.
    #[error("it does not exist; copy the group's key file there, or make one with `vcast keygen`")]
    Missing,
    /// The path names a directory, a pipe or a device.
    #[error("it is a directory, pipe or device; name a regular file, which can be read again")]
    NotAFile,
    /// A key was given in place of a path.
    #[error("the key file's path looks like a key; put the key in a file and name that file")]
    KeyAsPath,
    /// [`Keyring::create`] found the file already there.
    #[error("it already exists and is never overwritten; choose another path")]
    Exists,
    /// This line, counted from 1, is neither a key nor a comment.
    #[error("line {0} is not a key; write 64 hexadecimal digits, as `vcast keygen` does, or start a comment with #")]
    BadLine(usize),
    /// There is no key.
    #[error("there is no key; make one with `vcast keygen`")]
    Empty,
    /// There are more than eight keys.
    #[error("there are more than {MAX_KEYS} keys; remove those that no member seals with")]
    TooMany,
    /// Datagrams could not say which of two keys sealed them.
    #[error("two different keys have the same fingerprint; replace the newer with another")]
    Collision,
    /// The key that keeps other users out on loopback could not be read or made.
    #[error(
        "cannot keep this user's loopback key in {directory:?}: {error}; mend that, or set key_file (--key-file), or set insecure (--insecure) to let every local user in"
    )]
    UserKey {
        /// Where the key is kept.
        directory: PathBuf,
        /// What went wrong there.
        error: io::Error,
    },
    /// The kernel gave no random bytes.
    #[error("the kernel gave no random bytes; allow the getrandom system call")]
    Random,
}

impl Keyring {
    /// Reads a key file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, KeyError> {
        let path = path.as_ref();
        // Opening a pipe could block for ever, so look first.
        let keys = match fs::metadata(path) {
            Ok(metadata) if metadata.is_file() => {
                text_file::read(path).map_err(KeyError::Io).and_then(|text| Self::parse(&text))
            }
            Ok(_) => Err(KeyError::NotAFile),
            Err(_) if Self::parse(&path.file_name().unwrap_or_default().to_string_lossy()).is_ok() => {
                return Err(KeyError::KeyAsPath);
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(KeyError::Missing),
            Err(error) => Err(KeyError::Io(error)),
        };
        keys.map_err(|cause| cause.in_file(path))
    }

    /// Reads the text of a key file.
    pub fn parse(text: &str) -> Result<Self, KeyError> {
        // Never grows, which would leave a copy behind.
        let mut keys = Zeroizing::new(Vec::with_capacity(MAX_KEYS));
        let mut key = Zeroizing::new(Secret::default());
        // A lone CR ends a line too, or a comment could hide the keys after it.
        for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
            // Files that were joined together can have a byte-order mark on any line.
            let digits = line.split_once('#').map_or(line, |(before, _)| before);
            let digits = digits.trim_start_matches('\u{feff}').trim();
            if digits.is_empty() {
                continue;
            }
            if digits.len() != DIGITS || base16ct::mixed::decode(digits, &mut *key).is_err() {
                return Err(KeyError::BadLine(number));
            }
            if keys.len() == MAX_KEYS {
                return Err(KeyError::TooMany);
            }
            keys.push(*key);
        }
        Self::from_bytes(&keys)
    }

    /// Takes keys that are already in memory. Each must be 32 random bytes, never a password.
    pub fn from_bytes(keys: &[[u8; 32]]) -> Result<Self, KeyError> {
        let collides = |a| keys.iter().any(|b| a != b && fingerprint(a) == fingerprint(b));
        match keys.len() {
            0 => Err(KeyError::Empty),
            len if len > MAX_KEYS => Err(KeyError::TooMany),
            _ if keys.iter().any(collides) => Err(KeyError::Collision),
            _ => Ok(Self(Zeroizing::new(keys.to_vec()))),
        }
    }

    /// Writes a new random key to a new file that only its owner can read. Never overwrites.
    pub fn create(path: impl AsRef<Path>) -> Result<Self, KeyError> {
        let path = path.as_ref();
        let key = random_secret()?;
        write_new(path, &key).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => KeyError::Exists.in_file(path),
            _ => KeyError::Io(error).in_file(path),
        })?;
        Self::from_bytes(std::slice::from_ref(&key))
    }

    pub(crate) fn secrets(&self) -> &[Secret] {
        &self.0
    }
}

/// The keys of `keyring`, the one that seals first.
pub fn secrets(keyring: &Keyring) -> &[Secret] {
    keyring.secrets()
}

/// Shows that the caller holds the sealing key of `keyring`. A fresh `challenge` keeps the proof from being replayed.
pub fn prove(keyring: &Keyring, challenge: &[u8]) -> [u8; 32] {
    let mut proof = [0; 32];
    proof.copy_from_slice(hmac::sign(&proof_key(&keyring.secrets()[0]), challenge).as_ref());
    proof
}

/// Whether `proof` was made for `challenge` with any key of `keyring`.
pub fn verify(keyring: &Keyring, challenge: &[u8], proof: &[u8; 32]) -> bool {
    keyring.secrets().iter().any(|secret| hmac::verify(&proof_key(secret), challenge, proof).is_ok())
}

fn proof_key(secret: &Secret) -> hmac::Key {
    let derived = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"vcast 1 proof"), secret);
    hmac::Key::new(hmac::HMAC_SHA256, derived.as_ref())
}

/// A new key.
pub fn random_secret() -> Result<Zeroizing<Secret>, KeyError> {
    let mut key = Zeroizing::new(Secret::default());
    SystemRandom::new().fill(&mut *key).map_err(|_| KeyError::Random)?;
    Ok(key)
}

/// Writes `key` to a new file that only its owner can read.
pub fn write_new(path: &Path, key: &Secret) -> io::Result<()> {
    let mut line = Zeroizing::new([b'\n'; DIGITS + 1]);
    base16ct::lower::encode(key, &mut *line).map_err(|error| io::Error::other(error.to_string()))?;
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?;
    file.write_all(&*line).and_then(|()| file.sync_all()).inspect_err(|_| {
        // Half a file would make the next attempt fail too.
        let _ = fs::remove_file(path);
    })
}

impl KeyError {
    fn in_file(self, path: &Path) -> Self {
        Self::File { path: path.to_owned(), cause: Box::new(self) }
    }
}

impl fmt::Debug for Keyring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tuple = f.debug_tuple("Keyring");
        for key in self.secrets() {
            tuple.field(&format_args!("{:08x}", fingerprint(key)));
        }
        tuple.finish()
    }
}
