//! Two members on one host.

use super::faults::GROUP_GAP;
use super::members::RATE;
use crate::report::cells::Unit::{Micros, Millis, Times};
use crate::report::cells::{self, Table, rate, ratio};
use crate::report::runs::Run;
use crate::report::sheet::Sheet;

const HOST: &str = "--network host --members 2";
const LOOPBACK: &str = "--set shared_memory=false";

pub fn throughput(sheet: &mut Sheet<'_>) -> String {
    let titles = ["Messages a second", "vcast", "vcast over loopback UDP", "Ratio", "Target", "Aeron IPC", "Ratio"];
    let mut table = Table::new(titles);
    for (name, size) in [("64 B", ""), ("64 KiB", "--size 64KiB")] {
        let [shared, udp, aeron] =
            ["", LOOPBACK, "--system aeron"].map(|flags| sheet.members(&format!("{HOST} {size} {flags}")));
        let ours = shared.median(RATE);
        sheet.compare_rates(ours, aeron.median(RATE), format!("Aeron delivers more messages of {name} on one host."));
        let of_udp = ratio(ours, udp.median(RATE));
        table.row([
            name,
            &rate(&shared, RATE),
            &rate(&udp, RATE),
            &Times.show(of_udp),
            &Times.at_least(of_udp, 2.0),
            &rate(&aeron, RATE),
            &Times.show(ratio(ours, aeron.median(RATE))),
        ]);
    }
    table.to_string()
}

pub fn latency(sheet: &mut Sheet<'_>) -> String {
    let [default, inline, aeron] =
        ["", "--mode inline", "--system aeron"].map(|flags| sheet.members(&format!("{HOST} --ping {flags}")));
    sheet.compare_latencies(&inline, &aeron, "Aeron", "a round trip on one host");
    let mut table = Table::new(["", "Measured", "Target"]);
    table.row([
        "Round trip, p50 / p99: vcast with default settings",
        &cells::latency(&default),
        &Micros.at_most(default.median("p50_us"), 5.0),
    ]);
    let targets = [Micros.at_most(inline.median("p50_us"), 1.0), Micros.at_most(inline.median("p99_us"), 2.0)];
    table.row(["vcast, inline and pinned", &cells::latency(&inline), &targets.join(" / ")]);
    table.row(["Aeron IPC, pinned", &cells::latency(&aeron), ""]);
    let kill = Run::new("pause --rounds 1 --network host --event kill --rate 10000 --seconds 0.2", 1.0);
    let gap = sheet.rounds(kill).median(GROUP_GAP);
    let name = "Longest gap in delivery, when the token holder of three is killed";
    table.row([name, &Millis.show(gap), &Millis.at_most(gap, 5.0)]);
    table.to_string()
}
