//! Journaled groups.

use super::members::{RATE, WIRE};
use crate::report::cells::Unit::{Bytes, Count, Micros, Millis, Share, Times};
use crate::report::cells::{Table, rate, ratio};
use crate::report::runs::Run;
use crate::report::sheet::Sheet;

const SYNCED: &str = "--seconds 1.5 --network wire --journal disk";

pub fn throughput(sheet: &mut Sheet<'_>) -> String {
    let mut table = Table::new(["Committed messages a second", "Measured", "Ratio", "Target"]);
    let (aeron, synced) = (sheet.members(&format!("{SYNCED} --system aeron-cluster")), sheet.members(SYNCED));
    let (ours, theirs) = (synced.median(RATE), aeron.median(RATE));
    sheet.compare_rates(ours, theirs, "Aeron Cluster commits more of its members' messages a second.".to_owned());
    table.row(["Aeron Cluster, synced", &rate(&aeron, RATE), "", ""]);

    let times = ratio(ours, theirs);
    let slow = sheet.members(&format!("{SYNCED} --sync-time 10ms"));
    let (of_synced, of_plain) = (ratio(slow.median(RATE), ours), ratio(ours, sheet.members(WIRE).median(RATE)));
    table.row([
        "vcast, synced",
        &rate(&synced, RATE),
        &format!("{} Aeron Cluster; {} of a plain group", Times.show(times), Share.show(of_plain)),
        &format!("{}; {}", Times.at_least(times, 5.0), Share.at_least(of_plain, 0.5)),
    ]);
    let shown = format!("{} of the row above", Share.show(of_synced));
    table.row(["The same, if every sync takes 10 ms", &rate(&slow, RATE), &shown, &Share.at_least(of_synced, 0.5)]);
    table.to_string()
}

pub fn costs(sheet: &mut Sheet<'_>) -> String {
    const LONE: &str = "--network wire --senders 1 --rate 500";
    let mut table = Table::new(["vcast, synced", "Measured", "Target"]);
    let lone = sheet.members(&format!("{LONE} --journal disk"));
    let safe = sheet.members(&format!("{LONE} --order safe")).median("p50_us");
    let (p50, sync) = (lone.median("p50_us"), lone.median("sync_us"));
    table.row(["The disk alone: a sync of 4 KiB", &Micros.show(sync), ""]);
    let ceiling = Bytes.show(lone.median("disk_ceiling_bytes_per_s"));
    table.row(["The disk alone: what each member can append while all do", &format!("{ceiling}/s"), ""]);
    table.row(["A lone `Safe` message in a plain group, p50", &Micros.show(safe), ""]);
    let target = safe.zip(sync).map(|(safe, sync)| Micros.at_most(p50, safe + 1.3 * sync)).unwrap_or_default();
    table.row(["A lone message, p50, which should take that and 1.3 syncs", &Micros.show(p50), &target]);

    let restart = sheet.rounds(Run::new("restart --network wire --history 0.5GiB", 9.8));
    let time = restart.median("restart_ms");
    let name = "From the start of a majority to its first commit, with 0.5 GiB of history";
    table.row([name, &Millis.show(time), &Millis.at_most(time, 1000.0)]);
    let of_live = ratio(restart.median("listener_per_s"), restart.median("live_per_s"));
    let shown = format!("{}, or {} the live rate", rate(&restart, "listener_per_s"), Times.show(of_live));
    table.row(["Messages a second, replayed to a late listener", &shown, &Times.at_least(of_live, 1.0)]);
    let target = Count.at_least(restart.median("offline_per_s"), 20e6);
    table.row(["Messages a second, replayed from the files", &rate(&restart, "offline_per_s"), &target]);
    let memory = restart.median("rss_bytes");
    table.row(["A member's peak memory", &Bytes.show(memory), &Bytes.at_most(memory, 64e6)]);
    let space = ratio(restart.median("disk_bytes"), restart.median("payload_bytes"));
    table.row(["Disk use, over the payload", &Times.show(space), &Times.at_most(space, 1.2)]);
    table.to_string()
}
