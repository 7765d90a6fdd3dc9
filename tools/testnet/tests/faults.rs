//! Each fault does what it says, and no more.

use std::fs;
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, UdpSocket};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use vcast_testnet::{Network, Process, Profile, Signal, sandboxed};

const PORT: u16 = 7000;
const GROUP: Ipv4Addr = Ipv4Addr::new(239, 255, 0, 1);

/// Three hosts, each with a socket that has joined `GROUP`.
struct Lab {
    network: Network,
    sockets: Vec<UdpSocket>,
}

impl Lab {
    fn run(test: impl FnOnce(&Lab, &Network)) {
        sandboxed(|| {
            let network = Network::new(3, Profile::Wire).unwrap();
            let open = |host| {
                let socket = network.on(host, || UdpSocket::bind(("::", PORT))).unwrap();
                socket.join_multicast_v4(&GROUP, &network.ipv4(host)).unwrap();
                socket.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
                socket
            };
            let lab = Lab { sockets: (0..3).map(open).collect(), network };
            test(&lab, &lab.network);
        });
    }

    fn send(&self, from: usize, to: impl Into<IpAddr>, size: usize, count: usize) {
        let to = to.into();
        let own = if to.is_ipv4() { IpAddr::V4(self.network.ipv4(from)) } else { self.network.ipv6(from).into() };
        let socket = self.network.on(from, || UdpSocket::bind((own, 0))).unwrap();
        for _ in 0..count {
            socket.send_to(&vec![0; size], (to, PORT)).unwrap();
        }
    }

    fn count(&self, host: usize, most: usize) -> usize {
        (0..most).take_while(|_| self.sockets[host].recv(&mut [0]).is_ok()).count()
    }

    fn passes(&self, from: usize, to: usize, size: usize) -> bool {
        self.send(from, self.network.ipv4(to), size, 1);
        self.send(from, self.network.ipv6(to), size.saturating_sub(20), 1);
        let count = self.count(to, 2);
        assert_ne!(count, 1, "IPv4 and IPv6 fare differently");
        count == 2
    }
}

#[test]
#[ignore = "needs user namespaces, ip, ethtool, nft and tc"]
fn cuts_are_exact_and_heal() {
    Lab::run(|lab, network| {
        network.cut_one_way(&[0], &[1]).unwrap();
        assert!(!lab.passes(0, 1, 1) && lab.passes(1, 0, 1) && lab.passes(0, 2, 1));
        network.isolate(2).unwrap();
        assert!(!lab.passes(0, 2, 1) && !lab.passes(2, 1, 1) && lab.passes(1, 0, 1));
        network.heal().unwrap();
        assert!(lab.passes(0, 1, 1) && lab.passes(2, 1, 1));
    });
}

#[test]
#[ignore = "needs user namespaces, ip, ethtool and nft"]
fn multicast_stops_while_unicast_goes_on() {
    Lab::run(|lab, network| {
        network.block_multicast(&[1]).unwrap();
        lab.send(0, GROUP, 1, 1);
        assert_eq!((lab.count(1, 1), lab.count(2, 1)), (0, 1));
        assert!(lab.passes(0, 1, 1));
    });
}

#[test]
#[ignore = "needs user namespaces, ip, ethtool and nft"]
fn loss_is_partial() {
    Lab::run(|lab, network| {
        network.lose(0.0).unwrap();
        network.lose_to(1, 25.0).unwrap();
        lab.send(0, GROUP, 1, 200);
        assert!((110..190).contains(&lab.count(1, 200)));
        assert_eq!(lab.count(2, 200), 200);
        network.lose(100.0).unwrap();
        assert!(!lab.passes(0, 2, 1));
        assert!(network.lose(101.0).is_err());
    });
}

#[test]
#[ignore = "needs user namespaces, ip, ethtool and nft"]
fn large_packets_pass_up_to_the_limit() {
    Lab::run(|lab, network| {
        (0..2).for_each(|host| network.set_mtu(host, 9000).unwrap());
        network.drop_larger(1, 4000).unwrap();
        assert!(lab.passes(0, 1, 3972) && lab.passes(1, 0, 3972));
        assert!(!lab.passes(0, 1, 3973) && !lab.passes(1, 0, 3973));
    });
}

#[test]
#[ignore = "needs user namespaces, ip, ethtool, nft and tc"]
fn a_slow_link_limits_the_rate() {
    Lab::run(|lab, network| {
        network.slow_link(1, 1_000_000).unwrap();
        let start = Instant::now();
        for _ in 0..10 {
            lab.send(0, network.ipv4(1), 1400, 10);
            thread::sleep(Duration::from_millis(5));
        }
        let bytes = 1400.0 * lab.count(1, 100) as f64;
        assert!(bytes > 0.0 && bytes < 16_384.0 + 125_000.0 * start.elapsed().as_secs_f64());
        network.heal().unwrap();
        lab.send(0, network.ipv4(1), 1400, 50);
        assert_eq!(lab.count(1, 50), 50);
    });
}

#[test]
#[ignore = "needs user namespaces, /dev/net/tun, ip, ethtool, nft and tc"]
fn a_delay_keeps_the_order_and_jitter_does_not() {
    Lab::run(|lab, network| {
        let sent: Vec<u8> = (0..100).collect();
        let sender = network.on(0, || UdpSocket::bind((network.ipv4(0), 0))).unwrap();
        lab.sockets[1].set_read_timeout(Some(Duration::from_secs(10))).unwrap();
        let carry = || {
            for number in &sent {
                sender.send_to(&[*number], (GROUP, PORT)).unwrap();
            }
            let mut arrived = vec![0; sent.len()];
            for number in arrived.chunks_mut(1) {
                lab.sockets[1].recv(number).unwrap();
            }
            arrived
        };
        let (delay, start) = (Duration::from_secs(1), Instant::now());
        network.delay(delay, Duration::ZERO).unwrap();
        assert_eq!(carry(), sent);
        assert!(start.elapsed() >= delay);

        network.delay(Duration::ZERO, delay).unwrap();
        let mut arrived = carry();
        assert_ne!(arrived, sent);
        arrived.sort_unstable();
        assert_eq!(arrived, sent);

        network.heal().unwrap();
        assert_eq!(carry(), sent);
    });
}

#[test]
#[ignore = "needs user namespaces, ip and ethtool"]
fn nothing_routes_out() {
    Lab::run(|lab, _| {
        for outside in ["10.78.0.1", "fd78::1"] {
            let error = lab.sockets[0].connect((outside, PORT)).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::NetworkUnreachable);
        }
    });
}

#[test]
#[ignore = "needs user namespaces and ip"]
fn commands_run_on_their_host_and_die_with_their_maker() {
    let network = Network::new(2, Profile::Offload).unwrap();
    network.shell(1, "ip address | grep -q 10.77.0.2/24").unwrap();
    assert!(network.shell(0, "ip address | grep -q 10.77.0.2/24").is_err());
    let sleep = || Process::spawn(network.command(0, "sleep").arg("30")).unwrap();
    let mut orphan = thread::scope(|scope| scope.spawn(sleep).join().unwrap());
    assert_eq!(orphan.wait().unwrap().signal(), Some(Signal::SIGKILL as i32));
}

#[test]
fn a_process_has_stopped_once_it_is_sent_sigstop() {
    let mut process = Process::spawn(Command::new("sleep").arg("30")).unwrap();
    for _ in 0..200 {
        // A process that is stopped already must not be waited for in vain.
        for _ in 0..2 {
            process.signal(Signal::SIGSTOP).unwrap();
            let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
            assert!(status.contains("T (stopped)"), "{status}");
        }
        process.signal(Signal::SIGCONT).unwrap();
    }
}
