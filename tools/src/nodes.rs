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
    /// The nodes, in the order of their names.
    pub all: Vec<Node>,
    /// Why files could not be read.
    pub unreadable: Vec<String>,
}

impl Place {
    pub fn directory(&self) -> Result<Directory> {
        Ok(self.dir.as_ref().map_or_else(Directory::own, |path| Ok(Directory::at(path)))?)
    }
}

/// Asks each node for its status. A node that does not answer is shown with the last status that it wrote.
pub fn read(directory: &Directory) -> Result<Nodes> {
    let (asked, mut nodes, mut waiting) = (clock(), Nodes::default(), Vec::new());
    let files = directory.live().with_context(|| format!("cannot read {:?}", directory.path()))?;
    for (path, file) in files {
        match StatsFile::open(file) {
            Ok(Some(stats_file)) => {
                stats_file.ask();
                waiting.push((path, stats_file));
            }
            Ok(None) => {}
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
    for node in &mut nodes.all {
        node.status.groups.sort_by(|a, b| a.group.name.cmp(&b.group.name));
    }
    Ok(nodes)
}
