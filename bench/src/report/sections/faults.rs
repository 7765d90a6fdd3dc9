//! How long clients and members wait when something fails.

use crate::report::cells::Table;
use crate::report::cells::Unit::{Micros, Millis};
use crate::report::runs::Run;
use crate::report::sheet::{Rounds, Sheet};

pub const SERVICE_GAP: &str = "longest_gap_ms";
pub const GROUP_GAP: &str = "pause_ms/median";
pub const KILL_LEADER: &str = "--seconds 0.7 --event kill-leader";

/// A synced service under a steady load, with an event.
pub fn service_with(sheet: &mut Sheet<'_>, flags: &str) -> Rounds {
    sheet.service(&format!("--journal disk --rate 200000 --warm-up 0.5 {flags}"))
}

pub fn group_with_a_kill(sheet: &mut Sheet<'_>) -> Rounds {
    sheet.rounds(Run::new("pause --rounds 1 --event kill --seconds 0.3", 1.1))
}

pub fn of_services(sheet: &mut Sheet<'_>) -> String {
    let mut table = Table::new(["Longest gap at the client", "Median", "Worst", "Target for the median"]);
    for (name, flags, target) in [
        ("Nothing happens", "--seconds 1", None),
        ("A follower is paused for 0.5 s", "--seconds 1 --event pause-follower --pause 0.5", Some(10.0)),
        ("The leader is killed", KILL_LEADER, Some(25.0)),
        ("The leader is paused for 0.5 s", "--seconds 1 --event pause-leader --pause 0.5", Some(100.0)),
        ("Each replica restarts in turn", "--seconds 2.5 --event roll", Some(25.0)),
    ] {
        let rounds = service_with(sheet, flags);
        let median = rounds.median(SERVICE_GAP);
        let target = target.map(|target| Millis.at_most(median, target)).unwrap_or_default();
        table.row([name, &Millis.show(median), &Millis.show(rounds.worst(SERVICE_GAP)), &target]);
    }
    table.to_string()
}

pub fn of_groups(sheet: &mut Sheet<'_>) -> String {
    let mut table = Table::new(["Longest gap in delivery", "Median", "Worst", "Target for the median"]);
    let mut row = |name: &str, rounds: &Rounds, field: &str, target: Option<f64>| {
        let median = rounds.median(field);
        let target = target.map(|target| Millis.at_most(median, target)).unwrap_or_default();
        table.row([name, &Millis.show(median), &Millis.show(rounds.worst(field)), &target]);
    };
    let kill = group_with_a_kill(sheet);
    row("Nothing happens", &kill, "quiet_ms/median", None);
    row("The token holder is killed", &kill, GROUP_GAP, Some(15.0));
    let silence = "pause --rounds 1 --event silence --seconds 0.4 --set failure_timeout=100ms";
    let silence = sheet.rounds(Run::new(silence, 1.4));
    row("Its host goes silent, with a `failure_timeout` of 100 ms", &silence, GROUP_GAP, Some(130.0));
    let join = sheet.rounds(Run::new("transfer --state 1MiB --loading 1 --seconds 0.1 --rate 10000", 1.7));
    row("A joiner takes 1 s to load its state, at 30,000 messages a second", &join, "gap_ms_during", Some(10.0));

    let bystander = sheet.rounds(Run::new("bystander --rounds 1 --seconds 0.5 --rate 10000", 2.0));
    let [quiet, paused] = ["quiet/p99_us", "paused/p99_us"].map(|field| bystander.median(field));
    let mut pauses = Table::new(["Two members send 20,000 messages a second", "p99", "Target"]);
    pauses.row(["The third member runs", &Micros.show(quiet), ""]);
    pauses.row(["It is paused for 300 ms of 900", &Micros.show(paused), &Micros.at_most(paused, 2000.0)]);
    format!("{table}\n{pauses}")
}
