mod faults;
mod idle;
mod optimisations;
mod paths;
mod recordings;
mod stories;

use std::time::Duration;

use super::judge::{Account, Violation};
use super::world::World;

type Outcome = Result<(), Violation>;

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

impl World {
    /// A world in which a publisher, which is the last node, and some subscribers have met.
    fn gathered(seed: u64, loss: f64, subscribers: usize) -> Result<(Self, Vec<usize>, usize), Violation> {
        Self::new(seed, loss).gather(subscribers)
    }

    fn gather(mut self, subscribers: usize) -> Result<(Self, Vec<usize>, usize), Violation> {
        let (audience, publisher) = (self.add_subscribers(subscribers)?, self.add(None)?);
        self.run(ms(1500))?;
        Ok((self, audience, publisher))
    }

    /// Publishes a message each millisecond.
    fn stream(&mut self, publisher: usize, count: u64, len: usize) -> Outcome {
        (0..count).try_for_each(|_| {
            assert!(self.publish(publisher, len)?);
            self.run(ms(1))
        })
    }

    #[track_caller]
    fn assert_all_delivered(&self, audience: &[usize], publisher: usize) {
        let sent = self.nodes[publisher].sent;
        for &node in audience {
            let all = Account { first: 1, last: sent, delivered: sent, missed: 0 };
            assert_eq!(self.account(node, publisher), all, "at node {node}");
        }
    }
}
