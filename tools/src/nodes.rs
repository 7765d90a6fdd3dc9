//! Reads the counters files of this host's nodes.

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use vcast::inspect::{Directory, NodeStatus, StatsFile, clock};

/// A node in a group answers within a tick. One that is in none may sleep for a second.
const ANSWER: Duration = Duration::from_millis(250);

#[derive(Clone, clap::Args)]
pub struct Place {
    /// The directory of counters files, to see another user's nodes [default: /dev/shm/vcast-UID]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

pub struct Node {
    pub file: PathBuf,
    pub stats_file: StatsFile,
    pub status: NodeStatus,
}

#[derive(Default)]
pub struct Nodes {
    /// In the order of their names.
    pub all: Vec<Node>,
    /// Why files could not be read.
    pub unreadable: Vec<String>,
}

impl Place {
    pub fn directory(&self) -> Result<Directory> {
        Ok(self.dir.as_ref().map_or_else(Directory::own, |path| Ok(Directory::at(path)))?)
    }
}

/// Asks each node for a new snapshot. Of one that does not answer, it takes the last.
pub fn read(directory: &Directory) -> Result<Nodes> {
    let (asked, mut nodes, mut waiting) = (clock(), Nodes::default(), Vec::new());
    let files = directory.live().with_context(|| format!("cannot read {:?}", directory.path()))?;
    for (path, file) in files {
        match StatsFile::open(file) {
            Ok(stats_file) => waiting.extend(stats_file.inspect(StatsFile::ask).map(|stats_file| (path, stats_file))),
            Err(error) => nodes.unreadable.push(format!("cannot read {path:?}: {error}")),
        }
    }
    let mut patient = true;
    while patient && !waiting.is_empty() {
        thread::sleep(Duration::from_millis(5));
        patient = clock() - asked < ANSWER;
        for (file, mut stats_file) in std::mem::take(&mut waiting) {
            match stats_file.read().filter(|status| status.taken >= asked || !patient) {
                Some(status) => nodes.all.push(Node { file, stats_file, status }),
                None => waiting.push((file, stats_file)),
            }
        }
    }
    nodes.all.sort_by(|a, b| (&a.status.node.name, &a.file).cmp(&(&b.status.node.name, &b.file)));
    nodes.all.iter_mut().for_each(|node| node.status.groups.sort_by(|a, b| a.group.name.cmp(&b.group.name)));
    Ok(nodes)
}
