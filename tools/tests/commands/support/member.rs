//! A running `vcast cat --json`, with threads on its three pipes.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use serde_json::Value;
use vcast_testnet::{Process, Signal};

use super::{VCAST, process_status, until};

const QUEUED_WRITES: usize = 64;

/// What a member has printed so far.
#[derive(Default)]
pub struct Log {
    pub output: Vec<u8>,
    pub errors: String,
    pub views: usize,
    /// The latest view, unless the member has since been blocked or has departed.
    pub view: Option<Value>,
    pub messages: usize,
    pub exclusions: usize,
    pub marks: HashSet<String>,
    counters: Value,
}

impl Log {
    fn add(&mut self, line: &[u8]) {
        self.output.extend(line);
        let Ok(event) = serde_json::from_slice::<Value>(line) else {
            return;
        };
        match event["event"].as_str().unwrap() {
            "message" => {
                self.messages += 1;
                self.marks.extend(event["text"].as_str().filter(|text| text.starts_with("mark ")).map(str::to_owned));
            }
            "view" => (self.view, self.views) = (Some(event), self.views + 1),
            "excluded" => (self.view, self.exclusions) = (None, self.exclusions + 1),
            "blocked" | "left" => self.view = None,
            "counters" => self.counters = event,
            _ => {}
        }
    }

    pub fn view_id(&self) -> Option<(&Value, &Value)> {
        self.view.as_ref().map(|view| (&view["lineage"], &view["number"]))
    }

    /// The number of members in the view.
    pub fn size(&self) -> usize {
        self.view.as_ref().map_or(0, |view| view["members"].as_array().unwrap().len())
    }

    pub fn has_marks(&self, marks: &[String]) -> bool {
        marks.iter().all(|mark| self.marks.contains(mark))
    }
}

pub struct Member {
    pub name: String,
    process: Process,
    input: Option<SyncSender<String>>,
    log: Arc<Mutex<Log>>,
    readers: [JoinHandle<()>; 2],
}

impl Member {
    /// A member on loopback.
    pub fn local(group: &str, name: &str, flags: &str) -> Self {
        Self::start(Command::new(VCAST), group, name, flags)
    }

    /// `command` runs `vcast` with the arguments that are added to it.
    pub fn start(mut command: Command, group: &str, name: &str, flags: &str) -> Self {
        command.args(["cat", group, "--name", name, "--json", "--record-sends", "--counters"]);
        command.args(flags.split_whitespace());
        Self::watch(command, name)
    }

    /// Starts a `command` that has all its arguments.
    pub fn watch(mut command: Command, name: &str) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = Process::spawn(&mut command).unwrap();
        let (mut pipe, (input, queue)) = (process.stdin.take().unwrap(), sync_channel::<String>(QUEUED_WRITES));
        thread::spawn(move || queue.iter().try_for_each(|text| pipe.write_all(text.as_bytes())));
        let log = Arc::default();
        let readers = [
            follow(process.stdout.take().unwrap(), &log, Log::add),
            follow(process.stderr.take().unwrap(), &log, |log, line| log.errors += &String::from_utf8_lossy(line)),
        ];
        Self { name: name.to_owned(), process, input: Some(input), log, readers }
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Queues text for standard input, or drops it if the member has long taken none.
    pub fn feed(&self, text: impl Into<String>) {
        self.input.as_ref().unwrap().try_send(text.into()).ok();
    }

    /// Sends a line like no other, whose delivery shows that all earlier ones have been delivered.
    pub fn mark(&self) -> String {
        let mark = format!("mark {:x}", fastrand::u64(..));
        self.feed(format!("{mark}\n"));
        mark
    }

    pub fn end_input(&mut self) {
        self.input = None;
    }

    pub fn signal(&mut self, signal: Signal) {
        self.process.signal(signal).unwrap();
    }

    /// Whether it has exited, and all that it printed has been read.
    pub fn has_ended(&self) -> bool {
        self.readers.iter().all(JoinHandle::is_finished)
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        until(&format!("{} to exit", self.name), || self.has_ended());
        self.process.wait().unwrap()
    }

    #[track_caller]
    pub fn await_note(&self, phrase: &str) {
        until(&format!("{} to say {phrase:?}", self.name), || self.log().errors.contains(phrase));
    }

    /// Known once it has exited.
    pub fn counter(&self, name: &str) -> u64 {
        self.log().counters[name].as_u64().unwrap()
    }

    pub fn status(&self, field: &str) -> String {
        process_status(self.process.id(), field).unwrap()
    }

    pub fn rss_kib(&self) -> u64 {
        self.status("VmRSS").parse().unwrap()
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if thread::panicking() {
            let log = self.log();
            let view = log.view.as_ref().map(|view| format!("{} {}", view["number"], view["members"]));
            eprintln!("--- {}: {} messages, view {view:?}\n{}", self.name, log.messages, log.errors);
        }
    }
}

fn follow(pipe: impl Read + Send + 'static, log: &Arc<Mutex<Log>>, add: fn(&mut Log, &[u8])) -> JoinHandle<()> {
    let log = log.clone();
    thread::spawn(move || {
        let (mut pipe, mut line) = (BufReader::new(pipe), Vec::new());
        while pipe.read_until(b'\n', &mut line).unwrap() > 0 {
            add(&mut log.lock().unwrap_or_else(PoisonError::into_inner), &line);
            line.clear();
        }
    })
}
