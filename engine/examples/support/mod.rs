//! Runs an example's three replicas as child processes, so that the example can kill them.

use std::process::{Child, Command, Stdio};

use tempfile::TempDir;
use vcast::{Founders, Machine, Node};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const NAMES: [&str; 3] = ["a", "b", "c"];

/// Dropping it kills the replicas, and removes their journals.
pub struct Replicas {
    pub group: String,
    directory: TempDir,
    children: Vec<Child>,
}

impl Replicas {
    /// In a child, this runs the replica, and does not return.
    pub fn start(service: &str, machine: impl Machine) -> Result<Self> {
        if let [_, group, name, directory] = &std::env::args().collect::<Vec<_>>()[..] {
            // The child's input ends when its parent does.
            std::thread::spawn(|| std::process::exit(std::io::stdin().lines().count() as i32));
            let (node, _events) = Node::builder().name(name).inline()?;
            node.replicate(group, Founders(3).journal(directory), machine)?.run()?;
            return Err("the replica has stopped".into());
        }
        let group = format!("{service}-{}", std::process::id());
        let mut replicas = Self { group, directory: tempfile::tempdir()?, children: Vec::new() };
        replicas.start_all()?;
        Ok(replicas)
    }

    fn start_all(&mut self) -> Result<()> {
        for name in NAMES {
            let mut command = Command::new(std::env::current_exe()?);
            command.args([&self.group, name]).arg(self.directory.path().join(name));
            self.children.push(command.stdin(Stdio::piped()).spawn()?);
        }
        Ok(())
    }

    /// Kills the replica that was started last.
    pub fn kill_one(&mut self) -> Result<()> {
        let mut child = self.children.pop().ok_or("no replica runs")?;
        child.kill()?;
        child.wait()?;
        Ok(())
    }

    /// Kills all that run, and starts all three again from their journals.
    pub fn kill_and_restart_all(&mut self) -> Result<()> {
        while !self.children.is_empty() {
            self.kill_one()?;
        }
        self.start_all()
    }
}

impl Drop for Replicas {
    fn drop(&mut self) {
        while self.kill_one().is_ok() {}
    }
}
