//! `vcast demo`: three processes agree, lose their token holder, and get it back. Then a journal outlives all three.

mod member;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use self::member::Member;
use crate::check::{Transcripts, judge};
use crate::json::{Order, View};
use crate::signals::Signals;
use crate::text::say;

const NAMES: [&str; 3] = ["ada", "bob", "cyd"];
const LOAD_TIME: Duration = Duration::from_millis(700);
const PATIENCE: Duration = Duration::from_secs(30);
const SAMPLE: usize = 4;

struct Demo {
    group: String,
    members: Vec<Member>,
    /// Holds the members' directories, once the group is a journaled one. It is removed after the members have ended.
    journals: Option<TempDir>,
    interrupted: Arc<AtomicBool>,
}

pub fn run() -> Result<()> {
    let interrupted = Arc::<AtomicBool>::default();
    let flag = interrupted.clone();
    Signals::hold()?.on_first(move || flag.store(true, Relaxed))?;
    let group = format!("demo-{:x}", RandomState::new().hash_one(std::process::id()));
    let mut demo = Demo { group, members: Vec::new(), journals: None, interrupted };

    let view = demo.found()?;
    let killed = demo.kill_token_holder(&view)?;
    demo.restart(killed.name)?;
    demo.finish(&killed)?;
    let history = demo.kill_all_of_a_journaled_group()?;
    demo.recover(&history)
}

impl Demo {
    fn found(&mut self) -> Result<View> {
        say("1. Three processes found a group on loopback. All send at once, in total order.");
        for name in NAMES {
            self.start(name)?;
        }
        let view = self.await_view()?;
        self.run_load()?;
        self.show_sample();
        Ok(view)
    }

    fn kill_token_holder(&mut self, view: &View) -> Result<Member> {
        let holder = self.members.iter().position(|member| view.rank(member.name) == Some(0));
        let mut killed = self.members.remove(holder.context("the view lists a stranger")?);
        heading(&format!("2. {} holds the token, and so sets the order. kill -9 {}", killed.name, killed.pid()));
        for member in &self.members {
            member.seen().longest_pause = Duration::ZERO;
        }
        killed.kill()?;
        self.await_view()?;
        let pause = self.members.iter().map(|member| member.seen().longest_pause).max().unwrap_or_default();
        say(format_args!("   Delivery paused for {:.1} ms.", pause.as_secs_f64() * 1e3));
        self.run_load()?;
        Ok(killed)
    }

    fn restart(&mut self, name: &'static str) -> Result<()> {
        heading(&format!("3. {name} starts again, and joins as the youngest member."));
        self.start(name)?;
        self.await_view()?;
        self.run_load()?;
        self.show_sample();
        Ok(())
    }

    fn finish(&mut self, killed: &Member) -> Result<()> {
        heading("4. All leave. `vcast check` compares all that they printed, the killed one too.");
        for member in &self.members {
            member.stop_feeding();
        }
        self.until("the members to leave", |members| members.iter().chain([killed]).all(Member::has_ended))?;
        for member in &mut self.members {
            member.check()?;
        }
        let mut transcripts = Transcripts::new(Order::Total);
        for member in self.members.iter().chain([killed]) {
            transcripts.read(member.name.as_ref(), &member.seen().output[..])?;
        }
        say("");
        judge(transcripts, true)?.report()
    }

    /// Returns all the messages that any member had delivered.
    fn kill_all_of_a_journaled_group(&mut self) -> Result<Vec<Vec<u8>>> {
        heading("5. The three found a journaled group: a message is delivered once two have it on disk.");
        self.members.clear();
        self.group.push_str("-journal");
        let journals = tempfile::Builder::new().prefix("vcast-demo-").tempdir();
        self.journals = Some(journals.context("cannot make a directory for the journals; set TMPDIR")?);
        for name in NAMES {
            self.start(name)?;
        }
        self.await_view()?;
        self.run_load()?;
        let pids: Vec<_> = self.members.iter().map(|member| member.pid().to_string()).collect();
        heading(&format!("6. All three die at once. kill -9 {}", pids.join(" ")));
        let mut killed = std::mem::take(&mut self.members);
        for member in &mut killed {
            member.kill()?;
        }
        self.until("the members to end", |_| killed.iter().all(Member::has_ended))?;
        let history = killed.iter().map(Member::message_lines).max_by_key(Vec::len).unwrap_or_default();
        say(format_args!("   They had delivered {} messages.", history.len()));
        Ok(history)
    }

    fn recover(&mut self, history: &[Vec<u8>]) -> Result<()> {
        heading("7. They start again from their files, with no operator.");
        for name in NAMES {
            self.start(name)?;
        }
        let has_resumed = |member: &Member| member.seen().messages > history.len() as u64;
        self.until("the history to come back", |members| members.iter().all(has_resumed))?;
        for member in &self.members {
            ensure!(member.message_lines().starts_with(history), "{} has come back with another history", member.name);
        }
        say(format_args!("   The history is back: each has all {} messages, at the same indices.", history.len()));
        Ok(())
    }

    fn start(&mut self, name: &'static str) -> Result<()> {
        let journal = self.journals.as_ref().map(|journals| journals.path().join(name));
        self.members.push(Member::start(&self.group, name, NAMES.len(), journal)?);
        Ok(())
    }

    /// Waits until all the running members deliver messages in a view of just themselves.
    fn await_view(&mut self) -> Result<View> {
        let mut agreed = None;
        self.until("a view of all the members", |members| {
            agreed = members[0].seen().view.clone().filter(|view| view.members.len() == members.len());
            members.iter().map(Member::seen).all(|seen| {
                let same = seen.view.as_ref().zip(agreed.as_ref()).is_some_and(|(a, b)| a.number == b.number);
                same && seen.in_view.len() >= SAMPLE
            })
        })?;
        let view = agreed.context("there is no view")?;
        say(format_args!("   View {}: {}", view.number, view.members.join(", ")));
        Ok(view)
    }

    fn run_load(&mut self) -> Result<()> {
        let (start, before) = (Instant::now(), self.members[0].seen().messages);
        self.until("time to pass", |_| start.elapsed() >= LOAD_TIME)?;
        let (name, messages) = (self.members[0].name, self.members[0].seen().messages - before);
        let seconds = start.elapsed().as_secs_f64();
        say(format_args!("   Under a paced load, {name} delivered {messages} messages in {seconds:.1} s."));
        Ok(())
    }

    /// Shows side by side what each member delivered at the same places in the latest view.
    fn show_sample(&self) {
        let common = self.members.iter().map(|member| member.seen().in_view.len()).min().unwrap_or(0);
        let row = |label: &str, cells: Vec<String>| {
            let cells: String = cells.iter().map(|cell| format!("   {cell:<20}")).collect();
            say(format!("   {label:>9}{cells}").trim_end());
        };
        say("");
        row("message", self.members.iter().map(|member| format!("at {}", member.name)).collect());
        for place in (1..=SAMPLE).filter_map(|part| (common * part / SAMPLE).checked_sub(1)) {
            let text = |member: &Member| member.seen().in_view.get(place).cloned().unwrap_or_default();
            row(&(place + 1).to_string(), self.members.iter().map(text).collect());
        }
    }

    fn until(&mut self, what: &str, mut done: impl FnMut(&[Member]) -> bool) -> Result<()> {
        let start = Instant::now();
        while !done(&self.members) {
            ensure!(!self.interrupted.load(Relaxed), "interrupted");
            ensure!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
            for member in &mut self.members {
                member.check()?;
            }
            thread::sleep(Duration::from_millis(2));
        }
        Ok(())
    }
}

fn heading(text: &str) {
    say("");
    say(text);
}
