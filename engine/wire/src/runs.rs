//! Runs of one caller's requests, and of the replies to them. A run follows one [head](crate::channel_message), which
//! holds all that its items have in common.

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::frame::{self, PREFIX_LEN, Prefix};
use super::ids::{MAX_MEMBERS, Rank};
use super::session::REQUEST;

/// A run takes no item that would make it longer than this.
pub const RUN_LEN: usize = 32 << 10;

/// Adds a request to a `run`. Requests are the same frames as a session's commands, and are numbered by their places.
#[inline]
pub fn write_request(run: &mut Vec<u8>, bytes: &[u8]) {
    let mut prefix = [0; PREFIX_LEN];
    Prefix::new(REQUEST, bytes.len()).write(&mut prefix);
    run.extend_from_slice(&prefix);
    run.extend_from_slice(bytes);
}

/// The requests of a `run`.
#[inline]
pub fn read_requests(mut run: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    std::iter::from_fn(move || {
        let (_, bytes, rest) = frame::split(run)?;
        run = rest;
        Some(bytes)
    })
}

/// The start of each reply in a run.
#[derive(Clone, Copy, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct ReplyHead {
    /// How far its call's number is past the one in the run's head.
    offset: U32,
    len: U32,
}

/// What a reply takes of a run besides its bytes.
pub const REPLY_HEAD_LEN: usize = size_of::<ReplyHead>();

/// How a run whose head names the call `base` names the call `id`, if it can.
#[inline]
pub fn reply_offset(base: u64, id: u64) -> Option<u32> {
    id.checked_sub(base)?.try_into().ok()
}

#[inline]
fn write_reply_head(run: &mut Vec<u8>, offset: u32, len: usize) {
    run.extend_from_slice(ReplyHead { offset: offset.into(), len: (len as u32).into() }.as_bytes());
}

/// Adds a reply to a `run`.
#[inline]
pub fn write_reply(run: &mut Vec<u8>, offset: u32, bytes: &[u8]) {
    write_reply_head(run, offset, bytes.len());
    run.extend_from_slice(bytes);
}

/// The replies of a `run` whose head names the call `base`, each with the number of its own call.
#[inline]
pub fn read_replies(base: u64, mut run: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    std::iter::from_fn(move || {
        let (head, rest) = ReplyHead::ref_from_prefix(run).ok()?;
        let (bytes, rest) = rest.split_at_checked(head.len.get() as usize)?;
        run = rest;
        Some((base.checked_add(head.offset.get().into())?, bytes))
    })
}

/// What a host adds to a reply that it passes on to a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Provenance {
    /// The member that gave it, in the last view that the client was told of.
    pub from: Rank,
    /// Whether the call is answered with it, and no member has failed.
    pub ends_call: bool,
}

/// The bit beside the rank.
const ENDS_CALL: u8 = MAX_MEMBERS as u8;

/// Adds a reply to a `run` for a client.
#[inline]
pub fn write_collected(run: &mut Vec<u8>, offset: u32, Provenance { from, ends_call }: Provenance, bytes: &[u8]) {
    write_reply_head(run, offset, 1 + bytes.len());
    run.push(if ends_call { from.0 | ENDS_CALL } else { from.0 });
    run.extend_from_slice(bytes);
}

/// Like [`read_replies`], for a client.
#[inline]
pub fn read_collected(base: u64, run: &[u8]) -> impl Iterator<Item = (u64, Provenance, &[u8])> {
    read_replies(base, run).map_while(|(id, bytes)| {
        let (&first, bytes) = bytes.split_first()?;
        Some((id, Provenance { from: Rank(first & !ENDS_CALL), ends_call: first & ENDS_CALL != 0 }, bytes))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_gives_back_its_whole_items_and_ends_before_a_partial_one() {
        let (mut requests, mut replies) = (Vec::new(), Vec::new());
        let provenance = Provenance { from: Rank(MAX_MEMBERS as u8 - 1), ends_call: false };
        for (offset, bytes) in [(7, &b""[..]), (2, b"abc")] {
            write_request(&mut requests, bytes);
            write_collected(&mut replies, offset, provenance, bytes);
        }
        assert!(read_requests(&requests).eq([&b""[..], b"abc"]));
        assert!(read_collected(10, &replies).eq([(17, provenance, &b""[..]), (12, provenance, b"abc")]));
        assert_eq!(read_requests(&requests[..requests.len() - 1]).count(), 1);
        assert_eq!(read_collected(10, &replies[..replies.len() - 1]).count(), 1);
        assert_eq!([9, 10, 10 + (1 << 32)].map(|id| reply_offset(10, id)), [None, Some(0), None]);
    }
}
