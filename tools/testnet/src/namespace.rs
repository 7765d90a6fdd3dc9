//! Making namespaces, and starting processes in them.
//!
//! A process with threads cannot change its user namespace, so that happens between `fork` and
//! `exec`, where nothing may allocate.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::{env, io};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::{prctl, signal::Signal, stat::Mode};
use nix::unistd::{getegid, geteuid, getpid, getppid, write};

use crate::Process;

/// A network namespace, and the user namespace that owns it unless that is the caller's own.
#[derive(Debug)]
pub(crate) struct Namespace {
    user: Option<Arc<File>>,
    pub(crate) net: Arc<File>,
}

impl Namespace {
    /// A namespace under a new user namespace.
    pub(crate) fn root() -> io::Result<Self> {
        let (namespace, _holder) = Self::of(isolate(&mut Command::new("cat")))?;
        Ok(namespace)
    }

    /// A namespace under the caller's own user namespace.
    pub(crate) fn privileged() -> io::Result<Self> {
        let (namespace, _holder) = Self::of(with_own_network(die_with_parent(&mut Command::new("cat"))))
            .map_err(|error| io::Error::other(format!("test hosts for XDP need root: {error}")))?;
        Ok(Self { user: None, ..namespace })
    }

    /// The namespace that the calling process is in.
    pub(crate) fn current() -> io::Result<Self> {
        Ok(Self { user: None, net: Arc::new(File::open("/proc/self/ns/net")?) })
    }

    /// Another namespace of the same owner, and a process in it by whose id `ip` can name it.
    pub(crate) fn sibling(&self) -> io::Result<(Self, Process)> {
        let (namespace, holder) = Self::of(with_own_network(&mut self.command("cat")))?;
        Ok((Self { user: self.user.clone(), ..namespace }, holder))
    }

    fn of(cat: &mut Command) -> io::Result<(Self, Process)> {
        let holder = Process::spawn(cat.stdin(Stdio::piped())).map_err(|error| {
            io::Error::other(format!(
                "cannot create a network namespace: {error}; test hosts need user namespaces, \
                 which seccomp, AppArmor or user.max_user_namespaces may forbid"
            ))
        })?;
        let open = |kind| File::open(format!("/proc/{}/ns/{kind}", holder.id())).map(Arc::new);
        Ok((Self { user: Some(open("user")?), net: open("net")? }, holder))
    }

    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let (user, net) = (self.user.clone(), self.net.clone());
        let mut command = Command::new(program);
        // SAFETY: the hook only makes system calls.
        unsafe {
            command.pre_exec(move || {
                if let Some(user) = &user {
                    setns(&**user, CloneFlags::CLONE_NEWUSER)?;
                }
                Ok(setns(&*net, CloneFlags::CLONE_NEWNET)?)
            })
        };
        die_with_parent(&mut command);
        command
    }

    /// Runs a shell script, which stops at its first failing command.
    pub(crate) fn run(&self, script: &str) -> io::Result<()> {
        let mut path = env::var_os("PATH").unwrap_or_default();
        path.push(":/usr/sbin:/sbin");
        let output = self.command("sh").args(["-ec", script]).env("PATH", path).output()?;
        if output.status.success() {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "cannot set up the test network (it needs ip, tc, ethtool and nft): {}\nin: {script}",
            String::from_utf8_lossy(&output.stderr).trim()
        )))
    }
}

/// Makes the command start as root of new user and network namespaces.
pub(crate) fn isolate(command: &mut Command) -> &mut Command {
    let settings = [
        (c"/proc/self/setgroups", "deny".to_owned()),
        (c"/proc/self/uid_map", format!("0 {} 1", geteuid())),
        (c"/proc/self/gid_map", format!("0 {} 1", getegid())),
    ];
    // SAFETY: the hook only makes system calls.
    unsafe {
        command.pre_exec(move || {
            unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET)?;
            for (path, text) in &settings {
                write(open(*path, OFlag::O_WRONLY, Mode::empty())?, text.as_bytes())?;
            }
            Ok(())
        })
    };
    die_with_parent(command)
}

fn with_own_network(command: &mut Command) -> &mut Command {
    // SAFETY: the hook makes one system call.
    unsafe { command.pre_exec(|| Ok(unshare(CloneFlags::CLONE_NEWNET)?)) }
}

/// Must follow any change of credentials, which would clear the setting.
fn die_with_parent(command: &mut Command) -> &mut Command {
    let parent = getpid();
    // SAFETY: the hook only makes system calls.
    unsafe {
        command.pre_exec(move || {
            prctl::set_pdeathsig(Signal::SIGKILL)?;
            if getppid() == parent { Ok(()) } else { Err(Errno::ESRCH.into()) }
        })
    }
}
