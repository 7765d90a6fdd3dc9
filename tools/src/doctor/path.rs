//! The checks of the path to a second doctor.

use std::time::Duration;

use anyhow::Result;
use vcast::inspect::MIN_DATAGRAM;
use vcast_wire::sealer::Reject;

use super::Report;
use super::exchange::{self, Bursts, Heard, Outcome, Probe};
use super::host::{self, Host};
use crate::finding::Finding;
use crate::finding::Level::{self, Fail, Warn};
use crate::text::{bytes, note};

pub fn check(host: &mut Host, peer: &str, wait: Duration, report: &mut Report) -> Result<()> {
    let Some(address) = host::route(&host.interface, peer, Fail, report) else {
        return Ok(());
    };
    let local = host.transport.info().local;
    note(format_args!("waiting for the doctor at {address}; there, add --with {local} to its own settings"));
    let Outcome { heard, unicast_bursts, multicast_bursts, other, stranger } = exchange::run(host, address, wait)?;
    let Some((other, verdict)) = other else {
        report.add(match stranger {
            Some(from) => Fail
                .of("interface", format!("wrong interface: the other doctor calls from {from}, not {}", address.ip()))
                .fix("change --interface there, or --with here"),
            None => Fail.of("contact", format!("nothing came from a doctor at {address}")).fix(format!(
                "run one there with --with {local}, and read its findings; open UDP port {} in both firewalls",
                local.port()
            )),
        });
        return Ok(());
    };
    report.add(key(peer, verdict));
    if other.ring_size != host.config.ring_size {
        let [here, there] = [host.config.ring_size, other.ring_size].map(|size| bytes(size as f64));
        let text = format!("ring_size is {here} here but {there} at {peer}");
        report.add(Fail.of("config", text).fix("give all members the same"));
    }
    let headers = if local.is_ipv4() { 28 } else { 48 };
    let largest = host.transport.info().max_datagram;
    for (way, heard, largest) in
        [(format!("to {peer}"), other.heard, largest), (format!("from {peer}"), heard, other.max_datagram)]
    {
        report.add(unicast(&way, &heard));
        if let Some(finding) = multicast(&way, &heard, host, &other) {
            report.add(finding);
        }
        if heard.unicast > 0 {
            report.add(mtu(&way, heard.largest, largest, headers));
        }
    }
    for (kind, bursts) in [("unicast", unicast_bursts), ("multicast", multicast_bursts)] {
        if bursts.reads > 0 {
            report.add(gro(&format!("{kind} from {peer}"), bursts, &host.interface.name));
        }
    }
    Ok(())
}

fn gro(what: &str, bursts: Bursts, interface: &str) -> Finding {
    if bursts.datagrams > bursts.reads {
        let per_read = f64::from(bursts.datagrams) / f64::from(bursts.reads);
        return Level::Ok.of("gro", format!("{what} arrives merged, {per_read:.1} datagrams to a read"));
    }
    Warn.of("gro", format!("{what} is not merged, so each datagram takes a read of its own")).fix(format!(
        "run `ethtool -K DEVICE gro on` for {interface} and the devices below it, and raise rx-usecs with `ethtool -C`"
    ))
}

fn key(peer: &str, verdict: Result<(), Reject>) -> Finding {
    let text = match verdict {
        Ok(()) => return Level::Ok.of("same-key", format!("datagrams from {peer} are accepted")),
        Err(Reject::Version(version)) => {
            return Fail.of("version", format!("{peer} speaks wire version {version}")).fix("upgrade the older one");
        }
        Err(Reject::Unsealed) => format!("wrong key: {peer} has none, and this host has one"),
        Err(Reject::Sealed) => format!("wrong key: {peer} has one, and this host has none"),
        Err(_) => format!("wrong key: {peer} seals with one that is not in this host's key file"),
    };
    Fail.of("same-key", text).fix("copy one key file to every member, and name it with --key-file")
}

fn unicast(way: &str, heard: &Heard) -> Finding {
    let loss = format!("{:.1}% of {} probes {way} were lost", 100.0 * heard.loss(), heard.probes());
    match heard.loss() {
        _ if heard.unicast == 0 => Fail
            .of("unicast", format!("no unicast {way} arrives"))
            .fix("open the UDP port in both firewalls; behind a port mapping, set port and advertise"),
        0.5.. => Fail.of("loss", loss).fix("check cables, `ip -s link`, and the switch's counters"),
        0.005.. => Warn.of("loss", loss).fix("repairs hide it, at a cost; check cables, `ip -s link` and the switch"),
        _ => Level::Ok.of("loss", loss),
    }
}

fn multicast(way: &str, heard: &Heard, host: &Host, other: &Probe) -> Option<Finding> {
    let (ours, theirs) = (host.group?, other.group?);
    let (here, there) = (ours.port(), theirs.port());
    let remedy = format!(
        "check IGMP snooping and its querier, firewalls on UDP port {here}, and ttl across routers; \
         or do without, by naming a few members with --peers"
    );
    Some(if here != there {
        Warn.of("multicast", format!("none {way} arrives: multicast_port is {here} here but {there} there"))
            .fix("give all members the same")
    } else if ours.ip() != theirs.ip() {
        Warn.of("multicast", format!("none {way} arrives: multicast_range differs between here and there"))
            .fix("give all members the same")
    } else if heard.multicast == 0 {
        Warn.of("multicast", format!("multicast {way} is blocked")).fix(remedy)
    } else if heard.multicast < heard.unicast / 2 {
        Warn.of("multicast", format!("most multicast {way} is lost, as to a switch's storm control")).fix(remedy)
    } else {
        Level::Ok.of("multicast", format!("multicast {way} arrives"))
    })
}

fn mtu(way: &str, arrived: usize, sent: usize, headers: usize) -> Finding {
    let mtu = arrived + headers;
    if arrived >= sent {
        return Level::Ok.of("mtu", format!("packets of {mtu} bytes {way} arrive"));
    }
    (if arrived < MIN_DATAGRAM { Fail } else { Warn })
        .of("mtu", format!("small MTU: packets {way} vanish above {mtu} bytes; the interface takes {}", sent + headers))
        .fix(format!("raise the path's MTU to match; vcast adapts to any of {} or more", MIN_DATAGRAM + headers))
}
