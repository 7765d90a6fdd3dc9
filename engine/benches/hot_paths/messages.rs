//! The application's calls, in a group of one member. The engine's cycles in between are not timed.

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, Throughput};
use vcast::{Batch, Builder, Config, Event, Events, Founders, Group, Order};

const COUNT: usize = 2000;
const MESSAGE: [u8; 64] = [7; 64];
const PATIENCE: Duration = Duration::from_secs(10);

fn send_copies(group: &mut Group) {
    for _ in 0..COUNT {
        group.send(Order::Total, black_box(&MESSAGE)).unwrap();
    }
}

fn send_claims(group: &mut Group) {
    for _ in 0..COUNT {
        let mut claim = group.claim(Order::Total, MESSAGE.len()).unwrap();
        claim.copy_from_slice(&MESSAGE);
        claim.commit();
    }
}

fn send_batches(group: &mut Group) {
    let mut left = COUNT;
    while left > 0 {
        let mut batch = group.claim_batch(Order::Total, MESSAGE.len()).unwrap();
        while left > 0
            && let Some(room) = batch.push(MESSAGE.len())
        {
            room.copy_from_slice(&MESSAGE);
            left -= 1;
        }
        batch.commit();
    }
}

fn receive_singly(events: &mut Events) {
    let mut received = 0;
    while received < COUNT {
        if let Event::Message(message) = events.recv().unwrap() {
            black_box(message.bytes()[0]);
            received += 1;
        }
    }
}

fn receive_batches(events: &mut Events) {
    let mut received = 0;
    while received < COUNT {
        if let Some(Batch::Messages(run)) = events.recv_batch(PATIENCE).unwrap() {
            for message in run {
                black_box(message.bytes()[0]);
                received += 1;
            }
        }
    }
}

/// The half of a round that is timed.
enum Timed {
    Sending(fn(&mut Group)),
    Receiving(fn(&mut Events)),
}

fn measure(benchmarks: &mut BenchmarkGroup<'_, WallTime>, name: &str, is_inline: bool, timed: Timed) {
    let mut config = Config::default();
    config.insecure = true;
    let builder = Builder::from(config);
    let (node, mut events) = if is_inline { builder.inline() } else { builder.spawn() }.unwrap();
    let mut group = node.join(&format!("hot-paths-{}", std::process::id()), Founders(1)).unwrap();
    let (send, receive) = match timed {
        Timed::Sending(send) => (send, receive_batches as fn(&mut Events)),
        Timed::Receiving(receive) => (send_batches as fn(&mut Group), receive),
    };
    let mut round = || {
        let start = Instant::now();
        send(&mut group);
        let sending = start.elapsed();
        let last = group.send(Order::Total, &MESSAGE).unwrap();
        group.wait_stable(last, PATIENCE).unwrap();
        let start = Instant::now();
        receive(&mut events);
        let receiving = start.elapsed();
        while events.try_recv().unwrap().is_some() {}
        if matches!(timed, Timed::Sending(_)) { sending } else { receiving }
    };
    benchmarks.throughput(Throughput::Elements(COUNT as u64));
    benchmarks.bench_function(name, |bencher| bencher.iter_custom(|rounds| (0..rounds).map(|_| round()).sum()));
}

pub fn sending(criterion: &mut Criterion) {
    let benchmarks = &mut criterion.benchmark_group("send");
    measure(benchmarks, "send", true, Timed::Sending(send_copies));
    measure(benchmarks, "claim", true, Timed::Sending(send_claims));
    measure(benchmarks, "claim_batch", true, Timed::Sending(send_batches));
}

pub fn receiving(criterion: &mut Criterion) {
    let benchmarks = &mut criterion.benchmark_group("receive");
    measure(benchmarks, "recv", false, Timed::Receiving(receive_singly));
    measure(benchmarks, "recv_inline", true, Timed::Receiving(receive_singly));
    measure(benchmarks, "recv_batch", true, Timed::Receiving(receive_batches));
}
