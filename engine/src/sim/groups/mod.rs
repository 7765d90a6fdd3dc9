//! The workload of one group, whose members send, give state and come and go. `vcast-check` judges their histories.

pub mod application;
pub mod chaos;
mod pace;
pub mod plan;
mod world;

use std::collections::BTreeMap;
use std::net::SocketAddr;

use fastrand::Rng;

use self::application::{Application, Behaviour, Seen};
use super::engine::{self, Engine, Tuning};
use super::recorder::Recorder;
use super::world::{Process, Workload};
use super::{Host, Outcome};
use crate::protocol::settings::{MemberOptions, Settings, group_hash};
use crate::protocol::time::Time;
use crate::protocol::{Participant, Role};
use crate::{Keyring, Reason, Refusal};

pub type World = super::world::World<Groups>;

/// All that a process is started with.
#[derive(Clone, Debug)]
pub struct Setup {
    pub settings: Settings,
    pub options: MemberOptions,
    pub tuning: Tuning,
    pub behaviour: Behaviour,
    pub seeds: Vec<SocketAddr>,
    pub sealed: bool,
}

impl Setup {
    /// A plain member of a group that `founders` found.
    pub fn new(host: Host, founders: usize) -> Self {
        Self {
            settings: engine::settings(host),
            options: MemberOptions { founders: founders as u8, ..MemberOptions::default() },
            tuning: Tuning::default(),
            behaviour: Behaviour::default(),
            seeds: Vec::new(),
            sealed: false,
        }
    }

    fn keys(&self) -> Option<Keyring> {
        self.sealed.then(|| Keyring::from_bytes(&[[7; 32]]).expect("one key makes a keyring"))
    }
}

#[derive(Default)]
pub struct Groups {
    pub recorder: Recorder,
    /// What the last process to end on each host had seen.
    pub ended: BTreeMap<Host, Seen>,
    /// The refusals of all processes that have ended.
    pub refusals: Vec<Refusal>,
    /// The hosts that an operator has set to join without state, as such a refusal advised.
    pub made_stateless: Vec<Host>,
    winding_down: bool,
}

impl Workload for Groups {
    type Setup = Setup;
    type Application = Application;

    fn start(&mut self, now: Time, _: Host, setup: &Setup, mut rng: Rng) -> Result<Process<Self>, String> {
        let (mut settings, mut seed) = (setup.settings.clone(), [0; 32]);
        settings.epoch += now - Time(0);
        rng.fill(&mut seed);
        let mut engine = Engine::new(now, &settings, setup.tuning);
        let (participant, outbox, inbox) =
            Participant::new(Time(0), settings.clone(), setup.options, &engine.roster.domain, setup.keys(), seed)
                .map_err(|error| error.to_string())?;
        let member = participant.progress().expect("a participant is a member");
        let me = self.recorder.enrol(member.incarnation, &settings.name, setup.options.send_only);
        engine.add(group_hash(&settings.group), Box::new(participant), inbox, &setup.seeds);
        let mut application = Application::new(me, member, setup, outbox, rng);
        application.winding_down = self.winding_down;
        Ok(Process { engine, application })
    }

    fn observe(&mut self, Process { engine, application }: &mut Process<Self>, has_sent: bool) {
        let Some(member) = engine.roster.peek(application.shared()) else { return };
        let is_flushing = application.member.flushing || member.flushing;
        application.flush_steps = if is_flushing { application.flush_steps + u32::from(has_sent) } else { 0 };
        if member.leaving {
            self.recorder.custody.leaves(member.incarnation);
        }
        if let Some(view) = &member.view {
            self.recorder.custody.installed(view);
        }
        application.member = member;
    }

    fn run(&mut self, now: Time, Process { engine, application }: &mut Process<Self>) -> Outcome {
        if application.run(now, engine, &mut self.recorder) {
            engine.ring();
        }
        // Only a process outside any view may be refused. An excluded one has begun its next life by then.
        let (seen, name) = (&application.seen, &application.settings.name);
        if let Some(refusal @ Refusal::NoMemory(_)) = &seen.refusal
            && seen.view.is_some()
            && application.member.life as usize == seen.exclusions.len()
        {
            return Err(format!("Exit: {name} was in a view, and {refusal}"));
        }
        if !application.was_stalled && seen.exclusions.contains(&Reason::Slow) {
            return Err(format!("Slow: {name} was excluded, though its application is healthy"));
        }
        Ok(())
    }

    fn deadline(process: &Process<Self>) -> Time {
        process.application.deadline(&process.engine)
    }

    fn has_finished(Process { engine, application }: &Process<Self>) -> bool {
        (application.has_ended() || engine.roster.is_abandoned()) && engine.roster.is_done()
    }

    fn end(&mut self, host: Host, application: Application) {
        self.recorder.close(application.me);
        self.refusals.extend(application.seen.refusal.clone());
        self.ended.insert(host, application.seen);
    }

    fn describe(application: &Application) -> String {
        application.describe()
    }

    fn check(&self) -> Outcome {
        self.recorder.judge(false)
    }
}
