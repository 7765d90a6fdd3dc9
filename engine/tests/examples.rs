//! The examples run, and pass their own checks. `cargo test` builds them beside the tests.

use std::process::{Child, Command, Stdio};

fn start(example: &str) -> Child {
    let path = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples").join(example);
    Command::new(path).stdout(Stdio::piped()).spawn().expect("build the examples: cargo build --examples")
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
fn kv_agrees_after_a_kill_and_a_return() {
    let text = output(start("kv"));
    assert!(text.contains("with a state of 5000 writes") && text.contains("3 replicas agree: 8000 writes"), "{text}");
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
