//! The classic BPF programs that guard a node's sockets.

use std::net::{IpAddr, SocketAddr};

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_B, BPF_H, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
use socket2::SockFilter;

/// Offsets count from the UDP header, or from the IP header when this is added.
const IP_HEADER: u32 = libc::SKF_NET_OFF as u32;
const SOURCE_PORT: u32 = 0;

/// Drops unicast, which a wildcard socket would otherwise hear, and what `own` itself sent.
pub(super) fn multicast_from_others(own: SocketAddr) -> Vec<SockFilter> {
    let (octets, source, destination, mask, multicast) = match own.ip() {
        IpAddr::V4(ip) => (ip.octets().to_vec(), 12, 16, 0xf0, 0xe0),
        IpAddr::V6(ip) => (ip.octets().to_vec(), 8, 24, 0xff, 0xff),
    };
    let mut identity = vec![(BPF_H, SOURCE_PORT, u32::from(own.port()))];
    for (offset, word) in (source..).step_by(4).zip(octets.as_chunks().0) {
        identity.push((BPF_W, IP_HEADER + offset, u32::from_be_bytes(*word)));
    }

    // Instructions between here and the one that drops.
    let mut remaining = 2 * identity.len() as u8;
    let mut program = vec![
        statement(BPF_LD | BPF_B | BPF_ABS, IP_HEADER + destination),
        statement(BPF_ALU | BPF_AND, mask),
        skip_unless_equal(multicast, remaining),
    ];
    for (width, offset, value) in identity {
        remaining -= 2;
        program.push(statement(BPF_LD | width | BPF_ABS, offset));
        program.push(skip_unless_equal(value, remaining + 1));
    }
    // The result is how many bytes to keep.
    program.extend([statement(BPF_RET, 0), statement(BPF_RET, u32::MAX)]);
    program
}

/// Drops everything.
pub(super) fn nothing() -> [SockFilter; 1] {
    [statement(BPF_RET, 0)]
}

fn statement(code: u32, operand: u32) -> SockFilter {
    SockFilter::new(code as u16, 0, 0, operand)
}

fn skip_unless_equal(value: u32, instructions: u8) -> SockFilter {
    SockFilter::new((BPF_JMP | BPF_JEQ) as u16, 0, instructions, value)
}
