//! Members on different transports in one group.

use vcast_testnet::Signal;

use super::*;

#[test]
#[ignore = "needs root and test hosts"]
fn a_member_on_each_transport_keeps_the_guarantees_under_loss_and_a_crash() {
    let unicast = "--set multicast=false --peers 10.77.0.1,10.77.0.2";
    for (victim, flags) in [(0, ""), (1, "--set ipv6=true --insecure"), (2, unicast)] {
        let site = Site::on(Network::privileged(3, Profile::Wire).unwrap());
        site.lose(10.0).unwrap();
        let transports = ["xdp", "uring", "socket"];
        let start = |host: usize| {
            let member = site.member(host, &format!("--founders 3 --transport {} {flags}", transports[host]));
            member.await_note(&format!("with transport {}", transports[host]));
            member
        };
        let mut members = Vec::from([0, 1, 2].map(start));
        await_view(&members);
        exchange(&members, 300, 1000);
        site.shell(0, "ethtool -S eth0 | grep -q 'xdp_redirect: [1-9][0-9]'").unwrap();

        members.iter().for_each(|member| member.feed("in flight\n".repeat(20_000)));
        let seen = members[victim].log().messages;
        until("the next burst", || members[victim].log().messages > seen);
        members.swap(0, victim);
        members[0].signal(Signal::SIGKILL);
        members[0].wait();
        await_view(&members[1..]);
        exchange(&members[1..], 100, 100);

        // The interface is free again only if the program died with its process.
        members.push(start(victim));
        await_view(&members[1..]);
        exchange(&members[1..], 100, 3000);
        assert_guarantees(&members);
    }
}

#[test]
#[ignore = "needs root and test hosts"]
fn xdp_needs_just_the_capabilities_that_it_names() {
    let site = Site::on(Network::privileged(1, Profile::Wire).unwrap());
    let start = |capabilities: &[&str]| {
        let mut command = site.program(0, "setpriv");
        command.arg(format!("--bounding-set=-all,+{}", capabilities.join(",+")));
        command.args(["--inh-caps=-all", "prlimit", "--memlock=65536", VCAST]);
        site.launch(command, 0, "--founders 1 --transport xdp")
    };
    let needed = ["bpf", "net_admin", "net_raw", "ipc_lock"];
    for missing in needed {
        let mut refused = start(&Vec::from_iter(needed.into_iter().filter(|&other| other != missing)));
        assert_eq!(refused.wait().code(), Some(1));
        refused.await_note(&format!("CAP_{}", missing.to_uppercase()));
    }
    let mut members = [start(&needed)];
    exchange(&members, 10, 10);
    finish_undisturbed(&mut members);
}
