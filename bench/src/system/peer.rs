//! The peers, whose drivers `bench/peers/install` builds. A driver in C is loaded into the member, and carries the
//! same application as vcast does. The one in Java takes the member's place.

use std::convert::Infallible;
use std::ffi::{CString, c_char, c_int};
use std::net::IpAddr;
use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{env, fs, ptr, slice};

use anyhow::{Context, Result, bail, ensure};
use libloading::Library;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getegid, geteuid};

use super::{Shape, System, c_directory, messages_per_turn};
use crate::control::Assignment;
use crate::load::payload::{self, Sizes};
use crate::load::peak_rss;
use crate::member::Tally;
use crate::options::SystemName;

/// The directory that has this peer's driver.
pub fn installed(system: SystemName) -> Result<PathBuf> {
    directory_with(&if system.is_java() { "java/Member.class".into() } else { format!("{system}.so") })
}

/// The directory of the peers, if it has this file.
pub fn directory_with(file: &str) -> Result<PathBuf> {
    let prefix = match env::var_os("VCAST_BENCH_PEERS") {
        Some(prefix) => std::path::absolute(prefix)?,
        None => env::current_exe()?.ancestors().nth(2).context("set VCAST_BENCH_PEERS")?.join("peers"),
    };
    let file = prefix.join(file);
    ensure!(file.exists(), "there is no {}; run bench/peers/install, or set VCAST_BENCH_PEERS", file.display());
    Ok(prefix)
}

/// Moves to the peer's installation, with a `/dev/shm` and a `/run` of this process's own. The peers' files then
/// neither clash nor outlast the run.
fn enter(system: SystemName) -> Result<()> {
    env::set_current_dir(installed(system)?)?;
    let (user, group) = (geteuid(), getegid());
    let spaces = if user.is_root() { CloneFlags::empty() } else { CloneFlags::CLONE_NEWUSER };
    unshare(spaces | CloneFlags::CLONE_NEWNS).context("peers need user and mount namespaces")?;
    if !user.is_root() {
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("0 {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("0 {group} 1"))?;
    }
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)?;
    for path in ["/dev/shm", "/run"] {
        mount(Some("tmpfs"), path, Some("tmpfs"), MsFlags::empty(), Some("size=25%"))
            .with_context(|| format!("cannot mount a private {path}"))?;
    }
    Ok(())
}

/// Hands the rest of the conversation to a JVM, which runs `class` with the assignment's line.
pub fn become_java(system: SystemName, class: &str, line: &str) -> Result<Infallible> {
    enter(system)?;
    Err(Command::new("java").args(["@java/jvm.options", class, line]).exec()).context("cannot start java")
}

/// As in `peer.h`, like the functions below.
#[repr(C)]
struct Setup {
    own: usize,
    members: usize,
    first_sender: usize,
    senders: usize,
    size: usize,
    addresses: *const [u8; 4],
    settings: *const *const c_char,
    timed: bool,
    spins: bool,
    lossy: bool,
    shared_directory: *const c_char,
}

type Take = unsafe extern "C" fn(&mut Tally, usize, *const u8, usize);

pub struct Native {
    claim: unsafe extern "C" fn(usize) -> *mut u8,
    commit: unsafe extern "C" fn(usize) -> bool,
    receive: unsafe extern "C" fn(i64, Take, &mut Tally),
    own: usize,
    sizes: Sizes,
    turn: usize,
    daemon: c_int,
}

impl Native {
    /// Returns once the member is connected to all the others.
    pub fn open(assignment: &Assignment) -> Result<Self> {
        let options = &assignment.options;
        // Members on one host meet in a directory under the machine's `/dev/shm`.
        let shared = c_directory(assignment.directory.as_deref())?;
        match shared {
            Some(_) => env::set_current_dir(installed(options.system)?)?,
            None => enter(options.system)?,
        }
        let octets = |address: &IpAddr| match address {
            IpAddr::V4(address) => Ok(address.octets()),
            IpAddr::V6(_) => bail!("the peers are set up for IPv4"),
        };
        let addresses = assignment.addresses.iter().map(octets).collect::<Result<Vec<_>>>()?;
        let texts = options.set.iter().map(|text| CString::new(text.as_str())).collect::<Result<Vec<_>, _>>()?;
        let settings: Vec<_> = texts.iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect();
        let setup = Setup {
            own: assignment.index,
            members: addresses.len(),
            first_sender: options.sending().start,
            senders: options.senders(),
            size: options.size,
            addresses: addresses.as_ptr(),
            settings: settings.as_ptr(),
            timed: options.timed(),
            spins: !assignment.cores.is_empty(),
            lossy: options.loss > 0.0,
            shared_directory: shared.as_ref().map_or(ptr::null(), |path| path.as_ptr()),
        };
        // SAFETY: the library implements `peer.h`, and is never unloaded. `setup` outlasts the call, and the process
        // has no other thread yet.
        unsafe {
            let library = Box::leak(Box::new(Library::new(format!("./{}.so", options.system))?));
            Ok(Self {
                claim: *library.get(b"peer_claim")?,
                commit: *library.get(b"peer_commit")?,
                receive: *library.get(b"peer_receive")?,
                own: assignment.index,
                sizes: options.sizes(),
                turn: messages_per_turn(options.sizes()),
                daemon: library.get::<unsafe extern "C" fn(&Setup) -> c_int>(b"peer_open")?(&setup),
            })
        }
    }
}

unsafe extern "C" fn take(tally: &mut Tally, sender: usize, bytes: *const u8, len: usize) {
    // SAFETY: a driver lends `len` bytes, at a pointer that is not NULL.
    tally.take_run(sender, std::iter::once(unsafe { slice::from_raw_parts(bytes, len) }));
}

impl System for Native {
    fn shape(&self) -> Shape {
        Shape::whole_messages(self.sizes)
    }

    fn send(&mut self, numbers: Range<u64>, _: &mut Tally) -> Result<u64> {
        let send = |&number: &u64| {
            let seed = payload::seed(self.own, number);
            let len = self.sizes.of(seed);
            // SAFETY: `len` is within the size that the driver was opened for. A claim is ours until the commit.
            unsafe {
                let bytes = (self.claim)(len);
                !bytes.is_null() && {
                    payload::write(slice::from_raw_parts_mut(bytes, len), seed);
                    (self.commit)(len)
                }
            }
        };
        Ok(numbers.take(self.turn).take_while(send).count() as u64)
    }

    fn receive(&mut self, timeout: Duration, tally: &mut Tally) -> Result<()> {
        // SAFETY: the driver is open, and uses `tally` only to call `take` before it returns.
        unsafe { (self.receive)(timeout.as_nanos() as i64, take, tally) };
        Ok(())
    }

    fn daemon_rss(&self) -> u64 {
        peak_rss(&self.daemon.to_string()).unwrap_or(0)
    }
}
