//! The ceiling: UDP multicast in GSO bursts under a simple window, with no repair or ordering.

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::Result;
use nix::sys::eventfd::EventFd;
use vcast_transport::{Arrival, BURST_BYTES, BURST_SEGMENTS, Interface, Options, Transport};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::window::Window;
use super::{Shape, System};
use crate::control::Assignment;
use crate::load::payload::{self, Sizes};
use crate::member::Tally;
use crate::options::RunOptions;

const GROUP: Ipv4Addr = Ipv4Addr::new(239, 255, 0, 1);
const MULTICAST_PORT: u16 = 7000;
const PORT: u16 = 7001;
const SOCKET_BUFFER: usize = 4 << 20;
/// What the kernel charges to a socket for a full datagram that arrives alone.
const DATAGRAM_COST: usize = 2304;
const NOBODY: u8 = u8::MAX;

/// Starts each datagram.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Header {
    number: u64,
    /// One past the highest number heard from `peer`.
    heard: u64,
    peer: u8,
    sender: u8,
    /// Zero for a bare acknowledgement.
    carries_piece: u8,
    /// Keeps the piece aligned.
    padding: [u8; 5],
}

const HEADER_BYTES: usize = size_of::<Header>();

pub struct Raw {
    transport: Box<dyn Transport>,
    own: usize,
    to: Vec<SocketAddr>,
    shape: Shape,
    window: Window,
}

impl Raw {
    pub fn open(assignment: &Assignment) -> Result<Self> {
        let Assignment { options, index: own, addresses, .. } = assignment;
        let settings = Options {
            kind: options.transport,
            interface: Interface::find(Some(&addresses[*own].to_string()), false)?,
            multicast_port: MULTICAST_PORT,
            port: PORT,
            port_required: true,
            port_patience: Duration::from_secs(1),
            ttl: 1,
            dscp: 0,
            socket_buffer: options.socket_buffer.unwrap_or(SOCKET_BUFFER),
        };
        let mut transport = vcast_transport::open(&settings, EventFd::new()?.as_fd())?;
        transport.join(GROUP.into())?;
        let info = transport.info();
        let to = if options.unicast {
            let others = addresses.iter().filter(|&&address| address != info.local.ip());
            others.map(|&address| (address, PORT).into()).collect()
        } else {
            vec![(GROUP, MULTICAST_PORT).into()]
        };
        let share = info.receive_buffer / DATAGRAM_COST / options.senders();
        Ok(Self {
            own: *own,
            to,
            shape: shape(options, info.max_datagram - HEADER_BYTES),
            window: Window::new(*own, addresses.len(), share.max(2) as u64),
            transport,
        })
    }

    /// Acknowledges in datagrams of their own what no burst has been there to carry.
    fn acknowledge(&mut self) {
        while !self.transport.is_full()
            && let Some(owed) = self.window.owed(self.window.half())
        {
            let Some(buffer) = self.transport.buffer() else { return };
            Header::new(self.own, None, Some(owed)).write(buffer);
            self.transport.send(HEADER_BYTES, HEADER_BYTES, &self.to, false);
        }
    }

    fn drain(&mut self, tally: &mut Tally) -> Result<usize> {
        let (own, window) = (self.own, &mut self.window);
        let arrivals = self.transport.receive(&mut |arrival| {
            let Arrival::Datagrams { bytes, segment, .. } = arrival else {
                return;
            };
            for (header, piece) in bytes.chunks(segment).flat_map(Header::read_from_prefix) {
                let sender = usize::from(header.sender);
                if usize::from(header.peer) == own {
                    window.acknowledge(sender, header.heard);
                }
                if header.carries_piece != 0 {
                    window.hear(sender, header.number);
                    tally.take(sender, header.number, piece);
                }
            }
        })?;
        self.acknowledge();
        Ok(arrivals)
    }
}

/// Under load the datagrams are full, and count as payload bytes over the message size. A timed
/// message has datagrams of its own.
fn shape(options: &RunOptions, room: usize) -> Shape {
    if options.timed() {
        let pieces = options.size.div_ceil(room).max(1);
        Shape {
            sizes: Sizes::new(options.size.div_ceil(pieces), false),
            pieces: pieces as u64,
            messages_per_piece: 1.0 / pieces as f64,
        }
    } else {
        Shape {
            sizes: Sizes::new(room, false),
            pieces: 1,
            messages_per_piece: room as f64 / options.sizes().mean().max(1.0),
        }
    }
}

impl Header {
    fn new(sender: usize, number: Option<u64>, owed: Option<(usize, u64)>) -> Self {
        Self {
            number: number.unwrap_or(0),
            heard: owed.map_or(0, |(_, heard)| heard),
            peer: owed.map_or(NOBODY, |(peer, _)| peer as u8),
            sender: sender as u8,
            carries_piece: number.is_some().into(),
            padding: [0; 5],
        }
    }

    /// Starts a datagram, and returns the rest of it.
    fn write<'a>(&self, datagram: &'a mut [u8]) -> &'a mut [u8] {
        let (start, rest) = datagram.split_at_mut(HEADER_BYTES);
        start.copy_from_slice(self.as_bytes());
        rest
    }
}

impl System for Raw {
    fn shape(&self) -> Shape {
        self.shape
    }

    fn send(&mut self, numbers: Range<u64>, tally: &mut Tally) -> Result<u64> {
        let segment = HEADER_BYTES + self.shape.sizes.most;
        let burst = (BURST_BYTES / segment).min(BURST_SEGMENTS) as u64;
        let count = burst.min(self.window.half()).min(numbers.end - numbers.start);
        if !self.window.admits(numbers.start, numbers.start + count) {
            return Ok(0);
        }
        let Some(buffer) = self.transport.buffer() else {
            return Ok(0);
        };
        let len = count as usize * segment;
        for (datagram, number) in buffer[..len].chunks_mut(segment).zip(numbers) {
            let piece = Header::new(self.own, Some(number), self.window.owed(1)).write(datagram);
            payload::write(piece, payload::seed(self.own, number));
            tally.take(self.own, number, piece);
        }
        self.transport.send(len, segment, &self.to, false);
        Ok(count)
    }

    fn receive(&mut self, timeout: Duration, tally: &mut Tally) -> Result<()> {
        if self.drain(tally)? == 0 && !timeout.is_zero() {
            self.transport.wait(timeout)?;
            self.drain(tally)?;
        }
        Ok(())
    }
}
