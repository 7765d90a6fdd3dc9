//! Addresses that change, interfaces that are made again, and outbound NAT.

use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::thread;
use std::time::Duration;

use vcast::{Builder, Collect, Config, Event, Events, Founders, Listen, Node, Order, Start, Warning};
use vcast_testnet::sandboxed;

use super::*;

const PATIENCE: Duration = Duration::from_secs(60);

fn renumber(site: &Site, host: usize) {
    let (old, new) = (site.ipv4(host), format!("10.77.0.{}", 101 + host));
    site.shell(host, &format!("ip address delete {old}/24 dev eth0; ip address add {new}/24 dev eth0")).unwrap();
}

fn builder(settings: &[(&str, &str)]) -> Builder {
    let mut config = Config::default();
    for (key, value) in [("interface", "eth0"), ("insecure", "true"), ("failure_timeout", "3s")].iter().chain(settings)
    {
        config.set(key, value).unwrap();
    }
    config.into()
}

fn node(site: &Site, host: usize, settings: &[(&str, &str)]) -> (Node, Events) {
    site.on(host, || builder(settings).spawn()).unwrap()
}

fn await_event(events: &mut Events, is_wanted: impl Fn(Event<'_>) -> bool) {
    while !is_wanted(events.recv_timeout(PATIENCE).unwrap().expect("no event came")) {}
}

fn is_message(event: Event<'_>, bytes: &[u8]) -> bool {
    matches!(event, Event::Message(message) if message.bytes() == bytes)
}

fn is_move(event: Event<'_>) -> bool {
    matches!(event, Event::Warning { warning: Warning::AddressChanged(_), .. })
}

#[test]
#[ignore = "needs test hosts"]
fn a_member_keeps_its_place_when_its_address_changes() {
    for flags in ["", "--no-multicast --peers 10.77.0.2"] {
        let site = Site::new(4);
        let mut members = site.group(3, flags);
        renumber(&site, 0);
        members[0].await_note("this node goes on at 10.77.0.101:27401");
        exchange(&members, 500, 1000);
        // A joiner must reach every member, and so must be told the new address.
        members.push(site.member(3, &format!("--founders 3 {flags}")));
        await_view(&members);
        exchange(&members, 500, 1000);
        assert!(members.iter().all(|member| member.log().exclusions == 0));
        finish(&mut members);
    }
}

#[test]
#[ignore = "needs test hosts"]
fn a_group_on_one_host_moves_with_it() {
    let site = Site::new(1);
    let start = |name| site.launch_as(name, site.program(0, VCAST), 0, "--founders 3 --no-multicast --peers 10.77.0.1");
    let mut members = ["a", "b", "c"].map(start);
    await_view(&members);
    renumber(&site, 0);
    members.iter().for_each(|member| member.await_note("this node goes on at 10.77.0.101"));
    exchange(&members, 500, 1000);
    finish_undisturbed(&mut members);
}

#[test]
#[ignore = "needs test hosts"]
fn a_member_that_was_excluded_while_it_had_no_address_rejoins_at_the_next() {
    let site = Site::new(3);
    let mut members = site.group(3, "");
    site.shell(2, "ip address delete 10.77.0.3/24 dev eth0").unwrap();
    await_view(&members[..2]);
    site.shell(2, "ip address add 10.77.0.103/24 dev eth0").unwrap();
    await_view(&members);
    exchange(&members, 100, 100);
    finish(&mut members);
}

#[test]
#[ignore = "needs test hosts"]
fn an_outage_does_not_move_a_member_to_another_interface_of_its_subnet() {
    let site = Site::new(3);
    site.shell(2, "ip link add docker0 up type bridge; ip address add 10.17.0.1/16 dev docker0").unwrap();
    let mut members = site.group(3, "--interface 10.0.0.0/8");
    site.shell(2, "ip address delete 10.77.0.3/24 dev eth0").unwrap();
    await_view(&members[..2]);
    site.shell(2, "ip address add 10.77.0.3/24 dev eth0").unwrap();
    await_view(&members);
    exchange(&members, 100, 100);
    finish(&mut members);
}

#[test]
#[ignore = "needs test hosts"]
fn a_member_keeps_its_sockets_until_it_can_bind_a_better_address() {
    sandboxed(|| {
        let site = Site::new(2);
        let mut members = site.group(2, "--interface fd77::/64 --port 27401");
        site.shell(0, "ip address add fd77::101/64 dev eth0 nodad").unwrap();
        let occupant = site.on(0, || UdpSocket::bind("[fd77::101]:27401")).unwrap();
        site.shell(0, "ip address change fd77::1/64 dev eth0 nodad preferred_lft 0").unwrap();
        members[0].await_note("[fd77::101]:27401");
        exchange(&members, 100, 100);
        drop(occupant);
        members[0].await_note("this node goes on at [fd77::101]:27401");
        exchange(&members, 100, 100);
        finish_undisturbed(&mut members);
    });
}

#[test]
#[ignore = "needs test hosts"]
fn a_member_regains_multicast_when_its_interface_is_made_again() {
    for flags in ["", "--interface fd77::/64"] {
        let site = Site::new(3);
        let mut members = site.group(2, flags);
        site.recreate_link(1, Profile::Wire).unwrap();
        exchange(&members, 100, 100);
        // With no peers, a joiner is found only by multicast.
        members[0].end_input();
        members[0].wait();
        members.push(site.member(2, &format!("--founders 2 {flags}")));
        await_view(&members[1..]);
        exchange(&members[1..], 100, 100);
        finish(&mut members);
    }
}

#[test]
#[ignore = "needs test hosts"]
fn a_subscriber_hears_a_new_publisher_after_either_change() {
    sandboxed(|| {
        let changes = [renumber, |site: &Site, host| site.recreate_link(host, Profile::Wire).unwrap()];
        for change in changes {
            let site = Site::new(2);
            let (subscriber, mut events) = node(&site, 0, &[]);
            let _subscription = subscriber.subscribe("prices", Start::History).unwrap();
            change(&site, 0);
            let (publisher, _events) = node(&site, 1, &[]);
            let mut topic = publisher.publish("prices").unwrap();
            topic.send(b"101.5").unwrap();
            await_event(&mut events, |event| is_message(event, b"101.5"));
        }
    });
}

#[test]
#[ignore = "needs test hosts"]
fn a_publisher_follows_the_mtu_of_its_interface() {
    sandboxed(|| {
        let site = Site::new(2);
        let (publisher, _events) = node(&site, 0, &[]);
        let mut topic = publisher.publish("prices").unwrap();
        site.shell(0, "ip link set eth0 mtu 1300").unwrap();
        let full_size = site.watch(1, "meta pkttype multicast meta length >= 1300");
        until("multicast that fits the new MTU", || {
            topic.send(&[0; 5000]).unwrap();
            full_size() > 0
        });
    });
}

#[test]
#[ignore = "needs test hosts"]
fn the_descriptor_of_an_inline_node_covers_its_new_sockets() {
    sandboxed(|| {
        let site = Site::new(1);
        site.on(0, || {
            let (node, mut events) = builder(&[]).inline().unwrap();
            let descriptor = events.fd().unwrap();
            let watched = || {
                let info = fs::read_to_string(format!("/proc/self/fdinfo/{}", descriptor.as_raw_fd())).unwrap();
                info.matches("tfd:").count()
            };
            let (_group, before) = (node.join(GROUP, Founders(2)).unwrap(), watched());
            renumber(&site, 0);
            await_event(&mut events, is_move);
            while events.try_recv().unwrap().is_some() {}
            assert_eq!(watched(), before);
        });
    });
}

/// Starts a service on host 0, and checks that a client and a listener on host 1 are served, before and after `change`.
fn serve_guests(site: &Site, change: Option<fn(&Site, usize)>) {
    let (server, mut requests) = node(site, 0, &[]);
    let service = server.serve(GROUP, Founders(1)).unwrap();
    // The thread ends with the sandbox.
    thread::spawn(move || {
        while let Ok(event) = requests.recv() {
            if let Event::Request(request) = event {
                service.reply(request.token(), request.bytes()).unwrap();
            }
        }
    });
    let settings = [("peers", "10.77.0.1"), ("multicast", "false")];
    let [(caller, mut answers), (follower, mut heard)] = [(); 2].map(|()| node(site, 1, &settings));
    let (client, _listener) = (caller.connect(GROUP).unwrap(), follower.listen(GROUP, Listen::Messages).unwrap());
    let check = |answers: &mut Events, heard: &mut Events| {
        await_event(heard, |event| matches!(event, Event::View(_)));
        client.call(Order::Safe, b"ping", Collect::First, PATIENCE).unwrap();
        await_event(answers, |event| matches!(event, Event::Answer(answer) if answer.replies.len() == 1));
        await_event(heard, |event| is_message(event, b"ping"));
    };
    check(&mut answers, &mut heard);
    if let Some(change) = change {
        change(site, 1);
        [&mut answers, &mut heard].into_iter().for_each(|events| await_event(events, is_move));
        check(&mut answers, &mut heard);
    }
}

#[test]
#[ignore = "needs test hosts"]
fn a_client_and_a_listener_go_on_when_their_address_changes() {
    sandboxed(|| serve_guests(&Site::new(2), Some(renumber)));
}

#[test]
#[ignore = "needs test hosts"]
fn a_client_and_a_listener_connect_from_behind_outbound_nat() {
    sandboxed(|| {
        let site = Site::new(2);
        let nat = "ip address add 10.77.0.100/24 dev eth0
            nft 'table ip nat {
                chain hide { type filter hook prerouting priority -300; ip daddr 10.77.0.2 drop; }
                chain in { type nat hook prerouting priority -100; }
                chain out { type nat hook postrouting priority 100; meta l4proto udp snat to 10.77.0.100:40000-41000; }
            }'";
        site.shell(1, nat).unwrap();
        serve_guests(&site, None);
    });
}
