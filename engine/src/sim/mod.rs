//! The deterministic simulator: the shipping duty cycle and protocol, in virtual time.
//!
//! A `World` has a clock, a `Network`, and for each host a `Machine` and at most one process, which is an `Engine`
//! and an application. A `Workload` supplies the applications and judges them:
//!
//! | Workload | What its processes do |
//! |---|---|
//! | `groups` | They are members of one group. The `stories` script single faults for them. |
//! | `calls` | They are in overlapping groups, with calls, clients and listeners. |
//! | `journal` | They are in a journaled group, each with a disk. |
//! | `replicas` | They run a machine, or call it. This is the public test kit. |
//! | [`topic`] | They publish and subscribe. |
//! | [`tampering`] | Any of that, while a script changes their datagrams. |
//!
//! `docs/testing.md` says how to run more seeds, and how to trace one.
#![cfg_attr(not(test), allow(dead_code, unused_imports, unused_macros, reason = "only the tests use every fault"))]

/// Prints a line if `VCAST_TRACE` is at least `$level`.
macro_rules! trace {
    ($level:expr, $now:expr, $($text:tt)*) => {
        if *$crate::sim::TRACE >= $level {
            println!("{:9.3} {}", $now.0 as f64 / 1e6, format_args!($($text)*));
        }
    };
}

#[cfg(test)]
mod calls;
#[cfg(test)]
mod campaign;
#[cfg(test)]
mod custody;
mod disk;
mod engine;
#[cfg(test)]
mod groups;
#[cfg(test)]
mod journal;
mod machine;
mod network;
#[cfg(test)]
mod recorder;
pub(crate) mod replicas;
mod schedule;
mod socket;
#[cfg(test)]
mod stories;
#[cfg(any(test, feature = "sim"))]
pub mod tampering;
#[cfg(any(test, feature = "sim"))]
pub mod topic;
mod world;

use std::str::FromStr;
use std::sync::LazyLock;
use std::time::Duration;

/// The index of a simulated machine. It runs one process at a time.
type Host = usize;
/// An error says which guarantee was broken, and how.
type Outcome = Result<(), String>;

/// The period of heartbeats. Every other span of a run is chosen in proportion to it.
const TICK: Duration = Duration::from_millis(1);

static TRACE: LazyLock<u8> = LazyLock::new(|| variable("VCAST_TRACE").unwrap_or(0));

fn variable<T: FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("cannot read {name}={text}")))
}

/// The generator for `seed`. Those of neighbouring seeds start far apart.
fn rng_for(seed: u64) -> fastrand::Rng {
    fastrand::Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// Shorthands for drawing from a seed.
trait Draw {
    fn chance(&mut self, probability: f64) -> bool;
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T;
    /// A span up to `longest`.
    fn span(&mut self, longest: Duration) -> Duration;
}

impl Draw for fastrand::Rng {
    fn chance(&mut self, probability: f64) -> bool {
        probability > 0.0 && self.f64() < probability
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.usize(..choices.len())]
    }

    fn span(&mut self, longest: Duration) -> Duration {
        if longest.is_zero() { longest } else { Duration::from_nanos(self.u64(..=longest.as_nanos() as u64)) }
    }
}
