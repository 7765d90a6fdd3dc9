//! What a comparison measures: configurations of `run`, or of `service`.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::options::RunOptions;
use crate::summary::{Percentiles, Summary};
use crate::{run, service};

#[derive(Clone)]
pub enum Subject {
    Run(RunOptions),
    Service(service::Options),
}

/// The result of one run.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Measured {
    Run(Summary),
    Service(service::Summary),
}

impl Subject {
    pub fn check(&self) -> Result<()> {
        match self {
            Self::Run(options) => run::check(options),
            Self::Service(options) => options.check(),
        }
    }

    /// Fails unless the run verifies.
    pub fn measure(&self) -> Result<Measured> {
        let measured = match self {
            Self::Run(options) => Measured::Run(run::measure(options)?),
            Self::Service(options) => Measured::Service(service::measure(options)?),
        };
        match &measured {
            Measured::Run(summary) => crate::verify(&summary.faults)?,
            Measured::Service(summary) => crate::verify(&summary.faults)?,
        }
        Ok(measured)
    }

    pub fn as_run(&self) -> Option<&RunOptions> {
        match self {
            Self::Run(options) => Some(options),
            Self::Service(_) => None,
        }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Run(options) => options.size,
            Self::Service(options) => options.size,
        }
    }

    /// Messages or commands a second from all senders, under `--rate`.
    pub fn offered(&self) -> Option<f64> {
        match self {
            Self::Run(options) => options.offered(),
            Self::Service(options) => options.rate.map(|rate| rate as f64),
        }
    }
}

impl Measured {
    pub fn as_run(&self) -> Option<&Summary> {
        match self {
            Self::Run(summary) => Some(summary),
            Self::Service(_) => None,
        }
    }

    /// Messages or replies a second.
    pub fn per_s(&self) -> f64 {
        match self {
            Self::Run(summary) => summary.msgs_per_s,
            Self::Service(summary) => summary.per_s,
        }
    }

    /// None for empty messages.
    fn bytes_per_s(&self) -> Option<f64> {
        match self {
            Self::Run(summary) => (summary.size > 0).then_some(summary.bytes_per_s),
            Self::Service(summary) => Some(summary.per_s * summary.size as f64),
        }
    }

    /// The ratio of the throughputs in bytes, which for equal sizes is in messages too. Empty messages compare only
    /// with each other.
    pub fn throughput_over(&self, other: &Self) -> Option<f64> {
        match (self.bytes_per_s(), other.bytes_per_s()) {
            (Some(own), Some(others)) => Some(own / others),
            (None, None) => Some(self.per_s() / other.per_s()),
            _ => None,
        }
    }

    pub fn latency(&self) -> Percentiles {
        match self {
            Self::Run(summary) => summary.latency,
            Self::Service(summary) => summary.latency,
        }
    }

    pub fn rss_bytes(&self) -> u64 {
        match self {
            Self::Run(summary) => summary.rss_bytes,
            Self::Service(summary) => summary.usage.rss_bytes,
        }
    }
}
