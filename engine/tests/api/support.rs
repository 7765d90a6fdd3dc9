use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::task::{Context, Poll, Wake};
use std::time::{Duration, Instant};

use vcast::{Builder, Config, Error, Event, Events, Founders, Group, HowToJoin, Node, Order, Ticket, View};

/// Long enough for a machine that is busy with other things.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A name that no other test, in this process or another, uses.
pub fn group_name() -> String {
    static GROUPS: AtomicU32 = AtomicU32::new(0);
    format!("api-{}-{}", std::process::id(), GROUPS.fetch_add(1, Relaxed))
}

/// Unless `settings` say otherwise, a thread that a busy machine holds up for a second is not taken for dead.
pub fn builder(name: &str, settings: &[(&str, &str)]) -> Builder {
    let mut config = Config::default();
    config.failure_timeout = Duration::from_secs(2);
    settings.iter().for_each(|(key, value)| config.set(key, value).unwrap());
    Builder::from(config).name(name)
}

/// Reads events until `pick` finds what it wants.
pub fn until<T>(events: &mut Events, mut pick: impl FnMut(Event<'_>) -> Option<T>) -> T {
    loop {
        if let Some(found) = pick(events.recv_timeout(PATIENCE).unwrap().expect("no event came")) {
            return found;
        }
    }
}

/// Fails where a plain loop would never end.
pub fn repeat_until(mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < PATIENCE, "it never happened");
    }
}

pub struct Member {
    pub group: Group,
    pub events: Events,
    pub node: Node,
}

impl Member {
    pub fn new(started: Result<(Node, Events), Error>, group: &str, how: impl Into<HowToJoin>) -> Self {
        let (node, events) = started.unwrap();
        Self { group: node.join(group, how).unwrap(), events, node }
    }

    pub fn until<T>(&mut self, pick: impl FnMut(Event<'_>) -> Option<T>) -> T {
        until(&mut self.events, pick)
    }

    pub fn view(&mut self) -> View {
        self.until(|event| if let Event::View(view) = event { Some(view) } else { None })
    }

    pub fn message(&mut self) -> Vec<u8> {
        self.until(|event| if let Event::Message(message) = event { Some(message.bytes().to_vec()) } else { None })
    }

    /// Sends until the unread messages of some member leave no room, and returns the last ticket.
    pub fn fill(&mut self) -> Ticket {
        let sends = std::iter::repeat_with(|| self.group.send_wait(Order::Total, &[7; 1000], PATIENCE));
        sends.map_while(Result::ok).last().unwrap()
    }
}

/// Founders named `a`, `b`, …, each with an engine thread, that have read their first view.
pub fn found<const N: usize>(settings: &[(&str, &str)]) -> [Member; N] {
    let group = group_name();
    let name = |index| char::from(b'a' + index as u8).to_string();
    let mut members =
        std::array::from_fn(|index| Member::new(builder(&name(index), settings).spawn(), &group, Founders(N)));
    members.iter_mut().for_each(|member| assert_eq!(member.view().members().len(), N));
    members
}

pub fn names<'a>(members: impl Iterator<Item = &'a vcast::Member>) -> Vec<&'a str> {
    members.map(vcast::Member::name).collect()
}

/// Runs `future` on this thread, with no runtime.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(std::thread::Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let (waker, mut future) = (Arc::new(Unpark(std::thread::current())).into(), std::pin::pin!(future));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => return value,
            Poll::Pending => std::thread::park(),
        }
    }
}
