//! The examples run, and pass their own checks. `cargo test` builds them beside the tests.

#[path = "../examples/exchange/book.rs"]
mod book;
#[allow(dead_code, reason = "only its test in the kit runs here")]
#[path = "../examples/counter.rs"]
mod counter;
#[path = "../examples/exchange/tests.rs"]
mod exchange;

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use vcast_testnet::{Process, Signal};

fn command(example: &str) -> Command {
    let path = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples").join(example);
    let mut command = Command::new(path);
    command.stdout(Stdio::piped());
    command
}

fn start(example: &str) -> Child {
    command(example).spawn().expect("build the examples: cargo build --examples")
}

fn output(child: Child) -> String {
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn hello_prints_the_same_in_both_terminals() {
    let [first, second] = [start("hello"), start("hello")].map(output);
    assert_eq!((first.matches(": hello\n").count(), &first), (2, &second));
}

#[test]
fn chat_fails_if_its_line_reaches_nobody() {
    let group = format!("unheard-{}", std::process::id());
    let mut chat = command("chat");
    let mut chat = chat.args([&group, "2", "failure_timeout = '50ms'"]).stdin(Stdio::piped()).spawn().unwrap();
    chat.stdin.take().unwrap().write_all(b"anyone?\n").unwrap();
    assert!(!chat.wait().unwrap().success());
}

/// These are the steps of the tutorial.
#[test]
fn counter_goes_on_through_a_kill_and_a_full_restart() {
    // A key of its own keeps this group apart from any other of the same name.
    let directory = tempfile::tempdir().unwrap();
    let key_file = directory.path().join("key");
    vcast::Keyring::create(&key_file).unwrap();
    let counter = || {
        let mut counter = command("counter");
        counter.current_dir(&directory).env("VCAST_KEY_FILE", &key_file);
        counter
    };
    let start_all = || Vec::from(["a", "b", "c"].map(|name| Process::spawn(counter().arg(name)).unwrap()));
    let next = || output(counter().spawn().unwrap());

    let mut replicas = start_all();
    assert_eq!(next(), "1\n");
    drop(replicas.remove(0));
    assert_eq!(next(), "2\n");
    drop(replicas);
    let _replicas = start_all();
    assert_eq!(next(), "3\n");
}

#[test]
fn cache_forgets_only_the_key_that_changed() {
    let text = output(start("cache"));
    assert!(text.contains("has forgotten ACME, and keeps 1 other key"), "{text}");
}

#[test]
fn the_introductory_pages_quote_the_examples() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let read = |path: &str| std::fs::read_to_string(root.join(path)).unwrap();
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let examples = ["cache", "counter", "locks/main", "orders"].map(|name| read(&format!("engine/examples/{name}.rs")));
    let code = words(&examples.concat());
    for page in ["README.md", "docs/recipes.md", "docs/rust.md", "docs/tutorial.md"] {
        let text = read(page);
        let blocks: Vec<_> = text.split("```").filter_map(|block| block.strip_prefix("rust\n")).collect();
        assert!(!blocks.is_empty(), "{page} has no Rust");
        for paragraph in blocks.iter().flat_map(|block| block.split("\n\n")) {
            assert!(code.contains(&words(paragraph)), "no example has this code of {page}:\n{paragraph}");
        }
    }
}

#[test]
fn kv_keeps_every_write_through_kills() {
    let text = output(start("kv"));
    assert!(text.contains("all 3000 writes are there"), "{text}");
}

#[test]
fn exchange_reports_each_trade_once_through_kills() {
    let text = output(start("exchange"));
    assert!(text.contains("adds up to 2000") && text.contains("cancelled when it disconnected"), "{text}");
}

#[test]
fn locks_elects_each_worker_in_turn() {
    let text = output(start("locks"));
    assert!(text.contains("3 workers led one after the other"), "{text}");
}

#[test]
fn state_transfer_gives_the_joiner_the_sum() {
    let text = output(start("state_transfer"));
    assert!(text.contains("both have the sum 5100"), "{text}");
}

#[test]
fn work_sharing_answers_every_job_though_a_worker_dies() {
    let text = output(start("work_sharing"));
    assert!(text.contains("all 300 jobs were answered, once each"), "{text}");
}

#[test]
fn two_groups_shows_no_effect_before_its_cause() {
    let text = output(start("two_groups"));
    assert!(text.contains("each of 200 invoices came after its order"), "{text}");
}

/// A running copy of the example `orders`.
struct Orders {
    process: Process,
    lines: Receiver<String>,
}

impl Orders {
    fn start() -> Self {
        let mut process = Process::spawn(&mut command("orders")).unwrap();
        let (output, (tell, lines)) = (BufReader::new(process.stdout.take().unwrap()), channel());
        std::thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| tell.send(line)));
        Self { process, lines }
    }

    /// Waits until this copy has printed the order of the process `pid`.
    fn await_order_of(&self, pid: u32) {
        let next = || self.lines.recv_timeout(Duration::from_secs(60)).expect("the order never came");
        while !matches!(next(), line if line.contains(&format!("-{pid}~")) && line.ends_with(": buy 100")) {}
    }
}

#[test]
fn orders_prints_text_and_survives_a_restart_of_either_copy() {
    let mut copies = [Orders::start(), Orders::start()];
    copies[0].await_order_of(copies[1].process.id());
    // The second and the third to stop are the older of the two, without which the other has no quorum.
    for index in [0, 1, 0, 0] {
        // SIGTERM ends it as Ctrl-C does, and a background job does not inherit it ignored.
        copies[index].process.signal(Signal::SIGTERM).unwrap();
        copies[index].process.wait().unwrap();
        copies[index] = Orders::start();
        copies.iter().for_each(|copy| copy.await_order_of(copies[index].process.id()));
    }
}
