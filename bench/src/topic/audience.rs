//! One publisher and its subscribers, each a process on its own host.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use vcast::TransportKind;
use vcast_testnet::Signal;

use crate::clock;
use crate::load::Schedule;
use crate::members::{Child, PATIENCE};
use crate::options::NetworkName;
use crate::scenario::{self, GroupSpec, Report, Role, Setup, Work};

/// Time for a topic's nodes to meet, before the first message.
const NOTICE: Duration = Duration::from_millis(200);
const WARM_UP: Duration = Duration::from_millis(400);
/// As in the paper, a sleeper is stopped or not for this long at a time.
const NAP: Duration = Duration::from_millis(100);

/// The last `count` subscribers are stopped for `share` of the time.
#[derive(Clone, Copy, Default)]
pub struct Sleep {
    pub count: usize,
    pub share: f64,
}

pub struct Audience {
    /// Whether a `Fifo` group takes the place of the topic.
    pub group: bool,
    pub subscribers: usize,
    /// Messages a second, or as many as can be sent.
    pub rate: Option<u64>,
    pub setup: Setup,
}

impl Audience {
    /// Returns the subscribers' reports.
    pub fn run(&self, network: NetworkName, sleep: Sleep, length: Duration) -> Result<Vec<Report>> {
        let count = self.subscribers + 1;
        let network = network.build(count, TransportKind::Auto)?;
        let groups = vec![GroupSpec { name: "bench".into(), founders: self.group.then_some(count) }];
        let mut roles = vec![Role { work: Work::Subscribe, groups }; count];
        roles[0].work = Work::Publish;
        let mut members = scenario::start(&network, &roles, &self.setup)?;
        let schedule = Schedule::new(clock::now() + NOTICE, WARM_UP, length, self.rate);
        members.tell(&schedule)?;
        disturb(&mut members.0[count - sleep.count..], sleep.share, schedule)?;
        Ok(members.hear("delivering", PATIENCE)?.split_off(1))
    }
}

/// The messages a second at the slowest subscriber.
pub fn slowest(reports: &[Report]) -> f64 {
    reports.iter().filter_map(|report| report.per_s).fold(f64::MAX, f64::min)
}

/// Each sleeper naps in its share of the intervals, picked at random, and the same ones in every run.
fn disturb(sleepers: &mut [Child], share: f64, schedule: Schedule) -> Result<()> {
    let intervals = (schedule.end - schedule.start).div_duration_f64(NAP).ceil() as usize;
    let mut rng = fastrand::Rng::with_seed(1999);
    let mut plan = || {
        let mut naps: Vec<_> =
            (0..intervals).map(|interval| (interval as f64 + 0.5) < share * intervals as f64).collect();
        rng.shuffle(&mut naps);
        naps
    };
    let plans: Vec<_> = sleepers.iter().map(|_| plan()).collect();
    for interval in 0..=intervals {
        thread::sleep((schedule.start + NAP * interval as u32).saturating_sub(clock::now()));
        for (sleeper, naps) in sleepers.iter_mut().zip(&plans) {
            sleeper.process.signal(if naps.get(interval) == Some(&true) {
                Signal::SIGSTOP
            } else {
                Signal::SIGCONT
            })?;
        }
    }
    Ok(())
}
