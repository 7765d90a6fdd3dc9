//! Clients and replicas that use vcast's C ABI. `caller.c` sends, receives, writes and checks; this only tells it when.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::{self, null_mut};
use std::time::Duration;

use anyhow::Result;
use vcast_c::vcast_config;

use super::clients::Connections;
use super::ledger::Ledger;
use super::lines::{Assignment, ClientReport, Status};
use super::machine::State;
use super::member::{Replica, config};
use crate::load::Source;
use crate::options::Mode;
use crate::system::Outcome;

unsafe extern "C" {
    fn service_open(process: &mut *mut c_void, config: *const c_void, inline: bool, size: usize) -> Outcome;
    fn service_close(process: *mut c_void);
    fn service_serve(process: *mut c_void) -> Outcome;
    fn service_answer_calls(process: *mut c_void, timeout_ns: i64, state: &mut State) -> Outcome;
    fn service_connect(process: *mut c_void) -> Outcome;
    fn service_call(process: *mut c_void, client: usize, first: u64, count: u64, sent: &mut u64) -> Outcome;
    fn service_check_answers(process: *mut c_void, timeout_ns: i64, client: usize, into: &mut ClientReport) -> Outcome;
}

/// The `process` of `caller.c`, with an open node.
struct Process(*mut c_void);

impl Process {
    fn open(assignment: &Assignment) -> Result<Self> {
        let (options, config) = (&assignment.options, vcast_config::from(config(assignment)?));
        let mut process = Self(null_mut());
        // SAFETY: the pointer is to a `vcast_config`.
        unsafe {
            service_open(&mut process.0, ptr::from_ref(&config).cast(), options.mode == Mode::Inline, options.size)
        }
        .check()?;
        Ok(process)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // SAFETY: the pointer is NULL or from `service_open`, and is not used again.
        unsafe { service_close(self.0) }
    }
}

fn nanos(timeout: Duration) -> i64 {
    timeout.as_nanos().try_into().unwrap_or(i64::MAX)
}

/// A member of a plain group that answers calls.
pub struct Server {
    process: Process,
    state: State,
}

impl Server {
    pub fn open(assignment: &Assignment) -> Result<Self> {
        let process = Process::open(assignment)?;
        // SAFETY: the node is open.
        unsafe { service_serve(process.0) }.check()?;
        Ok(Self { process, state: State::default() })
    }
}

impl Replica for Server {
    fn step(&mut self, timeout: Duration) -> Result<()> {
        // SAFETY: the process serves.
        unsafe { service_answer_calls(self.process.0, nanos(timeout), &mut self.state) }.check()
    }

    fn status(&self) -> Status {
        Status { state: self.state, ..Status::default() }
    }
}

/// A client of that group.
pub struct Caller(Process);

impl Caller {
    pub fn open(assignment: &Assignment) -> Result<Self> {
        let process = Process::open(assignment)?;
        // SAFETY: the node is open.
        unsafe { service_connect(process.0) }.check()?;
        Ok(Self(process))
    }
}

impl Connections for Caller {
    fn send(&mut self, _: usize, source: Source, numbers: Range<u64>) -> Result<u64> {
        let mut sent = 0;
        // SAFETY: the process is connected.
        unsafe { service_call(self.0.0, source.sender, numbers.start, numbers.end - numbers.start, &mut sent) }
            .check()?;
        Ok(sent)
    }

    fn receive(&mut self, timeout: Duration, ledgers: &mut [Ledger]) -> Result<()> {
        let ledger = &mut ledgers[0];
        // SAFETY: the process is connected, and a `ClientReport` starts as a `ledger` does.
        unsafe { service_check_answers(self.0.0, nanos(timeout), ledger.source.sender, &mut ledger.report) }.check()
    }
}
