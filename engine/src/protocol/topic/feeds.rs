//! The logs that a node follows, and where it stopped in those that it no longer does.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use vcast_ringbuf::Reader;

use super::config::{Start, TopicConfig};
use super::feed::{Birth, Feed};
use super::store::Store;
use crate::protocol::app::{AppPort, Readers};
use crate::protocol::notice::{Following, Notice};
use crate::protocol::report::{Publishers, View, Warning};
use crate::protocol::time::Time;
use vcast_wire::gossip::{Holding, LogId, Mark};
use vcast_wire::ids::{MAX_MEMBERS, Position, Rank};

const MAX_BOOKMARKS: usize = 4096;
/// More holdings than this never fit a datagram.
const MAX_HOLDINGS: usize = 32;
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
    /// Where the list of holdings in the next digest starts.
    pub rotation: usize,
    config: TopicConfig,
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
    pub fn new(now: Time, own: Feed, reader: Reader, config: TopicConfig, generation: u64, app: &mut AppPort) -> Self {
        let mut feeds = Self {
            list: vec![own],
            rotation: 0,
            config,
            bookmarks: BTreeMap::new(),
            bookmarked: VecDeque::new(),
            since: Birth::of(now, 0),
            replays: config.start == Some(Start::History),
            generation,
            warned: false,
        };
        if config.start.is_some() {
            feeds.install(Some(reader), app);
        }
        feeds
    }

    pub fn own(&self) -> &Feed {
        &self.list[0]
    }

    pub fn own_mut(&mut self) -> &mut Feed {
        &mut self.list[0]
    }

    /// The bytes that the application has sent and that are not published yet.
    pub fn pending(&self) -> usize {
        self.own().store.committed() - self.own().store.held()
    }

    pub fn find(&mut self, log: LogId) -> Option<&mut Feed> {
        self.list.iter_mut().find(|feed| feed.id == log)
    }

    /// Whether some log grows, and multicast brings none of it.
    pub fn is_any_unheard(&self) -> bool {
        self.list[1..].iter().any(|feed| feed.recovery.is_unheard())
    }

    /// The holdings for a digest, and whether any was left out. The logs take turns, after those that
    /// are named `first` and those that this node lacks bytes of.
    pub fn holdings(&mut self, now: Time, first: &[LogId], reordering: Duration) -> (Vec<Holding>, bool) {
        let mut feeds: Vec<_> = self.list.iter_mut().filter(|feed| feed.is_begun()).collect();
        let count = feeds.len();
        feeds.rotate_left(self.rotation % count.max(1));
        feeds.sort_by_cached_key(|feed| (!first.contains(&feed.id), !feed.is_chasing()));
        let mut holdings = Vec::new();
        for feed in feeds.into_iter().take(MAX_HOLDINGS) {
            feed.expire(now, &self.config);
            holdings.push(feed.holding(now, reordering));
        }
        (holdings, count > MAX_HOLDINGS)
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
    pub fn follow(&mut self, seen: &Sighting<'_>, app: &mut AppPort) -> Option<&mut Feed> {
        if !self.list.iter().any(|feed| feed.id == seen.log) && self.config.start.is_some() {
            self.open(seen, app);
        }
        let feed = self.other(seen.log)?;
        // Every delay on the way makes a log look younger.
        feed.birth = feed.birth.min(seen.birth);
        Some(feed)
    }

    fn open(&mut self, seen: &Sighting<'_>, app: &mut AppPort) {
        let (bookmark, older) = (self.bookmarks.get(&seen.log).copied(), seen.birth < self.since);
        let start = bookmark.unwrap_or(if older && !self.replays { seen.edge } else { Mark::default() });
        let joining = older && self.replays && start.count == 0;
        if start.position >= seen.reach || !self.make_room(app) {
            return self.bookmark(seen.log, start, seen.birth);
        }
        let (store, reader) = match Store::copy(self.own().store.capacity(), start.position) {
            Ok(opened) => opened,
            Err(error) => {
                self.warn(Warning::NoMemory(error.to_string()), app);
                return self.bookmark(seen.log, start, seen.birth);
            }
        };
        let mut feed = Feed::new(seen.log, seen.name, seen.birth, store, start);
        (feed.joining, feed.recovery.replaying) = (joining, joining);
        self.list.push(feed);
        self.install(Some(reader), app);
    }

    fn warn(&mut self, warning: Warning, app: &mut AppPort) {
        if !std::mem::replace(&mut self.warned, true) {
            app.notices.warn(warning);
        }
    }

    fn make_room(&mut self, app: &mut AppPort) -> bool {
        if app.notices.is_overflowing() {
            return false;
        }
        if self.list.len() == MAX_MEMBERS {
            let idle = (1..MAX_MEMBERS).filter(|&rank| is_idle(&self.list[rank], DISPLACEABLE));
            match idle.max_by_key(|&rank| self.list[rank].quiet) {
                Some(rank) => self.close(rank, app),
                None => self.warn(Warning::TooManyPublishers, app),
            }
        }
        self.list.len() < MAX_MEMBERS
    }

    fn close(&mut self, rank: usize, app: &mut AppPort) {
        let feed = self.list.remove(rank);
        self.bookmark(feed.id, feed.next, feed.birth);
        self.install(None, app);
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
    fn install(&mut self, reader: Option<Reader>, app: &mut AppPort) {
        self.generation = self.generation.wrapping_add(1);
        let members = self.list.iter().map(|feed| feed.member.clone()).collect();
        let publishers = View::of_topic(Publishers { topic: app.group.clone(), generation: self.generation, members });
        let readers = Readers::Logs((1..self.list.len()).map(|_| None).chain([reader]).collect());
        app.notices.push(Notice::Following(Box::new(Following { publishers, readers })));
    }

    /// Queues what the other publishers' logs have ready, and the gaps between.
    pub fn deliver(&mut self, now: Time, app: &mut AppPort) {
        let config = &self.config;
        for (rank, feed) in Rank::all(self.list.len()).zip(&mut self.list).skip(1) {
            feed.schedule(now, Some(rank), config, app);
            while !app.notices.is_overflowing()
                && let Some(mark) = feed.resumption(config.retention)
            {
                feed.skip(mark, Some(rank), app);
                feed.schedule(now, Some(rank), config, app);
            }
        }
    }

    /// The last round counts for `elapsed`, and a round trip takes up to `path_rounds`.
    pub fn next_round(&mut self, now: Time, elapsed: u32, path_rounds: u32, app: &mut AppPort) {
        for feed in &mut self.list {
            feed.recovery.next_round(path_rounds);
            feed.next_round(now, elapsed, &self.config);
        }
        for rank in (1..self.list.len()).rev() {
            if self.list[rank].retains_nothing() && is_idle(&self.list[rank], SPENT) {
                self.close(rank, app);
                self.warned = false;
            }
        }
    }
}

/// Whether nothing would be lost with the feed but what it retains for others.
fn is_idle(feed: &Feed, rounds: u32) -> bool {
    feed.quiet >= rounds && !feed.is_chasing() && feed.store.consumed() == feed.store.scheduled
}
