//! The few commands of the `bpf` system call that a redirect program needs, after `linux/bpf.h`.
//!
//! Maps, programs and links are all descriptors, and are never pinned: they end with the process.
//! The loaders on offer want an ELF object, which would take a BPF compiler to build.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

use nix::errno::Errno;
use vcast_ringbuf::ParentOnly;
use zerocopy::{FromZeros, Immutable, IntoBytes};

const MAP_CREATE: u32 = 0;
const MAP_UPDATE_ELEM: u32 = 2;
const MAP_DELETE_ELEM: u32 = 3;
const PROG_LOAD: u32 = 5;
const LINK_CREATE: u32 = 28;
const LINK_DETACH: u32 = 34;
const PROG_TYPE_XDP: u32 = 6;
const ATTACH_TYPE_XDP: u32 = 37;
/// Says that the program copes with frames in several buffers. Drivers ask for it at a jumbo MTU.
const XDP_HAS_FRAGS: u32 = 1 << 5;

#[derive(Clone, Copy)]
pub(super) enum MapKind {
    Hash = 1,
    /// A hash map that makes room by forgetting the entry that was used longest ago.
    LruHash = 9,
    XdpSockets = 17,
}

/// A map from keys of one size to 32-bit values.
pub(super) struct Map {
    fd: ParentOnly<OwnedFd>,
    key_bytes: usize,
}

impl Map {
    pub(super) fn new(kind: MapKind, key_bytes: usize, entries: u32) -> io::Result<Self> {
        let attributes = [kind as u32, key_bytes as u32, size_of::<u32>() as u32, entries];
        // SAFETY: the attributes hold no pointer, and the command makes a descriptor.
        Ok(Self { fd: unsafe { create(MAP_CREATE, &attributes) }?, key_bytes })
    }

    pub(super) fn set(&self, key: &[u8], value: u32) -> io::Result<()> {
        #[derive(IntoBytes, Immutable)]
        #[repr(C)]
        struct Update {
            map: RawFd,
            padding: u32,
            key: u64,
            value: u64,
        }
        if key.len() != self.key_bytes {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let update = Update { map: self.fd(), padding: 0, key: key.as_ptr() as u64, value: &raw const value as u64 };
        // SAFETY: the kernel reads a key and a value of the sizes that the map was made with.
        unsafe { call(MAP_UPDATE_ELEM, &update) }.map(drop)
    }

    pub(super) fn remove(&self, key: &[u8]) -> io::Result<()> {
        #[derive(IntoBytes, Immutable)]
        #[repr(C)]
        struct Delete {
            map: RawFd,
            padding: u32,
            key: u64,
        }
        if key.len() != self.key_bytes {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        // SAFETY: the kernel reads a key of the size that the map was made with.
        unsafe { call(MAP_DELETE_ELEM, &Delete { map: self.fd(), padding: 0, key: key.as_ptr() as u64 }) }.map(drop)
    }

    pub(super) fn fd(&self) -> RawFd {
        self.fd.as_raw_fd()
    }
}

#[derive(Clone, Copy, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Instruction {
    code: u8,
    registers: u8,
    pub(super) offset: i16,
    immediate: i32,
}

impl Instruction {
    pub(super) fn new(code: u32, destination: u8, source: u8, offset: i16, immediate: i32) -> Self {
        // The kernel declares the registers as bit fields.
        let registers =
            if cfg!(target_endian = "little") { source << 4 | destination } else { destination << 4 | source };
        Self { code: code as u8, registers, offset, immediate }
    }
}

/// Has the kernel verify and compile an XDP program, which `ip link` will list as `vcast`.
pub(super) fn load(program: &[Instruction]) -> io::Result<ParentOnly<OwnedFd>> {
    #[derive(FromZeros, IntoBytes, Immutable)]
    #[repr(C)]
    struct Load {
        kind: u32,
        count: u32,
        instructions: u64,
        license: u64,
        log_and_version: [u32; 5],
        flags: u32,
        name: [u8; 16],
        offload_device: u32,
        attach_type: u32,
    }
    let load = Load {
        kind: PROG_TYPE_XDP,
        count: program.len() as u32,
        instructions: program.as_ptr() as u64,
        license: c"MIT OR Apache-2.0".as_ptr() as u64,
        flags: XDP_HAS_FRAGS,
        name: *b"vcast\0\0\0\0\0\0\0\0\0\0\0",
        attach_type: ATTACH_TYPE_XDP,
        ..Load::new_zeroed()
    };
    // SAFETY: the kernel reads `count` instructions and a C string, and makes a descriptor.
    unsafe { create(PROG_LOAD, &load) }
}

/// Where a program runs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Hook {
    /// Just above a driver that has no XDP of its own. Datagrams may be merged by then.
    Generic = 1 << 1,
    Driver = 1 << 2,
}

/// A program's attachment to an interface, which ends when this is dropped.
pub(super) struct Link(ParentOnly<OwnedFd>);

impl Link {
    /// The kernel refuses a link where any program is attached already, at either hook.
    pub(super) fn new(program: &OwnedFd, interface: u32, hook: Hook) -> io::Result<Self> {
        let attributes = [program.as_raw_fd() as u32, interface, ATTACH_TYPE_XDP, hook as u32];
        // SAFETY: the attributes hold no pointer, and the command makes a descriptor.
        unsafe { create(LINK_CREATE, &attributes) }.map(Self)
    }
}

impl Drop for Link {
    /// Closing is not enough while a child that is being spawned holds a copy of the descriptor.
    fn drop(&mut self) {
        // SAFETY: the attributes hold no pointer.
        let _ = unsafe { call(LINK_DETACH, &self.0.as_raw_fd()) };
    }
}

/// # Safety
/// As for [`call`], and the command must return a new descriptor.
unsafe fn create(command: u32, attributes: &(impl IntoBytes + Immutable)) -> io::Result<ParentOnly<OwnedFd>> {
    // SAFETY: the caller answers for the pointers, and nothing else owns the descriptor.
    ParentOnly::descriptor(|| unsafe { call(command, attributes).map(|fd| OwnedFd::from_raw_fd(fd)) })
}

/// `attributes` is the start of the command's `bpf_attr`. The kernel takes the rest as zero.
///
/// # Safety
/// The pointers among the attributes must be valid for what the command does with them.
unsafe fn call(command: u32, attributes: &(impl IntoBytes + Immutable)) -> io::Result<RawFd> {
    let bytes = attributes.as_bytes();
    // SAFETY: these commands only read `bytes`, and the caller answers for what they point to.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, bytes.as_ptr(), bytes.len()) };
    Ok(Errno::result(result)? as RawFd)
}
