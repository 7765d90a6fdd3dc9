//! The latency of members' messages between hosts.

use super::members::RATE;
use crate::report::cells::Unit::{Count, Times};
use crate::report::cells::{Table, latency, latency_under_load, ratio, verdict};
use crate::report::sheet::{Rounds, Sheet};

pub const PINNED: &str = "--ping --mode inline";
const WITH_XDP: &str = "--ping --mode inline --transport xdp";
pub const AERON_PINNED: &str = "--ping --system aeron";

pub fn round_trips(sheet: &mut Sheet<'_>) -> String {
    let mut table = Table::new(["Round trip", "p50 / p99", "Ratio at p50", "Target"]);
    let over = |rounds: &Rounds, base: &Rounds| ratio(rounds.median("p50_us"), base.median("p50_us"));
    let raw = sheet.members("--ping --system raw");
    table.row(["Raw UDP, pinned", &latency(&raw), "", ""]);
    let (aeron, pinned) = (sheet.members(AERON_PINNED), sheet.members(PINNED));
    sheet.compare_latencies(&pinned, &aeron, "Aeron", "a round trip between two hosts");
    let with_xdp = sheet.members(WITH_XDP);
    sheet.compare_latencies(&with_xdp, &aeron, "Aeron", "that round trip, against vcast with AF_XDP");
    table.row(["Aeron, pinned", &latency(&aeron), "", ""]);
    for (name, flags, base, base_name, target) in [
        ("vcast, inline and pinned", PINNED, &aeron, "Aeron", Some(1.0)),
        ("The same with AF_XDP", WITH_XDP, &aeron, "Aeron", None),
        ("vcast, default settings", "--ping", &pinned, "inline and pinned", Some(1.4)),
        (
            "The same, when a third member holds the token",
            "--ping --first-sender 1",
            &pinned,
            "inline and pinned",
            None,
        ),
    ] {
        let rounds = sheet.members(flags);
        let times = over(&rounds, base);
        let target = target.map(|target| Times.at_most(times, target)).unwrap_or_default();
        table.row([name, &latency(&rounds), &format!("{} {base_name}", Times.show(times)), &target]);
    }
    table.to_string()
}

pub fn by_load(sheet: &mut Sheet<'_>) -> String {
    const SENDERS: u32 = 3;
    let mut table = Table::new(["Messages a second", "System", "p50 / p99", "Target"]);
    for each in [1000, 333_333] {
        let offered = f64::from(each * SENDERS);
        let shown = Count.show(Some(offered));
        let cell = |rounds: &Rounds| latency_under_load(rounds, RATE, offered);
        let [vcast, aeron] = ["", "--system aeron"].map(|flags| sheet.members(&format!("--rate {each} {flags}")));
        let job = format!("{shown} messages a second, against vcast's default settings");
        sheet.compare_latencies(&vcast, &aeron, "Aeron", &job);
        table.row([&shown, "Aeron, polling", &cell(&aeron), ""]);
        table.row(["", "vcast, default settings", &cell(&vcast), ""]);
        if each == 1000 {
            let polling = sheet.members(&format!("--rate {each} --order fifo --set busy_poll=true"));
            let met = ratio(polling.median("p50_us"), aeron.median("p50_us")).map(|times| times <= 1.0);
            table.row(["", "vcast, `Fifo` with `busy_poll`", &cell(&polling), &verdict("Aeron's p50", met)]);
        }
    }
    table.to_string()
}
