//! How two nodes of a host come to share memory. Both ends send the same five messages, and neither ever waits.
//!
//! | Message | Sent | Holds |
//! |---|---|---|
//! | Hello | At once, to a process of the same user | The node's address and interface, and a random challenge |
//! | Proof | After a hello that fits | Both hellos, signed with the node's key |
//! | Doorbell | After a proof that verifies | The socket that wakes the node |
//! | Memory | Likewise | The memfd, and the lane in it that is the other's |
//! | Ready | Once the other's memory is mapped | |
#![forbid(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use socket2::Socket;
use vcast_ringbuf::ParentOnly;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::memory::{LAYOUT, PeerMemory};
use super::peer::Peer;
use super::{Credentials, MAX_PEERS, Proof, sys};
use crate::sys::coarse_clock;

const READY: u8 = 1;
/// An address in text is never longer.
const ADDRESS_BYTES: usize = 64;

/// What two nodes must have in common. The rest of the world looks the same to both then.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Place {
    layout: u32,
    interface: u32,
    /// The cookie of the network namespace. A thread that runs the node may be in another.
    namespace: u64,
    /// Other hosts have the same cookies.
    boot: [u8; 32],
}

impl Place {
    pub(super) fn new(interface: u32, namespace: u64) -> Self {
        Self { layout: LAYOUT, interface, namespace, boot: sys::boot_id() }
    }
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Hello {
    place: Place,
    multicast_port: u64,
    /// The node's UDP address in text, and then zeros.
    address: [u8; ADDRESS_BYTES],
    challenge: [u8; 16],
}

impl Hello {
    fn address(&self) -> Option<SocketAddr> {
        str::from_utf8(&self.address).ok()?.trim_end_matches('\0').parse().ok()
    }
}

/// This node, as it presents itself.
pub(super) struct Identity {
    pub(super) place: Place,
    pub(super) address: SocketAddr,
    pub(super) multicast_port: u16,
    pub(super) credentials: Box<dyn Credentials>,
}

/// The message that a handshake waits for.
enum Stage {
    Hello,
    Proof,
    Doorbell,
    Memory { bell: ParentOnly<Socket> },
    Ready { bell: ParentOnly<Socket>, memory: PeerMemory, lane: usize },
}

/// What the caller must decide on before a handshake goes further.
pub(super) enum Step {
    /// The next message has not arrived.
    Waiting,
    /// The other end says that it is the node at this address. The answer is [`Handshake::prove`].
    Named(SocketAddr),
    /// It has proved its key. The answer is [`Handshake::offer`].
    Proved(SocketAddr),
    /// Both have mapped the other's memory, and [`Handshake::into_peer`] succeeds.
    Done,
}

pub(super) struct Handshake {
    pub(super) socket: ParentOnly<Socket>,
    /// The lane that is kept for the other node.
    pub(super) lane: usize,
    /// The other node's address, once it is known.
    pub(super) address: Option<SocketAddr>,
    pub(super) has_dialled: bool,
    pub(super) started_at: Duration,
    own: Hello,
    other: Hello,
    stage: Stage,
}

impl Handshake {
    /// Begins on a socket that this node has connected to the address `dialled`, or else has accepted.
    pub(super) fn start(
        socket: ParentOnly<Socket>,
        lane: usize,
        dialled: Option<SocketAddr>,
        me: &Identity,
    ) -> io::Result<Self> {
        if !sys::is_of_this_user(&socket)? {
            return Err(io::Error::other("it is another user's"));
        }
        let mut own = Hello { place: me.place, multicast_port: me.multicast_port.into(), ..Hello::new_zeroed() };
        io::Write::write_all(&mut &mut own.address[..], me.address.to_string().as_bytes())?;
        getrandom::fill(&mut own.challenge).map_err(|error| io::Error::other(error.to_string()))?;
        sys::send(&socket, own.as_bytes())?;
        let (has_dialled, other) = (dialled.is_some(), Hello::new_zeroed());
        Ok(Self {
            socket,
            lane,
            address: dialled,
            has_dialled,
            started_at: coarse_clock(),
            own,
            other,
            stage: Stage::Hello,
        })
    }

    /// Whether the other node has proved its key.
    pub(super) fn is_proved(&self) -> bool {
        !matches!(self.stage, Stage::Hello | Stage::Proof)
    }

    /// Reads the messages that have arrived, up to the next decision.
    pub(super) fn step(&mut self, me: &Identity) -> io::Result<Step> {
        loop {
            match self.read_message(me) {
                Ok(Some(step)) => return Ok(step),
                Ok(None) => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(Step::Waiting),
                Err(error) => return Err(error),
            }
        }
    }

    fn read_message(&mut self, me: &Identity) -> io::Result<Option<Step>> {
        let named = self.address.ok_or(io::ErrorKind::InvalidData);
        match self.stage {
            Stage::Hello => {
                self.other = self.receive()?;
                let address = self.other.address().filter(|&address| self.address.is_none_or(|to| to == address));
                let address = address.filter(|_| self.other.place == me.place);
                let address = address.ok_or_else(|| io::Error::other("it has another interface or release"))?;
                (self.address, self.stage) = (Some(address), Stage::Proof);
                Ok(Some(Step::Named(address)))
            }
            Stage::Proof => {
                let proof: Proof = self.receive()?;
                if !me.credentials.verify(&transcript(!self.has_dialled, &self.other, &self.own), &proof) {
                    return Err(io::Error::other("it has another key"));
                }
                self.stage = Stage::Doorbell;
                Ok(Some(Step::Proved(named?)))
            }
            Stage::Doorbell => {
                self.stage = Stage::Memory { bell: sys::receive_descriptor(&self.socket)?.1 };
                Ok(None)
            }
            Stage::Memory { .. } => {
                let (lane, file) = sys::receive_descriptor::<File>(&self.socket)?;
                let (lane, memory) = (usize::from(lane), PeerMemory::map(&file)?);
                match std::mem::replace(&mut self.stage, Stage::Doorbell) {
                    Stage::Memory { bell } if lane < MAX_PEERS => self.stage = Stage::Ready { bell, memory, lane },
                    _ => return Err(io::ErrorKind::InvalidData.into()),
                }
                sys::send(&self.socket, &[READY])?;
                Ok(None)
            }
            Stage::Ready { .. } => match self.receive()? {
                READY => Ok(Some(Step::Done)),
                _ => Err(io::Error::other("it has withdrawn")),
            },
        }
    }

    fn receive<T: FromBytes + IntoBytes>(&self) -> io::Result<T> {
        let mut message = T::new_zeroed();
        if (&*self.socket).read(message.as_mut_bytes())? != size_of::<T>() {
            return Err(io::Error::other("it has withdrawn"));
        }
        Ok(message)
    }

    pub(super) fn prove(&self, me: &Identity) -> io::Result<()> {
        sys::send(&self.socket, &me.credentials.prove(&transcript(self.has_dialled, &self.own, &self.other)))
    }

    pub(super) fn offer(&self, bell: BorrowedFd<'_>, memory: BorrowedFd<'_>) -> io::Result<()> {
        sys::send_descriptor(&self.socket, 0, bell)?;
        sys::send_descriptor(&self.socket, self.lane as u8, memory)
    }

    pub(super) fn into_peer(self) -> Option<Peer> {
        let Stage::Ready { bell, memory, lane } = self.stage else { return None };
        let hears_multicast = self.other.multicast_port == self.own.multicast_port;
        Some(Peer::new(self.address?, self.socket, bell, memory, [self.lane, lane], hears_multicast))
    }
}

/// What a proof signs. It names the prover's end, so that a third process cannot dial two nodes and pass each the other's.
fn transcript(prover_has_dialled: bool, prover: &Hello, verifier: &Hello) -> Vec<u8> {
    [&[u8::from(prover_has_dialled)], prover.as_bytes(), verifier.as_bytes()].concat()
}
