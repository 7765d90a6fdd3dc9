//! The throughput of a plain group, whose members all send.

use crate::plot::{Axis, Plot, Scale, Series};
use crate::report::cells::Unit::{Bytes, Count, Share, Times};
use crate::report::cells::{Table, rate, ratio};
use crate::report::sheet::{Drawing, Sheet};

pub const RATE: &str = "msgs_per_s";
pub const WIRE: &str = "--network wire";
const OFFLOAD: &str = "";
const COPIES: &str = "--send copies";
pub const JGROUPS: &str = "--network wire --system jgroups";
pub const COROSYNC: &str = "--network wire --system corosync";
pub const AERON: &str = "--network wire --system aeron";

struct Workload {
    name: &'static str,
    network: &'static str,
    size: u32,
    /// The least share of raw UDP, and the least multiple of Aeron, that vcast aims for.
    of_raw: f64,
    of_aeron: Option<f64>,
}

const WORKLOADS: [Workload; 5] = [
    Workload { name: "`wire`, 64 B", network: WIRE, size: 64, of_raw: 0.85, of_aeron: Some(5.0) },
    Workload { name: "`wire`, 1 KiB", network: WIRE, size: 1 << 10, of_raw: 0.9, of_aeron: None },
    Workload { name: "`wire`, 64 KiB", network: WIRE, size: 64 << 10, of_raw: 0.9, of_aeron: None },
    Workload { name: "`offload`, 64 B", network: OFFLOAD, size: 64, of_raw: 0.55, of_aeron: Some(15.0) },
    Workload { name: "`offload`, 1 KiB", network: OFFLOAD, size: 1 << 10, of_raw: 0.7, of_aeron: None },
];

pub fn against_raw_and_aeron(sheet: &mut Sheet<'_>) -> String {
    let mut table =
        Table::new(["Messages a second", "vcast", "Raw UDP", "Share", "Target", "Aeron", "Ratio", "Target"]);
    let mut series = ["vcast", "Aeron", "Raw UDP"].map(|name| Series { name: name.to_owned(), points: Vec::new() });
    for Workload { name, network, size, of_raw, of_aeron } in WORKLOADS {
        let flags = if size == 64 { network.to_owned() } else { format!("{network} --size {size}") };
        // Raw fills its datagrams whatever the size, so one run serves for all sizes.
        let raw = ratio(sheet.members(&format!("{network} --system raw")).median("bytes_per_s"), Some(size.into()));
        let (vcast, aeron) = (sheet.members(&flags), sheet.members(&format!("{flags} --system aeron")));
        let (ours, theirs) = (vcast.median(RATE), aeron.median(RATE));
        sheet.compare_rates(ours, theirs, format!("Aeron delivers more messages a second on {name}."));
        let (share, times) = (ratio(ours, raw), ratio(ours, theirs));
        table.row([
            name,
            &rate(&vcast, RATE),
            &Count.show(raw),
            &Share.show(share),
            &Share.at_least(share, of_raw),
            &rate(&aeron, RATE),
            &Times.show(times),
            &of_aeron.map(|target| Times.at_least(times, target)).unwrap_or_default(),
        ]);
        if network == WIRE {
            for (series, rate) in series.iter_mut().zip([ours, theirs, raw]) {
                series.points.extend(rate.map(|rate| (f64::from(size), rate * f64::from(size))));
            }
        }
    }
    let plot = Plot {
        title: "Payload delivered at the slowest member, on wire",
        x: Axis { label: "bytes in a message", scale: Scale::Log2 },
        y: Axis { label: "bytes a second", scale: Scale::Linear },
    };
    table.to_string() + &sheet.draw(Drawing { name: "throughput-by-size", plot, series: series.into(), bars: false })
}

pub fn against_ordered_peers(sheet: &mut Sheet<'_>) -> String {
    let mut table = Table::new(["`wire`, 64 B", "Messages a second", "vcast's multiple", "A member's memory"]);
    let vcast = sheet.members(WIRE);
    table.row(["vcast", "As above", "", &Bytes.show(vcast.median("rss_bytes"))]);
    table.row(["Aeron", "As above", "", &Bytes.show(sheet.members(AERON).median("rss_bytes"))]);
    for (name, flags) in [("JGroups", JGROUPS), ("Corosync", COROSYNC)] {
        let peer = sheet.members(flags);
        let (ours, theirs) = (vcast.median(RATE), peer.median(RATE));
        sheet.compare_rates(ours, theirs, format!("{name} delivers more messages a second."));
        table.row([name, &rate(&peer, RATE), &Times.show(ratio(ours, theirs)), &Bytes.show(peer.median("rss_bytes"))]);
    }
    table.to_string()
}

pub fn options(sheet: &mut Sheet<'_>) -> String {
    let mut table = Table::new(["64 B", "Network", "Messages a second", "Of the default", "Target"]);
    for (name, network, flags, target) in [
        ("`Safe` order", WIRE, "--order safe", None),
        ("Without multicast", WIRE, "--unicast", None),
        ("1% of packets lost", WIRE, "--loss 1", None),
        ("Sealed", OFFLOAD, "--encrypt", Some(0.7)),
        ("The engine inline", OFFLOAD, "--mode inline", Some(1.0)),
        ("Through C", OFFLOAD, "--api c", Some(0.9)),
        ("Plain `send`, not batches", OFFLOAD, COPIES, None),
        ("Plain `send` and `recv`", OFFLOAD, "--send copies --receive singly", Some(0.8)),
        ("Plain sockets for io_uring", OFFLOAD, "--transport socket", None),
        ("8 members, of which 3 send", OFFLOAD, "--members 8", None),
    ] {
        let varied = sheet.members(&format!("{network} {flags}"));
        let share = ratio(varied.median(RATE), sheet.members(network).median(RATE));
        let target = target.map(|target| Share.at_least(share, target)).unwrap_or_default();
        let network = if network == WIRE { "`wire`" } else { "`offload`" };
        table.row([name, network, &rate(&varied, RATE), &Share.show(share), &target]);
    }
    let through_c = sheet.members(&format!("{COPIES} --api c"));
    let share = ratio(through_c.median(RATE), sheet.members(COPIES).median(RATE));
    let (shown, target) = (format!("{} of Rust's plain `send`", Share.show(share)), Share.at_least(share, 0.9));
    table.row(["Plain `vcast_group_send` in C", "`offload`", &rate(&through_c, RATE), &shown, &target]);
    table.to_string()
}
