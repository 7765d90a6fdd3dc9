//! Three worker processes share jobs from a client. One dies with jobs in hand, and the others take them over.
//!
//! `cargo run --example work_sharing`

use std::collections::BTreeMap;
use std::error::Error;
use std::process::{self, Command, Stdio};
use std::time::Duration;
use std::{env, io, thread};

use vcast::{Collect, Event, Founders, Node, Order, Outcome};

const JOBS: u64 = 300;

fn main() -> Result<(), Box<dyn Error>> {
    if let [_, group, name] = &env::args().collect::<Vec<_>>()[..] {
        return work(group, name);
    }
    let group = format!("squares-{}", process::id());
    let start = |name: &str| Command::new(env::current_exe()?).args([&*group, name]).stdin(Stdio::piped()).spawn();
    let workers = ["ann", "bob", "doomed"].into_iter().map(start).collect::<io::Result<Vec<_>>>()?;

    let (node, mut events) = Node::builder().name("client").spawn()?;
    let client = node.connect(&group)?;
    let mut open = BTreeMap::new();
    for job in 0..JOBS {
        open.insert(client.call(Order::Safe, &job.to_le_bytes(), Collect::Responsible, Duration::from_secs(60))?, job);
    }
    let mut done_by = BTreeMap::<String, u32>::new();
    while !open.is_empty() {
        if let Event::Answer(answer) = events.recv()? {
            let job = open.remove(&answer.call).expect("each call ends once");
            assert_eq!((answer.outcome, answer.replies.len()), (Outcome::Answered, 1));
            assert_eq!(answer.replies[0].bytes, (job * job).to_le_bytes());
            *done_by.entry(answer.replies[0].from.to_string()).or_default() += 1;
        }
    }
    assert!(done_by.get("doomed").is_none_or(|&jobs| jobs <= 10));
    println!("all {JOBS} jobs were answered, once each: {done_by:?}");
    node.try_close()?;
    workers.into_iter().try_for_each(|mut worker| worker.wait().map(drop))?;
    Ok(())
}

fn work(group: &str, name: &str) -> Result<(), Box<dyn Error>> {
    let (node, mut events) = Node::builder().name(name).spawn()?;
    let service = node.serve(group, Founders(3))?;
    let closing = thread::spawn(move || {
        // The input ends when the client waits for this process, or is gone.
        io::copy(&mut io::stdin(), &mut io::sink()).ok();
        node.try_close()
    });
    let (mut done, mut taken_over) = (0, 0);
    while let Ok(event) = events.recv() {
        // Every worker is handed every job, and all agree on whose it is.
        let Event::Request(request) = event else { continue };
        if request.is_mine() {
            if name == "doomed" && done == 10 {
                println!("{name} dies in the middle of a job");
                process::exit(1);
            }
            let job = u64::from_le_bytes(request.bytes().try_into()?);
            service.reply(request.token(), &(job * job).to_le_bytes())?;
            (done, taken_over) = (done + 1, taken_over + u32::from(request.is_takeover()));
        }
    }
    println!("{name} did {done} jobs, of which it took over {taken_over}");
    Ok(closing.join().expect("a close does not panic")?)
}
