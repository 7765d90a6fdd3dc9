//! The logs that a node follows, and where it stopped in those that it no longer does.

use std::collections::{BTreeMap, VecDeque};

use vcast_ringbuf::Reader;

use super::config::{Start, TopicConfig};
use super::feed::{Birth, Feed};
use super::store::Store;
use crate::protocol::app::Readers;
use crate::protocol::context::Context;
use crate::protocol::notice::{Following, Notice};
use crate::protocol::report::{Publishers, View, Warning};
use crate::protocol::time::Time;
use vcast_wire::gossip::{LogId, Mark};
use vcast_wire::ids::{MAX_MEMBERS, Position, Rank};

const MAX_BOOKMARKS: usize = 4096;
/// Rounds of quiet after which a feed gives way to a new one, and after which one that retains nothing goes anyway.
const DISPLACEABLE: u32 = 2;
const SPENT: u32 = 30;

/// News of a log, from an announcement or a digest.
#[derive(Clone, Copy)]
pub struct Sighting<'a> {
    pub log: LogId,
    pub name: &'a str,
    pub birth: Birth,
    /// Where a live subscriber would start.
    pub edge: Mark,
    /// There is something to fetch for whoever is before this.
    pub reach: Position,
}

pub struct Feeds {
    /// By rank, this node's own first.
    pub list: Vec<Feed>,
    bookmarks: BTreeMap<LogId, Mark>,
    /// The keys of those, oldest first.
    bookmarked: VecDeque<(LogId, Birth)>,
    /// A log that was born later is followed from its first message.
    since: Birth,
    /// Whether older ones are replayed.
    replays: bool,
    generation: u64,
    warned: bool,
}

impl Feeds {
    /// `reader` is the application's, of this node's own log.
    pub fn new(now: Time, own: Feed, reader: Reader, config: &TopicConfig, cx: &mut Context) -> Self {
        let mut feeds = Self {
            list: vec![own],
            bookmarks: BTreeMap::new(),
            bookmarked: VecDeque::new(),
            since: Birth::of(now, 0),
            replays: config.start == Some(Start::History),
            generation: cx.endpoint.random(),
            warned: false,
        };
        if config.start.is_some() {
            feeds.install(Some(reader), cx);
        }
        feeds
    }

    pub fn own(&mut self) -> &mut Feed {
        &mut self.list[0]
    }

    pub fn others(&mut self) -> &mut [Feed] {
        &mut self.list[1..]
    }

    #[inline]
    pub fn other(&mut self, log: LogId) -> Option<&mut Feed> {
        self.others().iter_mut().find(|feed| feed.id == log)
    }

    /// Whether `log` is followed, or it is known where to start in it.
    #[inline]
    pub fn knows(&self, log: LogId) -> bool {
        self.list.iter().any(|feed| feed.id == log) || self.bookmarks.contains_key(&log)
    }

    /// What was published from this time on is live.
    pub fn subscribed(&self) -> Birth {
        self.since
    }

    /// The feed of another publisher's log. It is opened if there is something to fetch, and room.
    pub fn follow(&mut self, seen: &Sighting<'_>, config: &TopicConfig, cx: &mut Context) -> Option<&mut Feed> {
        if !self.list.iter().any(|feed| feed.id == seen.log) && config.start.is_some() {
            self.open(seen, config, cx);
        }
        let feed = self.other(seen.log)?;
        // Every delay on the way makes a log look younger.
        feed.birth = feed.birth.min(seen.birth);
        Some(feed)
    }

    fn open(&mut self, seen: &Sighting<'_>, config: &TopicConfig, cx: &mut Context) {
        let (bookmark, older) = (self.bookmarks.get(&seen.log).copied(), seen.birth < self.since);
        let start = bookmark.unwrap_or(if older && !self.replays { seen.edge } else { Mark::default() });
        let joining = older && self.replays && start.count == 0;
        let opened = (start.position < seen.reach && self.make_room(cx)).then(|| {
            Store::copy(config.capacity(&cx.endpoint.settings), start.position)
                .inspect_err(|error| self.warn(Warning::NoMemory(error.to_string()), cx))
        });
        let Some(Ok((store, reader))) = opened else {
            return self.bookmark(seen.log, start, seen.birth);
        };
        let mut feed = Feed::new(seen.log, seen.name, seen.birth, store, start);
        (feed.joining, feed.recovery.replaying) = (joining, joining);
        self.list.push(feed);
        self.install(Some(reader), cx);
    }

    fn warn(&mut self, warning: Warning, cx: &mut Context) {
        if !std::mem::replace(&mut self.warned, true) {
            cx.app.notices.warn(warning);
        }
    }

    fn make_room(&mut self, cx: &mut Context) -> bool {
        if cx.app.notices.is_overflowing() {
            return false;
        }
        if self.list.len() == MAX_MEMBERS {
            let idle = (1..MAX_MEMBERS).filter(|&rank| is_idle(&self.list[rank], DISPLACEABLE));
            match idle.max_by_key(|&rank| self.list[rank].quiet) {
                Some(rank) => self.close(rank, cx),
                None => self.warn(Warning::TooManyPublishers, cx),
            }
        }
        self.list.len() < MAX_MEMBERS
    }

    fn close(&mut self, rank: usize, cx: &mut Context) {
        let feed = self.list.remove(rank);
        self.bookmark(feed.id, feed.next, feed.birth);
        self.install(None, cx);
    }

    fn bookmark(&mut self, log: LogId, mark: Mark, birth: Birth) {
        if self.bookmarks.insert(log, mark).is_none() {
            self.bookmarked.push_back((log, birth));
        }
        if self.bookmarked.len() > MAX_BOOKMARKS
            && let Some((oldest, born)) = self.bookmarked.pop_front()
        {
            self.bookmarks.remove(&oldest);
            // Should that log be heard of again, it must not be delivered from its start a second time.
            (self.since, self.replays) = (self.since.max(born.at_the_latest()), false);
        }
    }

    /// Tells the application's side which log has which rank. `reader` is for the last.
    fn install(&mut self, reader: Option<Reader>, cx: &mut Context) {
        self.generation = self.generation.wrapping_add(1);
        let members = self.list.iter().map(|feed| feed.member.clone()).collect();
        let publishers =
            View::of_topic(Publishers { topic: cx.app.group.clone(), generation: self.generation, members });
        let readers = Readers::Logs((1..self.list.len()).map(|_| None).chain([reader]).collect());
        cx.app.notices.push(Notice::Following(Box::new(Following { publishers, readers })));
    }

    /// Queues what the other publishers' logs have ready, and the gaps between.
    pub fn deliver(&mut self, now: Time, config: &TopicConfig, cx: &mut Context) {
        for (rank, feed) in Rank::all(self.list.len()).zip(&mut self.list).skip(1) {
            feed.schedule(now, Some(rank), config, cx);
            while !cx.app.notices.is_overflowing()
                && let Some(mark) = feed.resumption(config.retention)
            {
                feed.skip(mark, Some(rank), cx);
                feed.schedule(now, Some(rank), config, cx);
            }
        }
    }

    pub fn next_round(&mut self, now: Time, elapsed: u32, config: &TopicConfig, cx: &mut Context) {
        self.list.iter_mut().for_each(|feed| feed.next_round(now, elapsed, config));
        for rank in (1..self.list.len()).rev() {
            if self.list[rank].retains_nothing() && is_idle(&self.list[rank], SPENT) {
                self.close(rank, cx);
                self.warned = false;
            }
        }
    }
}

/// Whether nothing would be lost with the feed but what it retains for others.
fn is_idle(feed: &Feed, rounds: u32) -> bool {
    feed.quiet >= rounds && !feed.is_chasing() && feed.store.consumed() == feed.store.scheduled
}
