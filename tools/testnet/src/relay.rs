//! Delay and jitter without netem, which many kernels lack: a thread that holds frames back.
//!
//! Each port of the switch has a tap device beside it. `tc` turns the frames that leave the port
//! into the tap, and sends those that the relay writes back out through the port.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{mem, ptr};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::libc;
use nix::sys::stat::Mode;

use crate::Process;
use crate::namespace::Namespace;

/// The relay drops what would take it past this many bytes. They are a second of 2 Gbit/s.
const MAX_HELD: usize = 256 << 20;
/// The relay reads this many frames from one tap before it looks for those that are due.
const READS_PER_TURN: usize = 64;
/// An idle relay looks this often whether it should stop.
const IDLE_WAIT: Duration = Duration::from_millis(20);

/// The thread that delays frames. Dropping it ends the thread and removes the taps.
#[derive(Debug)]
pub(crate) struct Relay {
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Relay {
    /// Delays each frame that leaves one of the switch's `ports` by `delay`, and up to `jitter` more.
    pub(crate) fn start(switch: &Namespace, ports: &[String], delay: Duration, jitter: Duration) -> io::Result<Self> {
        let taps = ports.iter().map(|port| open_tap(switch, &tap_of(port))).collect::<io::Result<Vec<_>>>()?;
        let stop = Arc::new(AtomicBool::new(false));
        let (stopped, queue) = (stop.clone(), DelayQueue::new(delay, jitter));
        let thread = thread::Builder::new().name("relay".into()).spawn(move || relay(&taps, queue, &stopped))?;
        let relay = Self { stop, thread: Some(thread) };
        for port in ports {
            let (tap, all) = (tap_of(port), "u32 match u32 0 0");
            switch.run(&format!(
                "[ ! -d /proc/sys/net/ipv6 ] || echo 1 > /proc/sys/net/ipv6/conf/{tap}/disable_ipv6
                ip link set {tap} mtu 65000 txqueuelen 16384 up
                tc qdisc add dev {tap} clsact
                tc filter add dev {tap} ingress {all} action mirred egress redirect dev {port}
                tc qdisc add dev {port} clsact
                tc filter add dev {port} egress prio 1 {all} indev {tap} classid 1:1
                tc filter add dev {port} egress prio 2 {all} action mirred egress redirect dev {tap}"
            ))?;
        }
        Ok(relay)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

fn tap_of(port: &str) -> String {
    format!("{port}-tap")
}

/// The frames on their way, each with the index of its tap.
struct DelayQueue {
    delay: Duration,
    jitter: Duration,
    /// By when they are due, and then in order of arrival.
    frames: BTreeMap<(Instant, u64), (usize, Vec<u8>)>,
    arrivals: u64,
    bytes: usize,
}

impl DelayQueue {
    fn new(delay: Duration, jitter: Duration) -> Self {
        Self { delay, jitter, frames: BTreeMap::new(), arrivals: 0, bytes: 0 }
    }

    fn push(&mut self, tap: usize, frame: &[u8]) {
        if self.bytes + frame.len() <= MAX_HELD {
            let due = Instant::now() + self.delay + self.jitter.mul_f64(fastrand::f64());
            self.frames.insert((due, self.arrivals), (tap, frame.to_vec()));
            self.arrivals += 1;
            self.bytes += frame.len();
        }
    }

    fn pop_due(&mut self, now: Instant) -> Option<(usize, Vec<u8>)> {
        let (tap, frame) = self.frames.first_entry().filter(|first| first.key().0 <= now)?.remove();
        self.bytes -= frame.len();
        Some((tap, frame))
    }

    fn time_to_next(&self) -> Option<Duration> {
        self.frames.first_key_value().map(|((due, _), _)| due.saturating_duration_since(Instant::now()))
    }
}

fn relay(taps: &[File], mut queue: DelayQueue, stop: &AtomicBool) {
    let readable = |tap: &File| libc::pollfd { fd: tap.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    let mut polled: Vec<_> = taps.iter().map(readable).collect();
    let mut buffer = vec![0; 1 << 16];
    while !stop.load(Relaxed) {
        let wait = queue.time_to_next().map_or(IDLE_WAIT, |wait| wait.min(IDLE_WAIT));
        let timeout = libc::timespec { tv_sec: 0, tv_nsec: wait.subsec_nanos() as _ };
        // SAFETY: the pointers are to a live array of the given length and to a live time.
        unsafe { libc::ppoll(polled.as_mut_ptr(), polled.len() as _, &raw const timeout, ptr::null()) };
        for (index, mut tap) in taps.iter().enumerate().filter(|(index, _)| polled[*index].revents != 0) {
            for _ in 0..READS_PER_TURN {
                match tap.read(&mut buffer) {
                    Ok(len) => queue.push(index, &buffer[..len]),
                    Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                    Err(error) => panic!("cannot read a tap device: {error}"),
                }
            }
        }
        let now = Instant::now();
        while let Some((index, frame)) = queue.pop_due(now) {
            // A frame that the kernel refuses is lost, as on any link.
            let _ = (&taps[index]).write(&frame);
        }
    }
}

/// Makes a tap device in `namespace`, which lasts as long as the file.
///
/// A tap belongs to the namespace of the process that opened it. So a child opens it there, as its
/// standard output, and this process takes a copy.
fn open_tap(namespace: &Namespace, name: &str) -> io::Result<File> {
    let mut ifr_name = [0; libc::IFNAMSIZ];
    for (slot, byte) in ifr_name.iter_mut().zip(name.bytes()) {
        *slot = byte as _;
    }
    let mut command = namespace.command("cat");
    // SAFETY: the hook only makes system calls, zero is valid for all of an `ifreq`, and `TUNSETIFF` gets a live one.
    unsafe {
        command.pre_exec(move || {
            let tap = open(c"/dev/net/tun", OFlag::O_RDWR | OFlag::O_NONBLOCK, Mode::empty())?;
            let mut request = libc::ifreq { ifr_name, ..mem::zeroed() };
            request.ifr_ifru.ifru_flags = (libc::IFF_TAP | libc::IFF_NO_PI) as _;
            Errno::result(libc::ioctl(tap.as_raw_fd(), libc::TUNSETIFF, &raw mut request))?;
            Errno::result(libc::dup2(tap.as_raw_fd(), libc::STDOUT_FILENO))?;
            Ok(())
        })
    };
    let holder = Process::spawn(command.stdin(Stdio::piped())).map_err(|error| {
        io::Error::other(format!("cannot make a tap device: {error}; a delay needs access to /dev/net/tun"))
    })?;
    // SAFETY: these calls take no pointer, and each returns a new descriptor that nothing else owns.
    unsafe {
        let process = OwnedFd::from_raw_fd(Errno::result(libc::syscall(libc::SYS_pidfd_open, holder.id(), 0))? as _);
        let tap = Errno::result(libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), libc::STDOUT_FILENO, 0))?;
        Ok(File::from_raw_fd(tap as _))
    }
}
