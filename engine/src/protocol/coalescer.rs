//! Joins the heartbeats of many quiet groups into a few bursts. Each would otherwise cost a send of its own.

use std::net::SocketAddr;

use super::link::{Outlet, Route, Splitter};
use vcast_wire::burst::MAX_SEGMENTS;

/// A burst longer than this is never held back.
const SMALL: usize = 256;

/// Datagrams of one size for one multicast address.
struct Held {
    to: SocketAddr,
    local: bool,
    segment: usize,
    bytes: Vec<u8>,
}

/// What a coalescer keeps from one cycle to the next.
#[derive(Default)]
pub struct Store {
    /// The burst being written.
    staged: Vec<u8>,
    /// Between cycles, this is what a full outlet could not take.
    held: Vec<Held>,
}

impl Store {
    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }
}

pub struct Coalescer<'a> {
    pub out: &'a mut dyn Outlet,
    staged: &'a mut Vec<u8>,
    held: &'a mut Vec<Held>,
}

fn pass_on(out: &mut dyn Outlet, bytes: &[u8], segment: usize, route: Route<'_>) {
    if let Some(buffer) = out.buffer().and_then(|buffer| buffer.get_mut(..bytes.len())) {
        buffer.copy_from_slice(bytes);
        out.send(bytes.len(), segment, route);
    }
}

impl<'a> Coalescer<'a> {
    /// First sends what is left from the cycle before.
    pub fn new(out: &'a mut dyn Outlet, store: &'a mut Store) -> Self {
        let mut coalescer = Self { out, staged: &mut store.staged, held: &mut store.held };
        coalescer.flush();
        coalescer
    }

    /// Sends what is held, as far as the outlet takes it.
    pub fn flush(&mut self) {
        self.held.retain_mut(|Held { to, local, segment, bytes }| {
            while !bytes.is_empty() && self.out.buffer().is_some() {
                let len = bytes.len().min(MAX_SEGMENTS * *segment);
                pass_on(self.out, &bytes[..len], *segment, Route { to: &[*to], local: *local });
                bytes.drain(..len);
            }
            !bytes.is_empty()
        });
    }
}

impl Outlet for Coalescer<'_> {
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

    fn private_buffer(&mut self, route: Route<'_>) -> Option<&mut [u8]> {
        self.out.private_buffer(route)
    }

    fn send_private(&mut self, len: usize, segment: usize) {
        self.out.send_private(len, segment);
    }

    fn send_singly(&mut self, len: usize, segment: usize, route: Route<'_>) {
        pass_on(&mut Splitter { out: self.out, singly: true }, &self.staged[..len], segment, route);
    }
}
