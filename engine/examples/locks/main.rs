//! Leader election, and locks with fencing numbers: `cargo run -p vcast --example locks`.
//!
//! Three workers ask the replicas of `table.rs` for the lock `leader`. Whoever holds it leads, until its session ends.

#[path = "../support/mod.rs"]
mod support;
mod table;

use std::time::Duration;

use support::{Replicas, Result};
use table::Locks;
use vcast::{Node, Session};

/// Stands for a database that the leader writes to. It refuses a leader that has been replaced.
#[derive(Default)]
struct Resource {
    greatest_fence: u64,
}

impl Resource {
    fn write(&mut self, fence: u64) -> bool {
        self.greatest_fence = self.greatest_fence.max(fence);
        fence == self.greatest_fence
    }
}

/// Waits until the worker is given the lock, and returns its fencing number.
fn await_lock(worker: &Session) -> Result<u64> {
    let grant = String::from_utf8(worker.next_push(Duration::from_secs(60))?.bytes)?;
    Ok(grant.strip_prefix("leader ").ok_or("another lock was granted")?.parse()?)
}

fn main() -> Result<()> {
    let mut replicas = Replicas::start("locks", Locks::default())?;
    let (node, _events) = Node::builder().spawn()?;
    let mut workers = Vec::new();
    for _ in 0..3 {
        let worker = node.session(&replicas.group)?;
        worker.call(b"acquire leader").wait()?;
        workers.push(worker);
    }
    let (mut resource, mut former_fence) = (Resource::default(), None);
    for (number, worker) in workers.iter().enumerate() {
        let fence = await_lock(worker)?;
        assert!(resource.write(fence));
        assert!(former_fence.replace(fence).is_none_or(|former| !resource.write(former)));

        replicas.kill_and_restart_all()?;
        let session = worker.wait_open(Duration::MAX)?;
        assert_eq!(worker.query(b"leader").wait()?, format!("{session} {fence}").as_bytes());
        println!("worker {number} leads with the fence {fence}, and still does after all replicas were killed");
        worker.close()?;
    }
    println!("3 workers led one after the other, and no former leader could write");
    Ok(node.try_close()?)
}
