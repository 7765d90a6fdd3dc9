//! A machine and its runner without an engine, for replays.

use std::io::Read;
use std::sync::Arc;

use vcast_journal::record::Record;

use super::context::Limits;
use super::halt::Halt;
use super::machine::Machine;
use super::runner::Runner;
use crate::protocol::app::{EnginePort, RunnerPort};

/// It takes whatever version the journal has, and never saves by itself.
pub struct Offline<M> {
    pub machine: M,
    pub runner: Runner,
    engine: Arc<EnginePort>,
}

impl<M: Machine> Offline<M> {
    pub fn new(machine: M, limits: Limits) -> Self {
        let (port, engine) = RunnerPort::new();
        Self { machine, runner: Runner::new(port, limits, u32::MAX, u64::MAX), engine }
    }

    pub fn load(&mut self, from: &mut dyn Read) -> Result<(), Halt> {
        self.runner.load(&mut self.machine, from)
    }

    /// Applies the entries of `record` up to `last`. If it has later ones, no record may follow.
    pub fn apply(&mut self, record: &Record<'_>, last: u64) -> Result<(), Halt> {
        self.runner.apply_until(&mut self.machine, record, last)?;
        self.runner.flush();
        if self.runner.port().publish(0) {
            self.engine.take_changes(&mut Vec::new());
        }
        Ok(())
    }
}
