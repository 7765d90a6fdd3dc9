//! Child processes that cannot outlive their owner.

use std::io;
use std::ops::{Deref, DerefMut};
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;

/// A [`Child`] that is killed and reaped when dropped.
#[derive(Debug)]
pub struct Process(Child);

impl Process {
    /// Starts the command.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        command.spawn().map(Self)
    }

    /// Sends a signal, unless the process has ended and its id may be another's.
    ///
    /// After `SIGSTOP` it waits until the process has stopped. The kernel gives the signal to one thread, and the
    /// others run on until that one is scheduled.
    pub fn signal(&mut self, signal: Signal) -> io::Result<()> {
        if self.try_wait()?.is_none() {
            let pid = Pid::from_raw(self.id() as i32);
            kill(pid, signal)?;
            if signal == Signal::SIGSTOP {
                waitid(Id::Pid(pid), WaitPidFlag::WSTOPPED | WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT)?;
            }
        }
        Ok(())
    }
}

impl Deref for Process {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.0
    }
}

impl DerefMut for Process {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.0
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.kill();
        let _ = self.wait();
    }
}
