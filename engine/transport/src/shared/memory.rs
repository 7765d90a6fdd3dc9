//! A node's shared memory: a sealed memfd that only this node can write, and that its peers map read-only.

use std::fs::File;
use std::io;
use std::net::{IpAddr, Ipv6Addr};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};
use std::{ptr, slice};

use memmap2::{Advice, MmapOptions, MmapRaw};
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use vcast_ringbuf::ParentOnly;

use super::pool::POOL_BYTES;
use super::{MAX_PEERS, sys};

/// Changes whenever this layout or the handshake does. Nodes that differ in it use UDP.
pub(super) const LAYOUT: u32 = 2;
/// How many bursts may wait for one peer.
const SLOTS: usize = 4096;
/// How many multicast addresses a node lists. It hears any further ones by UDP.
const LISTED_GROUPS: usize = 4096;

const POOL_START: usize = size_of::<Control>().next_multiple_of(1 << 16);
pub(super) const MEMORY_BYTES: usize = POOL_START + POOL_BYTES;

/// A word that no other's changes take out of a cache.
#[repr(C, align(128))]
pub(super) struct Alone(pub(super) AtomicU64);

/// What a node writes for one peer.
#[repr(C)]
pub(super) struct Lane {
    /// How many entries of the peer's lane this node has read.
    pub(super) freed: Alone,
    /// How many entries of this lane no longer hold.
    pub(super) revoked: Alone,
    pub(super) slots: [AtomicU64; SLOTS],
}

/// The multicast addresses that a node has joined.
#[repr(C, align(128))]
pub(super) struct Groups {
    /// It changes after each change of the rest.
    version: AtomicU64,
    len: AtomicU64,
    addresses: [[AtomicU64; 2]; LISTED_GROUPS],
}

impl Groups {
    /// Lists `joined`, which is as before up to the index `from`.
    pub(super) fn publish(&self, joined: &[IpAddr], from: usize) {
        for (words, group) in self.addresses.iter().zip(joined).skip(from) {
            let bits = match group {
                IpAddr::V4(group) => group.to_ipv6_mapped().to_bits(),
                IpAddr::V6(group) => group.to_bits(),
            };
            words[0].store((bits >> 64) as u64, Relaxed);
            words[1].store(bits as u64, Relaxed);
        }
        self.len.store(joined.len() as u64, Relaxed);
        self.version.store(self.version().wrapping_add(1), Release);
    }

    #[inline]
    pub(super) fn version(&self) -> u64 {
        self.version.load(Relaxed)
    }

    /// The list as of the version that was read before, or a mixture with a later version.
    pub(super) fn read(&self) -> impl Iterator<Item = IpAddr> {
        fence(Acquire);
        self.addresses.iter().take(self.len.load(Relaxed) as usize).map(|[high, low]| {
            Ipv6Addr::from_bits(u128::from(high.load(Relaxed)) << 64 | u128::from(low.load(Relaxed))).to_canonical()
        })
    }
}

/// The start of the memory. It holds only atomic words, so any bytes are valid, and they may change at any time.
#[repr(C)]
pub(super) struct Control {
    /// The count of the node's [`Sleeper`](vcast_ringbuf::lane::Sleeper).
    pub(super) sleeps: Alone,
    pub(super) groups: Groups,
    pub(super) lanes: [Lane; MAX_PEERS],
}

struct Mapping(ParentOnly<MmapRaw>);

impl Mapping {
    fn new(map: impl FnOnce(&MmapOptions) -> io::Result<MmapRaw>) -> io::Result<Self> {
        let memory = ParentOnly::mapping(|| map(MmapOptions::new().len(MEMORY_BYTES)))?;
        // A core dump would make every page resident.
        memory.advise(Advice::DontDump)?;
        Ok(Self(memory))
    }

    #[inline]
    fn control(&self) -> &Control {
        // SAFETY: the mapping is aligned to a page and longer than a `Control`, and its file cannot shrink.
        unsafe { &*self.0.as_ptr().cast() }
    }

    /// The address of `len` bytes at `offset` in the pool, if they lie within it.
    #[inline]
    fn pool(&self, offset: usize, len: usize) -> Option<*mut u8> {
        (offset.checked_add(len)? <= POOL_BYTES).then(|| self.0.as_mut_ptr().wrapping_add(POOL_START + offset))
    }
}

pub(super) struct OwnMemory {
    file: ParentOnly<File>,
    mapping: Mapping,
}

impl OwnMemory {
    /// A page takes up memory only once it is used.
    pub(super) fn new() -> io::Result<Self> {
        // Passing this limit would raise a signal that ends the process.
        if sys::limits().file_size < MEMORY_BYTES as u64 {
            return Err(io::Error::other("the limit on the size of files is too low"));
        }
        let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
        let file = ParentOnly::descriptor(|| Ok(File::from(memfd_create(c"vcast-shared", flags)?)))?;
        file.set_len(MEMORY_BYTES as u64)?;
        let mapping = Mapping::new(|options| options.map_raw(&*file))?;
        let size_seals = SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW;
        fcntl(&file, FcntlArg::F_ADD_SEALS(size_seals | SealFlag::F_SEAL_FUTURE_WRITE | SealFlag::F_SEAL_SEAL))?;
        Ok(Self { file, mapping })
    }

    pub(super) fn fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    #[inline]
    pub(super) fn control(&self) -> &Control {
        self.mapping.control()
    }

    #[inline]
    pub(super) fn pool_mut(&mut self, offset: usize, len: usize) -> Option<&mut [u8]> {
        let start = self.mapping.pool(offset, len)?;
        // SAFETY: the range is mapped, and the seals leave this mapping as the only way to write it.
        Some(unsafe { slice::from_raw_parts_mut(start, len) })
    }
}

/// Another node's memory. Its words may only be loaded, with relaxed ordering.
pub(super) struct PeerMemory(Mapping);

impl PeerMemory {
    pub(super) fn map(file: &File) -> io::Result<Self> {
        // A read past the end of a file that has shrunk would raise a signal.
        let seals = SealFlag::from_bits_truncate(fcntl(file, FcntlArg::F_GET_SEALS)?);
        if !seals.contains(SealFlag::F_SEAL_SHRINK) || file.metadata()?.len() != MEMORY_BYTES as u64 {
            return Err(io::Error::other("its memory is not sealed at the right size"));
        }
        Mapping::new(|options| options.map_raw_read_only(file)).map(Self)
    }

    #[inline]
    pub(super) fn control(&self) -> &Control {
        self.0.control()
    }

    /// Fills `into` from `offset` in the pool. Returns false if that range does not lie within it.
    ///
    /// The pool is never lent out, because a peer that wrote there would change bytes that have been checked.
    #[inline]
    pub(super) fn copy(&self, offset: usize, into: &mut [u8]) -> bool {
        let Some(start) = self.0.pool(offset, into.len()) else { return false };
        // SAFETY: the source is mapped, and is no part of `into`. If the peer writes it meanwhile, the copy has some old
        // and some new bytes. For all that the compiler knows, the empty assembly then fills `into` anew, so it cannot
        // read the source again in place of the copy.
        unsafe {
            ptr::copy_nonoverlapping(start, into.as_mut_ptr(), into.len());
            std::arch::asm!("/* {0} */", in(reg) into.as_mut_ptr(), options(nostack, preserves_flags));
        }
        true
    }
}
