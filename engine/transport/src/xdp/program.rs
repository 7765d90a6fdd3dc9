//! The XDP program, which takes a node's own datagrams and passes all else to the kernel.
//!
//! It takes a frame only if that is untagged, unfragmented UDP without IP options, fits an AF_XDP
//! buffer, is for a listed address and port, comes from a listed sender, and came in on a queue
//! that has a socket.
//!
//! Senders are listed because most devices strip a frame's VLAN tag before a program can see it. What
//! tells the interface's own network from the others is the pair of a sender's Ethernet and IP
//! addresses, which the kernel's tables hold for each interface. The kernel judges all other frames.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use libc::{BPF_ADD, BPF_ALU, BPF_AND, BPF_B, BPF_H, BPF_IMM, BPF_JEQ, BPF_JGT, BPF_JMP};
use libc::{BPF_LD, BPF_LDX, BPF_MEM, BPF_RSH, BPF_ST, BPF_W, BPF_X};
use vcast_ringbuf::ParentOnly;

use super::bpf::{self, Hook, Instruction, Link, Map, MapKind};
use super::frame::{ETHER_TYPE, Family, IP, Mac, SOURCE_MAC, UDP_HEADER, octets};

// What eBPF adds to the classic opcodes.
const BPF_ALU64: u32 = 0x07;
const BPF_DW: u32 = 0x18;
const BPF_JNE: u32 = 0x50;
const BPF_CALL: u32 = 0x80;
const BPF_EXIT: u32 = 0x90;
const BPF_MOV: u32 = 0xb0;
const BPF_TO_BIG_ENDIAN: u32 = 0xd8;
const PSEUDO_MAP_FD: u8 = 1;

const MAP_LOOKUP_ELEM: i32 = 1;
const REDIRECT_MAP: i32 = 51;
const XDP_LOAD_BYTES: i32 = 189;
const XDP_PASS: i32 = 2;

/// An offset in `xdp_md`.
const RX_QUEUE: usize = 16;

// Calls take registers 1 to 5, answer in 0, and preserve the rest.
const VALUE: u8 = 0;
const CONTEXT: u8 = 6;
const FRAME: u8 = 7;
const TRAFFIC: u8 = 8;
const STACK: u8 = 10;
/// Where on the stack a map's key is put together.
const KEY: i32 = -24;
/// Where on the stack the frame's headers are copied to.
const HEADERS: i32 = -88;

/// One of these is the node's own address, and the rest are multicast addresses.
pub(super) const MAX_DESTINATIONS: u32 = 256;

const MAX_SENDERS: u32 = 4096;

// The kinds of traffic, as bits in the values of the maps.
const UNICAST: u32 = 1;
const MULTICAST: u32 = 2;

/// The loaded program and its maps.
pub(super) struct Redirect {
    program: ParentOnly<OwnedFd>,
    hook: Hook,
    /// From address and port to the kind of traffic that is sent there.
    destinations: Map,
    /// From Ethernet and IP address to the kinds of traffic to take from there.
    senders: Map,
    /// From queue to socket.
    sockets: Map,
}

impl Redirect {
    pub(super) fn load(family: &Family, largest_payload: usize, queues: u32, hook: Hook) -> io::Result<Self> {
        let destinations = Map::new(MapKind::Hash, family.address_bytes + size_of::<u16>(), MAX_DESTINATIONS)?;
        let senders = Map::new(MapKind::LruHash, size_of::<Mac>() + family.address_bytes, MAX_SENDERS)?;
        let sockets = Map::new(MapKind::XdpSockets, size_of::<u32>(), queues)?;
        let mut code = Assembler::default();
        code.require_datagram(family, largest_payload);
        code.require_destination(family, &destinations);
        code.require_sender(family, &senders);
        if hook == Hook::Generic {
            code.require_finished_checksum(family);
        }
        Ok(Self { program: bpf::load(&code.redirect(&sockets))?, hook, destinations, senders, sockets })
    }

    pub(super) fn attach(&self, interface: u32) -> io::Result<Link> {
        Link::new(&self.program, interface, self.hook)
    }

    pub(super) fn serve(&self, queue: u32, socket: BorrowedFd<'_>) -> io::Result<()> {
        self.sockets.set(&queue.to_ne_bytes(), socket.as_raw_fd() as u32)
    }

    pub(super) fn take(&self, destination: SocketAddr, take: bool) -> io::Result<()> {
        let key = [octets(&destination.ip(), &mut [0; 16]), &destination.port().to_be_bytes()].concat();
        let traffic = if destination.ip().is_multicast() { MULTICAST } else { UNICAST };
        if take { self.destinations.set(&key, traffic) } else { self.destinations.remove(&key) }
    }

    /// Lists `sender`, which the kernel reaches on this interface through the neighbour `hop` at `mac`.
    pub(super) fn list_sender(&self, sender: IpAddr, hop: IpAddr, mac: Mac) -> io::Result<()> {
        // A host has the same link-local address on each of its VLANs.
        if matches!(sender, IpAddr::V6(sender) if sender.is_unicast_link_local()) {
            return Ok(());
        }
        // A router may forward one sender's multicast to several VLANs, from the same Ethernet address.
        let traffic = if sender == hop { UNICAST | MULTICAST } else { UNICAST };
        self.senders.set(&[&mac, octets(&sender, &mut [0; 16])].concat(), traffic)
    }
}

#[derive(Default)]
struct Assembler {
    code: Vec<Instruction>,
    /// The jumps that lead to passing the frame on.
    passes: Vec<usize>,
}

impl Assembler {
    fn require_datagram(&mut self, family: &Family, largest_payload: usize) {
        self.copy(CONTEXT, 1);
        // Without CAP_PERFMON, recent kernels let a program read only the stack that it has written itself.
        for word in (HEADERS..0).step_by(size_of::<u64>()) {
            self.emit(BPF_ST | BPF_MEM | BPF_DW, STACK, 0, word as i16, 0);
        }
        // The headers are read from a copy. Reading them in place takes a comparison of pointers,
        // which Linux 6.1 allows only with CAP_PERFMON.
        self.copy_to_stack(0..family.payload(), HEADERS);
        self.copy(FRAME, STACK);
        self.compute(BPF_ADD, FRAME, HEADERS);

        self.load_u16(ETHER_TYPE);
        self.pass_if(BPF_JNE, 0, family.ether_type.into());
        self.load(BPF_B, VALUE, FRAME, family.protocol);
        self.pass_if(BPF_JNE, 0, libc::IPPROTO_UDP);
        if let Some(fragment) = family.fragment {
            // Version 4 and a header of five words; no offset and no "more fragments".
            self.load(BPF_B, VALUE, FRAME, IP);
            self.pass_if(BPF_JNE, 0, 0x45);
            self.load_u16(fragment);
            self.compute(BPF_AND, VALUE, 0x3fff);
            self.pass_if(BPF_JNE, 0, 0);
        }
        self.load_u16(family.udp_length());
        self.pass_if(BPF_JGT, 0, (UDP_HEADER + largest_payload) as i32);
    }

    fn require_destination(&mut self, family: &Family, destinations: &Map) {
        self.look_up(destinations, family.destination(), family.destination_port()..family.udp_length());
        self.copy(TRAFFIC, VALUE);
    }

    fn require_sender(&mut self, family: &Family, senders: &Map) {
        self.look_up(senders, SOURCE_MAC, family.source());
        self.emit(BPF_ALU64 | BPF_AND | BPF_X, VALUE, TRAFFIC, 0, 0);
        self.pass_if(BPF_JEQ, 0, 0);
    }

    /// Copies part of the frame to an offset on the stack. Passes the frame if it is too short.
    fn copy_to_stack(&mut self, part: Range<usize>, to: i32) {
        self.copy(1, CONTEXT);
        self.compute(BPF_MOV, 2, part.start as i32);
        self.copy(3, STACK);
        self.compute(BPF_ADD, 3, to);
        self.compute(BPF_MOV, 4, part.len() as i32);
        self.emit(BPF_JMP | BPF_CALL, 0, 0, 0, XDP_LOAD_BYTES);
        self.pass_if(BPF_JNE, 0, 0);
    }

    /// Sets `VALUE` to the entry whose key is two parts of the frame. Passes the frame if there is none.
    fn look_up(&mut self, map: &Map, first: Range<usize>, second: Range<usize>) {
        // Without CAP_PERFMON, Linux 6.1 refuses several narrow stores to one word of the stack.
        self.copy_to_stack(second, KEY + first.len() as i32);
        self.copy_to_stack(first, KEY);
        self.name_map(map);
        self.copy(2, STACK);
        self.compute(BPF_ADD, 2, KEY);
        self.emit(BPF_JMP | BPF_CALL, 0, 0, 0, MAP_LOOKUP_ELEM);
        self.pass_if(BPF_JEQ, 0, 0);
        self.load(BPF_W, VALUE, VALUE, 0);
    }

    /// A burst from GSO or GRO looks like one datagram here, and only the kernel knows where to cut
    /// it. What gives it away is a checksum field that holds just the sum of the pseudo-header.
    fn require_finished_checksum(&mut self, family: &Family) {
        const SUM: u8 = 1;
        self.compute(BPF_MOV, SUM, libc::IPPROTO_UDP);
        for half in family.source().chain(family.destination()).step_by(2).chain([family.udp_length()]) {
            self.load_u16(half);
            self.add(SUM, VALUE);
        }
        for _ in 0..2 {
            self.copy(VALUE, SUM);
            self.compute(BPF_RSH, VALUE, 16);
            self.compute(BPF_AND, SUM, 0xffff);
            self.add(SUM, VALUE);
        }
        self.load_u16(family.udp_checksum());
        self.pass_if(BPF_JEQ | BPF_X, SUM, 0);
    }

    /// Ends the program.
    fn redirect(mut self, sockets: &Map) -> Vec<Instruction> {
        self.name_map(sockets);
        self.load(BPF_W, 2, CONTEXT, RX_QUEUE);
        // The verdict for a queue without a socket.
        self.compute(BPF_MOV, 3, XDP_PASS);
        self.emit(BPF_JMP | BPF_CALL, 0, 0, 0, REDIRECT_MAP);
        self.emit(BPF_JMP | BPF_EXIT, 0, 0, 0, 0);

        for &jump in &self.passes {
            self.code[jump].offset = (self.code.len() - jump - 1) as i16;
        }
        self.compute(BPF_MOV, VALUE, XDP_PASS);
        self.emit(BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
        self.code
    }

    fn emit(&mut self, code: u32, destination: u8, source: u8, offset: i16, immediate: i32) {
        self.code.push(Instruction::new(code, destination, source, offset, immediate));
    }

    fn copy(&mut self, to: u8, from: u8) {
        self.emit(BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0);
    }

    fn add(&mut self, to: u8, from: u8) {
        self.emit(BPF_ALU64 | BPF_ADD | BPF_X, to, from, 0, 0);
    }

    fn compute(&mut self, operation: u32, register: u8, operand: i32) {
        self.emit(BPF_ALU64 | operation, register, 0, 0, operand);
    }

    fn load(&mut self, width: u32, to: u8, base: u8, offset: usize) {
        self.emit(BPF_LDX | BPF_MEM | width, to, base, offset as i16, 0);
    }

    /// Sets `VALUE` to a big-endian field of the frame.
    fn load_u16(&mut self, offset: usize) {
        self.load(BPF_H, VALUE, FRAME, offset);
        self.emit(BPF_ALU | BPF_TO_BIG_ENDIAN, VALUE, 0, 0, 16);
    }

    /// Makes a map the first argument of a call.
    fn name_map(&mut self, map: &Map) {
        self.emit(BPF_LD | BPF_IMM | BPF_DW, 1, PSEUDO_MAP_FD, 0, map.fd());
        self.emit(0, 0, 0, 0, 0);
    }

    /// Compares `VALUE` with the register under `BPF_X`, and else with the constant.
    fn pass_if(&mut self, comparison: u32, register: u8, constant: i32) {
        self.passes.push(self.code.len());
        self.emit(BPF_JMP | comparison, VALUE, register, 0, constant);
    }
}
