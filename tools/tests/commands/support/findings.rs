//! Reading what `top` and `doctor` find.

use std::process::{Command, Output};
use std::thread;
use std::time::Duration;

use serde_json::Value;

use super::{Member, PATIENCE, said, within};

pub const COUNTERS: &str = vcast::inspect::DIRECTORY_VARIABLE;

pub fn json_lines(output: &Output) -> Vec<Value> {
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}

/// The first report that passes `test`. `vcast` makes a command that sees the nodes.
#[track_caller]
pub fn await_report(vcast: impl Fn() -> Command, test: impl Fn(&Value) -> bool) -> Value {
    let mut report = Value::Null;
    let passed = within(PATIENCE, || {
        let output = vcast().args(["top", "--once", "--json", "--interval", "300ms"]).output().unwrap();
        assert!(output.status.success(), "{}", said(&output));
        report = json_lines(&output).remove(0);
        test(&report)
    });
    assert!(passed, "the last report was {report:#}");
    report
}

/// Each finding anywhere in `value`, as `level topic: text; fix`.
pub fn findings(value: &Value) -> Vec<String> {
    match value {
        Value::Object(fields) if fields.contains_key("topic") => {
            let [level, topic, text, fix] =
                ["level", "topic", "text", "fix"].map(|key| value[key].as_str().unwrap_or(""));
            vec![format!("{level} {topic}: {text}; {fix}")]
        }
        Value::Object(fields) => fields.values().flat_map(findings).collect(),
        Value::Array(items) => items.iter().flat_map(findings).collect(),
        _ => Vec::new(),
    }
}

pub fn has_finding(value: &Value, phrase: &str) -> bool {
    findings(value).iter().any(|finding| finding.contains(phrase))
}

/// Runs `work` while the members each send some 400 KB a second.
pub fn under_load<T: Send>(members: &[&Member], work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| {
        let work = scope.spawn(work);
        while !work.is_finished() {
            members.iter().for_each(|member| member.feed(format!("{:4000}\n", "")));
            thread::sleep(Duration::from_millis(10));
        }
        work.join().unwrap()
    })
}
