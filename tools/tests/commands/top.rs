//! The counters file, `top` and `force`, on loopback.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use nix::poll::{PollFd, PollFlags, poll};
use nix::pty::{Winsize, openpty};
use serde_json::Value;
use tempfile::TempDir;
use vcast_testnet::{Process, Signal};

use crate::support::*;

/// It would end a label, a shell's word and a line, and turn the text round.
const HOSTILE: &str = "a\"\\'$(touch\u{a0}x)\u{202e}\u{2028}";

/// Nodes that only this test sees.
struct Host {
    directory: TempDir,
    group: String,
}

impl Host {
    fn new() -> Self {
        Self { directory: TempDir::new().unwrap(), group: unique_group() }
    }

    fn vcast(&self, arguments: &str) -> Command {
        let mut command = vcast(arguments);
        command.current_dir(&self.directory).env(COUNTERS, "counters");
        command
    }

    fn member(&self, name: &str, founders: usize) -> Member {
        Member::start(self.vcast(""), &self.group, name, &format!("--founders {founders} {TOLERANT}"))
    }

    #[track_caller]
    fn report(&self, test: impl Fn(&Value) -> bool) -> Value {
        await_report(|| self.vcast(""), test)
    }

    /// A member of a journaled group, with a directory named after it.
    fn voter(&self, name: &str) -> Member {
        Member::start(self.vcast(""), &self.group, name, &format!("--founders 3 --journal {name} {TOLERANT}"))
    }

    fn files(&self) -> Vec<fs::DirEntry> {
        fs::read_dir(self.directory.path().join("counters")).unwrap().map(Result::unwrap).collect()
    }

    /// Starts a command, and returns its first diagnostic.
    fn start(&self, arguments: &[&str]) -> (Process, String) {
        let mut process = Process::spawn(self.vcast("").args(arguments).stderr(Stdio::piped())).unwrap();
        let line = BufReader::new(process.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
        (process, line)
    }

    /// Starts a command on a terminal, and returns the other end of that.
    fn on_terminal(&self, arguments: &str, ws_col: u16, ws_row: u16) -> (Process, File) {
        let pty = openpty(&Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        // A session of its own, or it would take the size of the terminal that the test runs on.
        let mut command = Command::new("setsid");
        command.arg(VCAST).args(arguments.split(' ')).current_dir(&self.directory).env(COUNTERS, "counters");
        let end = || pty.slave.try_clone().unwrap();
        (Process::spawn(command.stdin(end()).stdout(end()).stderr(end())).unwrap(), pty.master.into())
    }
}

fn read_until(terminal: &mut File, phrase: &str) -> String {
    let (mut seen, mut buffer) = (Vec::new(), [0; 4096]);
    while !String::from_utf8_lossy(&seen).contains(phrase) {
        let ready = poll(&mut [PollFd::new(terminal.as_fd(), PollFlags::POLLIN)], 60_000u16);
        assert_eq!(ready, Ok(1), "no {phrase:?} in {}", seen.escape_ascii());
        let len = terminal.read(&mut buffer).unwrap_or_else(|_| panic!("no {phrase:?} in {}", seen.escape_ascii()));
        seen.extend(&buffer[..len]);
    }
    String::from_utf8_lossy(&seen).into_owned()
}

fn scrape(address: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    std::io::read_to_string(stream).unwrap()
}

#[test]
fn files_are_private_and_go_with_their_nodes() {
    let host = Host::new();
    let mut members = [host.member("a", 2), host.member("b", 2)];
    await_view(&members);
    exchange(&members, 100, 10);
    let has_sent = |node: &Value| node["groups"][0]["counters"]["messages_sent"] == 101;
    let report = host.report(|report| has_sent(&report["nodes"][0]) && has_sent(&report["nodes"][1]));
    assert_eq!(report["nodes"][0]["groups"][0]["view"]["members"], members[0].log().view.as_ref().unwrap()["members"]);
    assert_eq!(report["nodes"][0]["counters"]["socket_drops"], 0, "its own multicast is no drop");
    let modes: Vec<_> = host.files().iter().map(|file| file.metadata().unwrap().permissions().mode() & 0o777).collect();
    assert_eq!(modes, [0o600; 2]);

    members[0].end_input();
    members[0].wait();
    members[1].signal(Signal::SIGKILL);
    members[1].wait();
    assert_eq!(host.files().len(), 1);
    let output = host.vcast("top --interval 100ms").output().unwrap();
    assert!(output.status.success() && said(&output).contains("no node"), "{}", said(&output));
    assert!(host.files().is_empty());
}

#[test]
fn a_node_runs_without_a_directory_that_others_can_change() {
    let host = Host::new();
    let shared = host.directory.path().join("counters");
    fs::create_dir(&shared).unwrap();
    fs::set_permissions(&shared, Permissions::from_mode(0o777)).unwrap();
    let members = [host.member("a", 1)];
    members[0].await_note("`vcast top` will not see this node");
    exchange(&members, 1, 1);
    assert!(host.files().is_empty());
    assert_refused(&host.vcast("top").output().unwrap(), &["only this user", COUNTERS]);
}

#[test]
fn a_stopped_engine_is_named_and_its_stall_and_drops_are_counted() {
    let host = Host::new();
    let mut member = Member::start(host.vcast(""), &host.group, "a", "--founders 1 --set socket_buffer=32KiB");
    let report = host.report(|report| report["nodes"][0]["groups"][0]["state"] == "running");
    member.signal(Signal::SIGSTOP);
    host.report(|report| has_finding(report, "fail hung"));
    let (socket, address) = (UdpSocket::bind("127.0.0.1:0").unwrap(), report["nodes"][0]["address"].as_str().unwrap());
    (0..500).for_each(|_| assert!(socket.send_to(&[0; 1000], address).is_ok()));
    member.signal(Signal::SIGCONT);
    host.report(|report| {
        let total = |name: &str| report["nodes"][0]["counters"][name].as_u64().unwrap();
        total("stalled_microseconds") > 1_000_000
            && total("socket_drops") > 300
            && total("socket_drops") + total("malformed") >= 500
    });
}

#[test]
fn names_stay_text_on_the_screen_in_text_in_json_and_in_metrics() {
    let host = Host::new();
    let members = [host.member(HOSTILE, 1)];
    await_view(&members);
    let is_inert = |text: &str| !text.contains(['\u{202e}', '\u{2028}']);
    for flags in ["", "--json"] {
        let text = said(&host.vcast(&format!("top --once --interval 100ms {flags}")).output().unwrap());
        assert!(text.contains("202e") && is_inert(&text), "{text}");
    }
    assert_eq!(host.report(|_| true)["nodes"][0]["name"], HOSTILE);

    for (columns, rows) in [(160, 40), (80, 24), (12, 3)] {
        let (mut top, mut terminal) = host.on_terminal("top", columns, rows);
        let screen = read_until(&mut terminal, if columns == 160 { "202e" } else { "\x1b[?25l" });
        assert!(is_inert(&screen));
        terminal.write_all(b"jj\x1b[6~kq").unwrap();
        read_until(&mut terminal, "\x1b[?1049l");
        assert!(top.wait().unwrap().success());
    }

    let (_top, line) = host.start(&["top", "--interval", "100ms", "--prometheus", "0"]);
    let address = line.split('/').nth(2).unwrap();
    assert!(address.starts_with("127.0.0.1:"), "{line}");
    let mut page = String::new();
    until("metrics", || {
        page = scrape(address);
        page.contains("vcast_group_views_total")
    });
    let label = concat!(r#"vcast_group_members{node="a\"\\'$(touch"#, "\u{a0}", r#"x)\\u{202e}\\u{2028}",address="#);
    assert!(page.contains(label) && is_inert(&page) && page.ends_with("# EOF\n"), "{page}");
}

#[test]
fn every_metric_of_the_alerts_and_the_dashboard_is_served() {
    let host = Host::new();
    let members = [host.member("a", 2), host.member("b", 2)];
    await_view(&members);
    let _journaled = Member::start(host.vcast(""), &unique_group(), "d", "--founders 1 --journal d");
    // A process that waits for founders has a finding.
    let _waiting = Member::start(host.vcast(""), &unique_group(), "c", "--founders 2");
    let (_top, line) = host.start(&["top", "--interval", "100ms", "--prometheus", "0"]);
    let files = [include_str!("../../deploy/alerts.yaml"), include_str!("../../deploy/dashboard.json")];
    let mut missing = words_with_prefix("vcast_", &files);
    assert!(missing.contains("vcast_group_blocked"));
    within(std::time::Duration::from_secs(60), || {
        let page = scrape(line.split('/').nth(2).unwrap());
        missing.retain(|metric| !page.contains(&format!("\n{metric}{{")));
        missing.is_empty()
    });
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn a_command_runs_once_for_each_new_view() {
    let host = Host::new();
    let _first = host.member("first", 1);
    host.report(|report| report["nodes"][0]["groups"][0]["state"] == "running");
    let script = r#"printf '%s +%s -%s\n' "$VCAST_VIEW" "$VCAST_JOINED" "$VCAST_LEFT" >> views"#;
    let _top = host.start(&["top", "--on-view", script]);
    let mut second = host.member(HOSTILE, 2);
    second.end_input();
    second.wait();
    let views = || fs::read_to_string(host.directory.path().join("views")).unwrap_or_default();
    until("both views", || views().contains("3 "));
    assert_eq!(views(), format!("2 +{HOSTILE} -\n3 + -{HOSTILE}\n"));
}

#[test]
fn a_command_runs_once_when_the_quorum_is_lost() {
    let host = Host::new();
    let mut members = ["a", "b", "c"].map(|name| host.member(name, 3));
    await_view(&members);
    host.report(|report| (0..3).all(|node| report["nodes"][node]["groups"][0]["state"] == "running"));
    let script = r#"echo "$VCAST_EVENT $VCAST_VIEW +$VCAST_JOINED" $VCAST_UNREACHABLE >> events"#;
    let _top = host.start(&["top", "--on-view", script]);
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        for member in &mut members[1..] {
            member.signal(signal);
        }
    }
    let events = || fs::read_to_string(host.directory.path().join("events")).unwrap_or_default();
    until("the lost quorum", || events().ends_with('\n'));
    assert!(run(&mut host.vcast(&format!("force {} --yes", host.group)), b"").status.success());
    until("the next view", || events().contains("view 2 +\n"));
    assert_eq!(events(), "blocked 1 + b c\nview 2 +\n");
}

#[test]
fn a_member_that_only_receives_names_a_stuck_reader_and_then_a_slow_one() {
    let host = Host::new();
    let mut config = vcast::Config::default();
    (config.ring_size, config.slow_timeout) = (64 << 10, std::time::Duration::from_secs(3600));
    config.set("failure_timeout", "3s").unwrap();
    let (node, _unread) = vcast::Builder::from(config).name("a-hung").spawn().unwrap();
    let _hung = node.join(&host.group, vcast::Founders(3)).unwrap();
    let flags = &format!("--founders 3 --set ring_size=64KiB --set slow_timeout=1h {TOLERANT}");
    let _receiver = Member::start(host.vcast(""), &host.group, "receiver", flags);
    let sender = Member::local(&host.group, "sender", flags);
    sender.mark();
    host.report(|report| has_finding(report, "stuck reader: a-hung has read nothing"));

    sender.feed(format!("{:999}\n", "").repeat(100));
    let report = host.report(|report| has_finding(report, "slow reader: a-hung holds the group back"));
    let group = &report["nodes"][0]["groups"][0];
    assert_eq!((&report["nodes"][0]["name"], &group["held_back_by"]), (&"receiver".into(), &"a-hung".into()));
    assert!(group["members"][0]["unread_bytes"].as_u64() > Some(50_000), "{group:#}");
    // Once the others have been killed, nobody would confirm the leave.
    node.close();
}

#[test]
fn a_joiner_is_syncing_until_it_has_the_state() {
    let group = unique_group();
    let start = |name| {
        let mut config = vcast::Config::default();
        config.slow_timeout = std::time::Duration::from_secs(3600);
        let (node, events) = vcast::Builder::from(config).name(name).spawn().unwrap();
        (node.join(&group, vcast::Founders(1).with_state()).unwrap(), events)
    };
    let (_donor, mut events) = start("donor");
    while !matches!(events.recv().unwrap(), vcast::Event::View(_)) {}
    let _joiner = start("joiner");
    // The states of the nodes that know the joiner to be syncing.
    let states = |report: &Value| {
        let groups = report["nodes"].as_array().unwrap().iter().map(|node| &node["groups"][0]);
        let ours = groups.filter(|status| status["name"] == group && status["members"][1]["syncing"] == true);
        ours.map(|status| status["state"].as_str().unwrap().to_owned()).collect::<BTreeSet<_>>()
    };
    await_report(|| vcast(""), |report| states(report) == ["running", "syncing"].map(String::from).into());
}

#[test]
fn force_needs_a_lost_quorum_and_a_confirmation() {
    let host = Host::new();
    let force = format!("force {}", host.group);
    assert_refused(&run(&mut host.vcast(&force), b""), &["no such member"]);
    let mut members = ["a", "b", "c"].map(|name| host.member(name, 3));
    await_view(&members);
    assert_refused(&run(&mut host.vcast(&force), b""), &["not blocked"]);
    // Stopped first, so that neither outlives the other long enough for a view of two.
    members[1..].iter_mut().for_each(|member| member.signal(Signal::SIGSTOP));
    members[1..].iter_mut().for_each(|member| member.signal(Signal::SIGKILL));
    host.report(|report| report["nodes"][0]["groups"][0]["state"] == "blocked");
    assert_refused(&run(&mut host.vcast(&force), host.group.as_bytes()), &["a will go on", "--yes"]);

    for (answer, outcome) in [("y", "nothing was done"), (&*host.group, "goes on in lineage")] {
        assert_eq!(members[0].log().views, 1);
        let (mut process, mut terminal) = host.on_terminal(&force, 80, 24);
        read_until(&mut terminal, "type the group's name");
        writeln!(terminal, "{answer}").unwrap();
        read_until(&mut terminal, outcome);
        assert_eq!(process.wait().unwrap().success(), answer != "y");
    }
    exchange(&members[..1], 1, 1);
}

#[test]
fn a_journal_shows_its_voters_and_can_be_forced_after_a_restart() {
    let host = Host::new();
    let mut members = ["a", "b", "c"].map(|name| host.voter(name));
    await_view(&members);
    exchange(&members, 9, 10);
    // Views are entries too.
    let last_index = |report: &Value| report["nodes"][0]["groups"][0]["journal"]["last_index"].as_u64();
    host.report(|report| last_index(report) > Some(30));
    until("the journal's rows", || {
        let text = said(&host.vcast("top --once --interval 100ms").output().unwrap());
        ["entries 1 to ", "on disk", "leader", "voter"].iter().all(|phrase| text.contains(phrase))
    });
    let (mut top, mut terminal) = host.on_terminal("top", 160, 40);
    read_until(&mut terminal, "epoch");
    terminal.write_all(b"q").unwrap();
    read_until(&mut terminal, "\x1b[?1049l");
    assert!(top.wait().unwrap().success());

    members[2].signal(Signal::SIGKILL);
    host.report(|report| has_finding(report, "the voter c is away"));
    for member in &mut members[..2] {
        member.signal(Signal::SIGKILL);
        member.wait();
    }
    let survivor = [host.voter("a")];
    let leaderless = host.report(|report| has_finding(report, "fail quorum: no leader"));
    let entry = format!("entry {}", last_index(&leaderless).unwrap());
    let force = format!("force {}", host.group);
    assert_refused(&run(&mut host.vcast(&force), b""), &["only voter", &entry, "are lost", "--yes"]);
    let output = run(&mut host.vcast(&format!("{force} --yes")), b"");
    assert!(output.status.success() && said(&output).contains(&format!("goes on from {entry}")), "{}", said(&output));
    exchange(&survivor, 1, 1);
}

#[test]
fn a_truncated_counters_file_stops_no_node_and_comes_back() {
    let host = Host::new();
    let mut members = [host.member("a", 1)];
    exchange(&members, 1, 1);
    for entry in fs::read_dir(host.directory.path().join("counters")).unwrap() {
        File::create(entry.unwrap().path()).unwrap();
    }
    exchange(&members, 1, 1);
    until("top to show the node", || said(&host.vcast("top --once").output().unwrap()).contains(&host.group));
    finish_undisturbed(&mut members);
}
