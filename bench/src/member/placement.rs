//! What a member arranges on its own machine.

use std::io::Write;

use anyhow::{Result, ensure};
use core_affinity::CoreId;
use tempfile::NamedTempFile;

use crate::control::Assignment;
use crate::options::{Mode, SystemName};

/// Under `--ping`, a core for each busy thread, if there are enough for all members on this
/// machine. Spinners that share a core take turns of milliseconds.
pub fn cores(assignment: &Assignment) -> Vec<usize> {
    let options = &assignment.options;
    let threaded = options.system == SystemName::Vcast && options.mode == Mode::Thread;
    let each = 1 + usize::from(threaded);
    let here = if assignment.own_machines { 1 } else { options.members() };
    let cores = core_affinity::get_core_ids().unwrap_or_default();
    if !options.ping || cores.len() < each * here {
        return Vec::new();
    }
    cores.iter().cycle().skip(assignment.index * each).take(each).map(|core| core.id).collect()
}

/// Pins this thread, and those that it starts, if the member has cores of its own.
pub fn pin(assignment: &Assignment) -> Result<()> {
    if let Some(&id) = assignment.cores.first() {
        ensure!(core_affinity::set_for_current(CoreId { id }), "cannot run on core {id}");
    }
    Ok(())
}

/// Only its owner can read the file.
pub fn key_file(key: &str) -> Result<NamedTempFile> {
    let mut file = NamedTempFile::new()?;
    file.write_all(key.as_bytes())?;
    Ok(file)
}
