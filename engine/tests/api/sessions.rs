//! The handles of a client of replicas.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::thread::JoinHandle;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use vcast::{Context, Error, Fate, Founders, Input, Machine, NoReply, Node, Pipeline, Received, Stopper};

use crate::support::{PATIENCE, block_on, builder, group_name, repeat_until};

/// Echoes commands and queries. One of the form `N bytes` is answered with that many, and `push N` pushes that many.
#[derive(Default)]
struct Echo;

fn number_in(bytes: &[u8], prefix: &str, suffix: &str) -> Option<usize> {
    str::from_utf8(bytes).ok()?.strip_prefix(prefix)?.strip_suffix(suffix)?.parse().ok()
}

impl Machine for Echo {
    fn apply(&mut self, cx: &mut Context, input: Input<'_>) {
        match input {
            Input::Command { session, bytes } => {
                if let Some(len) = number_in(bytes, "push ", "") {
                    cx.push(session, &vec![1; len]);
                }
                cx.publish(b"news");
                let mut reply = Vec::new();
                self.query(bytes, &mut reply);
                cx.reply(&reply);
            }
            Input::Subscribed { .. } => cx.reply(b"snapshot"),
            _ => {}
        }
    }

    fn query(&self, question: &[u8], reply: &mut Vec<u8>) {
        *reply = number_in(question, "", " bytes").map_or_else(|| question.to_vec(), |len| vec![0; len]);
    }

    fn save(&self, _: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }

    fn load(_: &mut dyn Read) -> io::Result<Self> {
        Ok(Self)
    }
}

const SMALL: &[(&str, &str)] = &[("ring_size", "64 KiB")];

/// Replicas that run until this is dropped.
pub struct Replicas {
    pub group: String,
    running: Vec<(Node, Stopper, JoinHandle<()>)>,
}

impl Replicas {
    pub fn start(count: usize) -> Self {
        let group = group_name();
        let start = |index| {
            let (node, _) = builder(&format!("r{index}"), SMALL).spawn().unwrap();
            let mut replica = node.replicate(&group, Founders(count).journal_in_memory(), Echo).unwrap();
            (node, replica.stopper(), std::thread::spawn(move || replica.run().unwrap()))
        };
        Self { running: (0..count).map(start).collect(), group }
    }
}

impl Drop for Replicas {
    fn drop(&mut self) {
        self.running.iter().for_each(|(_, stopper, _)| stopper.stop());
        for (_, _, thread) in self.running.drain(..) {
            thread.join().ok();
        }
    }
}

fn node() -> Node {
    builder("client", SMALL).spawn().unwrap().0
}

fn next(pipeline: &mut Pipeline) -> Received<'_> {
    pipeline.recv_timeout(PATIENCE).unwrap().expect("nothing came")
}

#[test]
fn a_pipeline_that_is_full_takes_more_once_it_has_received() {
    const COMMANDS: u64 = 20_000;
    let replicas = Replicas::start(3);
    for is_inline in [false, true] {
        let builder = builder("client", SMALL);
        let (node, _events) = if is_inline { builder.inline() } else { builder.spawn() }.unwrap();
        let mut pipeline = node.pipeline(&replicas.group).unwrap();
        let (mut sent, mut replied, mut asked, mut answered, mut refusals) = (0, 0, 0, 0, 0);
        while replied < COMMANDS || answered < asked {
            while sent < COMMANDS {
                let Ok(mut claim) = pipeline.claim(8).inspect_err(|error| assert!(matches!(error, Error::Full))) else {
                    refusals += 1;
                    break;
                };
                claim.copy_from_slice(&(sent + 1).to_le_bytes());
                sent = claim.commit();
                if sent % 10 == 0 {
                    asked = pipeline.query(&(asked + 1_u64).to_le_bytes()).unwrap_or(asked);
                }
            }
            let (count, number, bytes) = match next(&mut pipeline) {
                Received::Reply { number, bytes } => (&mut replied, number, bytes),
                Received::Answer { number, bytes } => (&mut answered, number, bytes),
                other => panic!("{other:?}"),
            };
            *count += 1;
            assert_eq!((number, bytes), (*count, &count.to_le_bytes()[..]));
        }
        assert!(asked > 0 && (refusals > 0 || !is_inline));
        pipeline.close().unwrap();
        assert!(matches!(pipeline.try_recv(), Err(Error::SessionEnded(NoReply::Closed))));
        node.try_close().unwrap();
    }
}

#[test]
fn threads_and_tasks_share_a_session_and_wait_for_room_in_it() {
    let replicas = Replicas::start(1);
    // A replica's own node can be its client.
    let session = replicas.running[0].0.session(&replicas.group).unwrap();
    session.wait_open(PATIENCE).unwrap();
    std::thread::scope(|scope| {
        for thread in 0..8_u8 {
            let session = session.clone();
            scope.spawn(move || {
                for turn in 0..30 {
                    let command = [thread, turn].repeat(10_000);
                    let call = if turn % 3 == 0 { session.query(&command) } else { session.call(&command) };
                    assert!(if thread % 2 == 0 { call.wait() } else { block_on(call) }.unwrap() == command);
                }
            });
        }
    });
    session.close().unwrap();
    assert!(matches!(
        session.call(b"late").wait(),
        Err(Error::NoReply { fate: Fate::NotDone, cause: NoReply::Closed })
    ));
}

#[test]
fn pushes_and_publications_say_where_they_stand_among_the_replies() {
    let replicas = Replicas::start(1);
    let session = node().session(&replicas.group).unwrap();
    session.call(b"first").wait().unwrap();
    let subscription = block_on(session.subscribe_async()).unwrap();
    assert_eq!((subscription.sequence, &subscription.snapshot[..]), (1, &b"snapshot"[..]));
    session.call(b"push 3").wait().unwrap();
    let pushes = [session.next_push(PATIENCE).unwrap(), block_on(session.next_push_async()).unwrap()];
    let pushes = pushes.map(|push| (push.bytes, push.sequence, push.replies_before));
    assert_eq!(pushes, [(vec![1; 3], None, 2), (b"news".to_vec(), Some(2), 3)]);
    assert!(matches!(session.next_push(Duration::ZERO), Err(Error::TimedOut)));
}

#[test]
fn what_is_too_large_is_refused_and_the_session_goes_on() {
    let replicas = Replicas::start(1);
    let session = node().session(&replicas.group).unwrap();
    let largest = vec![7; session.max_message()];
    assert!(session.call(&largest).wait().unwrap() == largest && session.query(&largest).wait().unwrap() == largest);
    assert!(matches!(session.call(&[largest, vec![7]].concat()).wait(), Err(Error::TooLarge { max: 32_768, .. })));
    let huge = b"16777217 bytes";
    assert!(matches!(session.call(huge).wait(), Err(Error::NoReply { fate: Fate::Done, cause: NoReply::TooLarge })));
    assert!(matches!(session.query(huge).wait(), Err(Error::NoReply { cause: NoReply::TooLarge, .. })));
    assert_eq!(session.call(b"16777216 bytes").wait().unwrap().len(), 16 << 20);

    let (other, _events) = builder("other", &[]).spawn().unwrap();
    let refused = other.session(&replicas.group).unwrap().call(b"").wait();
    assert!(matches!(refused, Err(Error::NoReply { fate: Fate::NotDone, cause: NoReply::RingSize(65_536) })));
}

#[test]
fn a_client_that_reads_does_not_fall_behind_the_replies_to_its_own_commands() {
    const COMMANDS: u64 = 400;
    let replicas = Replicas::start(1);
    let mut pipeline = node().pipeline(&replicas.group).unwrap();
    for _ in 0..COMMANDS {
        pipeline.send(b"200000 bytes").unwrap();
    }
    for expected in 1..=COMMANDS {
        assert!(
            matches!(next(&mut pipeline), Received::Reply { number, bytes } if (number, bytes.len()) == (expected, 200_000))
        );
    }
}

#[test]
fn a_session_that_reads_no_pushes_is_closed_and_told() {
    let (replicas, node) = (Replicas::start(1), node());
    let [session, other] = [(); 2].map(|()| node.session(&replicas.group).unwrap());
    let failure = (0..100).find_map(|_| session.call(b"push 4000000").wait().err());
    assert!(matches!(failure, Some(Error::NoReply { cause: NoReply::FellBehind, .. })), "{failure:?}");
    assert!(matches!(session.close(), Err(Error::SessionEnded(NoReply::FellBehind))));
    assert_eq!(other.call(b"still here").wait().unwrap(), b"still here");
}

#[test]
fn a_command_that_found_no_replicas_is_not_done_and_a_close_says_so_once() {
    let impatient = || builder("client", &[("failure_timeout", "50 ms")]).spawn().unwrap().0;
    let node = impatient();
    let mut pipeline = node.pipeline(&group_name()).unwrap();
    pipeline.send(b"anybody?").unwrap();
    assert!(matches!(pipeline.wait_open(Duration::from_millis(1)), Err(Error::TimedOut)));
    assert!(matches!(pipeline.close(), Err(Error::SessionEnded(NoReply::Unreachable))));
    assert_eq!(next(&mut pipeline), Received::NoReply { number: 1, fate: Fate::NotDone, cause: NoReply::Unreachable });
    node.try_close().unwrap();

    let node = impatient();
    node.pipeline(&group_name()).unwrap().send(b"anybody?").unwrap();
    assert!(matches!(node.try_close(), Err(Error::Undelivered { .. })));
}

#[test]
fn a_descriptor_or_one_wait_tells_which_pipeline_has_something() {
    let (replicas, node) = (Replicas::start(1), node());
    let mut pipelines = [(); 3].map(|()| node.pipeline(&replicas.group).unwrap());
    let sessions = pipelines.each_mut().map(|pipeline| pipeline.wait_open(PATIENCE).unwrap());
    assert!(sessions[0] != sessions[1] && !Pipeline::wait_any(&mut pipelines, Duration::from_millis(1)));
    pipelines[2].send(b"last").unwrap();
    assert!(Pipeline::wait_any(&mut pipelines, PATIENCE));
    assert_eq!(pipelines[2].try_recv().unwrap(), Some(Received::Reply { number: 1, bytes: b"last" }));

    let (pipeline, patience) = (&mut pipelines[0], PollTimeout::try_from(PATIENCE).unwrap());
    let fd = pipeline.fd().unwrap();
    let is_readable = |timeout: PollTimeout| poll(&mut [PollFd::new(fd.as_fd(), PollFlags::POLLIN)], timeout) == Ok(1);
    for number in 1..=3 {
        // The engine's wake for what was received last may come late.
        repeat_until(|| {
            assert_eq!(pipeline.try_recv().unwrap(), None);
            !is_readable(PollTimeout::ZERO)
        });
        pipeline.send(b"ping").unwrap();
        assert!(is_readable(patience));
        assert_eq!(block_on(pipeline.recv_async()).unwrap(), Received::Reply { number, bytes: b"ping" });
    }
}

#[test]
fn a_wait_that_ends_without_a_reply_says_whether_the_command_was_sent() {
    let (node, _events) = builder("client", &[SMALL[0], ("failure_timeout", "50 ms")]).spawn().unwrap();
    let session = node.session(&group_name()).unwrap();
    let largest = vec![7; session.max_message()];
    assert!(matches!(session.call(&largest).wait_timeout(Duration::ZERO), Err(Error::TimedOut)));
    assert!(matches!(session.call(&largest).wait_timeout(Duration::ZERO), Err(Error::Full)));
}

#[test]
fn a_wait_after_the_reply_fails() {
    let replicas = Replicas::start(1);
    let session = node().session(&replicas.group).unwrap();
    let mut call = session.call(b"once");
    assert_eq!(call.wait_timeout(PATIENCE).unwrap(), b"once");
    assert!(matches!(call.wait_timeout(PATIENCE), Err(Error::CallEnded)));
}

#[test]
fn a_session_timeout_that_no_client_could_meet_is_refused() {
    let how = Founders(1).journal_in_memory().session_timeout(Duration::ZERO);
    assert!(matches!(node().replicate(&group_name(), how, Echo), Err(Error::Config(_))));
}
