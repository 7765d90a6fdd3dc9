//! The members' journal directories, and the time that their syncs take.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use nix::sys::statfs::{TMPFS_MAGIC, statfs};

use crate::options::parse_delay;
use crate::probe::{self, Probe};
use crate::scratch::{self, Scratch};

const SLOW_SYNC: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/slow_sync.so"));

/// The flags that go with `--journal disk`.
#[derive(Clone, Debug, Default, Args)]
pub struct DiskOptions {
    /// Where to keep the journals while the run lasts, under --journal disk
    #[arg(long, default_value = "/var/tmp")]
    directory: PathBuf,
    /// Make every sync take at least this long, such as 10ms
    #[arg(long, value_name = "TIME", value_parser = parse_delay)]
    pub sync_time: Option<Duration>,
}

/// A directory for each member, on a real disk. They go when this is dropped.
pub struct Disk {
    scratch: Scratch,
    /// The least time of a sync, if the members preload the library that prolongs them.
    sync_time: Option<Duration>,
}

impl Disk {
    /// If the disk `can_stall`, or is to be slow, the members preload `slow_sync.c`.
    pub fn create(options: &DiskOptions, can_stall: bool) -> Result<Self> {
        let parent = &options.directory;
        let parent = parent.canonicalize().with_context(|| format!("cannot use --directory {}", parent.display()))?;
        ensure!(
            statfs(&parent)?.filesystem_type() != TMPFS_MAGIC,
            "{} is in memory, where a sync does nothing; choose a --directory on a disk",
            parent.display()
        );
        let sync_time = options.sync_time.or(can_stall.then_some(Duration::ZERO));
        let disk = Self { scratch: Scratch::create_bounded(&parent)?, sync_time };
        if sync_time.is_some() {
            fs::write(disk.library(), SLOW_SYNC)?;
        }
        Ok(disk)
    }

    pub fn directory(&self, member: usize) -> PathBuf {
        self.scratch.path().join(format!("journal-{member}"))
    }

    /// The space that the largest journal of the first `members` takes.
    pub fn most_used(&self, members: usize) -> Result<u64> {
        (0..members).try_fold(0, |most, member| Ok(scratch::allocated(&self.directory(member))?.max(most)))
    }

    /// Measures the disk itself. There is no result where the file system has no direct writes.
    pub fn probe(&self, members: usize) -> Result<Option<Probe>> {
        probe::measure(self.scratch.path(), members)
    }

    /// Gives the command that starts a member this disk's sync time.
    pub fn attach(&self, member: usize, command: &mut Command) -> Result<()> {
        if self.sync_time.is_some() {
            self.resume(member)?;
            command.env("LD_PRELOAD", self.library()).env("VCAST_BENCH_SYNC_TIME", self.sync_time_file(member));
        }
        Ok(())
    }

    /// Lets none of a member's syncs end for this long.
    pub fn stall(&self, member: usize, length: Duration) -> Result<()> {
        self.set_sync_time(member, length * 2)?;
        thread::sleep(length);
        self.resume(member)
    }

    fn resume(&self, member: usize) -> Result<()> {
        self.set_sync_time(member, self.sync_time.unwrap_or_default())
    }

    fn set_sync_time(&self, member: usize, time: Duration) -> Result<()> {
        // The member has the file mapped, so it must not shrink.
        let file = File::options().create(true).truncate(false).write(true).open(self.sync_time_file(member))?;
        Ok(file.write_all_at(&(time.as_nanos() as i64).to_ne_bytes(), 0)?)
    }

    fn library(&self) -> PathBuf {
        self.scratch.path().join("slow_sync.so")
    }

    fn sync_time_file(&self, member: usize) -> PathBuf {
        self.scratch.path().join(format!("sync-time-{member}"))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    #[test]
    fn a_sync_takes_at_least_the_time_asked_for() {
        let sync_time = Duration::from_millis(200);
        let disk = Disk { scratch: Scratch::create(&std::env::temp_dir()).unwrap(), sync_time: Some(sync_time) };
        fs::write(disk.library(), SLOW_SYNC).unwrap();
        let mut command = Command::new("sync");
        disk.attach(0, command.arg("--data").arg(disk.library())).unwrap();
        let began = Instant::now();
        assert!(command.status().unwrap().success());
        assert!(began.elapsed() >= sync_time);
    }
}
