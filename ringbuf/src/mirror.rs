//! Memory that is mapped twice in a row.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::{self, NonNull};

use memmap2::{MmapOptions, MmapRaw};

use crate::{ParentOnly, os_result};

/// Owns the address range of both copies.
#[derive(Debug)]
pub(crate) struct Mirror(ParentOnly<MmapRaw>);

pub(crate) fn page_size() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

fn memory_file(len: usize) -> io::Result<File> {
    // SAFETY: the name is a C string.
    let fd = os_result(unsafe { libc::memfd_create(c"vcast-ring".as_ptr(), libc::MFD_CLOEXEC) })?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    let file = unsafe { File::from_raw_fd(fd) };
    file.set_len(len as u64)?;
    Ok(file)
}

impl Mirror {
    pub(crate) fn new(capacity: usize) -> io::Result<Self> {
        if !capacity.is_power_of_two() || capacity > isize::MAX as usize / 2 {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                format!("a ring cannot hold {capacity} bytes: use a power of two that fits in memory"),
            ));
        }
        let capacity = capacity.max(page_size());
        ParentOnly::mapping(|| Self::map(capacity)).map(Self)
    }

    fn map(capacity: usize) -> io::Result<MmapRaw> {
        // Valgrind and some sandboxes refuse the second way, so it serves only where the first cannot.
        match memory_file(capacity) {
            Ok(file) => Self::of_file(&file, capacity),
            Err(error) => Self::anonymous(capacity).map_err(|_| error),
        }
    }

    /// Needs no descriptor, so it works in a process that has none to spare.
    fn anonymous(capacity: usize) -> io::Result<MmapRaw> {
        let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
        let map = MmapRaw::from(MmapOptions::new().len(2 * capacity).no_reserve_swap().map_anon()?);
        let first = map.as_mut_ptr();
        // SAFETY: `MAP_FIXED` replaces only the first half of `map`, to which nothing refers yet.
        if unsafe { libc::mmap(first.cast(), capacity, protection, flags | libc::MAP_FIXED, -1, 0) } == libc::MAP_FAILED
        {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: with an old size of 0, this maps the shared pages of the first half again, and replaces only
        // the second half of `map`. Dropping `map` unmaps both halves.
        let second = unsafe {
            libc::mremap(first.cast(), 0, capacity, libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED, first.add(capacity))
        };
        if second == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(map)
    }

    fn of_file(file: &File, capacity: usize) -> io::Result<MmapRaw> {
        // The second half lies past the end of the file, and only reserves addresses.
        let map = MmapOptions::new().len(2 * capacity).map_raw(file)?;
        // SAFETY: `MAP_FIXED` replaces only the second half of `map`, to which nothing refers yet.
        // Dropping `map` unmaps both halves.
        let second = unsafe {
            libc::mmap(
                map.as_mut_ptr().add(capacity).cast(),
                capacity,
                libc::PROT_READ | libc::PROT_WRITE,
                libc::MAP_SHARED | libc::MAP_FIXED,
                file.as_raw_fd(),
                0,
            )
        };
        if second == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(map)
    }

    /// Frees the whole pages of positions `from..to`, which then read as zeros.
    ///
    /// # Safety
    /// The range is no longer than the capacity, and none of its bytes is borrowed.
    pub(crate) unsafe fn discard(&self, from: u64, to: u64) {
        let page = page_size() as u64;
        let (first, end) = (from.div_ceil(page), to / page);
        // A forked child lacks the mapping, and may have put another at its addresses.
        if first < end && !self.0.is_inherited() {
            let bytes = self.window().slice(first * page, ((end - first) * page) as usize);
            // SAFETY: the pages lie in the mapping and are not in use. A refusal only leaves them as they are.
            unsafe { libc::madvise(bytes.cast(), bytes.len(), libc::MADV_REMOVE) };
        }
    }

    /// Makes the page that starts at position `start` resident and writable.
    pub(crate) fn populate(&self, start: u64) {
        let page = self.window().slice(start, page_size());
        // SAFETY: this changes no byte. After a refusal, as before Linux 5.14, the first write faults instead.
        unsafe { libc::madvise(page.cast(), page.len(), libc::MADV_POPULATE_WRITE) };
    }

    pub(crate) fn window(&self) -> Window {
        Window {
            // SAFETY: a successful `mmap` that was given no address never returns null.
            base: unsafe { NonNull::new_unchecked(self.0.as_mut_ptr()) },
            mask: self.0.len() / 2 - 1,
        }
    }
}

/// Maps positions to addresses. Each handle has a copy, which saves a pointer chase per access.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Window {
    base: NonNull<u8>,
    mask: usize,
}

// SAFETY: a `Window` only computes addresses; whoever dereferences them answers for that.
unsafe impl Send for Window {}
// SAFETY: as for `Send`.
unsafe impl Sync for Window {}

impl Window {
    #[inline]
    pub(crate) fn capacity(self) -> usize {
        self.mask + 1
    }

    /// Points to initialised memory if `len` is at most the capacity and the [`Mirror`] lives.
    #[inline]
    pub(crate) fn slice(self, position: u64, len: usize) -> *mut [u8] {
        let start = self.base.as_ptr().wrapping_add(position as usize & self.mask);
        ptr::slice_from_raw_parts_mut(start, len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_without_a_descriptor_is_mirrored_and_can_be_discarded() {
        let capacity = 4 * page_size();
        let mirror = Mirror(ParentOnly::mapping(|| Mirror::anonymous(capacity)).unwrap());
        let window = mirror.window();
        // SAFETY: each slice lies in the mapping, and is the only one in use.
        let read = |position, len| unsafe { (*window.slice(position, len)).to_vec() };
        // SAFETY: as above.
        unsafe { (*window.slice(capacity as u64 - 2, 4)).copy_from_slice(b"wrap") };
        assert_eq!(read(0, 2), b"ap");
        // SAFETY: no byte is borrowed.
        unsafe { mirror.discard(0, capacity as u64) };
        assert_eq!(read(capacity as u64 - 2, 4), [0; 4]);
    }
}
