//! Times the syncs of the disk that a journal is to lie on.

use std::io;
use std::path::Path;
use std::time::Duration;

use nix::sys::statfs::{TMPFS_MAGIC, statfs};
use vcast::JournalError;
use vcast_journal::disk::Files;
use vcast_journal::offline::Archive;

use super::Report;
use crate::finding::{Finding, Level};
use crate::text::{bytes, micros};

/// Above this, a disk and not the network sets a journal's latency by far.
const SLOW: Duration = Duration::from_millis(5);
/// A few segments.
const LITTLE_ROOM: u64 = 256 << 20;

pub fn check(directory: &Path, report: &mut Report) {
    match Archive::open(Files::new(directory)) {
        Ok(archive) => report.add(Level::Ok.of("journal", format!("it is the journal of {}", archive.group()))),
        Err(JournalError::Missing { .. }) => report.add(Level::Ok.of("journal", "a member would start a new one")),
        Err(error) => return report.add(Finding::from_message(Level::Fail, "journal", error)),
    }
    if let Err(error) = measure(directory, report) {
        let error = JournalError::from_io(directory.display().to_string(), error);
        report.add(Finding::from_message(Level::Fail, "sync", error));
    }
}

fn measure(directory: &Path, report: &mut Report) -> io::Result<()> {
    let directory = std::path::absolute(directory)?;
    let existing = directory.ancestors().find(|path| path.exists()).unwrap_or(&directory);
    let (times, system) = (Files::new(existing).time_syncs()?, statfs(existing)?);
    let (median, longest) = (times[times.len() / 2], times[times.len() - 1]);
    let [usual, most] = [median, longest].map(|time| micros(time.as_secs_f64() * 1e6));
    let text = format!("a small write with its sync takes {usual}, and the slowest of {} took {most}", times.len());
    report.add(if system.filesystem_type() == TMPFS_MAGIC {
        Level::Warn.of("sync", "the directory is in memory, so a power cut empties it").fix("choose one on a disk")
    } else if median > SLOW {
        Level::Warn.of("sync", text).fix("each message waits for one, so use a disk with a protected write cache")
    } else {
        Level::Ok.of("sync", text)
    });
    let room = system.blocks_available() * system.block_size() as u64;
    let text = format!("{} free", bytes(room as f64));
    report.add(match room < LITTLE_ROOM {
        true => Level::Warn.of("disk-space", text).fix("make room: a member stops when its disk is full"),
        false => Level::Ok.of("disk-space", text),
    });
    Ok(())
}
