//! The regions that speak for the whole report: the machine, the README's figures, and where a peer wins.

use super::members::{AERON, COROSYNC, JGROUPS, RATE, WIRE};
use super::services::{IN_MEMORY, SYNCED, both, both_one_at_a_time};
use super::{REGIONS, Section, faults, latency};
use crate::report::cells::Table;
use crate::report::cells::Unit::{Count, Micros, Millis};
use crate::report::runs::Run;
use crate::report::sheet::Sheet;

pub fn machine(sheet: &mut Sheet<'_>) -> String {
    let machine = sheet.rounds(Run::once("machine", 0.2));
    format!("The machine has {}.\n", machine.text("description").unwrap_or("no description"))
}

pub fn headline(sheet: &mut Sheet<'_>) -> String {
    let mut services = Table::new(["A client of three replicas", "vcast", "Aeron Cluster"]);
    for (name, flags) in [("in memory", IN_MEMORY), ("synced to disk", SYNCED)] {
        let [vcast, aeron] = both(sheet, flags).map(|rounds| Count.show(rounds.median("per_s")));
        services.row([&format!("Replies a second, {name}"), &vcast, &aeron]);
        let [vcast, aeron] = both_one_at_a_time(sheet, flags).map(|rounds| Micros.show(rounds.median("p50_us")));
        services.row([&format!("One command at a time, {name}"), &vcast, &aeron]);
    }

    let mut members = Table::new(["Members of a group", "vcast", "Aeron, unordered", "JGroups", "Corosync"]);
    let rates = [WIRE, AERON, JGROUPS, COROSYNC].map(|flags| Count.show(sheet.members(flags).median(RATE)));
    members.row(["Messages a second, when three all send", &rates[0], &rates[1], &rates[2], &rates[3]]);
    let pings =
        [latency::PINNED, latency::AERON_PINNED].map(|flags| Micros.show(sheet.members(flags).median("p50_us")));
    members.row(["Round trip of two, pinned and spinning", &pings[0], &pings[1], "", ""]);

    let at_client = Millis.show(faults::service_with(sheet, faults::KILL_LEADER).median(faults::SERVICE_GAP));
    let in_group = Millis.show(faults::group_with_a_kill(sheet).median(faults::GROUP_GAP));
    format!(
        "{services}\n{members}\nA client waits {at_client} when the leader is killed, and a group {in_group} when the \
         member that orders its messages is.\n"
    )
}

pub fn wins(sheet: &mut Sheet<'_>) -> String {
    for region in REGIONS {
        if !matches!(region.section, Section::Wins | Section::Simulated | Section::Faults | Section::Readme) {
            (region.write)(sheet);
        }
    }
    sheet.drawings.clear();
    if sheet.wins.is_empty() {
        return "No peer is ahead in any table of this page.\n".to_owned();
    }
    sheet.wins.iter().map(|win| format!("- {win}\n")).collect()
}
