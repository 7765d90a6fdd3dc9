//! The runner on records that the tests write. The simulator tests it with a journal and clients.

use std::io::{self, Read, Write};
use std::time::{Duration, SystemTime};

use vcast_journal::record::{HEADER_LEN, Header, Kind, Record};
use vcast_wire::frame::{PREFIX_LEN, Prefix};
use vcast_wire::session::{MAX_OUTPUT, OutputKind, REQUEST, SUBSCRIBE, split_output};
use zerocopy::{FromZeros, IntoBytes};

use super::*;
use crate::protocol::app::RunnerPort;

/// A machine that is one function.
struct Scripted<F>(F);

impl<F: FnMut(&mut Context, Input<'_>)> Machine for Scripted<F> {
    fn apply(&mut self, cx: &mut Context, input: Input<'_>) {
        (self.0)(cx, input);
    }

    fn save(&self, _: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }

    fn load(_: &mut dyn Read) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn restore(&mut self, _: &mut dyn Read) -> io::Result<()> {
        Ok(())
    }
}

fn runner(limits: Limits) -> Runner {
    Runner::new(RunnerPort::new().0, limits, 0, u64::MAX)
}

struct Bench<F> {
    runner: Runner,
    machine: Scripted<F>,
    time: u64,
}

impl<F: FnMut(&mut Context, Input<'_>)> Bench<F> {
    /// A runner with the sessions 1 and 2.
    fn new(limits: Limits, script: F) -> Self {
        let mut bench = Self { runner: runner(limits), machine: Scripted(script), time: 0 };
        for _ in 0..2 {
            bench.append(Kind::Open, 0, 1, &[]).unwrap();
        }
        bench
    }

    fn append(&mut self, kind: Kind, sender: u64, count: u32, body: &[u8]) -> Result<(), Halt> {
        let header = Header {
            len: ((HEADER_LEN + body.len()) as u32).into(),
            kind: kind as u8,
            count: count.into(),
            index: (self.runner.applied() + 1).into(),
            time: self.time.into(),
            sender: sender.into(),
            ..Header::new_zeroed()
        };
        let bytes = [header.as_bytes(), body].concat();
        self.runner.apply(&mut self.machine, &Record::first(&bytes).unwrap())
    }

    /// Sends one record of commands, in which an empty one stands for a subscription.
    fn send(&mut self, session: u64, commands: &[&str]) -> Result<(), Halt> {
        let mut body = Vec::new();
        for command in commands {
            let mut frame = vec![0; PREFIX_LEN + command.len()];
            let kind = if command.is_empty() { SUBSCRIBE } else { REQUEST };
            Prefix::new(kind, command.len()).write(&mut frame).copy_from_slice(command.as_bytes());
            body.extend(frame);
        }
        self.append(Kind::Commands, session, commands.len() as u32, &body)
    }

    fn tick(&mut self, time: u64) {
        self.time = time;
        self.append(Kind::Service, 0, 1, &[]).unwrap();
    }

    fn reload(&mut self) {
        let mut snapshot = Vec::new();
        self.runner.save(&self.machine, &mut snapshot).unwrap();
        self.runner = runner(Limits::default());
        self.runner.load(&mut self.machine, &mut &snapshot[..]).unwrap();
    }

    fn output(&mut self, session: u64) -> Vec<String> {
        let cx = self.runner.context();
        let (_, bytes) = cx.sessions[cx.find(session).unwrap()].output.save();
        let (mut rest, mut frames) = (&bytes[..], Vec::new());
        while let Some((kind, body, after)) = split_output(rest) {
            frames.push(match (kind, body.split_first_chunk()) {
                (OutputKind::Subscribed | OutputKind::Published, Some((number, body))) => {
                    format!("{kind:?} {} {}", u64::from_le_bytes(*number), body.escape_ascii())
                }
                _ => format!("{kind:?} {}", body.escape_ascii()),
            });
            rest = after;
        }
        frames
    }
}

fn at(micros: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_micros(micros)
}

#[test]
fn each_command_has_one_reply_in_order_with_the_pushes() {
    let mut bench = Bench::new(Limits::default(), |cx: &mut Context, input: Input<'_>| match input {
        Input::Command { session, bytes: b"twice" } => {
            cx.reply(b"first");
            cx.push(session, cx.index().to_string().as_bytes());
            cx.reply(b"second");
        }
        Input::Command { .. } => cx.push(SessionId(2), b"other"),
        _ => {}
    });
    bench.send(1, &["silent", "twice"]).unwrap();
    assert_eq!(bench.output(1), ["Reply ", "Reply first", "Push 4"]);
    assert_eq!(bench.output(2), ["Push other"]);
    assert_eq!(bench.runner.take_misuse(), Some(Misuse::NeedlessReply(4)));
}

#[test]
fn a_million_timers_fire_once_each_and_in_order_across_a_snapshot() {
    const TIMERS: u64 = 1_000_000;
    let mut fired = Vec::new();
    let mut bench = Bench::new(Limits::default(), |cx: &mut Context, input: Input<'_>| match input {
        Input::Command { .. } => (0..TIMERS).for_each(|id| cx.schedule(id, at(1 + id / 10)).unwrap()),
        Input::Timer { id } => fired.push(id),
        _ => {}
    });
    bench.send(1, &["set"]).unwrap();
    bench.tick(TIMERS / 11);
    bench.reload();
    bench.tick(TIMERS);
    bench.tick(2 * TIMERS);
    assert!(fired.into_iter().eq(0..TIMERS));
}

#[test]
fn a_timer_can_be_moved_or_cancelled_and_one_too_many_is_refused() {
    let mut fired = Vec::new();
    let mut bench =
        Bench::new(Limits { timers: 2, ..Limits::default() }, |cx: &mut Context, input: Input<'_>| match input {
            Input::Command { .. } => {
                assert_eq!([1, 2, 3].map(|id| cx.schedule(id, at(10)).is_ok()), [true, true, false]);
                assert_eq!((cx.schedule(1, at(20)), cx.cancel(2), cx.cancel(3)), (Ok(()), true, false));
            }
            Input::Timer { id } => {
                fired.push((id, cx.now()));
                cx.schedule(id, at(0)).unwrap();
            }
            _ => {}
        });
    bench.send(1, &["set"]).unwrap();
    [19, 20, 20, 21].into_iter().for_each(|time| bench.tick(time));
    assert_eq!(fired, [(1, at(20)), (1, at(21))]);
}

#[test]
fn a_session_that_falls_behind_or_is_closed_has_no_further_command_applied() {
    let mut inputs = Vec::new();
    let mut bench =
        Bench::new(Limits { backlog: 100, ..Limits::default() }, |cx: &mut Context, input: Input<'_>| match input {
            Input::Command { session, bytes } => {
                inputs.push(bytes.escape_ascii().to_string());
                match bytes {
                    b"flood" => cx.push(SessionId(1), &[0; 60]),
                    _ => cx.close(session),
                }
            }
            Input::Closed { session } => inputs.push(format!("closed {session}")),
            _ => {}
        });
    bench.send(2, &["flood", "flood", "flood", "quit", "never"]).unwrap();
    bench.send(1, &["never"]).unwrap();
    bench.append(Kind::Close, 1, 1, &[]).unwrap();
    assert_eq!(inputs, ["flood", "flood", "closed 1", "flood", "quit", "closed 2"]);
}

#[test]
fn when_all_sessions_together_are_too_far_behind_the_furthest_is_closed() {
    let mut closed = Vec::new();
    let limits = Limits { total_backlog: 100, ..Limits::default() };
    let mut bench = Bench::new(limits, |cx: &mut Context, input: Input<'_>| match input {
        Input::Command { bytes: b"flood", .. } => cx.push(SessionId(1), &[0; 60]),
        Input::Command { .. } => cx.reply(&[0; 20]),
        Input::Closed { session } => closed.push((session, cx.index())),
        _ => {}
    });
    bench.send(2, &["flood", "ask", "ask", "ask", "ask"]).unwrap();
    assert_eq!(closed, [(SessionId(1), 5)]);
}

#[test]
fn a_subscriber_gets_a_snapshot_and_then_every_later_publication() {
    let mut bench = Bench::new(Limits::default(), |cx: &mut Context, input: Input<'_>| match input {
        Input::Command { bytes, .. } => _ = cx.publish(bytes),
        Input::Subscribed { .. } => cx.reply(b"state"),
        _ => {}
    });
    bench.send(1, &["a", "", "b"]).unwrap();
    bench.reload();
    bench.send(2, &["c"]).unwrap();
    assert_eq!(bench.output(1), ["Reply ", "Subscribed 1 state", "Reply ", "Published 2 b", "Published 3 c"]);
    assert_eq!(bench.output(2), ["Reply "]);
}

#[test]
fn a_push_that_is_too_large_closes_its_session() {
    let mut closed = Vec::new();
    let mut bench = Bench::new(Limits::default(), |cx: &mut Context, input: Input<'_>| match input {
        Input::Command { .. } => cx.push(SessionId(2), &vec![0; MAX_OUTPUT + 1]),
        Input::Closed { session } => closed.push(session),
        _ => {}
    });
    bench.send(1, &["push"]).unwrap();
    assert_eq!(bench.runner.take_misuse(), Some(Misuse::TooLarge(3)));
    assert_eq!(closed, [SessionId(2)]);
}

#[test]
fn a_panic_names_its_entry() {
    let mut bench = Bench::new(Limits::default(), |_: &mut Context, input: Input<'_>| {
        assert!(!matches!(input, Input::Command { bytes: b"poison", .. }), "no antidote");
    });
    let halt = bench.send(1, &["fine", "poison", "fine"]).unwrap_err();
    assert!(halt.to_string().starts_with("the machine panicked at entry 4 (no antidote)"), "{halt}");
}

#[test]
fn the_digest_follows_the_output_and_not_the_flushes() {
    let digest = |last: &str, reloads: bool| {
        let mut bench = Bench::new(Limits::default(), |cx: &mut Context, input: Input<'_>| {
            if let Input::Command { bytes, .. } = input {
                cx.reply(bytes);
            }
        });
        bench.send(1, &["a"]).unwrap();
        if reloads {
            bench.reload();
        }
        bench.send(1, &[last]).unwrap();
        bench.runner.digest()
    };
    assert_eq!(digest("b", false), digest("b", true));
    assert_ne!(digest("b", false), digest("c", false));
}

/// Replicas of different releases compare digests, and load each other's snapshots.
#[test]
fn the_digest_and_the_snapshot_keep_their_format() {
    let mut bench = Bench::new(Limits::default(), |cx: &mut Context, input: Input<'_>| {
        if let Input::Command { bytes, .. } = input {
            cx.reply(bytes);
            cx.publish(bytes);
            cx.schedule(7, at(9)).unwrap();
            cx.close(SessionId(2));
        }
    });
    bench.send(1, &["a"]).unwrap();
    let mut snapshot = Vec::new();
    bench.runner.save(&bench.machine, &mut snapshot).unwrap();
    let text: String = snapshot.iter().map(|byte| format!("{byte:02x}")).collect();
    let expected = "7265706c6963610130000000000000000300000000000000000000000001c0843d000001acc0c2f60db3cf9dbec8acfac0\
                    62010101b2e3bde4010000050109071000000061";
    assert_eq!((bench.runner.digest(), &*text), (10_837_146_820_279_690_238, expected));
}

#[test]
fn a_snapshot_that_ends_early_changes_nothing() {
    let mut bench = Bench::new(Limits::default(), |_: &mut Context, _: Input<'_>| {});
    let mut snapshot = Vec::new();
    bench.send(1, &["a"]).unwrap();
    bench.runner.save(&bench.machine, &mut snapshot).unwrap();
    bench.send(1, &["b"]).unwrap();
    for len in 0..snapshot.len() {
        assert!(matches!(bench.runner.load(&mut bench.machine, &mut &snapshot[..len]), Err(Halt::Load(_))));
    }
    assert_eq!((bench.runner.applied(), bench.output(1).len()), (4, 2));
}
