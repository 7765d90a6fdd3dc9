//! Clients and replicas that use vcast's C ABI. `caller.c` sends, receives, writes and checks; this only tells it when.

use std::ffi::{c_char, c_void};
use std::ops::Range;
use std::ptr::{self, null_mut};
use std::time::Duration;

use anyhow::Result;
use vcast_c::vcast_config;

use super::clients::Connections;
use super::ledger::Ledger;
use super::lines::{Assignment, ClientReport, Status};
use super::machine::State;
use super::member::{self, config};
use super::options::Requests;
use crate::load::Source;
use crate::options::Mode;
use crate::system::{Outcome, c_directory};

unsafe extern "C" {
    fn service_open(process: &mut *mut c_void, config: *const c_void, inline: bool, size: usize) -> Outcome;
    fn service_close(process: *mut c_void);
    fn service_serve(process: *mut c_void) -> Outcome;
    fn service_answer_calls(process: *mut c_void, timeout_ns: i64, state: &mut State) -> Outcome;
    fn service_connect(process: *mut c_void) -> Outcome;
    fn service_call(process: *mut c_void, client: usize, first: u64, count: u64, sent: &mut u64) -> Outcome;
    fn service_check_answers(process: *mut c_void, timeout_ns: i64, client: usize, into: &mut ClientReport) -> Outcome;
    fn service_replicate(process: *mut c_void, directory: *const c_char) -> Outcome;
    fn service_step(process: *mut c_void, timeout_ns: i64, state: &mut State) -> Outcome;
    fn service_status(process: *mut c_void, leads: &mut bool, caught_up: &mut bool, snapshot: &mut u64) -> Outcome;
    fn service_request_snapshot(process: *mut c_void) -> Outcome;
    fn service_stop(process: *mut c_void, state: &mut State) -> Outcome;
    fn service_open_sessions(process: *mut c_void, count: usize) -> Outcome;
    fn service_send(
        process: *mut c_void,
        session: usize,
        queries: bool,
        client: usize,
        first: u64,
        count: u64,
        sent: &mut u64,
    ) -> Outcome;
    fn service_wait(process: *mut c_void, timeout_ns: i64);
    fn service_check_replies(
        process: *mut c_void,
        session: usize,
        timeout_ns: i64,
        client: usize,
        into: &mut ClientReport,
        found: &mut bool,
    ) -> Outcome;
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

impl member::Replica for Server {
    fn step(&mut self, timeout: Duration) -> Result<()> {
        // SAFETY: the process serves.
        unsafe { service_answer_calls(self.process.0, nanos(timeout), &mut self.state) }.check()
    }

    fn status(&self) -> Result<Status> {
        Ok(Status { state: self.state, ..Status::default() })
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

pub struct Replica {
    process: Process,
    state: State,
}

impl Replica {
    pub fn open(assignment: &Assignment) -> Result<Self> {
        let (process, directory) = (Process::open(assignment)?, c_directory(assignment.directory.as_deref())?);
        // SAFETY: the node is open, and the directory is NULL or a C string.
        unsafe { service_replicate(process.0, directory.as_ref().map_or(ptr::null(), |path| path.as_ptr())) }
            .check()?;
        Ok(Self { process, state: State::default() })
    }
}

impl member::Replica for Replica {
    fn step(&mut self, timeout: Duration) -> Result<()> {
        // SAFETY: the process has a replica, which uses the state only during this call.
        unsafe { service_step(self.process.0, nanos(timeout), &mut self.state) }.check()
    }

    fn status(&self) -> Result<Status> {
        let (mut leads, mut caught_up, mut snapshot) = (false, false, 0);
        // SAFETY: the process has a replica.
        unsafe { service_status(self.process.0, &mut leads, &mut caught_up, &mut snapshot) }.check()?;
        Ok(Status { leads, caught_up, snapshot_index: (snapshot > 0).then_some(snapshot), state: self.state })
    }

    fn request_snapshot(&mut self) -> Result<()> {
        // SAFETY: the process has a replica.
        unsafe { service_request_snapshot(self.process.0) }.check()
    }

    fn stop(&mut self) -> Result<()> {
        // SAFETY: the process has a replica, which uses the state only during this call.
        unsafe { service_stop(self.process.0, &mut self.state) }.check()
    }
}

pub struct Sessions {
    process: Process,
    queries: bool,
}

impl Sessions {
    pub fn open(assignment: &Assignment) -> Result<Self> {
        let (options, process) = (&assignment.options, Process::open(assignment)?);
        // SAFETY: the node is open.
        unsafe { service_open_sessions(process.0, options.clients_on(assignment.index).count()) }.check()?;
        Ok(Self { process, queries: options.requests == Requests::Queries })
    }
}

impl Connections for Sessions {
    fn send(&mut self, connection: usize, source: Source, numbers: Range<u64>) -> Result<u64> {
        let (first, count, mut sent) = (numbers.start, numbers.end - numbers.start, 0);
        // SAFETY: the process has a session for each ledger.
        unsafe { service_send(self.process.0, connection, self.queries, source.sender, first, count, &mut sent) }
            .check()?;
        Ok(sent)
    }

    fn receive(&mut self, timeout: Duration, ledgers: &mut [Ledger]) -> Result<()> {
        // A lone session waits as it receives. Several are waited for together, once none has anything.
        let is_alone = ledgers.len() == 1;
        let (wait, mut found) = (if is_alone { nanos(timeout) } else { 0 }, false);
        for (session, Ledger { source, report, .. }) in ledgers.iter_mut().enumerate() {
            // SAFETY: the process has a session for each ledger, and a `ClientReport` starts as a `ledger` does.
            unsafe { service_check_replies(self.process.0, session, wait, source.sender, report, &mut found) }
                .check()?;
        }
        if !is_alone && !found {
            // SAFETY: the sessions are open.
            unsafe { service_wait(self.process.0, nanos(timeout)) };
        }
        Ok(())
    }
}
