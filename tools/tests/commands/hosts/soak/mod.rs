//! Three replicas and four clients, as real processes, through kills, pauses, partitions, loss and power cuts.
//!
//! `VCAST_SOAK_SECONDS` and `VCAST_CHAOS_SEED` set the length and the seed. A run is made of rounds: faults, then
//! healing until every replica has caught up and every client has been answered. There the replicated list is taken,
//! and the round's calls are judged against it and dropped.

mod client;
mod history;
mod replica;
mod report;

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};
use std::{env, io, mem, thread};

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use vcast::{Builder, Config, Error, JournalError, JournalReader, Listen, Node};
use vcast_testnet::{INTERFACE, Signal};

use self::history::History;
use self::report::Report;
use super::*;

/// The replicas are on the first hosts, then come the clients, and the test's own node is on the last.
const REPLICAS: usize = 3;
const PROCESSES: usize = REPLICAS + 4;
/// These clients, one of each kind, are never ended, so a leak would add up in them. For the same reason the first
/// replica is not ended in the second half of the run.
const LONG_LIVED_CLIENTS: Range<usize> = REPLICAS..REPLICAS + 2;
const LONGEST_ROUND: Duration = Duration::from_secs(15);
const TICK: Duration = Duration::from_millis(20);
const ALLOWED_GROWTH_KIB: u64 = 8192;
/// The variable that makes the test's program one of the processes.
const PART: &str = "SOAK_PART";

#[derive(Serialize, Deserialize)]
enum Part {
    Replica { directory: PathBuf },
    Client { is_pipelined: bool, first_value: u64 },
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillReplica,
    KillClient,
    PauseReplica,
    PauseClient,
    CutPower(usize),
    IsolateReplica,
    Partition,
    CutOneWay,
    Lose,
    Heal,
}

/// Faults are drawn from this deck, so that a short run meets most of them.
const DECK: [Fault; 17] = {
    use Fault::*;
    [
        KillReplica,
        KillClient,
        PauseReplica,
        PauseClient,
        CutPower(1),
        CutPower(2),
        CutPower(3),
        IsolateReplica,
        Partition,
        CutOneWay,
        Lose,
        Heal,
        Heal,
        Heal,
        Heal,
        Heal,
        Heal,
    ]
};

struct Soak {
    /// By host. A process that was killed is absent until it is started again.
    processes: [Option<Member>; PROCESSES],
    is_ready: [bool; PROCESSES],
    images: [Image; REPLICAS],
    site: Site,
    /// Picks only faults, so that their sequence does not depend on timing.
    rng: Rng,
    deck: Vec<Fault>,
    /// The replicas that may be ended.
    mortal: Range<usize>,
    starts: u64,
    history: History,
    /// What has struck in this round.
    faults: Vec<String>,
}

#[test]
#[ignore = "needs test hosts, root and loop devices"]
fn replicas_stay_linearizable_through_faults() {
    if let Ok(part) = env::var(PART) {
        return play(serde_json::from_str(&part).unwrap());
    }
    if !isolate_mounts() {
        return;
    }
    let (length, seed) = (Duration::from_secs(setting("VCAST_SOAK_SECONDS", 6)), setting("VCAST_CHAOS_SEED", 1));
    println!("VCAST_CHAOS_SEED={seed}");
    let mut soak = Soak::new(seed);
    let (judge, _events) = soak.site.on(PROCESSES, || builder(soak.site.path("cluster.key")).spawn().unwrap());
    let (start, mut rounds) = (Instant::now(), 0);
    let mut first_sizes = BTreeMap::new();
    while rounds < 2 || start.elapsed() < length || !soak.has_trimmed() {
        assert!(start.elapsed() < length + 8 * LONGEST_ROUND, "not every replica has trimmed its journal");
        let spares_a_replica = start.elapsed() > length / 2;
        soak.mortal = usize::from(spares_a_replica)..REPLICAS;
        soak.suffer(LONGEST_ROUND.min(length / 3));
        let healed = Instant::now();
        soak.settle();
        let settling = healed.elapsed();
        let calls = soak.judge(&judge);
        let sizes: Vec<_> = soak.processes.iter().flatten().map(Member::rss_kib).collect();
        let (time, faults) = (start.elapsed().as_secs(), mem::take(&mut soak.faults).len());
        println!("{time:>5} s: {faults} faults, {calls} calls, settled in {settling:.1?}, RSS {sizes:?} KiB");
        for host in LONG_LIVED_CLIENTS.chain(0..soak.mortal.start) {
            let first = *first_sizes.entry(host).or_insert(sizes[host]);
            assert!(sizes[host] <= first + ALLOWED_GROWTH_KIB, "the memory of h{host} has grown from {first} KiB");
        }
        soak.tell_clients("go on");
        rounds += 1;
    }
    println!("{rounds} rounds: {:#?}", soak.history.counts);
    for host in 0..REPLICAS {
        soak.kill(host);
        let verified = soak.images[host].journal("verify");
        assert!(verified.status.success(), "{}", said(&verified));
    }
}

fn builder(key_file: impl Into<PathBuf>) -> Builder {
    let mut config = Config::default();
    // Small rings wrap and fill often, and are wholly resident early on.
    config.set("ring_size", "128KiB").unwrap();
    Builder::from(config).interface(INTERFACE).key_file(key_file)
}

/// Plays a part, in a process of its own.
fn play(part: Part) {
    tracing_subscriber::fmt().with_writer(io::stderr).init();
    // This ends the line that the test harness has begun.
    println!();
    let (node, _events) = builder("cluster.key").name(env::var("VCAST_NAME").unwrap()).spawn().unwrap();
    match part {
        Part::Replica { directory } => replica::run(&node, &directory),
        Part::Client { is_pipelined, first_value } => client::run(&node, is_pipelined, first_value),
    }
}

impl Soak {
    fn new(seed: u64) -> Self {
        let mut soak = Self {
            processes: Default::default(),
            is_ready: [false; PROCESSES],
            images: std::array::from_fn(|_| Image::new(64 << 20)),
            site: Site::new(PROCESSES + 1),
            rng: Rng::with_seed(seed),
            deck: Vec::new(),
            mortal: 0..REPLICAS,
            starts: 0,
            history: History::default(),
            faults: Vec::new(),
        };
        (0..PROCESSES).for_each(|host| soak.start(host));
        soak
    }

    /// Starts the process of a host, unless it runs.
    fn start(&mut self, host: usize) {
        if self.processes[host].is_some() {
            return;
        }
        self.starts += 1;
        let part = match self.images.get(host) {
            Some(image) => Part::Replica { directory: image.root.clone() },
            None => Part::Client { is_pipelined: host.is_multiple_of(2), first_value: self.starts << 32 },
        };
        let name = format!("h{host}");
        let mut command = self.site.program(host, env::current_exe().unwrap().to_str().unwrap());
        // The test harness names each test's thread after it.
        command.args([thread::current().name().unwrap(), "--exact", "--ignored", "--nocapture"]);
        command.env(PART, serde_json::to_string(&part).unwrap()).env("VCAST_NAME", &name);
        (self.processes[host], self.is_ready[host]) = (Some(Member::watch(command, &name)), false);
    }

    fn signal(&mut self, host: usize, signal: Signal) {
        if let Some(process) = &mut self.processes[host] {
            process.signal(signal);
        }
    }

    fn kill(&mut self, host: usize) {
        self.signal(host, Signal::SIGKILL);
        if let Some(process) = &mut self.processes[host] {
            let status = process.wait();
            assert_eq!(status.signal(), Some(Signal::SIGKILL as i32), "h{host} has ended by itself");
        }
        self.read_reports(host);
        self.processes[host] = None;
    }

    fn read_reports(&mut self, host: usize) {
        let Some(process) = &self.processes[host] else { return };
        let output = mem::take(&mut process.log().output);
        // The other lines are the test harness's. A report is one small write, which a kill cannot cut short.
        for line in output.split(|&byte| byte == b'\n').filter(|line| line.starts_with(b"{")) {
            match serde_json::from_slice(line).unwrap() {
                Report::Ready => self.is_ready[host] = true,
                report => self.history.record(host, report),
            }
        }
    }

    fn read_all_reports(&mut self) {
        for host in 0..PROCESSES {
            assert!(!self.processes[host].as_ref().is_some_and(Member::has_ended), "h{host} has ended by itself");
            self.read_reports(host);
        }
    }

    fn suffer(&mut self, length: Duration) {
        let mut ticks_left = length.as_millis() / TICK.as_millis();
        while ticks_left > 0 {
            self.strike();
            // Short gaps land a fault inside the election or the recovery that the one before it caused.
            let gap = if self.rng.bool() { self.rng.u128(1..5) } else { self.rng.u128(5..50) };
            for _ in 0..gap.min(ticks_left) {
                thread::sleep(TICK);
                self.read_all_reports();
            }
            ticks_left = ticks_left.saturating_sub(gap);
        }
    }

    fn strike(&mut self) {
        if self.deck.is_empty() {
            self.deck = DECK.into();
            self.rng.shuffle(&mut self.deck);
        }
        let fault = self.deck.pop().unwrap();
        let (mut hosts, mut mortal) = (Vec::from_iter(0..PROCESSES), Vec::from_iter(0..REPLICAS));
        self.rng.shuffle(&mut hosts);
        self.rng.shuffle(&mut mortal);
        let (replica, client) = (mortal[0], self.rng.usize(REPLICAS..PROCESSES));
        mortal.retain(|host| self.mortal.contains(host));
        let (one, other) = hosts.split_at(self.rng.usize(1..PROCESSES));
        let (kind, struck) = match fault {
            Fault::KillReplica => ("kills of a replica", self.end(&mortal[..1], false)),
            Fault::KillClient => {
                let client = self.rng.usize(LONG_LIVED_CLIENTS.end..PROCESSES);
                ("kills of a client", self.end(&[client], false))
            }
            Fault::CutPower(count) => {
                mortal.truncate(count);
                let kinds = ["power cuts of one", "power cuts of two", "power cuts of all"];
                (kinds[mortal.len() - 1], self.end(&mortal, true))
            }
            Fault::PauseReplica => ("pauses of a replica", self.pause(replica)),
            Fault::PauseClient => ("pauses of a client", self.pause(client)),
            Fault::IsolateReplica => {
                // The clients still reach it, so a leader that has been deposed could answer them.
                self.site.partition(&[replica], &Vec::from_iter(0..REPLICAS)).unwrap();
                ("partitions", format!("{replica} from the replicas"))
            }
            Fault::Partition => {
                self.site.partition(one, other).unwrap();
                ("partitions", format!("{one:?} from {other:?}"))
            }
            Fault::CutOneWay => {
                self.site.cut_one_way(one, other).unwrap();
                ("one-way cuts", format!("{one:?} to {other:?}"))
            }
            Fault::Lose => {
                let percent = self.rng.u8(1..=20);
                self.site.lose(percent.into()).unwrap();
                ("spells of loss", format!("{percent}%"))
            }
            Fault::Heal => {
                self.heal();
                ("healings", String::new())
            }
        };
        self.history.count(kind);
        self.faults.push(format!("{fault:?} {struck}"));
    }

    fn pause(&mut self, host: usize) -> String {
        self.signal(host, Signal::SIGSTOP);
        host.to_string()
    }

    /// Kills the processes of `hosts` at one time. They start again either at once, or at the next healing.
    fn end(&mut self, hosts: &[usize], cuts_power: bool) -> String {
        hosts.iter().for_each(|&host| self.signal(host, Signal::SIGKILL));
        for &host in hosts {
            self.kill(host);
            if cuts_power {
                self.images[host].cut_power();
            }
        }
        let restarts = self.rng.bool();
        if restarts {
            hosts.iter().for_each(|&host| self.start(host));
        }
        format!("{hosts:?}{}", if restarts { " and restart" } else { "" })
    }

    fn heal(&mut self) {
        self.site.heal().unwrap();
        for host in 0..PROCESSES {
            self.signal(host, Signal::SIGCONT);
            self.start(host);
        }
    }

    fn tell_clients(&mut self, line: &str) {
        self.is_ready[REPLICAS..].fill(false);
        self.processes[REPLICAS..].iter().flatten().for_each(|client| client.feed(format!("{line}\n")));
    }

    /// Heals, and waits until every replica has caught up, and every client has had new calls answered and rests.
    fn settle(&mut self) {
        self.heal();
        self.tell_clients("rest");
        until("progress to resume", || {
            self.read_all_reports();
            !self.is_ready.contains(&false)
        });
    }

    /// Takes the list, and judges the round's calls against it. Returns how many there were.
    fn judge(&mut self, node: &Node) -> usize {
        let list = node.session(GROUP).unwrap().call(replica::TAKE).wait_timeout(4 * LONGEST_ROUND).unwrap();
        let calls = self.history.judge(&postcard::from_bytes(&list).unwrap()).unwrap();
        self.processes.iter().flatten().for_each(|process| process.log().errors.clear());
        calls
    }

    /// Whether every replica has deleted the start of its journal.
    fn has_trimmed(&self) -> bool {
        let has_trimmed = |image: &Image| {
            let refusal = JournalReader::open(&image.root, Listen::From(1)).err();
            matches!(refusal, Some(Error::Journal(JournalError::NotRetained { .. })))
        };
        self.images.iter().all(has_trimmed)
    }
}

impl Drop for Soak {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("ready: {:?}; the faults of this round: {}", self.is_ready, self.faults.join("; "));
        }
    }
}
