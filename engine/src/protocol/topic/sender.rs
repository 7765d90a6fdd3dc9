//! How the datagrams of a topic leave.

use std::collections::VecDeque;
use std::net::SocketAddr;

use crate::protocol::app::AppPort;
use crate::protocol::endpoint::Endpoint;
use crate::protocol::link::{Outlet, Route, Splitter};
use crate::protocol::settings::Settings;
use vcast_wire::burst::Burst;
use vcast_wire::chunk::{Head, Tag};
use vcast_wire::gossip::{FRESH, LogId};
use vcast_wire::header::HEADER_LEN;
use vcast_wire::ids::{LineageId, ViewId, ViewNumber};
use vcast_wire::sealer::MAX_TRAILER_LEN;

/// Nobody acknowledges, so no path's MTU is probed. Unicast takes a size that gets through tunnels.
pub const SAFE_DATAGRAM: usize = 1200;
const MAX_QUEUED: usize = 512;

fn safe_datagram(settings: &Settings) -> usize {
    SAFE_DATAGRAM.min(settings.max_datagram)
}

/// The size of the largest gossip message.
pub fn gossip_room(settings: &Settings) -> usize {
    safe_datagram(settings) - HEADER_LEN - MAX_TRAILER_LEN - size_of::<Head>()
}

/// What a burst is about, and how it travels.
#[derive(Clone, Copy)]
pub struct Dispatch<'a> {
    pub to: &'a [SocketAddr],
    pub log: LogId,
    /// Whether it is part of the log's first dissemination.
    pub fresh: bool,
    /// Whether its datagrams fill the interface's MTU.
    pub full_size: bool,
    /// Whether its datagrams leave one at a time.
    pub singly: bool,
}

impl<'a> Dispatch<'a> {
    pub fn new(to: &'a [SocketAddr], log: LogId) -> Self {
        Self { to, log, fresh: false, full_size: false, singly: false }
    }
}

/// Sends a topic's bursts during one duty cycle.
pub struct Sender<'a> {
    pub endpoint: &'a mut Endpoint,
    pub app: &'a mut AppPort,
    pub out: &'a mut dyn Outlet,
    /// The second hash of the topic's name.
    pub check: u32,
    /// Whether some peer loses this node's bursts, so that every first dissemination leaves singly.
    pub bursts_are_lost: bool,
}

impl Sender<'_> {
    /// Sends what `fill` writes. Returns false, without calling it, if no buffer is free.
    #[inline]
    pub fn burst(&mut self, dispatch: Dispatch<'_>, fill: impl FnOnce(&mut Burst<'_>)) -> bool {
        let settings = &self.endpoint.settings;
        let segment = if dispatch.full_size { settings.max_datagram } else { safe_datagram(settings) };
        let flags = if dispatch.fresh { FRESH } else { 0 };
        let about = ViewId { lineage: LineageId(dispatch.log.0), number: ViewNumber(self.check | flags) };
        let route = Route { to: dispatch.to, local: true };
        let out = &mut Splitter { out: self.out, singly: dispatch.singly || (dispatch.fresh && self.bursts_are_lost) };
        self.endpoint.link.burst(out, (about, route, segment), fill)
    }
}

/// Encoded gossip that is yet to be sent.
#[derive(Default)]
pub struct GossipQueue(VecDeque<(SocketAddr, Vec<u8>)>);

impl GossipQueue {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A full queue drops the message, as the network might.
    pub fn post(&mut self, to: SocketAddr, message: Vec<u8>) {
        if self.0.len() < MAX_QUEUED {
            self.0.push_back((to, message));
        }
    }

    pub fn send(&mut self, sender: &mut Sender<'_>) {
        while let Some((to, message)) = self.0.front()
            && sender.burst(Dispatch::new(&[*to], LogId(0)), |burst| _ = burst.put(Tag::Gossip, &(), message))
        {
            self.0.pop_front();
        }
    }
}
