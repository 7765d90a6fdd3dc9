//! Replicated services, as their clients see them.

use crate::report::cells::Unit::{Bytes, Count, Share, Times};
use crate::report::cells::{self, Table, rate, ratio};
use crate::report::sheet::{Rounds, Sheet};

pub const IN_MEMORY: &str = "";
pub const SYNCED: &str = "--journal disk";
/// With one client's small commands, Aeron Cluster's rate is level well before this. Other loads keep the default.
const WARM_SOONER: &str = "--warm-up 7";

/// The results of vcast and of Aeron Cluster under full load.
pub fn both(sheet: &mut Sheet<'_>, flags: &str) -> [Rounds; 2] {
    let warm_up = if [IN_MEMORY, SYNCED].contains(&flags) { WARM_SOONER } else { "" };
    [sheet.service(flags), sheet.service(&format!("{flags} --system aeron-cluster {warm_up}"))]
}

/// The same for one command at a time. That fills no segment, so vcast needs no long warm-up.
pub fn both_one_at_a_time(sheet: &mut Sheet<'_>, flags: &str) -> [Rounds; 2] {
    let flags = format!("{flags} --open 1 --seconds 1");
    let aeron = format!("{flags} --system aeron-cluster {WARM_SOONER}");
    [sheet.service(&format!("{flags} --warm-up 0.3")), sheet.service(&aeron)]
}

pub fn throughput(sheet: &mut Sheet<'_>) -> String {
    let mut table = Table::new(["Replies a second", "vcast", "Aeron Cluster", "Ratio", "Target"]);
    for (name, flags, target) in [
        ("In memory", IN_MEMORY, 5.0),
        ("Synced", SYNCED, 5.0),
        ("Synced, from 100 clients on two hosts", "--journal disk --clients 100", 5.0),
        ("Synced, 1 KiB", "--journal disk --size 1KiB", 3.0),
    ] {
        let [vcast, aeron] = both(sheet, flags);
        let (ours, theirs) = (vcast.median("per_s"), aeron.median("per_s"));
        sheet.compare_rates(ours, theirs, format!("Aeron Cluster gives more replies a second in the row “{name}”."));
        let times = ratio(ours, theirs);
        let rates = [&vcast, &aeron].map(|rounds| rate(rounds, "per_s"));
        table.row([name, &rates[0], &rates[1], &Times.show(times), &Times.at_least(times, target)]);
    }
    table.to_string()
}

pub fn latency(sheet: &mut Sheet<'_>) -> String {
    let mut table = Table::new(["p50 / p99", "vcast", "Aeron Cluster", "Ratio", "Target"]);
    for (name, flags) in [("in memory", IN_MEMORY), ("synced", SYNCED)] {
        let [vcast, aeron] = &both_one_at_a_time(sheet, flags);
        let [p50, p99] = ["p50_us", "p99_us"].map(|field| ratio(vcast.median(field), aeron.median(field)));
        sheet.compare_latencies(vcast, aeron, "Aeron Cluster", &format!("one command at a time, {name}"));
        table.row([
            &format!("One command at a time, {name}"),
            &cells::latency(vcast),
            &cells::latency(aeron),
            &format!("{} / {}", Times.show(p50), Times.show(p99)),
            &format!("{} / {}", Times.at_most(p50, 0.8), Times.at_most(p99, 0.8)),
        ]);
    }
    table.to_string()
}

pub fn by_load(sheet: &mut Sheet<'_>) -> String {
    const BOTH_SUSTAIN: f64 = 200_000.0;
    const HIGHER: f64 = 500_000.0;
    let mut table = Table::new(["Commands a second, in memory", "vcast: p50 / p99", "Aeron Cluster"]);
    let mut offer = |offered: f64, flags: &str| {
        let rounds = sheet.service(&format!("--rate {offered} --seconds 1 {flags}"));
        (cells::latency_under_load(&rounds, "per_s", offered), rounds)
    };
    let (ours, vcast) = offer(BOTH_SUSTAIN, "");
    let (theirs, aeron) = offer(BOTH_SUSTAIN, "--system aeron-cluster");
    let shown = Count.show(Some(BOTH_SUSTAIN));
    table.row([&shown, &ours, &theirs]);
    // Near its peak, Aeron Cluster does not drain the queue that it builds while the JVM warms up.
    table.row([&Count.show(Some(HIGHER)), &offer(HIGHER, "").0, "Not run: near or above its peak"]);
    sheet.compare_latencies(&vcast, &aeron, "Aeron Cluster", &format!("{shown} commands a second"));
    table.to_string()
}

pub fn interfaces(sheet: &mut Sheet<'_>) -> String {
    let [commands, aeron] = both(sheet, IN_MEMORY);
    let mut table = Table::new(["vcast, in memory", "Measured", "Ratio", "Target"]);

    let queries = sheet.service("--requests queries --warm-up 0.3 --seconds 1");
    let times = ratio(queries.median("per_s"), commands.median("per_s"));
    let shown = format!("{} the commands", Times.show(times));
    table.row(["Queries a second", &rate(&queries, "per_s"), &shown, &Times.at_least(times, 1.0)]);

    let through_c = sheet.service("--api c");
    let share = ratio(through_c.median("per_s"), commands.median("per_s"));
    let shown = format!("{} of Rust", Share.show(share));
    table.row(["Commands a second through C", &rate(&through_c, "per_s"), &shown, &Share.at_least(share, 0.9)]);

    let calls = sheet.service("--requests calls --api c --warm-up 0.3 --seconds 1");
    let times = ratio(calls.median("per_s"), aeron.median("per_s"));
    let claim = "Aeron Cluster answers more commands a second than a plain group answers calls.";
    sheet.compare_rates(calls.median("per_s"), aeron.median("per_s"), claim.to_owned());
    table.row([
        "Calls a second to a plain group, by `connect` and `call` in C",
        &rate(&calls, "per_s"),
        &format!("{} Aeron Cluster's commands", Times.show(times)),
        &Times.at_least(times, 2.0),
    ]);

    let memory = [commands.median("rss_bytes"), sheet.service(SYNCED).median("rss_bytes")].map(|rss| Bytes.show(rss));
    let shown = format!("{}, or {} with the journal on disk", memory[0], memory[1]);
    table.row(["A replica's peak memory under full load", &shown, "", ""]);
    table.to_string()
}
