//! The system calls that `socket2` and `nix` do not offer in the form needed.

use std::io;
use std::mem::MaybeUninit;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::ptr;
use std::thread::{JoinHandle, ThreadId};
use std::time::Duration;

use libc::{__c_anonymous_ifr_ifru as Argument, c_int, c_ulong};
use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags};
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::time::TimeSpec;
use nix::time::ClockId;
use socket2::{Domain, Socket, Type};
use vcast_ringbuf::ParentOnly;

/// Keeps a time-out within any `time_t`. Waking early is allowed.
const LONGEST_WAIT: Duration = Duration::from_secs(86_400);

/// An entry for [`poll`]. It borrows nothing, so it can be kept beside its descriptor.
pub(super) fn readable(fd: BorrowedFd<'_>) -> libc::pollfd {
    libc::pollfd { fd: fd.as_raw_fd(), events: libc::POLLIN, revents: 0 }
}

/// Sleeps until a descriptor is ready, a signal arrives or the time is up.
pub(super) fn poll(fds: &mut [libc::pollfd], timeout: Duration) -> io::Result<()> {
    let timeout = TimeSpec::from(timeout.min(LONGEST_WAIT));
    // SAFETY: the kernel writes only within `fds`, and the signal mask may be null.
    match Errno::result(unsafe { libc::ppoll(fds.as_mut_ptr(), fds.len() as _, timeout.as_ref(), ptr::null()) }) {
        Ok(_) | Err(Errno::EINTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Makes an `epoll` descriptor.
pub fn epoll() -> io::Result<ParentOnly<Epoll>> {
    ParentOnly::holding(|| Ok(Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?), |epoll| epoll.0.as_fd())
}

/// Starts a thread that takes none of the process's signals.
pub fn spawn_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let thread = std::thread::Builder::new().name(name.to_owned()).spawn(work);
    before.thread_set_mask()?;
    thread
}

/// The calling thread, at less cost than [`std::thread::current`].
#[inline]
pub fn current_thread() -> Option<ThreadId> {
    thread_local!(static ID: ThreadId = std::thread::current().id());
    ID.try_with(|id| *id).ok()
}

/// Sets an option whose value is an `int`.
pub(super) fn set_option(socket: &Socket, level: c_int, name: c_int, value: c_int) -> io::Result<()> {
    // SAFETY: an `int` points to nothing.
    unsafe { set_structure(socket, level, name, value) }
}

/// Has IPv4 multicast leave by the interface with this index. An address alone may belong to several.
pub(super) fn set_multicast_interface(socket: &Socket, index: u32, source: Ipv4Addr) -> io::Result<()> {
    let request = libc::ip_mreqn {
        imr_multiaddr: libc::in_addr { s_addr: 0 },
        imr_address: libc::in_addr { s_addr: source.to_bits().to_be() },
        imr_ifindex: index as c_int,
    };
    // SAFETY: an `ip_mreqn` points to nothing.
    unsafe { set_structure(socket, libc::IPPROTO_IP, libc::IP_MULTICAST_IF, request) }
}

/// # Safety
/// An address in `value` must be valid for what the option lets the kernel do there.
pub(super) unsafe fn set_structure<T: Copy>(socket: &Socket, level: c_int, name: c_int, value: T) -> io::Result<()> {
    let size = size_of::<T>() as libc::socklen_t;
    // SAFETY: the kernel reads `size` bytes, which is all of `value`.
    let result = unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, (&raw const value).cast(), size) };
    Errno::result(result)?;
    Ok(())
}

/// # Safety
/// Any bits must be a valid `T`.
pub(super) unsafe fn get_option<T>(socket: &Socket, level: c_int, name: c_int) -> io::Result<T> {
    let (mut value, mut size) = (MaybeUninit::<T>::zeroed(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the kernel writes at most `size` bytes.
    let result = unsafe { libc::getsockopt(socket.as_raw_fd(), level, name, value.as_mut_ptr().cast(), &raw mut size) };
    Errno::result(result)?;
    // SAFETY: every byte is initialised, and the caller answers for the rest.
    Ok(unsafe { value.assume_init() })
}

/// The cookie of a socket's network namespace. Kernels before 5.14 have none.
pub(super) fn namespace(socket: &Socket) -> Option<u64> {
    // SAFETY: any bits are a valid `u64`.
    unsafe { get_option(socket, libc::SOL_SOCKET, libc::SO_NETNS_COOKIE) }.ok()
}

/// The packets that the kernel dropped at `socket`, those that its filter refused included. It wraps.
pub(super) fn dropped(socket: &Socket) -> u32 {
    memory_info(socket)[libc::SK_MEMINFO_DROPS as usize]
}

/// How much of its send buffer `socket` is using, the kernel's overhead included.
pub(super) fn unsent(socket: &Socket) -> usize {
    memory_info(socket)[libc::SK_MEMINFO_WMEM_ALLOC as usize] as usize
}

fn memory_info(socket: &Socket) -> [u32; libc::SK_MEMINFO_DROPS as usize + 1] {
    // SAFETY: any bits are valid integers.
    unsafe { get_option(socket, libc::SOL_SOCKET, libc::SO_MEMINFO) }.unwrap_or_default()
}

/// This clock is good to a timer tick, and cheap enough for every cycle since it reads no hardware counter.
pub(super) fn coarse_clock() -> Duration {
    ClockId::CLOCK_MONOTONIC_COARSE.now().map_or(Duration::ZERO, Duration::from)
}

/// An interface's MTU.
pub(super) fn mtu(interface: &str) -> io::Result<usize> {
    // SAFETY: `SIOCGIFMTU` follows no pointer, and fills the field that is read.
    Ok(unsafe { ask(interface, libc::SIOCGIFMTU, Argument { ifru_mtu: 0 })?.ifru_mtu } as usize)
}

/// How many queues an interface receives on. A driver that does not say has one.
pub(super) fn receive_queues(interface: &str) -> io::Result<u32> {
    let [.., receive_only, _, _, combined] = ethtool(interface, Ethtool::Channels)?;
    Ok((receive_only + combined).max(1))
}

/// How many buffers the driver keeps posted on each receive queue, or 0 if it does not say.
pub(super) fn receive_descriptors(interface: &str) -> io::Result<u32> {
    let [.., receive, _, _, _] = ethtool(interface, Ethtool::RingSizes)?;
    Ok(receive)
}

/// `ETHTOOL_GRINGPARAM` and `ETHTOOL_GCHANNELS`.
enum Ethtool {
    RingSizes = 0x10,
    Channels = 0x3c,
}

/// Returns the command, four limits and four current values. Those are zero if the driver does not say.
fn ethtool(interface: &str, command: Ethtool) -> io::Result<[u32; 9]> {
    let mut words = [command as u32, 0, 0, 0, 0, 0, 0, 0, 0];
    // SAFETY: these commands read and write an `ethtool_ringparam` or `ethtool_channels`, which are nine words.
    match unsafe { ask(interface, libc::SIOCETHTOOL, Argument { ifru_data: words.as_mut_ptr().cast() }) } {
        Err(error) if error.raw_os_error() != Some(libc::EOPNOTSUPP) => Err(error),
        _ => Ok(words),
    }
}

/// Unlike `/sys`, this answers for the calling thread's network namespace.
///
/// # Safety
/// `command` must take an `ifreq`, and a pointer in `argument` must be valid for it.
unsafe fn ask(interface: &str, command: c_ulong, argument: Argument) -> io::Result<Argument> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    let mut request = libc::ifreq { ifr_name: [0; libc::IFNAMSIZ], ifr_ifru: argument };
    let name = &mut request.ifr_name[..libc::IFNAMSIZ - 1];
    for (slot, byte) in name.iter_mut().zip(interface.bytes()) {
        *slot = byte as libc::c_char;
    }
    // SAFETY: the caller answers for the command and its argument.
    Errno::result(unsafe { libc::ioctl(socket.as_raw_fd(), command as _, &raw mut request) })?;
    Ok(request.ifr_ifru)
}
