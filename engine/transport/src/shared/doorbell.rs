//! What a sleeping node's peers wake it with: a pair of Unix datagram sockets, of which they hold only the sending end.
//!
//! An eventfd would be one open file for all. A peer could then make it block, and would keep it in this node's `epoll`
//! sets after this node has closed it.
#![forbid(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};

use socket2::{Domain, Socket, Type};
use vcast_ringbuf::ParentOnly;

use super::MAX_PEERS;

pub(super) struct Doorbell {
    hearing: ParentOnly<Socket>,
    pub(super) button: ParentOnly<Socket>,
}

impl Doorbell {
    pub(super) fn new() -> io::Result<Self> {
        let mut button = None;
        let hearing = ParentOnly::descriptor(|| {
            let (hearing, other) = Socket::pair(Domain::UNIX, Type::DGRAM.nonblocking(), None)?;
            button = Some(other);
            Ok(hearing)
        })?;
        Ok(Self { hearing, button: ParentOnly::descriptor(|| button.ok_or(io::ErrorKind::NotFound.into()))? })
    }

    /// Readable from a ring until it is [cleared](Self::clear).
    pub(super) fn fd(&self) -> BorrowedFd<'_> {
        self.hearing.as_fd()
    }

    pub(super) fn clear(&self) {
        // Each peer rings once in a sleep, and so may this node.
        for _ in 0..=MAX_PEERS {
            if self.hearing.recv(&mut [MaybeUninit::uninit()]).is_err() {
                break;
            }
        }
    }
}

/// Rings the doorbell of `button`. That never blocks, whatever a peer has passed as one.
pub(super) fn ring(button: &Socket) {
    // This fails only if the doorbell is full, and so readable already, or if its node has gone.
    let _ = button.send_with_flags(&[0], libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL);
}
