//! Once a group is warm, its messages allocate nothing, and its calls only a little for each run of events. This counts for the
//! whole process, so it is the only test here.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use vcast::{
    Answer, Builder, Client, Collect, Config, Error, Event, Events, Founders, Order, Outcome, PendingAnswer, Service,
};

const ROUNDS: u64 = 1000;
/// A queue doubles when it first holds more than ever before, which scheduling can bring about in any round.
const QUEUE_GROWTH: u64 = 8;
/// Greetings and the counters file allocate by the clock, whatever the load.
const TIMERS_PER_SECOND: f64 = 10.0;

static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);
static ALLOCATED_BYTES: AtomicU64 = AtomicU64::new(0);

thread_local!(static ALLOCATIONS_HERE: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        ALLOCATED_BYTES.fetch_add(layout.size() as u64, Relaxed);
        ALLOCATIONS_HERE.set(ALLOCATIONS_HERE.get() + 1);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn neither_a_message_nor_a_call_allocates() {
    count_allocations_of_calls();
    count_allocations(None);
    count_allocations(Some(core_affinity::get_core_ids().unwrap()[0].id));
}

/// `pin` is the engines' core. Without one, the application's thread also runs some of their timers.
fn count_allocations(pin: Option<usize>) {
    let name = format!("allocation-{}-{}", std::process::id(), pin.is_some());
    let mut members = [(); 2].map(|()| {
        // A busy machine must not change the view.
        let mut config = Config::default();
        config.failure_timeout = Duration::from_secs(2);
        let builder = Builder::from(config);
        let (node, events) = if let Some(core) = pin { builder.pin(core) } else { builder }.spawn().unwrap();
        (node.join(&name, Founders(2)).unwrap(), events)
    });
    let mut exchange = || {
        let before = ALLOCATIONS.load(Relaxed);
        for order in [Order::Fifo, Order::Causal, Order::Total, Order::Safe] {
            for (group, _) in &mut members {
                for _ in 0..10 {
                    group.send(order, &[0; 3000]).unwrap();
                }
            }
            for (_, events) in &mut members {
                let next =
                    || events.recv_timeout(Duration::from_secs(60)).unwrap().map(|e| matches!(e, Event::Message(_)));
                assert_eq!(std::iter::from_fn(next).filter(|&message| message).take(20).count(), 20);
            }
        }
        ALLOCATIONS.load(Relaxed) - before
    };
    for _ in 0..100 {
        exchange();
    }

    let (start, before) = (Instant::now(), ALLOCATIONS_HERE.get());
    let unclean = (0..ROUNDS).filter(|_| exchange() > 0).count() as u64;
    let (elapsed, here) = (start.elapsed(), ALLOCATIONS_HERE.get() - before);
    println!("{unclean} of {ROUNDS} rounds allocated in {elapsed:?}, and the application's thread {here} times");
    assert!(here <= QUEUE_GROWTH || pin.is_none(), "sending or receiving allocates");
    let timers = (elapsed.as_secs_f64() * TIMERS_PER_SECOND).ceil() as u64;
    assert!(unclean <= QUEUE_GROWTH + timers, "the engine allocates more often than its timers explain");
}

/// A service of three members, and a client. Their engines are inline, so that the length of a run does not depend on
/// when threads are scheduled.
struct Nodes {
    members: [(Service, Events); 3],
    client: (Client, Events),
    pending: VecDeque<PendingAnswer>,
}

/// How the calls of a round are made.
#[derive(Clone, Copy, Debug)]
struct Round {
    calls: u64,
    len: usize,
    collect: Collect,
    by_member: bool,
    asks: bool,
}

/// What the whole process has allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Allocated {
    bytes: u64,
    times: u64,
}

impl Allocated {
    fn so_far() -> Self {
        Self { bytes: ALLOCATED_BYTES.load(Relaxed), times: ALLOCATIONS.load(Relaxed) }
    }
}

impl Nodes {
    const PATIENCE: Duration = Duration::from_secs(60);

    fn start() -> Self {
        let name = format!("allocation-{}-calls", std::process::id());
        let start_node = || {
            let mut config = vcast::Config::default();
            // One thread runs all the engines, so each is silent for as long as the others take.
            config.set("failure_timeout", "5s").unwrap();
            // A key is read again every second.
            config.set("insecure", "true").unwrap();
            vcast::Builder::from(config).inline().unwrap()
        };
        let members = [(); 3].map(|()| {
            let (node, events) = start_node();
            (node.serve(&name, Founders(3)).unwrap(), events)
        });
        let (node, events) = start_node();
        Self { members, client: (node.connect(&name).unwrap(), events), pending: VecDeque::new() }
    }

    /// Returns false if the caller has no room.
    fn call(&mut self, Round { collect, by_member, asks, .. }: Round, request: &[u8]) -> bool {
        let (member, client, order) = (&self.members[0].0, &self.client.0, Order::Safe);
        let pending = match (by_member, asks) {
            (true, true) => member.ask(order, request, collect, Self::PATIENCE).map(Some),
            (true, false) => member.call(order, request, collect, Self::PATIENCE).map(|_| None),
            (false, true) => client.ask(order, request, collect, Self::PATIENCE).map(Some),
            (false, false) => client.call(order, request, collect, Self::PATIENCE).map(|_| None),
        };
        if matches!(pending, Err(Error::Full)) {
            return false;
        }
        self.pending.extend(pending.unwrap());
        true
    }

    /// Returns what a round allocates, besides the answers to `ask`. Those belong to the application.
    fn play(&mut self, round: Round, request: &[u8]) -> Allocated {
        let (mut explained, start, mut called, mut answered) = (Allocated::so_far(), Instant::now(), 0, 0);
        let check =
            |answer: &Answer| assert!(answer.outcome == Outcome::Answered && answer.replies[0].bytes == request);
        while answered < round.calls {
            assert!(start.elapsed() < Self::PATIENCE);
            while called < round.calls && self.call(round, request) {
                called += 1;
            }
            let members = self.members.iter_mut().map(|(service, events)| (Some(&*service), events));
            for (service, events) in members.chain([(None, &mut self.client.1)]) {
                while let Some(event) = events.try_recv().unwrap() {
                    match (event, service) {
                        (Event::Request(asked), Some(service)) if asked.is_mine() => {
                            service.reply(asked.token(), asked.bytes()).unwrap();
                        }
                        (Event::Answer(answer), _) => {
                            check(&answer);
                            events.recycle(answer);
                            answered += 1;
                        }
                        _ => {}
                    }
                }
            }
            while let Some(pending) = self.pending.front_mut()
                && let Poll::Ready(answer) = Pin::new(pending).poll(&mut Context::from_waker(Waker::noop()))
            {
                let answer = answer.unwrap();
                check(&answer);
                let replies = &answer.replies;
                explained.times += 1 + replies.len() as u64;
                explained.bytes += (replies.capacity() * size_of_val(&replies[0]) + replies.len() * round.len) as u64;
                self.pending.pop_front();
                answered += 1;
            }
        }
        let all = Allocated::so_far();
        Allocated { bytes: all.bytes - explained.bytes, times: all.times - explained.times }
    }

    /// Like [`play`](Self::play), and then waits for the replies that no call needed. They would pile up.
    fn play_out(&mut self, round: Round, request: &[u8]) -> Allocated {
        let allocated = self.play(round, request);
        self.play(Round { calls: 1, collect: Collect::All, asks: true, ..round }, request);
        allocated
    }

    /// No leave can be confirmed while this thread waits for it, unless the others have begun theirs.
    fn leave(mut self) {
        self.client.0.leave();
        for (service, _) in &self.members {
            service.leave();
        }
        let mut staying: Vec<_> = self.members.iter_mut().map(|(_, events)| events).collect();
        staying.push(&mut self.client.1);
        while !staying.is_empty() {
            staying.retain_mut(|events| !matches!(events.try_recv().unwrap(), Some(Event::Left(_))));
        }
    }
}

/// Counts at the caller, at a client's host and at the other members.
fn count_allocations_of_calls() {
    /// How many runs the end of a cycle may cut short.
    const SHORT_RUNS: u64 = 16;
    const LIST_BYTES: u64 = 512;
    /// Buffers take turns, so it takes up to this many rounds for each to grow to what a new shape of runs needs.
    const WARM_UP: usize = 8;
    /// Timing can change that shape once more in any round, so the median is of more than twice as many.
    const JUDGED: usize = 3 * WARM_UP;
    let mut nodes = Nodes::start();
    for (calls, len) in [(12, 200 << 10), (500, 2 << 10), (2000, 32)] {
        let request = vec![1; len];
        // Each of the four nodes allocates a small list for a run of events, and a run has 32 KiB or one request.
        let most = 4 * (calls.min(calls * len as u64 / (32 << 10)) + SHORT_RUNS);
        for (by_member, asks) in [(false, false), (false, true), (true, false), (true, true)] {
            for collect in [Collect::Responsible, Collect::First, Collect::All] {
                let round = Round { calls, len, collect, by_member, asks };
                let mut counts: Vec<_> = (0..WARM_UP + JUDGED).map(|_| nodes.play_out(round, &request)).collect();
                counts.drain(..WARM_UP);
                counts.sort();
                println!("{round:?}: {counts:?}");
                let median = counts[counts.len() / 2];
                assert!(median.times <= most && median.bytes <= most * LIST_BYTES, "{round:?} allocates: {counts:?}");
            }
        }
    }
    nodes.leave();
}
