//! Directories that are bounded, and that are removed however the benchmark ends.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, Stdio};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use nix::sys::statvfs::statvfs;

/// The benchmark stops if a directory holds more than this, or its file system has less than `RESERVE` free.
const MOST: ByteSize = ByteSize::gib(24);
const RESERVE: ByteSize = ByteSize::gib(2);
const WATCH_INTERVAL: Duration = Duration::from_millis(250);

/// Waits for the end of its input, which comes even if the benchmark is killed. Members may still be writing then.
const REMOVE: &str = r#"cat; rm -rf -- "$1" 2>/dev/null || { sleep 1; rm -rf -- "$1"; }"#;

pub struct Scratch {
    path: PathBuf,
    remover: Child,
    /// Dropping this ends the thread that watches the size.
    _watching: Option<Sender<()>>,
}

impl Scratch {
    /// Makes an empty directory in `parent`.
    pub fn create(parent: &Path) -> Result<Self> {
        let directory = tempfile::Builder::new().prefix("vcast-bench-").tempdir_in(parent);
        let directory = directory.with_context(|| format!("cannot make a directory in {}", parent.display()))?;
        let mut remover = Command::new("sh");
        remover.args(["-c", REMOVE, "sh"]).arg(directory.path()).stdin(Stdio::piped()).stdout(Stdio::null());
        // In a process group of its own, the remover outlives a Ctrl-C.
        let remover = remover.process_group(0).spawn().context("cannot start sh")?;
        Ok(Self { path: directory.keep(), remover, _watching: None })
    }

    /// The same, for a directory that grows. The process exits before that fills its disk.
    pub fn create_bounded(parent: &Path) -> Result<Self> {
        let mut scratch = Self::create(parent)?;
        check_bounds(&scratch.path)?;
        let (watching, ended) = channel();
        let path = scratch.path.clone();
        scratch._watching = Some(watching);
        thread::spawn(move || {
            while ended.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if let Err(error) = check_bounds(&path) {
                    eprintln!("Error: {error}");
                    process::exit(1);
                }
            }
        });
        Ok(scratch)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self._watching = None;
        // Waiting closes the remover's input first.
        let _ = self.remover.wait();
    }
}

/// A directory that has just been removed is within its bounds.
fn check_bounds(path: &Path) -> Result<()> {
    let (Ok(used), Ok(space)) = (allocated(path), statvfs(path)) else { return Ok(()) };
    let path = path.display();
    ensure!(ByteSize(used) <= MOST, "the journals in {path} have passed {MOST}; lower --seconds or --rate");
    let free = ByteSize(space.blocks_available() * space.fragment_size());
    ensure!(free >= RESERVE, "the disk of {path} has only {free} free; make room, or choose another --directory");
    Ok(())
}

/// The space that a directory's files take on disk. Files that vanish meanwhile take none.
pub fn allocated(directory: &Path) -> io::Result<u64> {
    let mut bytes = 0;
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let Ok(metadata) = entry.metadata() else { continue };
        bytes += if metadata.is_dir() { allocated(&entry.path()).unwrap_or(0) } else { metadata.blocks() * 512 };
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_is_measured_and_then_removed_with_its_files() {
        let scratch = Scratch::create(&std::env::temp_dir()).unwrap();
        let path = scratch.path().to_owned();
        fs::create_dir(path.join("inner")).unwrap();
        let mut noise = vec![0; 1 << 20];
        fastrand::fill(&mut noise);
        fs::write(path.join("inner/file"), noise).unwrap();
        fs::File::open(path.join("inner/file")).unwrap().sync_all().unwrap();
        assert!(allocated(&path).unwrap() > 1 << 19);
        drop(scratch);
        assert!(!path.exists());
    }
}
