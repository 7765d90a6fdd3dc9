//! A replicated key-value store on `Safe` messages: `cargo run -p vcast --example kv`.
//!
//! This file starts three replicas on loopback, kills one, brings it back, and checks that they
//! agree. `replica.rs` is the part that uses vcast.

mod replica;

use std::collections::BTreeSet;
use std::error::Error;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const WRITES: usize = 1000;

/// A replica's process, which ends when its input does.
struct Process {
    child: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
}

impl Process {
    fn start(name: &str) -> Result<Self> {
        let group = format!("kv-{}", std::process::id());
        let mut command = Command::new(std::env::current_exe()?);
        let mut child = command.args([&group, name]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or("no pipes")?;
        Ok(Self { child, input, output: BufReader::new(output).lines() })
    }

    fn line(&mut self) -> Result<String> {
        Ok(self.output.next().ok_or("a replica has stopped")??)
    }
}

/// Writes to the same keys through every replica at once, and compares what they then hold.
fn write_and_compare(replicas: &mut [Process], total: &mut usize) -> Result<()> {
    for write in 0..WRITES {
        for (index, replica) in replicas.iter_mut().enumerate() {
            writeln!(replica.input, "append key-{} {index}", write % 100)?;
        }
    }
    *total += WRITES * replicas.len();
    replicas.iter_mut().try_for_each(|replica| writeln!(replica.input, "report"))?;
    // Every replica answers every report, and the last one comes after all the writes.
    let mut reports = BTreeSet::new();
    for _ in 0..replicas.len() {
        reports = replicas.iter_mut().map(Process::line).collect::<Result<_>>()?;
    }
    match reports.first() {
        Some(report) if reports.len() == 1 && report.starts_with(&format!("{total} writes")) => {
            println!("{} replicas agree: {report}", replicas.len());
            Ok(())
        }
        _ => Err(format!("after {total} writes the replicas hold {reports:?}").into()),
    }
}

fn main() -> Result<()> {
    if let [_, group, name] = &std::env::args().collect::<Vec<_>>()[..] {
        return replica::serve(group, name);
    }
    let (mut replicas, mut total) = (["a", "b", "c"].map(Process::start).into_iter().collect::<Result<Vec<_>>>()?, 0);
    replicas.iter_mut().try_for_each(|replica| replica.line().map(|ready| println!("{ready}")))?;
    write_and_compare(&mut replicas, &mut total)?;

    println!("killing a");
    let mut victim = replicas.remove(0).child;
    victim.kill()?;
    victim.wait()?;
    write_and_compare(&mut replicas, &mut total)?;

    let mut back = Process::start("a")?;
    println!("{}", back.line()?);
    replicas.push(back);
    write_and_compare(&mut replicas, &mut total)?;

    for Process { mut child, input, .. } in replicas {
        drop(input);
        child.wait()?;
    }
    Ok(())
}
