//! A transport's sends to itself, on loopback.

use std::os::fd::AsFd;
use std::time::Duration;

use criterion::{Criterion, Throughput};
use vcast_ringbuf::Doorbell;
use vcast_transport::{Arrival, Interface, Options, TransportKind};

use crate::datagrams::{DATAGRAM, DATAGRAMS};

pub fn bursts(criterion: &mut Criterion) {
    for kind in [TransportKind::Uring, TransportKind::Socket] {
        let options = Options {
            kind,
            interface: Interface::find(None, false).unwrap(),
            multicast_port: 0,
            port: 0,
            port_required: false,
            port_patience: Duration::ZERO,
            ttl: 0,
            dscp: 0,
            socket_buffer: 1 << 20,
        };
        // A sandbox may forbid io_uring.
        let Ok(mut transport) = vcast_transport::open(&options, Doorbell::new().unwrap().as_fd()) else { continue };
        let to = [transport.info().local];
        let mut group = criterion.benchmark_group(kind.to_string());
        for (name, len) in [("datagram", 128), ("burst", DATAGRAMS * DATAGRAM)] {
            let mut exchange = || {
                transport.buffer().unwrap();
                transport.send(len, DATAGRAM, &to, false);
                let mut received = 0;
                while received < len {
                    let mut count = |arrival: Arrival<'_>| {
                        if let Arrival::Datagrams { bytes, .. } = arrival {
                            received += bytes.len();
                        }
                    };
                    transport.receive(&mut count).unwrap();
                }
            };
            group.throughput(Throughput::Bytes(len as u64));
            group.bench_function(name, |bencher| bencher.iter(&mut exchange));
        }
        group.bench_function("empty_receive", |bencher| bencher.iter(|| transport.receive(&mut |_| {}).unwrap()));
    }
}
