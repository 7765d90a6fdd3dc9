//! `members` and `evict`, on loopback.

use std::net::SocketAddr;
use std::process::Output;

use serde_json::{Value, json};
use vcast::{Builder, Config, Founders};
use vcast_testnet::Signal;

use crate::support::*;

/// A member is suspected only after half a minute.
const PATIENT: &str = "--founders 3 --set failure_timeout=30s";

fn ask(arguments: &str) -> Output {
    vcast(arguments).args(["--timeout", "60s"]).output().unwrap()
}

/// The first list that passes `test`.
#[track_caller]
fn await_list(arguments: &str, test: impl Fn(&Value) -> bool) -> Value {
    let mut list = Value::Null;
    until("the list", || {
        let output = ask(&format!("members --json {arguments}"));
        assert!(output.status.success(), "{}", said(&output));
        list = json_lines(&output).remove(0);
        test(&list)
    });
    list
}

fn all_run(list: &Value) -> bool {
    list["details"].as_array().unwrap().iter().all(|member| member["state"] == "running")
}

#[test]
fn a_group_is_listed_without_a_view_change_and_an_evicted_member_ends() {
    let group = unique_group();
    let start = |name, priority| {
        Member::local(&group, name, &format!("--founders 3 --set token_priority={priority} {TOLERANT}"))
    };
    let mut members = [start("a", 0), start("b", 0), start("c", 1)];
    await_view(&members);
    let list = await_list(&group, all_run);
    assert_eq!((&list["members"], &list["token_holder"]), (&json!(["a", "b", "c"]), &json!("c")));
    assert_eq!(list["details"][1]["version"], env!("CARGO_PKG_VERSION"));
    until("the token's holder in the table", || {
        let text = said(&ask(&format!("members {group}")));
        text.lines().any(|line| line.starts_with("c ") && line.ends_with("holds the token"))
    });
    exchange(&members, 10, 10);
    assert!(members.iter().all(|member| member.log().views == 1));

    assert_refused(&ask(&format!("evict {group} d")), &["no member is named \"d\"", "a, b, c"]);
    let output = ask(&format!("evict {group} c"));
    assert!(output.status.success(), "{}", said(&output));
    assert_eq!(members[2].wait().code(), Some(1));
    members[2].await_note("was evicted");
    assert_eq!(members[2].log().exclusions, 1);
    await_view(&members[..2]);
    assert_refused(&ask(&format!("evict {group} b")), &["below its floor"]);
    exchange(&members[..2], 10, 10);
    assert_guarantees(&members);
}

#[test]
fn a_stopped_process_is_evicted_and_stays_out_when_it_resumes() {
    let group = unique_group();
    let mut members = ["a", "b", "c"].map(|name| Member::local(&group, name, PATIENT));
    await_view(&members);
    members[0].signal(Signal::SIGSTOP);
    await_list(&group, |list| list["details"][0]["state"] == "silent");
    let output = ask(&format!("evict {group} a"));
    assert!(output.status.success(), "{}", said(&output));
    await_view(&members[1..]);
    members[0].signal(Signal::SIGCONT);
    assert_eq!(members[0].wait().code(), Some(1));
    members[0].await_note("was evicted");
    exchange(&members[1..], 10, 10);
    assert_eq!(members[1].log().views, 2);
    assert_guarantees(&members);
}

#[test]
fn a_hung_application_is_shown_though_it_holds_nobody_back() {
    let group = unique_group();
    let mut config = Config::default();
    config.set("failure_timeout", "3s").unwrap();
    let (node, _unread) = Builder::from(config).name("hung").spawn().unwrap();
    let _hung = node.join(&group, Founders(2)).unwrap();
    let sender = Member::local(&group, "sender", &format!("--founders 2 {TOLERANT}"));
    sender.mark();
    let stuck_ms = |list: &Value, rank: usize| list["details"][rank]["stuck_ms"].as_u64();
    let list = await_list(&group, |list| stuck_ms(list, 0) >= Some(1000) && stuck_ms(list, 1) == Some(0));
    assert_eq!(list["details"][0]["holds_back"], false);
    // The other member may give this list, and its figure is a heartbeat older.
    until("the note", || said(&ask(&format!("members {group}"))).contains("has read nothing for"));
}

#[test]
fn a_member_s_own_settings_find_it_by_unicast_and_another_key_does_not() {
    let (group, directory) = (unique_group(), tempfile::tempdir().unwrap());
    let [key, other_key, config] = ["key", "other", "vcast.toml"].map(|name| directory.path().join(name));
    for path in [&key, &other_key] {
        vcast::Keyring::create(path).unwrap();
    }
    let settings = "key_file = 'key'\nmulticast = false";
    std::fs::write(&config, settings).unwrap();
    let flags = format!("--config {}", config.display());
    let members = [Member::local(&group, "a", &format!("--founders 1 {flags}"))];
    await_view(&members);
    // The member picks its port, since another test could take one that was picked for it.
    members[0].await_note(", by unicast");
    let note = members[0].log().errors.clone();
    let address: SocketAddr = note.split([' ', ',']).find_map(|word| word.parse().ok()).unwrap();
    std::fs::write(&config, format!("{settings}\nport = {}\npeers = ['{address}']", address.port())).unwrap();
    assert_eq!(await_list(&format!("{group} {flags}"), all_run)["members"], json!(["a"]));
    let stranger = format!("evict {group} a {flags} --timeout 300ms --key-file {}", other_key.display());
    assert_refused(&vcast(&stranger).output().unwrap(), &["no member answers", "key"]);
}

#[test]
fn a_journal_s_leader_is_listed_and_evicted() {
    let (group, root) = (unique_group(), tempfile::tempdir().unwrap());
    let flags = |name| format!("--founders 3 {TOLERANT} --journal {}", root.path().join(name).display());
    let mut members = Vec::from(["a", "b", "c"].map(|name| Member::local(&group, name, &flags(name))));
    await_view(&members);
    exchange(&members, 10, 10);
    let list = await_list(&group, |list| all_run(list) && list["leader"].is_string());
    assert!(list["details"].as_array().unwrap().iter().all(|member| member["voter"] == true), "{list:#}");
    assert!(list["details"][0]["unread_bytes"].is_null() && list["details"][0]["stuck_ms"].is_null(), "{list:#}");

    await_list(&group, |list| list["details"].as_array().unwrap().iter().all(|member| member["lag"].is_u64()));

    let leader = list["leader"].as_str().unwrap();
    let output = ask(&format!("evict {group} {leader}"));
    assert!(output.status.success(), "{}", said(&output));
    let mut evicted = members.remove(members.iter().position(|member| member.name == leader).unwrap());
    assert_eq!(evicted.wait().code(), Some(1));
    evicted.await_note("was evicted");
    exchange(&members, 10, 10);
    await_list(&group, |list| list["members"].as_array().unwrap().len() == 2 && list["leader"] != leader);
}

#[test]
fn voters_that_have_restarted_without_a_majority_are_told_from_those_that_are_down() {
    let (group, root) = (unique_group(), tempfile::tempdir().unwrap());
    let flags = |name| format!("--founders 5 {TOLERANT} --journal {}", root.path().join(name).display());
    let start = |name| Member::local(&group, name, &flags(name));
    let mut members = ["a", "b", "c", "d", "e"].map(start);
    await_view(&members);
    await_list(&group, |list| list["details"].as_array().unwrap().iter().filter(|it| it["lag"] == 0).count() == 5);
    // They are stopped first, so that none outlives another for long enough to install a smaller view.
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        for member in &mut members {
            member.signal(signal);
        }
    }
    for member in &mut members {
        member.wait();
    }
    let _restarted = ["a", "b"].map(start);
    await_list(&group, |list| {
        let due = |member: &Value| if member["name"] == "a" || member["name"] == "b" { "blocked" } else { "silent" };
        list["details"].as_array().unwrap().iter().filter(|member| member["state"] == due(member)).count() == 5
    });
}
