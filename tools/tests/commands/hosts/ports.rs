//! Default ports and default names, several programs on a host, and restarts.

use std::io::Read;
use std::process::Stdio;

use vcast::{Builder, Config, DEFAULT_PORT};
use vcast_testnet::{Process, Signal, sandboxed};

use super::*;

/// A member of `group` with a default name.
fn unnamed(mut command: Command, group: &str, flags: &str) -> Member {
    let flags = format!("--json --interface eth0 --key-file cluster.key --set failure_timeout=2s {flags}");
    command.args(["cat", group]).args(flags.split_whitespace());
    let member = Member::watch(command, group);
    member.await_note("on interface eth0 at");
    member
}

fn kill(mut member: Member) {
    member.signal(Signal::SIGKILL);
    member.wait();
}

#[test]
#[ignore = "needs test hosts"]
fn several_programs_on_each_host_meet_with_one_list_of_hosts() {
    let site = Site::new(2);
    let flags = "--founders 2 --no-multicast --peers 10.77.0.1,10.77.0.2";
    let start = |host, group| unnamed(site.program(host, VCAST), group, flags);
    let [a0, b0, c0] = ["a", "b", "c"].map(|group| start(0, group));
    let [c1, b1, a1] = ["c", "b", "a"].map(|group| start(1, group));
    for members in [[a0, a1], [b0, b1], [c0, c1]] {
        await_view(&members);
    }
}

#[test]
#[ignore = "needs test hosts"]
fn a_restart_straight_after_a_kill_gets_its_port_back() {
    sandboxed(|| {
        let site = Site::new(1);
        for port in [None, Some(DEFAULT_PORT)].repeat(4) {
            let mut command = site.program(0, VCAST);
            command.args(["cat", GROUP, "--founders", "1", "--json"]).stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut killed = Process::spawn(&mut command).unwrap();
            // Once it has a view, its receives are armed.
            killed.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
            drop(killed);
            let mut config = Config::default();
            config.port = port;
            let (node, _) = site.on(0, || Builder::from(config).spawn()).unwrap();
            assert_eq!(node.info().address.port(), DEFAULT_PORT);
        }
    });
}

#[test]
#[ignore = "needs test hosts"]
fn a_restart_under_a_default_name_is_recognised_on_any_port() {
    let site = Site::new(2);
    let start = |host, group| unnamed(site.program(host, VCAST), group, "--founders 3");
    let below = start(0, "unrelated");
    let mut members = vec![start(1, GROUP), start(0, GROUP), start(0, GROUP)];
    await_view(&members);
    members.drain(1..).for_each(kill);
    until("the survivor to block", || members[0].log().view.is_none());
    // Other programs take both of the old ports, and a lower one becomes free.
    let _squatters = [start(0, "second"), start(0, "third")];
    kill(below);
    members.extend([start(0, GROUP), start(0, GROUP)]);
    await_view(&members);
    assert_eq!(members[0].log().exclusions, 0);
}

#[test]
#[ignore = "needs test hosts"]
fn a_blocked_member_finds_the_restart_of_one_that_has_no_peers() {
    let site = Site::new(3);
    let start =
        |host, peers| unnamed(site.program(host, VCAST), GROUP, &format!("--founders 3 --no-multicast {peers}"));
    let mut members = vec![start(0, "--peers 10.77.0.2"), start(1, ""), start(2, "--peers 10.77.0.2")];
    await_view(&members);
    members.drain(1..).for_each(kill);
    until("the survivor to block", || members[0].log().view.is_none());
    members.extend([start(1, ""), start(2, "")]);
    await_view(&members);
}

#[test]
#[ignore = "needs test hosts"]
fn a_paused_member_is_not_taken_for_restarted() {
    let site = Site::new(2);
    let start = |host| unnamed(site.program(host, VCAST), GROUP, "--founders 3");
    let mut members = vec![start(1), start(0), start(0)];
    await_view(&members);
    members[1..].iter_mut().for_each(|member| member.signal(Signal::SIGSTOP));
    let newcomers = [start(0), start(0)];
    until("the survivor to block", || members[0].log().view.is_none());
    newcomers.iter().for_each(|member| member.await_note("the group has no quorum"));
    assert_eq!(members[0].log().views, 1);
}

#[test]
#[ignore = "needs test hosts"]
fn containers_with_one_host_name_and_one_pid_have_different_names() {
    let site = Site::new(2);
    let members = [0, 1].map(|host| {
        let mut command = site.program(host, "unshare");
        command.args(["--pid", "--fork", "--kill-child", VCAST]);
        unnamed(command, GROUP, "--founders 2")
    });
    await_view(&members);
}

#[test]
#[ignore = "needs test hosts"]
fn a_slow_name_delays_neither_other_peers_nor_new_keys() {
    let site = Site::new(3);
    // The name server is a test host that drops every question, so each look-up outlasts the test.
    site.shell(2, "nft 'table ip dns { chain in { type filter hook input priority 0; udp dport 53 drop; }; }'")
        .unwrap();
    fs::write(site.path("resolv.conf"), "nameserver 10.77.0.3\noptions timeout:30 attempts:5\n").unwrap();
    fs::write(site.path("hosts"), "10.77.0.1 quick.test\n").unwrap();
    fs::write(site.path("nsswitch.conf"), "hosts: files dns\n").unwrap();
    site.keygen("own.key");
    let mut command = site.program(1, "unshare");
    let script = r#"for file in resolv.conf hosts nsswitch.conf; do mount --bind $file /etc/$file; done; exec "$@""#;
    command.args(["--mount", "sh", "-ec", script, "sh", VCAST]);
    let flags = "--founders 2 --no-multicast";
    let asking = site.launch(command, 1, &format!("{flags} --key-file own.key --peers slow.test,quick.test"));
    let other = site.member(0, flags);
    other.await_note("seals its datagrams with a key that this node does not have");
    fs::copy(site.path("cluster.key"), site.path("own.key")).unwrap();
    await_view(&[other, asking]);
}
