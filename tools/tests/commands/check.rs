//! `vcast check`, on outputs that are written here.

use std::process::Output;

use serde_json::{Value, json};

use crate::support::*;

/// Words are `2=abc` for a view, `a:x` for a message, `+x` for a send and `!` for an exclusion.
/// With `me`, the output has all the fields that `cat` prints, and messages have `order`.
fn output(script: &str, me: Option<(&str, &str)>) -> String {
    let event = |word: &str| -> (Value, Value) {
        let (me, order) = me.unwrap_or_default();
        if let Some((number, names)) = word.split_once('=') {
            let (number, names) = (number.parse::<u32>().unwrap(), Vec::from_iter(names.chars()));
            let view = json!({"event": "view", "lineage": "9f2c", "number": number, "members": names});
            (view, json!({"me": me, "incarnations": names}))
        } else if let Some((from, text)) = word.split_once(':') {
            (json!({"event": "message", "from": from, "text": text}), json!({"order": order}))
        } else if let Some(text) = word.strip_prefix('+') {
            (json!({"event": "sent", "text": text}), json!({"order": order}))
        } else {
            (json!({"event": "excluded", "reason": "why"}), json!({}))
        }
    };
    let line = |(mut event, mut more): (Value, Value)| {
        if me.is_some() {
            event.as_object_mut().unwrap().append(more.as_object_mut().unwrap());
        }
        format!("{event}\n")
    };
    script.split_whitespace().map(event).map(line).collect()
}

fn judge(outputs: impl IntoIterator<Item = String>, flags: &str) -> Output {
    check(tempfile::tempdir().unwrap().path(), outputs, flags)
}

fn bare(scripts: &[&str], flags: &str) -> Output {
    judge(scripts.iter().map(|script| output(script, None)), flags)
}

fn full(order: &str, scripts: &[&str]) -> Output {
    judge(scripts.iter().zip(["a", "b", "c"]).map(|(script, me)| output(script, Some((me, order)))), "")
}

#[track_caller]
fn assert_passes(output: Output) {
    assert!(output.status.success() && output.stdout.starts_with(b"ok"), "{}", said(&output));
}

#[test]
fn good_runs_pass_with_only_the_basic_fields() {
    let stays = "1=abc a:x c:y 2=ab b:z 3=abc c:y";
    assert_passes(bare(&["1=abc c:y c:lost ! 3=abc c:y", stays, stays], ""));
    assert_passes(bare(&["1=abc a:x", "3=abc c:y", stays], ""));
    assert_passes(bare(&["1=ab b:x", "1=ab b:x 2=ab b:y", "2=ab b:y"], ""));
    assert_passes(bare(&["1=ab a:x", "1=ab a:x 2=ba a:y"], ""));
    assert_passes(bare(&["1=ab a:x b:y", "1=ab b:y a:x"], "--order causal"));
    assert_passes(bare(&["1=ab a:x b:y", "1=ab b:y a:x"], "--mid-change"));
}

#[test]
fn bad_runs_fail_with_only_the_basic_fields() {
    for (scripts, guarantee) in [
        (["1=ab a:x b:y", "1=ab b:y a:x"], "Total"),
        (["1=ab a:x a:y", "1=ab a:y a:x"], "Integrity"),
        (["1=ab a:x a:y", "1=ab a:x a:x a:y"], "Integrity"),
        (["1=abc c:x 2=ab", "1=abc 2=ab"], "VirtualSynchrony"),
        (["1=abc 2=ab c:x", "1=abc 2=ab"], "VirtualSynchrony"),
        (["1=abc 2=ab", "1=abc 2=bc"], "Views"),
        (["1=abc 3=ab", "1=abc 2=ab"], "Views"),
    ] {
        assert_refused(&bare(&scripts, ""), &[guarantee, "violation"]);
    }
}

#[test]
fn the_added_fields_make_it_exact() {
    assert_passes(full("fifo", &["1=ab a:x b:y", "1=ab b:y a:x"]));
    assert_passes(full("total", &["1=ab 2=a", "1=ab b:x !"]));
    assert_refused(&full("safe", &["1=ab 2=a", "1=ab b:x !"]), &["Safe"]);
    assert_refused(&full("causal", &["+x 1=abc a:x", "1=abc a:x +y b:y", "1=abc b:y a:x"]), &["Causal"]);
    assert_refused(&full("fifo", &["+x 1=ab a:y", "1=ab a:y"]), &["Integrity"]);
}

#[test]
fn a_file_may_be_cut_off_anywhere() {
    let whole = output("1=ab a:x b:é 2=ab", None);
    for len in (0..whole.len()).step_by(3) {
        assert_passes(check(tempfile::tempdir().unwrap().path(), [whole.as_bytes(), &whole.as_bytes()[..len]], ""));
    }
}

#[test]
fn input_that_is_no_output_is_refused() {
    let (view, own) = (output("1=a", None), output("1=a", Some(("a", "total"))));
    assert_refused(&judge([format!("{view}hello\n{view}")], ""), &["0.json", "line 2"]);
    assert_refused(&judge([format!("{view}{{\"event\":\"message\",\"from\":\"a\"}}\n")], ""), &["line 2", "text"]);
    assert_refused(&judge([String::new()], ""), &["no view"]);
    assert_refused(&judge([own.clone(), own], ""), &["same member"]);
    assert_refused(&run(&mut vcast("check /no/such.json"), b""), &["such.json"]);
    assert_passes(judge([format!("{view}\n{{\"event\":\"gap\",\"from\":\"a\"}}\r\n")], ""));
}

#[test]
fn byte_order_marks_are_ignored() {
    let marked = ["1=a a:x", "a:y"].map(|script| format!("\u{feff}{}", output(script, None))).concat();
    let verdict = said(&judge([marked], ""));
    assert!(verdict.contains("no guarantee is broken in 2 messages"), "{verdict}");
}
