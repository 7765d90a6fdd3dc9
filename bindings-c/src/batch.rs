//! `vcast_batch`. Its `vcast_batch_push` is inline, and so is written in C, in `cbindgen.toml`.

use std::ptr::null_mut;

use vcast::BatchClaim;

use crate::error::{Cause, Result};

/// Room for many messages, which vcast_batch_push() fills. Treat its fields as private. This struct never grows.
///
/// It is a cursor, and a commit sends the messages before it. So give helpers a pointer to it, not a copy. It is void
/// once its claim has been committed or abandoned.
#[repr(C)]
pub struct vcast_batch {
    /// Where the next message's prefix goes.
    pub next: *mut u8,
    /// The end of the room.
    pub end: *mut u8,
    /// The prefix of an empty message.
    pub prefix: u32,
}

impl vcast_batch {
    pub(crate) fn new(claim: &mut BatchClaim<'_>) -> Self {
        let (room, prefix) = claim.room();
        let room = room.as_mut_ptr_range();
        Self { next: room.start, end: room.end, prefix }
    }

    /// Adds the messages that C has pushed to the claim that this was made of, and leaves no room for more.
    pub(crate) fn close(&mut self, claim: &mut BatchClaim<'_>) -> Result {
        let room = claim.room().0.as_mut_ptr_range();
        let is_whole = self.end == room.end && claim.push_frames(self.next.addr().wrapping_sub(room.start.addr()));
        (self.next, self.end) = (null_mut(), null_mut());
        let cause = "the batch is not the one that was claimed, or was written outside its messages; nothing was sent";
        if is_whole { Ok(()) } else { Err(Cause::Argument(cause.to_owned()).into()) }
    }
}
