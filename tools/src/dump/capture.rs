//! The UDP packets of a pcap or pcapng capture.

use std::io::Read;
use std::net::{IpAddr, SocketAddr};

use anyhow::{Result, anyhow, bail};
use etherparse::{EtherType, LaxNetSlice, LaxSlicedPacket, TransportSlice};
use pcap_parser::traits::PcapNGPacketBlock;
use pcap_parser::{Block, Linktype, PcapBlockOwned, PcapError, create_reader};

/// Holds the largest block that capture programs write.
const BUFFER: usize = 1 << 20;

pub struct Packet<'a> {
    /// Seconds of the Unix epoch.
    pub time: f64,
    pub from: SocketAddr,
    pub to: SocketAddr,
    pub payload: &'a [u8],
    /// Whether the capture kept only the packet's start.
    pub cut: bool,
}

struct Interface {
    link: Linktype,
    ticks_per_second: f64,
    offset: f64,
}

pub fn read(input: impl Read + Send, mut sink: impl FnMut(Packet<'_>) -> Result<()>) -> Result<()> {
    let mut reader = create_reader(BUFFER, input).map_err(|error| match error {
        PcapError::Eof => anyhow!("it is empty"),
        PcapError::ReadError => anyhow!("it is not a file that can be read"),
        _ => anyhow!("it is neither pcap nor pcapng; make one with `tcpdump -w FILE udp`, and unpack a compressed one"),
    })?;
    let mut interfaces = Vec::new();
    loop {
        match reader.next() {
            Ok((len, block)) => {
                packet(&block, &mut interfaces)?.map(&mut sink).transpose()?;
                reader.consume(len);
            }
            Err(PcapError::Eof) => return Ok(()),
            Err(PcapError::Incomplete(_)) => reader.refill().map_err(|_| anyhow!("reading it failed"))?,
            Err(PcapError::UnexpectedEof) => bail!("it ends in the middle of a packet; those before it are shown"),
            Err(_) => bail!("it is damaged at byte {}; the packets before that are shown", reader.consumed()),
        }
    }
}

fn packet<'a>(block: &'a PcapBlockOwned<'_>, interfaces: &mut Vec<Interface>) -> Result<Option<Packet<'a>>> {
    let (interface, (seconds, ticks), frame, len) = match block {
        PcapBlockOwned::Legacy(packet) => (0, (packet.ts_sec, packet.ts_usec.into()), packet.data, packet.origlen),
        PcapBlockOwned::NG(Block::EnhancedPacket(packet)) => {
            let ticks = u64::from(packet.ts_high) << 32 | u64::from(packet.ts_low);
            (packet.if_id, (0, ticks), packet.packet_data(), packet.origlen)
        }
        PcapBlockOwned::NG(Block::SimplePacket(packet)) => (0, (0, 0), packet.data, packet.origlen),
        other => {
            describe_interfaces(other, interfaces);
            return Ok(None);
        }
    };
    let Some(Interface { link, ticks_per_second, offset }) = interfaces.get(interface as usize) else {
        bail!("it is damaged: a packet is from an interface that it does not describe");
    };
    let time = offset + f64::from(seconds) + ticks as f64 / ticks_per_second;
    Ok(slice(*link, frame)?.and_then(|sliced| {
        let (from, to): (IpAddr, IpAddr) = match sliced.net? {
            LaxNetSlice::Ipv4(ip) => (ip.header().source_addr().into(), ip.header().destination_addr().into()),
            LaxNetSlice::Ipv6(ip) => (ip.header().source_addr().into(), ip.header().destination_addr().into()),
            _ => return None,
        };
        let TransportSlice::Udp(udp) = sliced.transport? else {
            return None;
        };
        let (from, to) = ((from, udp.source_port()).into(), (to, udp.destination_port()).into());
        Some(Packet { time, from, to, payload: udp.payload(), cut: frame.len() < len as usize })
    }))
}

fn describe_interfaces(block: &PcapBlockOwned<'_>, interfaces: &mut Vec<Interface>) {
    match block {
        PcapBlockOwned::LegacyHeader(header) => {
            let ticks_per_second = if header.is_nanosecond_precision() { 1e9 } else { 1e6 };
            // The upper half of the field is about the frame check sequence, which IP's own length leaves out.
            let link = Linktype(header.network.0 & 0xffff);
            interfaces.push(Interface { link, ticks_per_second, offset: 0.0 });
        }
        PcapBlockOwned::NG(Block::SectionHeader(_)) => interfaces.clear(),
        PcapBlockOwned::NG(Block::InterfaceDescription(described)) => {
            let base: f64 = if described.if_tsresol & 0x80 == 0 { 10.0 } else { 2.0 };
            let ticks_per_second = base.powi((described.if_tsresol & 0x7f).into());
            let offset = described.if_tsoffset as f64;
            interfaces.push(Interface { link: described.linktype, ticks_per_second, offset });
        }
        _ => {}
    }
}

fn slice(link: Linktype, frame: &[u8]) -> Result<Option<LaxSlicedPacket<'_>>> {
    let cooked = |type_at: usize, len: usize| {
        let (header, rest) = frame.split_at_checked(len)?;
        let ether_type = EtherType(u16::from_be_bytes([header[type_at], header[type_at + 1]]));
        Some(LaxSlicedPacket::from_ether_type(ether_type, rest))
    };
    Ok(match link {
        Linktype::ETHERNET => LaxSlicedPacket::from_ethernet(frame).ok(),
        Linktype::LINUX_SLL => cooked(14, 16),
        Linktype::LINUX_SLL2 => cooked(0, 20),
        Linktype::RAW | Linktype::IPV4 | Linktype::IPV6 => LaxSlicedPacket::from_ip(frame).ok(),
        Linktype(other) => bail!("its link type is {other}; capture on an Ethernet or IP interface, or on `any`"),
    })
}
