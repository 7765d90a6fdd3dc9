//! Five members under load, through faults that a seed picks.
//!
//! `VCAST_CHAOS_SECONDS` and `VCAST_CHAOS_SEED` set the length and the seed. A run is made of
//! rounds: faults, then healing until all have delivered everything in one view. There the outputs
//! are cut, checked and dropped, so a run of any length needs only one round's memory and disk.

use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};
use std::{mem, thread};

use fastrand::Rng;
use vcast_testnet::Signal;

use super::*;

const HOSTS: usize = 5;
/// The processes on the first hosts suffer everything but an end, so a leak would add up in them.
const LONG_LIVED: usize = 2;
/// Small rings wrap and fill often, and are wholly resident early on.
const FLAGS: &str = "--set failure_timeout=700ms --set ring_size=128KiB";
const LONGEST_ROUND: Duration = Duration::from_secs(15);
const TICK: Duration = Duration::from_millis(20);
const LINES_PER_TICK: usize = 8;
const ALLOWED_GROWTH_KIB: u64 = 4096;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Running,
    Stopped,
    Ending,
}

struct Chaos {
    members: Vec<Member>,
    states: [State; HOSTS],
    site: Site,
    /// Picks only faults, so that their sequence does not depend on timing.
    rng: Rng,
    /// The outputs of the processes that ended in this round.
    ended: Vec<Vec<u8>>,
    faults: Vec<String>,
}

#[test]
#[ignore = "needs test hosts"]
fn chaos() {
    let (length, seed) = (Duration::from_secs(setting("VCAST_CHAOS_SECONDS", 20)), setting("VCAST_CHAOS_SEED", 1));
    println!("VCAST_CHAOS_SEED={seed}");
    let site = Site::new(HOSTS);
    let (members, rng) = (site.group(HOSTS, FLAGS), Rng::with_seed(seed));
    let mut chaos = Chaos { members, states: [State::Running; HOSTS], site, rng, ended: vec![], faults: vec![] };
    let (start, mut sizes) = (Instant::now(), Vec::new());
    while sizes.len() < 2 || start.elapsed() < length {
        chaos.suffer(LONGEST_ROUND.min(length / 4));
        let healed = Instant::now();
        let outputs = chaos.converge();
        let healing = healed.elapsed();
        let verdict = judge(outputs);
        let rss: Vec<_> = chaos.members[..LONG_LIVED].iter().map(Member::rss_kib).collect();
        let (time, faults) = (start.elapsed().as_secs(), mem::take(&mut chaos.faults).len());
        println!("{time:>5} s: {faults} faults, converged in {healing:.1?}, RSS {rss:?} KiB, {verdict}");
        sizes.push(rss);
    }
    for (host, member) in chaos.members[..LONG_LIVED].iter().enumerate() {
        let (early, late, log) = (sizes[0][host], sizes[sizes.len() - 1][host], member.log());
        let churn = format!("{} views and {} exclusions", log.views, log.exclusions);
        println!("{}: RSS {early} KiB early and {late} KiB late, after {churn}", member.name);
        assert!(late <= early + ALLOWED_GROWTH_KIB, "memory grew");
    }
}

/// Keeps the outputs only if they break a guarantee.
fn judge(outputs: Vec<Vec<u8>>) -> String {
    let directory = TempDir::with_prefix("vcast-chaos-").unwrap();
    let verdict = check(directory.path(), outputs, "");
    assert!(verdict.status.success(), "{}the outputs are in {:?}", said(&verdict), directory.keep());
    String::from_utf8(verdict.stdout).unwrap().trim().to_owned()
}

impl Chaos {
    fn suffer(&mut self, length: Duration) {
        let mut ticks_left = length.as_millis() / TICK.as_millis();
        while ticks_left > 0 {
            self.strike();
            // Short gaps land a fault inside the view change that the one before it caused.
            let gap = if self.rng.bool() { self.rng.u128(1..5) } else { self.rng.u128(5..70) };
            (0..gap.min(ticks_left)).for_each(|_| self.tick());
            ticks_left = ticks_left.saturating_sub(gap);
        }
    }

    fn tick(&mut self) {
        for host in 0..HOSTS {
            self.restart_if_ended(host);
            let line = |_| format!("{:x}{}\n", fastrand::u64(..), ".".repeat(1 << fastrand::u32(..11)));
            self.members[host].feed((0..LINES_PER_TICK).map(line).collect::<String>());
        }
        thread::sleep(TICK);
    }

    fn strike(&mut self) {
        let mut hosts = Vec::from_iter(0..HOSTS);
        self.rng.shuffle(&mut hosts);
        let (one, other) = hosts.split_at(self.rng.usize(1..HOSTS));
        let (mortal, loss) = (self.rng.usize(LONG_LIVED..HOSTS), self.rng.u8(1..=10));
        let fault = match self.rng.u8(..12) {
            0 | 1 => self.signal(mortal, Signal::SIGKILL, State::Ending),
            2 => self.signal(mortal, Signal::SIGTERM, State::Ending),
            3 | 4 => self.signal(one[0], Signal::SIGSTOP, State::Stopped),
            5 => self.site.partition(one, other).map(|()| format!("partition {one:?} from {other:?}")).unwrap(),
            6 => self.site.cut_one_way(one, other).map(|()| format!("cut {one:?} to {other:?}")).unwrap(),
            7 => self.site.lose(loss.into()).map(|()| format!("lose {loss}%")).unwrap(),
            _ => self.heal(),
        };
        self.faults.push(fault);
    }

    fn signal(&mut self, host: usize, signal: Signal, state: State) -> String {
        if self.states[host] != State::Ending {
            self.members[host].signal(Signal::SIGCONT);
            self.members[host].signal(signal);
            self.states[host] = state;
        }
        format!("{signal} {host}")
    }

    fn heal(&mut self) -> String {
        self.site.heal().unwrap();
        (0..HOSTS).for_each(|host| drop(self.signal(host, Signal::SIGCONT, State::Running)));
        "heal".to_owned()
    }

    fn restart_if_ended(&mut self, host: usize) {
        if self.members[host].has_ended() {
            let status = self.members[host].wait();
            let in_order = matches!((status.code(), status.signal()), (Some(0 | 1), _) | (_, Some(9 | 15)));
            assert!(self.states[host] == State::Ending && in_order, "h{host} ended with {status}");
            self.ended.push(mem::take(&mut self.members[host].log().output));
            (self.members[host], self.states[host]) =
                (self.site.member(host, &format!("--founders {HOSTS} {FLAGS}")), State::Running);
        }
    }

    /// Heals, waits until nothing is in flight, and returns the round's outputs.
    fn converge(&mut self) -> Vec<Vec<u8>> {
        self.heal();
        until("the leavers to end", || {
            (0..HOSTS).for_each(|host| self.restart_if_ended(host));
            !self.states.contains(&State::Ending)
        });
        // A mark is lost if its sender has yet to learn that it was excluded.
        until("all to deliver everything in one view", || {
            await_view(&self.members);
            let marks: Vec<_> = self.members.iter().map(Member::mark).collect();
            within(Duration::from_secs(2), || self.cut(&marks))
        });
        mem::take(&mut self.ended)
    }

    /// If all have the marks and one view, takes their outputs, and starts new ones with that view.
    fn cut(&mut self, marks: &[String]) -> bool {
        let mut logs: Vec<_> = self.members.iter().map(Member::log).collect();
        let quiet = share_a_view(&logs) && logs.iter().all(|log| log.has_marks(marks));
        for log in logs.iter_mut().filter(|_| quiet) {
            let view = format!("{}\n", log.view.as_ref().unwrap());
            self.ended.push(mem::replace(&mut log.output, view.into()));
            log.errors.clear();
            log.marks.clear();
        }
        quiet
    }
}

impl Drop for Chaos {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("the faults of this round: {}", self.faults.join("; "));
        }
    }
}
