//! What the search is after.

use std::str::FromStr;
use std::time::Duration;

use super::load::Figures;
use crate::text;

#[derive(Clone, Copy)]
pub enum Goal {
    Throughput,
    /// The lowest p99, or any that is within the target.
    P99(Option<Duration>),
}

impl FromStr for Goal {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text, text.strip_prefix("p99=").and_then(|target| humantime::parse_duration(target).ok())) {
            ("throughput", _) => Ok(Self::Throughput),
            ("p99", target) | (_, target @ Some(_)) => Ok(Self::P99(target)),
            _ => Err("write throughput, p99, or a target with its unit, such as p99=500us"),
        }
    }
}

impl Goal {
    pub fn figure(self, figures: Figures) -> f64 {
        match self {
            Self::Throughput => figures.throughput,
            Self::P99(_) => figures.p99,
        }
    }

    /// Turns a figure into a score, of which higher is better.
    pub fn score(self, figure: f64) -> f64 {
        match self {
            Self::Throughput => figure,
            Self::P99(_) => 1.0 / figure.max(1.0),
        }
    }

    /// Whether a figure is within the target, if there is one.
    pub fn is_met(self, figure: f64) -> Option<bool> {
        match self {
            Self::P99(Some(target)) => Some(figure <= target.as_secs_f64() * 1e6),
            _ => None,
        }
    }

    pub fn show(self, figure: f64) -> String {
        match self {
            Self::Throughput => format!("{} msg/s", text::amount(figure)),
            Self::P99(_) => text::micros(figure),
        }
    }

    pub fn axis(self) -> &'static str {
        match self {
            Self::Throughput => "delivered at the slowest member",
            Self::P99(_) => "p99 of the round trip",
        }
    }
}
