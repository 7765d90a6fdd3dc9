//! Gives a journaled group its slot, and its store the threads that it needs.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use vcast_journal::store::{Handle, Options, Store};

use super::Engine;
use crate::Error;
use crate::protocol::app::{Inbox, Outbox, OwnQueue, RunnerPort, Shared};
use crate::protocol::journal::{Extension, JournalMember, JournalOptions, OpenStore};
use crate::protocol::replica::{Driver, Limits, Member, Runner};
use crate::protocol::sessions::{MAX_SESSIONS, Sessions};
use crate::protocol::settings::group_hash;
use crate::runtime::storage::StoreThreads;

/// By default, a replica saves a snapshot when its journal has grown by this much.
const SNAPSHOT_EVERY: u64 = 64 << 20;

/// A store that has no member yet.
pub enum NewStore {
    /// It was opened on the application's thread, since that can take a while.
    OnDisk(Box<Store>),
    InMemory(Options),
}

impl Engine {
    pub fn join_journal(
        &mut self,
        name: String,
        options: JournalOptions,
        store: NewStore,
    ) -> Result<(Outbox, Handle), Error> {
        let (member, outbox, inbox, handle) = self.journal_member(&name, options, store, None)?;
        self.check_reader(&member)?;
        self.slot(group_hash(&name), name, Box::new(member), inbox)?;
        Ok((outbox, handle))
    }

    pub fn replicate(
        &mut self,
        name: String,
        options: JournalOptions,
        store: NewStore,
        session_timeout: Duration,
    ) -> Result<Driver, Error> {
        let (port, engine_port) = RunnerPort::new();
        let sessions = Box::new(Sessions::new(engine_port, session_timeout, MAX_SESSIONS));
        let (mut member, outbox, inbox, handle) = self.journal_member(&name, options, store, Some(sessions))?;
        self.connect(&mut member)?;
        let (queue, notices) = OwnQueue::new();
        self.roster.add_with_queue(group_hash(&name), name, Box::new(member), queue);
        let runner = Runner::new(port, Limits::default(), options.version, SNAPSHOT_EVERY);
        Ok(Driver::new(runner, Member::new(inbox, notices, outbox), handle))
    }

    /// Makes a member of the journaled group `name`, which still needs a slot.
    pub(super) fn journal_member(
        &mut self,
        name: &str,
        options: JournalOptions,
        store: NewStore,
        extension: Option<Box<dyn Extension>>,
    ) -> Result<(JournalMember, Outbox, Inbox, Handle), Error> {
        let (settings, seed) = self.prepare(name, group_hash(name))?;
        let group = Arc::new(OnceLock::<Arc<Shared>>::new());
        let store = match store {
            NewStore::InMemory(options) => OpenStore::in_memory(options)?,
            NewStore::OnDisk(store) => {
                let Store { opened, writer, reader, handle } = *store;
                let (hub, group) = (self.parts.hub.clone(), group.clone());
                let wake = move || {
                    if let Some(shared) = group.get() {
                        shared.activity.mark_active();
                    }
                    hub.engine_bell.ring();
                };
                OpenStore { opened, storage: Box::new(StoreThreads::start(writer, reader, wake)?), handle }
            }
        };
        let (handle, keys) = (store.handle.clone(), self.parts.keys.clone());
        let (member, outbox, inbox) =
            JournalMember::new(self.clock(), settings, options, store, extension, &self.roster.domain, keys, seed)
                .map_err(|refusal| Error::Refused { group: name.into(), refusal })?;
        group.get_or_init(|| outbox.shared().clone());
        Ok((member, outbox, inbox, handle))
    }
}
