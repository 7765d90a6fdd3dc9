//! Mirror-mapped byte rings, a mailbox, a one-shot slot and a doorbell.
//!
//! A [`ring`] holds a window of an endless byte stream, addressed by 64-bit position. Its memory
//! is mapped twice in a row, so any range up to its capacity is one contiguous slice. One
//! [`Writer`] and two [`Reader`]s share it without locks:
//!
//! ```text
//!   released         committed              limit = slowest released + capacity
//!      |--- readable ----|----- claimable ----|
//! ```
//!
//! ```
//! let (mut writer, [mut reader, _]) = vcast_ringbuf::ring(1 << 16, 0)?;
//! writer.claim(5).expect("the ring is empty").copy_from_slice(b"hello");
//! writer.commit(5);
//! assert_eq!(reader.read(0, 5), Some(&b"hello"[..]));
//! reader.release(5);
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! Rings never block. A thread that wants to sleep until one moves uses a [`Doorbell`].
//! Between processes, a [`lane`] has a doorbell of its own. Several threads that must write without a lock use a
//! [`mailbox()`].

mod doorbell;
#[cfg_attr(loom, path = "eventfd_model.rs")]
mod eventfd;
mod fence;
mod fork;
pub mod lane;
mod mailbox;
#[cfg_attr(loom, path = "membarrier_model.rs")]
mod membarrier;
mod mirror;
mod oneshot;
mod ring;

pub use doorbell::Doorbell;
pub use fence::Fence;
pub use fork::ParentOnly;
pub use mailbox::{MailReader, Mailbox, PostError, mailbox};
pub use oneshot::{Filler, Slot, oneshot};
pub use ring::{Loan, Memory, Reader, Writer, ring};

#[cfg(loom)]
use loom::{cell::UnsafeCell, sync, thread::yield_now};
#[cfg(not(loom))]
use std::{sync, thread::yield_now};

/// The standard cell, with the methods of the one that loom watches.
#[cfg(not(loom))]
#[derive(Debug)]
struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

#[cfg(not(loom))]
impl<T> UnsafeCell<T> {
    fn new(value: T) -> Self {
        Self(value.into())
    }

    #[inline]
    fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
        access(self.0.get())
    }
}

/// Starts to bring the line at `address` into this core's cache. It accesses nothing, so any address will do.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 processor has the instruction, and it never faults.
        unsafe { _mm_prefetch(std::ptr::without_provenance(address.addr()), _MM_HINT_T0) };
    }
    let _ = address;
}

/// Starts to take the line at `address` from other cores' caches, so that a later write need not wait for that.
#[inline(always)]
pub fn prefetch_for_writing(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the instruction accesses nothing and never faults. An x86-64 processor that lacks it ignores it.
    unsafe {
        std::arch::asm!("prefetchw [{0}]", in(reg) address.addr(), options(nomem, nostack, preserves_flags));
    }
    let _ = address;
}

/// Turns the C convention of -1 and `errno` into a `Result`.
fn os_result(returned: libc::c_int) -> std::io::Result<libc::c_int> {
    match returned {
        -1 => Err(std::io::Error::last_os_error()),
        value => Ok(value),
    }
}
