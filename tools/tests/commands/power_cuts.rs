//! Journals on file systems of their own, in loop-mounted images: power cuts, a full disk and a read-only one.
//!
//! A power cut kills a member, copies its image while that is still mounted, and mounts the copy. What only the page
//! cache held is then gone. `VCAST_POWER_CUTS` and `VCAST_CHAOS_SEED` set the number of cuts and the seed.

use std::collections::{BTreeMap, HashMap};
use std::process::Command;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use tempfile::TempDir;
use vcast_testnet::Signal;

use crate::journal::entries;
use crate::support::*;

const NAMES: [&str; 3] = ["ada", "bob", "cyd"];
const TICK: Duration = Duration::from_millis(2);

struct Cluster {
    members: Vec<Member>,
    images: [Image; 3],
    group: String,
    /// Every message that any member has delivered.
    history: BTreeMap<u64, String>,
    /// Members start from here, so that they deliver again what the last cuts put at risk.
    from: u64,
    sent: u64,
}

impl Cluster {
    fn start(&self, place: usize) -> Member {
        let (directory, from) = (self.images[place].root.display(), self.from);
        // So little is retained that segments are often made and deleted.
        let flags = format!("--founders 3 --journal {directory} --from {from} --retain-bytes 6MiB");
        let mut command = vcast(&format!("cat {} --json --name {} {flags}", self.group, NAMES[place]));
        command.env(COUNTERS, self.images[place].file.with_extension("counters"));
        Member::watch(command, NAMES[place])
    }

    fn load(&mut self, ticks: u32, rng: &mut Rng) {
        for _ in 0..ticks {
            for member in &self.members {
                let line = |number| format!("{number} {}\n", ".".repeat(1 << rng.u8(..11)));
                member.feed((self.sent..self.sent + 4).map(line).collect::<String>());
                self.sent += 4;
            }
            thread::sleep(TICK);
        }
    }

    /// Adds what a member has printed to the history, which it must agree with.
    fn record(&mut self, place: usize) {
        let output = std::mem::take(&mut self.members[place].log().output);
        let delivered = entries(&output);
        if let Some(((first, _), (last, _))) = delivered.first().zip(delivered.last()) {
            let skipped = self.history.range(first..=last).find(|(index, _)| !holds(&delivered, **index));
            assert_eq!(skipped, None, "{} has lost an entry", NAMES[place]);
        }
        for (index, text) in delivered {
            assert_eq!(*self.history.entry(index).or_insert(text.clone()), text, "entry {index} has changed");
        }
    }

    fn cut_power(&mut self, places: &[usize]) {
        for &place in places {
            assert!(!self.members[place].has_ended(), "{} has ended by itself", NAMES[place]);
            self.members[place].signal(Signal::SIGKILL);
        }
        for &place in places {
            self.members[place].wait();
            self.images[place].cut_power();
            self.record(place);
        }
        for &place in places {
            self.members[place] = self.start(place);
        }
    }

    /// Waits until all have delivered a new message, which must come after all that was delivered before.
    fn converge(&mut self) {
        let mut mark = String::new();
        // A member that is excluded on a busy machine may leave its mark in doubt.
        until("all members to deliver a new message", || {
            mark = self.members[0].mark();
            within(Duration::from_secs(5), || self.members.iter().all(|member| member.log().marks.contains(&mark)))
        });
        for place in 0..NAMES.len() {
            self.record(place);
        }
    }

    /// Checks a member's files against the history, from the oldest entry that they retain.
    fn check_files(&self, place: usize, end: u64) {
        let verified = self.images[place].journal("verify");
        assert!(verified.status.success(), "{}", said(&verified));
        let mut stored = Vec::new();
        until("the files to mark all as committed", || {
            stored = entries(&self.images[place].journal("show --json").stdout);
            stored.last().is_some_and(|(last, _)| *last >= end)
        });
        let known = self.history.range(stored[0].0..=end).map(|(index, text)| (*index, text.clone()));
        assert!(stored.starts_with(&known.collect::<Vec<_>>()), "the files of {} differ", NAMES[place]);
    }
}

fn holds(delivered: &[(u64, String)], index: u64) -> bool {
    delivered.binary_search_by_key(&index, |(index, _)| *index).is_ok()
}

#[test]
#[ignore = "needs root and loop devices"]
fn nothing_that_was_delivered_is_lost_in_power_cuts() {
    if !isolate_mounts() {
        return;
    }
    let (wanted, mut rng) = (setting("VCAST_POWER_CUTS", 8), Rng::with_seed(setting("VCAST_CHAOS_SEED", 1)));
    let (images, history) = (NAMES.map(|_| Image::new(32 << 20)), BTreeMap::new());
    let mut cluster = Cluster { members: vec![], images, group: unique_group(), history, from: 1, sent: 0 };
    cluster.members = (0..NAMES.len()).map(|place| cluster.start(place)).collect();
    let (mut cuts, mut total_cuts) = (0, 0);
    while cuts < wanted {
        cluster.converge();
        let settled = cluster.history.keys().next_back().copied().unwrap();
        // Later cuts of a round strike during the recovery from the first.
        for _ in 0..rng.u8(1..=3) {
            cluster.load(rng.u32(1..80), &mut rng);
            let mut places = [0, 1, 2];
            rng.shuffle(&mut places);
            let count = rng.usize(1..=5).min(NAMES.len());
            cluster.cut_power(&places[..count]);
            (cuts, total_cuts) = (cuts + 1, total_cuts + u64::from(count == NAMES.len()));
        }
        cluster.converge();
        cluster.from = settled;
    }

    let mut last_sent = HashMap::new();
    for number in cluster.history.values().filter_map(|text| text.split(' ').next()?.parse::<u64>().ok()) {
        assert!(last_sent.insert(number / 4 % 3, number) < Some(number), "line {number} is repeated or out of order");
    }
    let end = cluster.history.keys().next_back().copied().unwrap();
    for place in 0..NAMES.len() {
        cluster.check_files(place, end);
    }
    println!("{cuts} power cuts, {total_cuts} of them of all members, among {} messages", cluster.history.len());
}

#[test]
#[ignore = "needs root and loop devices"]
fn a_full_disk_is_a_named_stop_and_a_read_only_one_is_refused() {
    if !isolate_mounts() {
        return;
    }
    let (image, group) = (Image::new(16 << 20), unique_group());
    let cat = |input: &str| {
        run(vcast(&format!("cat {group} --founders 1 --name ada --journal")).arg(&image.root), input.as_bytes())
    };
    let lines: String = (0..2000).map(|number| format!("{number:10000}\n")).collect();
    let full = cat(&lines);
    assert_refused(&std::process::Output { stdout: vec![], ..full.clone() }, &["is full", "make room"]);
    assert!(!full.stdout.is_empty() && lines.as_bytes().starts_with(&full.stdout));

    system(Command::new("mount").arg("-oremount,ro").arg(&image.root));
    assert_refused(&cat(""), &["Read-only file system", "how it is mounted"]);
    assert!(image.journal("verify").status.success());

    let roomy = TempDir::new().unwrap();
    system(Command::new("cp").arg("-rT").args([&image.root, roomy.path()]));
    let resumed = run(vcast(&format!("cat {group} --founders 1 --name ada --journal")).arg(roomy.path()), b"");
    assert!(resumed.status.success() && resumed.stdout.starts_with(&full.stdout));
}
