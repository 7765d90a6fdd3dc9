//! `vcast demo`: three processes agree, lose their token holder, and get it back.

mod member;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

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
    interrupted: Arc<AtomicBool>,
}

pub fn run() -> Result<()> {
    let interrupted = Arc::<AtomicBool>::default();
    let flag = interrupted.clone();
    Signals::hold()?.on_first(move || flag.store(true, Relaxed))?;
    let group = format!("demo-{:x}", RandomState::new().hash_one(std::process::id()));
    let mut demo = Demo { group, members: Vec::new(), interrupted };

    let view = demo.found()?;
    let killed = demo.kill_token_holder(&view)?;
    demo.restart(killed.name)?;
    demo.finish(&killed)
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

    fn start(&mut self, name: &'static str) -> Result<()> {
        self.members.push(Member::start(&self.group, name, NAMES.len())?);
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
