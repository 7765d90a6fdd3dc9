//! The kernel's count of the sockets of this host that have joined each multicast address.
#![forbid(unsafe_code)]

use std::fs::File;
use std::io::{self, Read, Seek};
use std::net::{IpAddr, Ipv6Addr};

use vcast_ringbuf::ParentOnly;

use crate::Interface;

/// The counts for one interface, in the family of its address.
pub(super) struct ListenerCounts {
    /// `igmp` or `igmp6`. It stays that of the network namespace in which it was opened.
    file: ParentOnly<File>,
    interface: u32,
    /// What was last read from the file, kept so that reading again allocates nothing.
    text: Vec<u8>,
}

impl ListenerCounts {
    pub(super) fn open(interface: &Interface) -> io::Result<Self> {
        let path =
            if interface.address.is_ipv6() { "/proc/thread-self/net/igmp6" } else { "/proc/thread-self/net/igmp" };
        let file = ParentOnly::descriptor(|| File::open(path))?;
        Ok(Self { file, interface: interface.index, text: Vec::new() })
    }

    /// Each address that is joined now, with its count.
    pub(super) fn read(&mut self) -> io::Result<impl Iterator<Item = (IpAddr, usize)>> {
        self.text.clear();
        self.file.rewind()?;
        self.file.read_to_end(&mut self.text)?;
        Ok(parse(&self.text, self.interface))
    }
}

/// In `igmp` an interface has a line, and then an indented one for each address, whose bytes are printed as a native
/// integer. In `igmp6` each line has an interface's index and name, and an address. The count follows the address.
fn parse(text: &[u8], wanted: u32) -> impl Iterator<Item = (IpAddr, usize)> {
    let mut interface = None;
    text.split(|&byte| byte == b'\n').filter_map(move |line| {
        // An interface's name need not be UTF-8.
        let words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        let mut words = words.map(|word| str::from_utf8(word).unwrap_or_default());
        let group = if line.starts_with(b"\t") {
            IpAddr::from(u32::from_str_radix(words.next()?, 16).ok()?.to_ne_bytes())
        } else {
            interface = words.next()?.parse().ok();
            Ipv6Addr::from_bits(u128::from_str_radix(words.nth(1).filter(|word| word.len() == 32)?, 16).ok()?).into()
        };
        (interface == Some(wanted)).then_some((group, words.next()?.parse().ok()?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_counts_of_one_interface_are_read_from_the_kernels_lists() {
        let group = u32::from_ne_bytes([239, 255, 64, 1]);
        let ipv4 = format!(
            "Idx\tDevice    : Count Querier\tGroup    Users Timer\tReporter\n\
             1\tlo        :     1      V3\n\t\t\t\t{group:08X}     3 0:00000000\t\t0\n\
             4\tenp0s31f6x1:     1      V3\n\t\t\t\t{group:08X}    12 0:00000000\t\t0\n"
        );
        assert!(parse(ipv4.as_bytes(), 1).eq([([239, 255, 64, 1].into(), 3)]));
        assert!(parse(ipv4.as_bytes(), 4).eq([([239, 255, 64, 1].into(), 12)]));
        assert!(parse(ipv4.as_bytes(), 2).eq([]));

        let ipv6 = b"1    lo              ff150000000000000000000076630001     1 0000000C 0\n\
                     4    eth\xff            ff150000000000000000000076630001     2 00000004 0\n";
        assert!(parse(ipv6, 4).eq([("ff15::7663:1".parse().unwrap(), 2)]));
    }
}
