use std::io::Write;
use std::time::Instant;

use tempfile::{TempDir, tempdir};
use vcast::{Error, Event, Events, Founders, JournalError, Journaled, Listen, MemberInfo, Order, Refusal, Warning};

use crate::support::{Member, PATIENCE, builder, group_name, until};

fn start(name: &str, group: &str, how: Journaled) -> Member {
    Member::new(builder(name, &[]).spawn(), group, how)
}

fn voters(group: &str, directories: &[TempDir]) -> Vec<Member> {
    let voter = |(name, directory)| start(name, group, Founders(3).journal(directory));
    ["a", "b", "c"].into_iter().zip(directories).map(voter).collect()
}

/// The next `count` messages, with their indices.
fn read(events: &mut Events, count: usize) -> Vec<(u64, String)> {
    let pick = |event: Event<'_>| match event {
        Event::Message(message) => Some((message.index().unwrap(), message.text().into_owned())),
        _ => None,
    };
    (0..count).map(|_| until(events, pick)).collect()
}

fn refusal(events: &mut Events) -> Refusal {
    loop {
        if let Err(Error::Refused { refusal, .. }) = events.recv_timeout(PATIENCE).map(|event| assert!(event.is_some()))
        {
            return refusal;
        }
    }
}

#[test]
fn a_majority_comes_back_with_the_same_history_and_a_listener_starts_anywhere_in_it() {
    let (group, directories) = (group_name(), [(); 3].map(|()| tempdir().unwrap()));
    let mut members = voters(&group, &directories);
    for number in 0..300 {
        members[number % 3].group.send(Order::Total, number.to_string().as_bytes()).unwrap();
    }
    let histories: Vec<_> = members.iter_mut().map(|member| read(&mut member.events, 300)).collect();
    assert!(histories.iter().all(|history| *history == histories[0]));
    for member in members {
        member.node.try_close().unwrap();
    }

    let mut members = voters(&group, &directories[..2]);
    members[0].group.send(Order::Total, b"later").unwrap();
    let history = read(&mut members[1].events, 301);
    assert_eq!((&history[..300], &*history[300].1), (&histories[0][..], "later"));

    let (node, mut events) = builder("listener", &[]).spawn().unwrap();
    let _listener = node.listen(&group, Listen::From(history[123].0)).unwrap();
    assert_eq!(read(&mut events, 178), history[123..]);
}

#[test]
fn an_inline_member_saves_a_snapshot_and_starts_from_it() {
    let (group, directory) = (group_name(), tempdir().unwrap());
    let start = || Member::new(builder("a", &[]).inline(), &group, Founders(1).journal(&directory).with_state());
    let mut member = start();
    for message in [b"in", b"on"] {
        member.group.send(Order::Total, message).unwrap();
    }
    let history = read(&mut member.events, 2);
    let mut snapshot = member.group.save_snapshot(history[0].0).unwrap();
    snapshot.write_all(b"state").unwrap();
    snapshot.finish().unwrap();
    member.node.try_close().unwrap();

    let mut member = start();
    assert_eq!(member.view().state_index(), Some(history[0].0));
    let state = member.until(|event| if let Event::State(piece) = event { Some(piece.bytes().to_vec()) } else { None });
    assert_eq!((&state[..], &read(&mut member.events, 1)[..]), (&b"state"[..], &history[1..]));
}

#[test]
fn a_standby_gains_and_loses_a_vote() {
    let group = group_name();
    let mut founder = start("a", &group, Founders(1).journal_in_memory());
    assert!(founder.view().voters().eq(["a"]));
    let mut standby = start("b", &group, Founders(1).journal_in_memory().standby());
    standby.until(|event| matches!(event, Event::View(view) if view.members().len() == 2).then_some(()));
    standby.group.add_voter("b").unwrap();
    standby.until(|event| matches!(event, Event::View(view) if view.voters().eq(["a", "b"])).then_some(()));
    founder.group.remove_voter("a").unwrap();
    let view = standby.until(|event| match event {
        Event::View(view) if view.voters().eq(["b"]) => Some(view),
        _ => None,
    });
    assert_eq!(view.leader().unwrap().name(), "b");
}

#[test]
fn what_does_not_fit_a_running_journal_is_refused() {
    let (group, directory) = (group_name(), tempdir().unwrap());
    let mut member = start("a", &group, Founders(1).journal(&directory));
    member.view();

    let (node, mut events) = builder("b", &[]).spawn().unwrap();
    let again = node.join(&group, Founders(1).journal(&directory));
    assert!(matches!(again, Err(Error::Journal(JournalError::Locked { .. }))), "{again:?}");
    let plain = node.join(&group, Founders(3)).unwrap();
    assert!(matches!(plain.save_snapshot(1), Err(Error::NoJournal)));
    assert_eq!(refusal(&mut events), Refusal::HasJournal);
    let differs = refusal(&mut start("c", &group, Founders(3).journal_in_memory()).events);
    assert!(differs.to_string().starts_with("the journal is in memory here but on disk"), "{differs}");
    member.node.try_close().unwrap();

    let (node, _events) = builder("a", &[("ring_size", "4 MiB")]).spawn().unwrap();
    let resized = node.join(&group, Founders(1).journal(&directory));
    assert!(matches!(resized, Err(Error::Refused { refusal: Refusal::JournalDiffers(_), .. })), "{resized:?}");
}

#[test]
fn an_absent_voter_is_listed_and_can_be_evicted() {
    let (group, directories) = (group_name(), [(); 3].map(|()| tempdir().unwrap()));
    let mut members = voters(&group, &directories);
    members[2].view();
    members[2].node.try_close().unwrap();
    members[0]
        .until(|event| matches!(event, Event::View(view) if view.members().all(|one| one.name() != "c")).then_some(()));
    assert_eq!(members[0].node.members(&group, PATIENCE).unwrap().absent_voters, ["c"]);
    members[0].node.evict(&group, "c", PATIENCE).unwrap();
    members[1].until(|event| matches!(event, Event::View(view) if view.voters().eq(["a", "b"])).then_some(()));
}

#[test]
fn a_member_that_starts_past_the_end_is_warned_and_then_starts_there() {
    let mut member = start("a", &group_name(), Founders(1).journal_in_memory().from(4));
    let warning = member.until(|event| if let Event::Warning { warning, .. } = event { Some(warning) } else { None });
    assert_eq!((warning, member.view().index()), (Warning::NotReached { index: 4, last: 1 }, Some(1)));
    for message in [b"2", b"3", b"4"] {
        member.group.send(Order::Total, message).unwrap();
    }
    assert_eq!(read(&mut member.events, 1), [(4, "4".into())]);
}

#[test]
fn a_member_is_listed_as_syncing_until_it_has_caught_up_and_has_its_vote() {
    let (group, directories) = (group_name(), [(); 4].map(|()| tempdir().unwrap()));
    let mut members = voters(&group, &directories);
    members[2].view();
    members[2].node.try_close().unwrap();
    for _ in 0..100 {
        members[0].group.send(Order::Total, &[b'x'; 100 << 10]).unwrap();
        read(&mut members[0].events, 1);
    }
    let mut blank = start("c", &group, Founders(3).journal(&directories[3]));
    let listed = || members[0].node.members(&group, PATIENCE).unwrap().members.into_iter().nth(2);
    let start = Instant::now();
    let find = |is_wanted: fn(&MemberInfo) -> bool| loop {
        assert!(start.elapsed() < PATIENCE);
        if let Some(info) = listed().filter(|info| info.version.is_some() && is_wanted(info)) {
            return info;
        }
    };
    let unread = find(|info| info.voter == Some(true));
    assert!(unread.syncing && !unread.has_state, "{unread:?}");
    read(&mut blank.events, 100);
    assert!(find(|info| !info.syncing).has_state);
}
