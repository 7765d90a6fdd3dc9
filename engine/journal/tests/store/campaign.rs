//! Random jobs and random faults. Whatever the store has answered must hold after every crash.

use std::io::Write;
use std::panic::catch_unwind;

use fastrand::Rng;
use vcast_journal::disk::{Crash, SimulatedDisk};
use vcast_journal::job::{Done, Start, Vote, WriteJob};
use vcast_journal::offline::Archive;
use vcast_journal::store::{Options, Rule, open};
use vcast_journal::summary::{Identity, Tip};
use vcast_wire::ids::Position;

use crate::rig::{History, Rig};

/// What the store has been asked, and what it has promised.
#[derive(Default)]
struct Promises {
    identity: Option<Identity>,
    /// The epochs of the last vote that was answered, and of the last that was asked for.
    voted: u32,
    asked: u32,
    synced: Tip,
    /// The commit marks likewise.
    marked: Position,
    committed: Position,
    /// The end that a cut or a reset gives, while it is unanswered.
    moving_to: Option<Position>,
    snapshot: u64,
}

struct Run {
    rng: Rng,
    disk: SimulatedDisk,
    options: Options,
    promises: Promises,
    rots: bool,
    has_rotted: bool,
}

/// The store has stopped.
struct Stopped;

fn state_at(index: u64) -> Vec<u8> {
    (0..index * 97 % 5000).map(|at| (at ^ index) as u8).collect()
}

fn unless_failed(answers: Vec<Done>) -> Result<Vec<Done>, Stopped> {
    match answers.last() {
        Some(Done::Failed(text)) if text.contains("simulated sync") || text.contains("crashed") => Err(Stopped),
        Some(Done::Failed(text)) if text.contains("is full") => Err(Stopped),
        Some(Done::Failed(text)) => panic!("{text}"),
        _ => Ok(answers),
    }
}

impl Run {
    fn arm_fault(&mut self) {
        match self.rng.u8(..8) {
            0..=2 => self.disk.crash_after(Crash::PowerCut, self.rng.u64(..60)),
            3 | 4 => self.disk.crash_after(Crash::Kill, self.rng.u64(..60)),
            5 => self.disk.fail_sync_after(self.rng.u64(..30)),
            6 => self.disk.fill_after(self.rng.u64(..20_000)),
            _ => {}
        }
    }

    /// Opens the store, through further faults, and holds it to its promises.
    fn start(&mut self, mut history: History) -> (Rig, Result<(), Stopped>) {
        let store = loop {
            self.disk.heal();
            self.arm_fault();
            match open(self.disk.mount(), self.options.clone()).map_err(|error| error.to_string()) {
                Ok(store) => break store,
                Err(text) => _ = unless_failed(vec![Done::Failed(text)]),
            }
            self.disk.crash(if self.rng.bool() { Crash::PowerCut } else { Crash::Kill });
        };
        let (opened, promises) = (&store.opened, &mut self.promises);
        assert_eq!(*promises.identity.get_or_insert(opened.identity), opened.identity);
        assert!((promises.voted..=promises.asked).contains(&opened.vote.epoch), "a vote is forgotten");
        promises.voted = opened.vote.epoch;
        assert!(self.has_rotted || (opened.damage.is_none() && opened.vote.claim == Tip::default()));
        assert!(opened.committed >= promises.marked, "the commit mark has gone back");
        if let Some(end) = promises.moving_to.filter(|&end| end < promises.synced.position) {
            promises.synced = history.summary_at(end).tip();
        }
        promises.moving_to = None;
        if opened.damage.is_none() {
            assert_eq!(opened.summary, history.summary_at(opened.summary.position));
            assert!(opened.summary.tip().max(opened.vote.claim) >= promises.synced, "it passes for having less");
            history.cut(opened.summary.position.max(promises.committed));
        }
        let mut rig = Rig::with(store, history);
        let outcome = self.mend(&mut rig);
        (rig, outcome)
    }

    /// Repairs what keeps the store from taking appends, and goes on from its end.
    fn mend(&mut self, rig: &mut Rig) -> Result<(), Stopped> {
        while let Some(damage) = rig.opened().damage.clone() {
            assert!(damage.end <= rig.opened().committed);
            rig.compare(damage.start..rig.opened().committed, 2000);
            unless_failed(rig.repair(damage.clone()))?;
            assert_ne!(rig.opened().damage, Some(damage), "a good copy is refused");
        }
        let (opened, promises) = (rig.store.opened.clone(), &mut self.promises);
        assert_eq!(opened.summary, rig.history.summary_at(rig.synced));
        assert!(opened.summary.tip().max(opened.vote.claim) >= promises.synced, "it passes for having less");
        assert!((promises.marked..=promises.committed).contains(&opened.committed) && opened.committed <= rig.synced);
        rig.history.cut(rig.synced.max(promises.committed));
        (promises.synced, promises.marked) = (opened.summary.tip(), opened.committed);
        Ok(())
    }

    fn pick_end(&mut self, rig: &Rig, to: Position) -> Position {
        let ends = rig.history.ends(self.promises.committed..to);
        self.rng.choice(ends).unwrap_or(self.promises.committed)
    }

    fn append(&mut self, rig: &mut Rig) -> Result<(), Stopped> {
        for _ in 0..self.rng.choice([0, 1, 1, 2, 5, 20]).unwrap() {
            let longest = self.rng.choice([20, 200, 1500]).unwrap();
            rig.history.messages(self.rng.u32(..4), self.rng.usize(..longest));
        }
        self.promises.committed = self.pick_end(rig, rig.history.end());
        let answers = rig.append(self.promises.committed);
        self.promises.synced = rig.history.summary_at(rig.synced).tip();
        unless_failed(answers)?;
        assert_eq!(rig.synced, rig.history.end());
        self.promises.marked = self.promises.committed;
        Ok(())
    }

    fn cut(&mut self, rig: &mut Rig) -> Result<(), Stopped> {
        let (position, end) = (self.pick_end(rig, rig.synced), rig.synced);
        self.promises.moving_to = Some(position);
        unless_failed(rig.write([WriteJob::Cut(position)]))?;
        assert!(self.has_rotted || rig.synced == position.min(end));
        self.promises.moving_to = None;
        self.promises.synced = self.promises.synced.min(rig.history.summary_at(position).tip());
        self.mend(rig)
    }

    fn reset(&mut self, rig: &mut Rig) -> Result<(), Stopped> {
        rig.history.messages(2, 300);
        self.promises.committed = rig.history.end();
        unless_failed(rig.write([WriteJob::Reset(Box::new(rig.history.summary_at(rig.history.end())))]))?;
        assert_eq!((rig.synced, rig.opened().committed), (rig.history.end(), rig.history.end()));
        self.mend(rig)
    }

    fn vote(&mut self, rig: &mut Rig) -> Result<(), Stopped> {
        self.promises.asked += 1;
        let vote = Vote { epoch: self.promises.asked, ..rig.opened().vote.clone() };
        unless_failed(rig.write([WriteJob::SaveVote(vote)]))?;
        self.promises.voted = self.promises.asked;
        Ok(())
    }

    fn snapshot(&mut self, rig: &mut Rig) -> Result<(), Stopped> {
        let status = rig.store.handle.status();
        assert_eq!(status.committed_index, rig.history.summary_at(self.promises.marked).last_index);
        let index = self.rng.u64(status.first_index - 1..=status.committed_index);
        let mut snapshot = rig.store.handle.save_snapshot(index).map_err(|_| Stopped)?;
        snapshot.write_all(&state_at(index)).map_err(|_| Stopped)?;
        snapshot.finish().map_err(|_| Stopped)?;
        self.promises.snapshot = self.promises.snapshot.max(index);
        Ok(())
    }

    fn check_records(&mut self, rig: &mut Rig) -> Result<(), Stopped> {
        let oldest = rig.base(Start::Oldest).summary;
        assert_eq!(oldest, rig.history.summary_at(oldest.position));
        assert!(oldest.position <= self.promises.marked, "uncommitted records are deleted");
        for damage in rig.compare(oldest.position..rig.synced, self.rng.usize(..3000)) {
            assert!(self.has_rotted);
            unless_failed(rig.repair(damage.clone()))?;
            assert!(
                damage.end > self.promises.marked || rig.compare(damage, 1000).is_empty(),
                "a good copy is refused"
            );
        }
        let index = self.rng.u64(..=rig.store.handle.status().committed_index + 1);
        let base = rig.base(Start::Index(index)).summary;
        assert_eq!(base, rig.history.summary_at(base.position));
        assert!(base.position <= self.promises.marked && (base.last_index < index || base == oldest));
        assert!(self.has_rotted || base.last_index + 3 >= index);
        Ok(())
    }

    fn check_snapshot(&mut self, rig: &mut Rig) {
        let base = rig.base(Start::Snapshot);
        let Some(snapshot) = base.snapshot else {
            assert!(self.has_rotted || self.promises.snapshot <= base.summary.last_index, "a snapshot is lost");
            return;
        };
        assert!(self.has_rotted || snapshot.index >= self.promises.snapshot);
        assert_eq!(snapshot.summary, rig.history.summary_at(snapshot.summary.position));
        assert!((snapshot.summary.last_index..snapshot.summary.last_index + 3).contains(&snapshot.index));
        match rig.state(snapshot.index, self.rng.usize(100..2000)) {
            Some(state) => assert!(state == state_at(snapshot.index) && state.len() as u64 == snapshot.len),
            None => assert!(self.has_rotted),
        }
    }

    fn check_offline(&mut self, rig: &Rig) {
        let archive = Archive::open(self.disk.mount()).unwrap();
        let (report, end) = (archive.verify().unwrap(), rig.replay(&archive, None));
        assert!(end.is_ok() || report.damage.iter().any(|damage| damage.loses_entries), "{end:?} {report:?}");
        if !self.has_rotted {
            assert_eq!((end.unwrap(), report.damage), (self.promises.marked, vec![]));
            assert_eq!(report.last_index, rig.history.summary_at(rig.synced).last_index);
        }
    }

    fn step(&mut self, rig: &mut Rig) -> Result<(), Stopped> {
        match self.rng.u8(..40) {
            0..=3 => self.cut(rig),
            4..=7 => self.vote(rig),
            8..=10 => self.snapshot(rig),
            11..=14 => {
                rig.store.handle.release(self.rng.u64(..=rig.history.summary_at(rig.synced).last_index));
                unless_failed(rig.write([WriteJob::Prune { keep_from: rig.synced, now: 0 }])).map(drop)
            }
            15 | 16 => self.check_records(rig),
            17..=19 if self.rots => {
                self.has_rotted |= if self.rng.bool() { self.disk.rot() } else { self.disk.misdirect() };
                Ok(())
            }
            20 if self.rng.u8(..4) == 0 => self.reset(rig),
            _ => self.append(rig),
        }
    }
}

fn run(seed: u64, broken: Option<Rule>) {
    let mut rng = Rng::with_seed(seed);
    let disk = SimulatedDisk::with_sector(seed, rng.choice([64, 128, 512]).unwrap());
    let mut options = Options { broken, segment_len: rng.usize(1000..20_000), ..Options::simulated("orders", seed) };
    options.retain_bytes = rng.bool().then(|| rng.u64(..30_000));
    let mut run = Run { rots: rng.bool(), rng, disk, options, promises: Promises::default(), has_rotted: false };
    let mut history = History::default();
    for _life in 0..8 {
        let (mut rig, mut outcome) = run.start(history);
        let crashes = run.disk.crashes();
        for _ in 0..run.rng.u8(..25) {
            outcome = outcome.and_then(|()| run.step(&mut rig));
            if run.disk.crashes() > crashes {
                outcome = Err(Stopped);
            }
        }
        run.disk.heal();
        if outcome.is_ok() && run.check_records(&mut rig).is_ok() {
            run.check_snapshot(&mut rig);
            run.check_offline(&rig);
        }
        run.disk.crash(if run.rng.u8(..3) == 0 { Crash::Kill } else { Crash::PowerCut });
        history = rig.history;
    }
}

/// `VCAST_SEEDS` sets how many runs there are.
#[test]
fn nothing_that_was_answered_is_lost_or_changed() {
    let seeds = std::env::var("VCAST_SEEDS").map_or(200, |seeds| seeds.parse().unwrap());
    let failed: Vec<u64> = (0..seeds).filter(|&seed| catch_unwind(|| run(seed, None)).is_err()).take(5).collect();
    assert_eq!(failed, [], "these seeds fail");
}

#[test]
fn each_rule_is_needed() {
    let rules = [
        Rule::SyncVote,
        Rule::SyncRecords,
        Rule::SyncCut,
        Rule::SyncDirectory,
        Rule::SyncWhatIsFound,
        Rule::DamageIsNotTorn,
        Rule::NeverRetrySync,
        Rule::SegmentsCarrySenders,
        Rule::DeleteOnlyCommitted,
    ];
    for rule in rules {
        let is_caught =
            |seed| catch_unwind(|| run(seed, Some(rule))).is_err() && catch_unwind(|| run(seed, None)).is_ok();
        assert!((0..1000).any(is_caught), "nothing fails without {rule:?}");
    }
}
