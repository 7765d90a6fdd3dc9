//! Asks the kernel about peers on a thread of its own, and remembers the answers.
//!
//! A question about routes or neighbours takes the RTNL mutex, which all namespaces share. Reconfiguring any
//! device can hold that for longer than a failure time-out, so the thread that sends must never wait for it.
#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use super::spawn_thread;

/// The most peers that are remembered, and the most questions and answers that wait.
const MAX_PEERS: usize = 1024;
/// How soon to ask again about a neighbour that is in order. The kernel takes longer to give one up.
const SETTLED: Duration = Duration::from_secs(1);
const UNSETTLED: Duration = Duration::from_millis(20);

/// What the kernel says of the way to a peer.
pub(super) trait Answer: Copy + Send + 'static {
    /// Whether it is unlikely to change soon.
    fn is_settled(&self) -> bool;
}

struct Entry<A> {
    answer: Option<A>,
    /// When to ask again, or `None` while a question is open.
    due: Option<Duration>,
}

/// The latest answer about each peer. The thread ends when this is dropped.
pub(super) struct Lookups<A> {
    questions: SyncSender<(IpAddr, Duration)>,
    /// Each answer comes with its peer and the time of its question.
    answers: Receiver<(IpAddr, Duration, A)>,
    entries: HashMap<IpAddr, Entry<A>>,
}

impl<A: Answer> Lookups<A> {
    pub(super) fn start(look_up: impl Fn(IpAddr) -> A + Send + 'static) -> io::Result<Self> {
        let (questions, asked) = sync_channel(MAX_PEERS);
        let (tell, answers) = sync_channel(MAX_PEERS);
        spawn_thread("vcast-arp", move || {
            for (peer, time) in asked {
                if tell.send((peer, time, look_up(peer))).is_err() {
                    return;
                }
            }
        })?;
        Ok(Self { questions, answers, entries: HashMap::new() })
    }

    /// Remembers the answer that held for `peer` at `time`.
    pub(super) fn insert(&mut self, peer: IpAddr, time: Duration, answer: A) {
        let due = time + if answer.is_settled() { SETTLED } else { UNSETTLED };
        *self.entry(peer) = Entry { answer: Some(answer), due: Some(due) };
    }

    /// Returns the latest answer about `peer`, however old, and asks for a new one if that is due.
    /// `on_news` is shown each answer that has come in meanwhile, about any peer.
    pub(super) fn get(&mut self, peer: IpAddr, now: Duration, mut on_news: impl FnMut(IpAddr, A)) -> Option<A> {
        if let Some(&Entry { answer, due: Some(due) }) = self.entries.get(&peer)
            && now < due
        {
            return answer;
        }
        while let Ok((about, time, answer)) = self.answers.try_recv() {
            on_news(about, answer);
            self.insert(about, time, answer);
        }
        let is_due = self.entry(peer).due.is_some_and(|due| due <= now);
        if is_due && self.questions.try_send((peer, now)).is_ok() {
            self.entry(peer).due = None;
        }
        self.entry(peer).answer
    }

    fn entry(&mut self, peer: IpAddr) -> &mut Entry<A> {
        if self.entries.len() >= MAX_PEERS && !self.entries.contains_key(&peer) {
            self.entries.clear();
        }
        self.entries.entry(peer).or_insert(Entry { answer: None, due: Some(Duration::ZERO) })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    impl Answer for u8 {
        fn is_settled(&self) -> bool {
            true
        }
    }

    #[test]
    fn the_last_answer_serves_while_the_kernel_is_slow_and_no_question_is_repeated() {
        let (peer, (kernel, replies)) = (IpAddr::from([192, 0, 2, 1]), channel());
        let mut lookups = Lookups::start(move |_| replies.recv().unwrap_or(0_u8)).unwrap();
        let mut get = |now| lookups.get(peer, now, |_, _| {});
        for (now, before, after) in [(Duration::ZERO, None, 1), (SETTLED, Some(1), 2)] {
            for _ in 0..100 {
                assert_eq!(get(now), before);
            }
            kernel.send(after).unwrap();
            while get(now) != Some(after) {
                std::thread::yield_now();
            }
        }
        drop(kernel);
        drop(lookups.questions);
        assert_eq!(lookups.answers.iter().count(), 0);
    }
}
