//! The regions of the pages, and the functions that write them. A function must ask for the same runs whatever their
//! results are.

mod faults;
mod host;
mod journals;
mod latency;
mod members;
mod services;
mod summary;
mod topics;

use std::fmt;

use clap::ValueEnum;

use super::sheet::Sheet;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Section {
    Services,
    Journals,
    Members,
    Host,
    Latency,
    /// Latency under a steady load
    Load,
    Faults,
    Topics,
    /// The simulated experiments with topics
    Simulated,
    /// The description of the machine
    Machine,
    /// The README's figures
    Readme,
    /// The list of where a peer wins, which needs the runs of every comparison
    Wins,
}

pub struct Region {
    /// What its mark calls it.
    pub name: &'static str,
    pub section: Section,
    pub write: fn(&mut Sheet<'_>) -> String,
}

/// A round makes its runs in this order, which is that of their importance.
pub const REGIONS: &[Region] = &[
    Region { name: "machine", section: Section::Machine, write: summary::machine },
    Region { name: "service throughput", section: Section::Services, write: services::throughput },
    Region { name: "service latency", section: Section::Services, write: services::latency },
    Region { name: "service interfaces", section: Section::Services, write: services::interfaces },
    Region { name: "journal throughput", section: Section::Journals, write: journals::throughput },
    Region { name: "journal costs", section: Section::Journals, write: journals::costs },
    Region { name: "against raw and aeron", section: Section::Members, write: members::against_raw_and_aeron },
    Region { name: "against ordered peers", section: Section::Members, write: members::against_ordered_peers },
    Region { name: "options", section: Section::Members, write: members::options },
    Region { name: "host throughput", section: Section::Host, write: host::throughput },
    Region { name: "host latency", section: Section::Host, write: host::latency },
    Region { name: "round trips", section: Section::Latency, write: latency::round_trips },
    Region { name: "service by load", section: Section::Load, write: services::by_load },
    Region { name: "latency by load", section: Section::Load, write: latency::by_load },
    Region { name: "service faults", section: Section::Faults, write: faults::of_services },
    Region { name: "group faults", section: Section::Faults, write: faults::of_groups },
    Region { name: "topic speed", section: Section::Topics, write: topics::speed },
    Region { name: "topic stable", section: Section::Topics, write: topics::stable },
    Region { name: "topic bimodal", section: Section::Simulated, write: topics::bimodal },
    Region { name: "topic scale", section: Section::Simulated, write: topics::scale },
    Region { name: "topic distant", section: Section::Simulated, write: topics::distant },
    Region { name: "topic thin", section: Section::Simulated, write: topics::thin },
    Region { name: "headline", section: Section::Readme, write: summary::headline },
    Region { name: "wins", section: Section::Wins, write: summary::wins },
];

impl Region {
    pub fn page(&self) -> &'static str {
        if self.section == Section::Readme { "README.md" } else { "docs/performance.md" }
    }
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("none is skipped").get_name())
    }
}
