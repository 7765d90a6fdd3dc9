//! Reads the counters files of this host's nodes.

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use vcast::inspect::{Board, Directory, Snapshot, clock};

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
    pub board: Board,
    pub snapshot: Snapshot,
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
        match Board::open(file) {
            Ok(board) => waiting.extend(board.inspect(Board::ask).map(|board| (path, board))),
            Err(error) => nodes.unreadable.push(format!("cannot read {path:?}: {error}")),
        }
    }
    let mut patient = true;
    while patient && !waiting.is_empty() {
        thread::sleep(Duration::from_millis(5));
        patient = clock() - asked < ANSWER;
        for (file, mut board) in std::mem::take(&mut waiting) {
            match board.read().filter(|snapshot| snapshot.taken >= asked || !patient) {
                Some(snapshot) => nodes.all.push(Node { file, board, snapshot }),
                None => waiting.push((file, board)),
            }
        }
    }
    nodes.all.sort_by(|a, b| (&a.snapshot.node.name, &a.file).cmp(&(&b.snapshot.node.name, &b.file)));
    nodes.all.iter_mut().for_each(|node| node.snapshot.seats.sort_by(|a, b| a.group.name.cmp(&b.group.name)));
    Ok(nodes)
}
