//! `vcast_reader`.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use vcast::{Batch, Error, JournalReader, Listen};

use crate::error::{Cause, Result, vcast_result};
use crate::event::{Latest, vcast_event};
use crate::panic::{free, guard};
use crate::pointer::{self, required};

/// Reads a journal's files, with no node and no network. Its member may be running. For one thread at a time.
pub struct vcast_reader {
    latest: Latest,
    journal: JournalReader,
}

impl vcast_reader {
    fn advance(&mut self) -> Result {
        loop {
            let is_shown = match self.journal.next_batch()?.ok_or(Error::Closed)? {
                Batch::Messages(run) => self.latest.show_messages(run),
                Batch::Event(event) => self.latest.show(event),
            };
            if is_shown {
                return Ok(());
            }
        }
    }
}

/// Opens a member's directory or a backup. It starts at the entry `from`, or at the oldest if that is 0, or else with
/// `with_state` at the newest snapshot. It ends where the files are marked as committed now.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vcast_reader_open(
    directory: *const c_char,
    from: u64,
    with_state: bool,
    reader: Option<&mut MaybeUninit<Box<vcast_reader>>>,
) -> vcast_result {
    guard(|| {
        // SAFETY: the caller passes NULL or a C string.
        let (directory, reader) = (unsafe { pointer::path(directory, "directory") }?, required(reader, "reader")?);
        let start = match (from, with_state) {
            (0, false) => Listen::Messages,
            (0, true) => Listen::WithState,
            (_, false) => Listen::From(from),
            (_, true) => {
                return Err(Cause::Argument("an index and a state are both asked for; choose one".into()).into());
            }
        };
        reader.write(Box::new(vcast_reader { latest: Latest::new(), journal: JournalReader::open(directory, start)? }));
        Ok(())
    })
}

/// Gives the next view, piece of state or batch of messages, which is valid until the next call or the free.
/// It gives VCAST_ERROR_CLOSED at the end, and VCAST_ERROR_JOURNAL at any damage.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_reader_next(
    reader: Option<&mut vcast_reader>,
    event: Option<&mut MaybeUninit<*const vcast_event>>,
) -> vcast_result {
    guard(|| {
        let (reader, event) = (required(reader, "reader")?, required(event, "event")?);
        reader.advance()?;
        event.write(&reader.latest.event);
        Ok(())
    })
}

/// Frees the handle.
#[unsafe(no_mangle)]
pub extern "C" fn vcast_reader_free(reader: Option<Box<vcast_reader>>) {
    free(reader);
}
