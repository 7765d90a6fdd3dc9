//! Once a group is warm, its messages allocate nothing, and its calls only for each run of them. This counts for the
//! whole process, so it is the only test here.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use vcast::{Collect, Event, Founders, Node, Order, Outcome};

const ROUNDS: u64 = 1000;
/// A queue doubles when it first holds more than ever before, which scheduling can bring about in any round.
const QUEUE_GROWTH: u64 = 8;
/// Greetings and the counters file allocate by the clock, whatever the load.
const TIMERS_PER_SECOND: f64 = 10.0;

static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);

thread_local!(static ALLOCATIONS_HERE: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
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
        let (node, events) = pin.map_or(Node::builder(), |core| Node::builder().pin(core)).spawn().unwrap();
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

/// Counts at a client, its host and the other members. Their engines are inline, so that the length of a run does not
/// depend on when threads are scheduled.
fn count_allocations_of_calls() {
    const CALLS: u64 = 2000;
    const PATIENCE: Duration = Duration::from_secs(60);
    let name = format!("allocation-{}-calls", std::process::id());
    let start_node = || {
        let mut config = vcast::Config::default();
        // One thread runs all the engines, so each is silent for as long as the others take.
        config.set("failure_timeout", "5s").unwrap();
        vcast::Builder::from(config).inline().unwrap()
    };
    let mut servers = [(); 3].map(|()| {
        let (node, events) = start_node();
        (node.serve(&name, Founders(3)).unwrap(), events)
    });
    let (node, mut events) = start_node();
    let client = node.connect(&name).unwrap();
    let mut exchange = |collect| {
        let (before, start, mut answered) = (ALLOCATIONS.load(Relaxed), Instant::now(), 0);
        for _ in 0..CALLS {
            client.call(Order::Safe, &[1; 32], collect, PATIENCE).unwrap();
        }
        while answered < CALLS {
            assert!(start.elapsed() < PATIENCE);
            for (service, events) in &mut servers {
                while let Some(event) = events.try_recv().unwrap() {
                    if let Event::Request(request) = event
                        && request.is_mine()
                    {
                        service.reply(request.token(), request.bytes()).unwrap();
                    }
                }
            }
            while let Some(event) = events.try_recv().unwrap() {
                if let Event::Answer(answer) = event {
                    assert_eq!((answer.outcome, &answer.replies[0].bytes[..]), (Outcome::Answered, &[1; 32][..]));
                    events.recycle(answer);
                    answered += 1;
                }
            }
        }
        ALLOCATIONS.load(Relaxed) - before
    };
    for collect in [Collect::Responsible, Collect::First, Collect::All] {
        // The first rounds give each cell of the mailboxes its buffer.
        let fewest = (0..10).map(|_| exchange(collect)).min().unwrap();
        println!("{CALLS} calls for {collect:?} allocated {fewest} times");
        assert!(fewest < CALLS / 5, "a call allocates");
    }
    // No leave can be confirmed while this thread waits for it, unless the others have begun theirs.
    client.leave();
    servers.iter().for_each(|(service, _)| service.leave());
    let mut staying: Vec<_> = servers.iter_mut().map(|(_, events)| events).chain([&mut events]).collect();
    while !staying.is_empty() {
        staying.retain_mut(|events| !matches!(events.try_recv().unwrap(), Some(Event::Left(_))));
    }
}
