//! One `vcast cat` process of the demo, with threads that feed it and follow its output.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::json::{Line, View};

const BURST: u64 = 25;
const BURST_PERIOD: Duration = Duration::from_millis(1);
/// Bounds the output that the demo holds, however long a step takes.
const MAX_LINES: u64 = 200_000;

/// What a member has printed so far.
#[derive(Default)]
pub struct Seen {
    pub output: Vec<u8>,
    pub view: Option<View>,
    pub messages: u64,
    /// The messages of the latest view.
    pub in_view: Vec<String>,
    /// The longest time between two messages, since it was last reset.
    pub longest_pause: Duration,
    last_message: Option<Instant>,
}

/// The process is killed when this is dropped. If the demo itself is killed, the process finds its
/// pipes closed and leaves.
pub struct Member {
    pub name: &'static str,
    child: Child,
    seen: Arc<Mutex<Seen>>,
    feeding: Arc<AtomicBool>,
    follower: JoinHandle<io::Result<()>>,
}

impl Member {
    pub fn start(group: &str, name: &'static str, founders: usize, journal: Option<PathBuf>) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        // The demo stays on loopback, whatever deployment the shell is set up for.
        for variable in vcast::inspect::setting_variables() {
            command.env_remove(variable);
        }
        let mut child = command
            .args(["cat", group, "--json", "--name", name, "--founders", &founders.to_string()])
            .args(journal.iter().flat_map(|directory| ["--journal".as_ref(), directory.as_os_str()]))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot start a member")?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).context("a member has no pipes")?;
        let (seen, feeding) = (Arc::<Mutex<Seen>>::default(), Arc::new(AtomicBool::new(true)));
        let (shared_seen, shared_feeding) = (seen.clone(), feeding.clone());
        crate::threads::spawn(move || feed(input, name, &shared_feeding))?;
        let follower = crate::threads::spawn(move || follow(output, &shared_seen))?;
        Ok(Self { name, child, seen, feeding, follower })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends its input, so that it leaves.
    pub fn stop_feeding(&self) {
        self.feeding.store(false, Relaxed);
    }

    pub fn kill(&mut self) -> io::Result<()> {
        self.child.kill()
    }

    /// The lines of the messages that it has printed whole.
    pub fn message_lines(&self) -> Vec<Vec<u8>> {
        let is_message = |line: &&[u8]| line.starts_with(br#"{"event":"message""#) && line.ends_with(b"\n");
        self.seen().output.split_inclusive(|&byte| byte == b'\n').filter(is_message).map(Vec::from).collect()
    }

    /// Whether all its output has been read.
    pub fn has_ended(&self) -> bool {
        self.follower.is_finished()
    }

    /// Fails, with the last thing that the process said, if it has ended badly.
    pub fn check(&mut self) -> Result<()> {
        if self.has_ended() {
            let mut said = String::new();
            if let Some(mut pipe) = self.child.stderr.take() {
                pipe.read_to_string(&mut said)?;
            }
            let (status, last) = (self.child.wait()?, said.lines().last().unwrap_or_default());
            ensure!(status.success(), "{} ended with {status}: {last}", self.name);
        }
        Ok(())
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

fn feed(mut input: ChildStdin, name: &str, feeding: &AtomicBool) -> io::Result<()> {
    let mut sent = 0;
    while feeding.load(Relaxed) {
        let end = MAX_LINES.min(sent + BURST);
        input.write_all((sent..end).map(|n| format!("order {n} of {name}\n")).collect::<String>().as_bytes())?;
        sent = end;
        thread::sleep(BURST_PERIOD);
    }
    Ok(())
}

fn follow(output: ChildStdout, seen: &Mutex<Seen>) -> io::Result<()> {
    let (mut output, mut line) = (BufReader::new(output), Vec::new());
    while output.read_until(b'\n', &mut line)? > 0 {
        let (event, now) = (serde_json::from_slice(&line), Instant::now());
        let mut seen = seen.lock().unwrap_or_else(PoisonError::into_inner);
        seen.output.append(&mut line);
        match event {
            Ok(Line::View(view)) => (seen.view, seen.in_view) = (Some(view), Vec::new()),
            Ok(Line::Message { body, .. }) => {
                seen.messages += 1;
                seen.in_view.push(String::from_utf8_lossy(&body.into_bytes().unwrap_or_default()).into_owned());
                let pause = now - seen.last_message.replace(now).unwrap_or(now);
                seen.longest_pause = seen.longest_pause.max(pause);
            }
            _ => {}
        }
    }
    Ok(())
}
