//! An address on a device above the one that receives, as with a bridge, a bond or a VLAN.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use vcast_testnet::{Network, Profile, sandboxed};
use vcast_transport::{Arrival, Interface, TransportKind};

use crate::bed::Bed;
use crate::hosts::FORKS;
use crate::node::{Heard, PATIENCE};

fn each(prepare: impl Fn(&Bed), test: impl Fn(&Bed)) {
    let _forking = FORKS.read();
    sandboxed(|| {
        let mut bed = Bed { kind: TransportKind::Auto, network: Network::new(2, Profile::Wire).ok(), ipv6: false };
        prepare(&bed);
        for kind in [TransportKind::Socket, TransportKind::Uring] {
            for ipv6 in [false, true] {
                eprintln!("{kind}, IPv6: {ipv6}");
                (bed.kind, bed.ipv6) = (kind, ipv6);
                test(&bed);
            }
        }
    });
}

#[test]
#[ignore = "needs user namespaces, ip, ethtool and ping"]
fn multicast_arrives_merged_on_a_bridge() {
    each(
        |bed| bed.put_on_a_bridge(1),
        |bed| {
            let (mut a, mut b, group) = bed.pair();
            let start = Instant::now();
            loop {
                a.queue(&[0; 44 * 1400], 1400, &[group]);
                a.transport.flush().unwrap();
                b.transport.wait(Duration::from_millis(10)).unwrap();
                let mut longest = 0;
                b.transport
                    .receive(&mut |arrival| {
                        if let Arrival::Datagrams { bytes, .. } = arrival {
                            longest = longest.max(bytes.len());
                        }
                    })
                    .unwrap();
                if longest > 1400 {
                    break;
                }
                assert!(start.elapsed() < PATIENCE, "every datagram takes a read of its own");
            }
        },
    );
}

#[test]
#[ignore = "needs user namespaces, ip and ethtool"]
fn a_node_is_deaf_to_its_multicast_address_on_another_interface() {
    let second_network = "ip link add near up type veth peer name far
        echo 1 > /proc/sys/net/ipv4/conf/near/accept_local
        ip link set far up
        ip address add 10.78.0.1/24 dev near
        ip address add 10.78.0.2/24 dev far
        ip address add fd78::1/64 dev near nodad
        ip address add fd78::2/64 dev far nodad
        until ip -6 route show table local | grep -q 'ff00.*far'; do sleep 0.01; done";
    each(
        |bed| bed.shell(1, second_network),
        |bed| {
            let (mut a, mut b, group): (_, _, SocketAddr) = bed.pair();
            let [mut near, mut far] = ["near", "far"].map(|name| {
                let mut node = bed
                    .open(1, |options| {
                        options.interface = Interface::find(Some(name), bed.ipv6).unwrap();
                        options.multicast_port = group.port();
                    })
                    .unwrap();
                node.transport.join(group.ip()).unwrap();
                node
            });
            far.say(b"elsewhere", group);
            assert_eq!(near.hear(1), [Heard::Multicast(far.address, b"elsewhere".to_vec())]);
            a.say(b"here", group);
            assert_eq!(b.hear(1), [Heard::Multicast(a.address, b"here".to_vec())]);
            assert_eq!(b.transport.socket_drops(), 0);
        },
    );
}

#[test]
#[ignore = "needs user namespaces, ip and ethtool"]
fn multicast_leaves_by_its_interface_though_another_has_the_same_address() {
    let twin = "ip link add twin up type veth peer name stub
        ip link set stub up
        ip address add 10.77.0.1/32 dev twin";
    each(
        |bed| bed.shell(0, twin),
        |bed| {
            let (mut a, mut b, group) = bed.pair();
            a.say(b"hello", group);
            assert_eq!(b.hear(1), [Heard::Multicast(a.address, b"hello".to_vec())]);
        },
    );
}
