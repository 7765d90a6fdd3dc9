//! What a disk can do with no journal in the way: direct, synchronous writes.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::thread;

use anyhow::Result;
use nix::libc::{O_DIRECT, O_DSYNC};
use serde::{Deserialize, Serialize};

use crate::clock;
use crate::compare::median;

const BLOCK: usize = 4 << 10;
const APPEND: usize = 1 << 20;
/// How much all writers append together.
const APPENDED: usize = 64 * APPEND;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Probe {
    /// The median time to write one block over a written one, which is the quickest sync that a journal can have.
    pub sync_us: f64,
    /// What each member can append while all do.
    pub disk_ceiling_bytes_per_s: f64,
}

/// There is no result where the file system has no direct writes.
pub fn measure(directory: &Path, writers: usize) -> Result<Option<Probe>> {
    let mut files = Vec::new();
    for writer in 0..writers {
        let path = directory.join(format!("probe-{writer}"));
        match File::options().create_new(true).write(true).custom_flags(O_DIRECT | O_DSYNC).open(&path) {
            Err(error) if error.kind() == ErrorKind::InvalidInput => return Ok(None),
            file => files.push(file?),
        }
        fs::remove_file(path)?;
    }
    let mut noise = vec![0; APPEND + BLOCK];
    fastrand::fill(&mut noise);
    let aligned = &noise[noise.as_ptr().align_offset(BLOCK)..][..APPEND];

    let appends = (APPENDED / APPEND).div_ceil(writers);
    let append = |file: &File| (0..appends).try_for_each(|place| file.write_all_at(aligned, (place * APPEND) as u64));
    let began = clock::now();
    thread::scope(|scope| -> io::Result<()> {
        let threads: Vec<_> = files.iter().map(|file| scope.spawn(move || append(file))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("writing does not panic"))
    })?;
    let ceiling = (appends * APPEND) as f64 / (clock::now() - began).as_secs_f64();

    let mut micros = Vec::new();
    for offset in (0..APPEND).step_by(BLOCK) {
        let began = clock::now();
        files[0].write_all_at(&aligned[..BLOCK], offset as u64)?;
        micros.push((clock::now() - began).as_nanos() as f64 / 1e3);
    }
    Ok(median(micros.into_iter()).map(|sync_us| Probe { sync_us, disk_ceiling_bytes_per_s: ceiling.round() }))
}
