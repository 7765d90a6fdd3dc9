//! Each kind of trouble, set up for real: the tools must name it, and blame nothing else.

use std::process::Stdio;
use std::thread;

use serde_json::Value;
use vcast_testnet::Process;

use super::*;

/// These depend on the machine that runs the test.
const INCIDENTAL: [&str; 7] = ["stall", "socket-buffer", "socket-drops", "io_uring", "memlock", "gso", "gro"];

impl Site {
    /// Waits until `top` on `host` has a finding with `phrase`, and none on topics other than `topics`.
    #[track_caller]
    fn top_names(&self, host: usize, phrase: &str, topics: &[&str]) -> Value {
        await_report(|| self.program(host, VCAST), |report| has_finding(report, phrase) && blames_only(report, topics))
    }

    /// What two doctors find on hosts 0 and 1, and whether each exits with 0.
    fn doctors(&self, flags: [&str; 2]) -> [(Value, bool); 2] {
        let doctor = |host: usize| {
            let other = self.ipv4(1 - host);
            let line =
                format!("doctor --json --set interface=eth0 --set key_file=cluster.key --with {other} {}", flags[host]);
            let output = self.program(host, VCAST).args(line.split_whitespace()).output().unwrap();
            (json_lines(&output).into(), output.status.success())
        };
        thread::scope(|scope| [0, 1].map(|host| scope.spawn(move || doctor(host))).map(|doctor| doctor.join().unwrap()))
    }
}

fn blames_only(report: &Value, topics: &[&str]) -> bool {
    findings(report).iter().all(|finding| {
        let (level, topic) = finding.split_once(':').unwrap().0.split_once(' ').unwrap();
        ["ok", "note"].contains(&level) || topics.contains(&topic) || INCIDENTAL.contains(&topic)
    })
}

#[track_caller]
fn assert_diagnosis((report, passed): &(Value, bool), works: bool, phrase: &str, topics: &[&str]) {
    let right = has_finding(report, phrase) && blames_only(report, topics) && *passed == works;
    assert!(right, "no {phrase:?}, or exit status 0 is {passed}: {:#?}", findings(report));
}

#[test]
#[ignore = "needs ip, nft and ethtool"]
fn nothing_is_blamed_on_a_sound_network() {
    let site = Site::new(3);
    let members = site.group(3, "");
    let report = under_load(&members.iter().collect::<Vec<_>>(), || {
        await_report(
            || site.program(0, VCAST),
            |report| {
                let group = &report["nodes"][0]["groups"][0];
                blames_only(report, &[])
                    && group["messages_sent_per_s"].as_f64() > Some(0.0)
                    && group["held_back_by"].is_null()
            },
        )
    });
    let members = report["nodes"][0]["groups"][0]["members"].as_array().unwrap();
    assert_eq!(
        members.iter().filter(|member| member["path"] == "multicast" && member["round_trip_us"].is_u64()).count(),
        2
    );
    // The members have the usual port, so the doctors must find each other on others.
    for doctor in site.doctors(["", ""]) {
        [
            "ok same-key",
            "ok multicast: multicast to",
            "ok multicast: multicast from",
            "packets of 1500 bytes",
            "0.0% of",
        ]
        .iter()
        .for_each(|phrase| assert_diagnosis(&doctor, true, phrase, &[]));
    }
}

#[test]
#[ignore = "needs ip, nft and ethtool"]
fn blocked_multicast() {
    let site = Site::new(3);
    let members = site.group(3, "");
    site.block_multicast(&[1]).unwrap();
    site.top_names(0, "multicast to h1 is blocked", &["multicast"]);
    site.top_names(1, "multicast from h", &["multicast"]);
    drop(members);
    let [first, second] = site.doctors(["", ""]);
    assert_diagnosis(&first, true, "multicast to 10.77.0.2 is blocked", &["multicast"]);
    assert_diagnosis(&first, true, "multicast from 10.77.0.2 arrives", &["multicast"]);
    assert_diagnosis(&second, true, "multicast from 10.77.0.1 is blocked", &["multicast"]);
}

#[test]
#[ignore = "needs ip, nft and ethtool"]
fn wrong_key() {
    let site = Site::new(2);
    site.keygen("other.key");
    for doctor in site.doctors(["", "--key-file other.key"]) {
        assert_diagnosis(&doctor, false, "fail same-key: wrong key", &["same-key"]);
    }
    let _members = [site.member(0, "--founders 2"), site.member(1, "--founders 2 --key-file other.key")];
    site.top_names(0, "fail key: wrong key: 10.77.0.2:27401", &["key"]);
}

#[test]
#[ignore = "needs ip, nft and ethtool"]
fn wrong_interface() {
    let site = Site::new(2);
    let spare = "ip link add eth1 type veth peer name spare; ip address add 10.78.0.2/24 dev eth1";
    site.shell(1, &format!("{spare}; ip link set spare up; ip link set eth1 up")).unwrap();
    for (interface, topics) in [("lo", &["interface"][..]), ("eth1", &["interface", "contact", "unicast", "multicast"])]
    {
        let [_, second] = site.doctors(["--wait 500ms", &format!("--wait 500ms --interface {interface}")]);
        let phrase = format!("wrong interface: the way to 10.77.0.1 is by eth0, not {interface}; use --interface eth0");
        assert_diagnosis(&second, false, &phrase, topics);
    }
    let _members = [site.member(0, "--founders 2"), site.member(1, "--founders 2 --interface lo")];
    site.top_names(1, "interface: it hears nobody on lo", &["interface", "founders"]);
}

#[test]
#[ignore = "needs ip, nft and ethtool"]
fn small_mtu() {
    let site = Site::new(3);
    site.drop_larger(1, 1111).unwrap();
    for doctor in site.doctors(["", ""]) {
        assert_diagnosis(&doctor, true, "vanish above 1111 bytes", &["mtu"]);
    }
    let _members = site.group(3, "");
    site.top_names(0, "small MTU: the path to h1 takes datagrams of only 952 bytes", &["mtu"]);
}

#[test]
#[ignore = "needs ip, nft and ethtool"]
fn bursts_that_are_not_merged() {
    let site = Site::new(2);
    site.shell(1, "for device in $(ip -o link | awk -F '[:@ ]+' '{ print $2 }'); do ethtool -K $device gro off; done")
        .unwrap();
    let [merging, not_merging] = site.doctors(["", ""]);
    assert_diagnosis(&merging, true, "ok gro: multicast from 10.77.0.2 arrives merged", &[]);
    assert_diagnosis(&not_merging, true, "warn gro: multicast from 10.77.0.1 is not merged", &[]);
}

#[test]
#[ignore = "needs ip, nft and ethtool"]
fn small_socket_buffer() {
    let site = Site::new(2);
    // The cap is the whole machine's, so the test asks for more than it rather than lower it.
    let flags = ["--set socket_buffer=1GiB", "--set socket_buffer=64KiB"];
    let [capped, small] = site.doctors(flags);
    assert_diagnosis(&capped, true, "asked for; sysctl -w net.core.rmem_max=1073741824", &[]);
    assert_diagnosis(&small, true, "socket_buffer is set to only 64 KiB", &[]);
    let _members = [0, 1].map(|host| site.member(host, &format!("--founders 2 {}", flags[host])));
    site.top_names(0, "sysctl -w net.core.rmem_max", &[]);
    site.top_names(0, "small socket buffer: 64 KiB at h1", &[]);
}

#[test]
#[ignore = "needs ip, nft and ethtool"]
fn slow_reader() {
    let site = Site::new(3);
    let flags = "--founders 3 --set ring_size=64KiB --set slow_timeout=10min";
    let members = [0, 1].map(|host| site.member(host, flags));
    let line = format!(
        "cat {GROUP} --name h2 --stay --interface eth0 --key-file cluster.key --set failure_timeout=3s {flags}"
    );
    let mut command = site.program(2, VCAST);
    command.args(line.split(' ')).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let _unread = Process::spawn(&mut command).unwrap();
    under_load(&[&members[0]], || {
        for host in [0, 2] {
            let report = site.top_names(host, "slow reader: h2 holds the group back", &["slow-reader"]);
            assert_eq!(report["nodes"][0]["groups"][0]["held_back_by"], "h2");
        }
    });
}

#[test]
#[ignore = "needs ip, nft and ethtool"]
fn one_lossy_member() {
    let site = Site::new(3);
    let members = site.group(3, "");
    site.lose_to(1, 10.0).unwrap();
    under_load(&[&members[0], &members[2]], || {
        let report = site.top_names(0, "lossy member: h1 loses", &["loss"]);
        assert!(!has_finding(&report, "h2"), "{report:#}");
        site.top_names(1, "of what every member sends is lost on the way to this node", &["loss"]);
    });
    drop(members);
    let [first, _] = site.doctors(["", ""]);
    assert_diagnosis(&first, true, "ok loss: 0.0%", &["loss"]);
    assert!(findings(&first.0).iter().any(|found| found.starts_with("warn loss") && found.contains("to 10.77.0.2")));
}

#[test]
#[ignore = "needs ip, nft and ethtool"]
fn too_few_founders() {
    let site = Site::new(2);
    let _members = [0, 1].map(|host| site.member(host, "--founders 3"));
    site.top_names(0, "fail founders: waiting for founders: 2 of 3 are here", &["founders"]);
}

#[test]
#[ignore = "needs ip, nft and ethtool"]
fn lost_quorum_and_the_force() {
    let site = Site::new(3);
    let members = site.group(3, "");
    let force = |flags: &[&str]| run(site.program(0, VCAST).args(["force", GROUP]).args(flags), b"");
    assert_refused(&force(&["--yes"]), &["not blocked"]);
    site.isolate(0).unwrap();
    await_report(
        || site.program(0, VCAST),
        |report| {
            let lost =
                has_finding(report, "lost quorum: h1, h2 cannot") || has_finding(report, "lost quorum: h2, h1 cannot");
            lost && blames_only(report, &["quorum"])
        },
    );
    let forced = force(&["--yes"]);
    assert!(forced.status.success(), "{}", said(&forced));
    until("a view of one", || members[0].log().size() == 1);
}
