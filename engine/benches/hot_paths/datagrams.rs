//! The engine's work on the bytes of a log.

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput};
use vcast::{Keyring, Order};
use vcast_transport::BURST_BYTES;
use vcast_wire::burst::Burst;
use vcast_wire::chunk::{Chunk, Chunks};
use vcast_wire::frame::{self, Kind, PREFIX_LEN, Prefix};
use vcast_wire::ids::{Position, Rank, ViewId};
use vcast_wire::sealer::{Sealer, checksum};

/// The size of a full datagram at an MTU of 1500.
pub const DATAGRAM: usize = 1472;
/// How many of those a burst holds.
pub const DATAGRAMS: usize = BURST_BYTES / DATAGRAM;

pub fn checksums(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("checksum");
    for size in [128, DATAGRAM, 8952] {
        let bytes = vec![7; size];
        group.throughput(Throughput::Bytes(size as u64));
        group.bench_function(size.to_string(), |bencher| bencher.iter(|| checksum(black_box(&bytes))));
    }
}

/// Fills `buffer` with sealed datagrams of `log`, and returns their length.
fn write(buffer: &mut [u8], sealer: &mut Sealer, log: &[u8]) -> usize {
    let mut burst = Burst::new(buffer, sealer, 1, ViewId::default(), DATAGRAM);
    burst.put_data(Rank(0), Position(0), log);
    burst.finish()
}

/// Opens the datagrams of `burst`, and copies their bytes to their places in `log`.
fn read(burst: &mut [u8], opener: &mut Sealer, log: &mut [u8]) {
    for datagram in burst.chunks_mut(DATAGRAM) {
        for chunk in Chunks(opener.open(datagram).unwrap().1) {
            if let Ok(Chunk::Data { from, bytes, .. }) = chunk {
                log[from.0 as usize..][..bytes.len()].copy_from_slice(bytes);
            }
        }
    }
}

pub fn bursts(criterion: &mut Criterion) {
    for (name, keys) in [("plain", None), ("sealed", Some(Keyring::from_bytes(&[[1; 32]]).unwrap()))] {
        let (mut sealer, mut opener) = (Sealer::new(keys.as_ref(), [1; 16]), Sealer::new(keys.as_ref(), [2; 16]));
        let (mut buffer, mut log) = (vec![0; BURST_BYTES], vec![7; BURST_BYTES]);
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Elements(DATAGRAMS as u64));
        group.bench_function("write_burst", |bencher| bencher.iter(|| write(&mut buffer, &mut sealer, &log)));
        // A sealed datagram opens only once.
        let mut time_read = || {
            let len = write(&mut buffer, &mut sealer, &log);
            let start = Instant::now();
            read(&mut buffer[..len], &mut opener, &mut log);
            start.elapsed()
        };
        group.bench_function("read_burst", |bencher| {
            bencher.iter_custom(|rounds| (0..rounds).map(|_| time_read()).sum::<Duration>());
        });
    }
}

pub fn runs(criterion: &mut Criterion) {
    const COUNT: usize = 1000;
    let mut frame = [0; PREFIX_LEN + 64];
    Prefix::new(Kind::Message(Order::Total), 64).write(&mut frame);
    let log = frame.repeat(COUNT);
    let mut group = criterion.benchmark_group("run");
    group.throughput(Throughput::Elements(COUNT as u64));
    group.bench_function("measure", |bencher| bencher.iter(|| frame::measure_run(black_box(&log))));
}
