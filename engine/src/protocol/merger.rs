//! Joins the heartbeats of many quiet groups into a few bursts. Each would otherwise cost a send of its own.

use std::net::SocketAddr;

use super::link::{Outlet, Route, Splitter};
use crate::wire::burst::MAX_SEGMENTS;

/// Nothing longer is held back.
const SMALL: usize = 256;

/// Datagrams of one size for one multicast address.
struct Held {
    to: SocketAddr,
    local: bool,
    segment: usize,
    bytes: Vec<u8>,
}

pub struct Merger<'a> {
    pub out: &'a mut dyn Outlet,
    /// The burst being written.
    staged: &'a mut Vec<u8>,
    held: Vec<Held>,
}

fn pass_on(out: &mut dyn Outlet, bytes: &[u8], segment: usize, route: Route<'_>) {
    if let Some(buffer) = out.buffer().and_then(|buffer| buffer.get_mut(..bytes.len())) {
        buffer.copy_from_slice(bytes);
        out.send(bytes.len(), segment, route);
    }
}

impl<'a> Merger<'a> {
    pub fn new(out: &'a mut dyn Outlet, staged: &'a mut Vec<u8>) -> Self {
        Self { out, staged, held: Vec::new() }
    }

    pub fn finish(self) {
        for Held { to, local, segment, bytes } in self.held {
            for burst in bytes.chunks(MAX_SEGMENTS * segment) {
                pass_on(self.out, burst, segment, Route { to: &[to], local });
            }
        }
    }
}

impl Outlet for Merger<'_> {
    fn buffer(&mut self) -> Option<&mut [u8]> {
        self.staged.resize(self.out.buffer()?.len(), 0);
        Some(self.staged)
    }

    fn send(&mut self, len: usize, segment: usize, route: Route<'_>) {
        let (bytes, local) = (&self.staged[..len], route.local);
        let to = match *route.to {
            [to] if to.ip().is_multicast() && len <= SMALL => to,
            _ => return pass_on(self.out, bytes, segment, route),
        };
        match self.held.iter_mut().find(|held| (held.to, held.local, held.segment) == (to, local, len)) {
            Some(held) => held.bytes.extend(bytes),
            None => self.held.push(Held { to, local, segment: len, bytes: bytes.to_vec() }),
        }
    }

    fn send_singly(&mut self, len: usize, segment: usize, route: Route<'_>) {
        pass_on(&mut Splitter { out: self.out, singly: true }, &self.staged[..len], segment, route);
    }
}
