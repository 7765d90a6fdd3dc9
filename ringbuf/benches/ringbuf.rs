//! What the ring and the doorbell cost: `cargo bench -p vcast-ringbuf`.
//!
//! One thread plays both sides, so these figures leave out cache lines moving between cores.
#![allow(missing_docs, reason = "criterion's macros define undocumented public functions")]

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use vcast_ringbuf::{Doorbell, ring};

const CAPACITY: usize = 1 << 18;

fn messages(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("claim_commit_read_release");
    for size in [64, 1024] {
        let (mut writer, [mut reader, _]) = ring(CAPACITY, 0).unwrap();
        let message = vec![1u8; size];
        group.throughput(Throughput::Bytes(size as u64));
        group.bench_function(size.to_string(), |bencher| {
            bencher.iter(|| {
                let (from, to) = (writer.committed(), writer.committed() + size as u64);
                writer.claim(size).unwrap().copy_from_slice(black_box(&message));
                writer.commit(to);
                black_box(reader.read(from, to).unwrap());
                reader.release(to);
            });
        });
    }
}

fn creation(criterion: &mut Criterion) {
    criterion.bench_function("create_and_drop", |bencher| bencher.iter(|| ring(CAPACITY, 0).unwrap()));
}

fn doorbells(criterion: &mut Criterion) {
    for (name, bell) in [("fenced", Doorbell::new()), ("asymmetric", Doorbell::asymmetric())] {
        let bell = bell.unwrap();
        let mut group = criterion.benchmark_group(name);
        group.bench_function("ring_awake", |bencher| bencher.iter(|| black_box(&bell).ring()));
        group.bench_function("arm_ring_disarm", |bencher| {
            bencher.iter(|| {
                bell.arm();
                bell.ring();
                bell.disarm();
            });
        });
    }
}

criterion_group!(benches, messages, creation, doorbells);
criterion_main!(benches);
