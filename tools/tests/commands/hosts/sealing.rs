//! Keys, and traffic from those who have none.

use std::net::{SocketAddr, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};
use std::thread;
use std::time::Duration;

use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, sockopt};
use vcast::DEFAULT_PORT;
use vcast_testnet::sandboxed;

use super::*;

/// Key files are read once a second.
const RELOAD: Duration = Duration::from_millis(2200);

#[test]
#[ignore = "needs test hosts"]
fn off_loopback_a_key_or_insecure_is_required() {
    let output = run(Site::new(1).program(0, VCAST).args(["cat", GROUP, "--founders=1", "--interface=eth0"]), b"");
    assert_refused(&output, &["eth0", "--key-file", "--insecure"]);
}

#[test]
#[ignore = "needs test hosts"]
fn keys_rotate_without_a_view_change() {
    let site = Site::new(4);
    let (old, new) = (fs::read_to_string(site.path("cluster.key")).unwrap(), site.keygen("new.key"));
    fs::write(site.path("old.key"), &old).unwrap();
    let mut members = site.group(3, "");
    for keys in [format!("{old}{new}"), format!("{new}{old}"), new] {
        fs::write(site.path("next"), keys).unwrap();
        fs::rename(site.path("next"), site.path("cluster.key")).unwrap();
        let start = std::time::Instant::now();
        while start.elapsed() < RELOAD {
            exchange(&members, 20, 100);
            thread::sleep(Duration::from_millis(50));
        }
    }
    site.member(3, "--founders 3 --key-file old.key").await_note("a key that this node does not have");
    members.iter().for_each(|member| assert_eq!(member.log().views, 1));
    members.push(site.member(3, "--founders 3 --key-file new.key"));
    await_view(&members);
    finish(&mut members);
}

#[test]
#[ignore = "needs test hosts"]
fn a_wrong_or_missing_key_gets_nobody_in_and_both_sides_are_told() {
    let site = Site::new(3);
    site.keygen("wrong.key");
    for (flags, complaint) in [("--key-file wrong.key", "seals its datagrams with a key"), ("--insecure", "has no key")]
    {
        let mut members = site.group(2, "");
        let joiner = site.member(2, &format!("--founders 2 {flags}"));
        joiner.feed("let me in\n");
        members[0].await_note(&format!("10.77.0.3:{DEFAULT_PORT} {complaint}"));
        joiner.await_note("give both the same key file");
        exchange(&members, 100, 100);
        finish_undisturbed(&mut members);
        assert_eq!(members[0].log().messages, 202);
        let log = joiner.log();
        assert_eq!((log.views, log.messages), (0, 0));
    }
}

/// Records the IP packets of the host that the thread is on.
fn start_capture() -> OwnedFd {
    let flags = SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC;
    let tap = socket::socket(AddressFamily::Packet, SockType::Datagram, flags, SockProtocol::EthAll).unwrap();
    socket::setsockopt(&tap, sockopt::RcvBuf, &(4 << 20)).unwrap();
    tap
}

/// The UDP payloads captured, in order.
fn captured(tap: &OwnedFd) -> Vec<Vec<u8>> {
    let (mut packet, mut payloads) = (vec![0; 1 << 16], Vec::new());
    while let Ok(len) = socket::recv(tap.as_raw_fd(), &mut packet, MsgFlags::empty()) {
        if packet[0] == 0x45 && i32::from(packet[9]) == libc::IPPROTO_UDP {
            payloads.push(packet[28..len].to_vec());
        }
    }
    payloads
}

#[test]
#[ignore = "needs test hosts"]
fn replays_and_a_million_junk_datagrams_change_nothing() {
    sandboxed(|| {
        let site = Site::new(3);
        let mut members = site.group(2, "");
        let tap = site.on(2, start_capture);
        members.push(site.member(2, "--founders 2"));
        await_view(&members);
        members[2].feed("top secret\n");
        exchange(&members, 3, 10);
        finish(&mut [members.pop().unwrap()]);
        await_view(&members);
        let capture = captured(&tap);
        assert!(capture.len() > 10 && !capture.concat().windows(10).any(|bytes| bytes == b"top secret"));

        // From the very address of the member whose whole life this is.
        let socket = site.on(2, || UdpSocket::bind((site.ipv4(2), DEFAULT_PORT))).unwrap();
        let targets = [0, 1].map(|host| SocketAddr::from((site.ipv4(host), DEFAULT_PORT)));
        let state = || members.iter().map(|member| member.log().output.len()).collect::<Vec<_>>();
        let before = state();
        for payload in capture.iter().cycle().take(5 * capture.len()) {
            targets.iter().for_each(|target| assert!(socket.send_to(payload, target).is_ok()));
            thread::sleep(Duration::from_micros(200));
        }
        assert_eq!(state(), before);

        let mut sizes = Vec::new();
        for _ in 0..10 {
            send_junk(&socket, targets[0], &capture, 100_000);
            exchange(&members, 10, 100);
            sizes.push(members[0].rss_kib());
        }
        assert!(sizes[9] < sizes[0] + 2048, "RSS in KiB: {sizes:?}");
        assert_eq!(members[0].log().views, 3);
        finish(&mut members);
        let dropped = ["malformed", "refused", "foreign", "node_malformed", "node_foreign"];
        assert!(dropped.map(|name| members[0].counter(name)).iter().sum::<u64>() > 100_000);
        assert!(members[0].counter("replayed") > 0);
    });
}

/// Each datagram starts like a real one and goes on at random, so that they fail at every depth.
fn send_junk(socket: &UdpSocket, target: SocketAddr, capture: &[Vec<u8>], count: usize) {
    const SIZE: usize = 96;
    const BURST: usize = 50;
    socket::setsockopt(socket, sockopt::UdpGsoSegment, &(SIZE as i32)).unwrap();
    let mut burst = [0; SIZE * BURST];
    for _ in 0..count / BURST {
        fastrand::fill(&mut burst);
        for datagram in burst.chunks_mut(SIZE) {
            let real = fastrand::choice(capture).unwrap();
            let kept = fastrand::usize(..real.len().min(SIZE));
            datagram[..kept].copy_from_slice(&real[..kept]);
        }
        socket.send_to(&burst, target).unwrap();
    }
}
