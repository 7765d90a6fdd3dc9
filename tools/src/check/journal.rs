//! Judges the outputs of a journaled group. All have one history, so each entry is compared by its index.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::text::count;

#[derive(Default)]
pub struct Journal {
    /// A digest of each entry, and the place in `files` of the first output that had it.
    entries: BTreeMap<u64, (u64, usize)>,
    files: Vec<PathBuf>,
    /// The index of the message on the line before. A view may start a new life, at any index.
    previous: Option<u64>,
    messages: usize,
    pub violations: Vec<String>,
}

impl Journal {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Adds a line of `file` about the entry with `index`.
    pub fn add(&mut self, file: &Path, index: u64, digest: u64, is_message: bool) {
        if self.files.last().is_none_or(|last| last != file) {
            self.files.push(file.to_owned());
            self.previous = None;
        }
        let previous = std::mem::replace(&mut self.previous, is_message.then_some(index));
        if let Some(previous) = previous.filter(|&previous| is_message && index.wrapping_sub(1) != previous) {
            self.violations.push(format!("Replay: in {file:?}, entry {index} follows entry {previous}"));
        }
        let (first, place) = *self.entries.entry(index).or_insert((digest, self.files.len() - 1));
        if first != digest {
            self.violations
                .push(format!("Committed: entry {index} differs between {:?} and {file:?}", self.files[place]));
        }
        self.messages += usize::from(is_message);
    }

    /// How much was checked.
    pub fn extent(&self) -> String {
        format!("{} of a journal, in {}", count(self.messages, "message"), count(self.files.len(), "output"))
    }
}

#[cfg(test)]
mod tests {
    use crate::check::{Transcripts, judge};
    use crate::json::Order;

    fn violations(outputs: [&[(u64, &str)]; 2]) -> Vec<String> {
        let mut transcripts = Transcripts::new(Order::Total);
        for (name, output) in ["a", "b"].into_iter().zip(outputs) {
            let view = r#"{"event":"view","lineage":"1","number":1,"members":["x"],"me":"y","index":1}"#.to_owned();
            let line = |(index, text): &(u64, &str)| {
                format!(r#"{{"event":"message","from":"x","index":{index},"text":"{text}"}}"#)
            };
            let lines: Vec<_> = [view].into_iter().chain(output.iter().map(line)).collect();
            transcripts.read(name.as_ref(), (lines.join("\n") + "\n").as_bytes()).unwrap();
        }
        judge(transcripts, true).unwrap().violations
    }

    #[test]
    fn outputs_may_start_and_end_anywhere_but_not_differ_or_skip() {
        let whole = &[(2, "p"), (3, "q"), (4, "r")];
        assert!(violations([whole, &[(3, "q")]]).is_empty());
        assert!(violations([whole, &[(3, "r")]])[0].starts_with("Committed: entry 3"));
        assert!(violations([whole, &[(2, "p"), (4, "r")]])[0].starts_with("Replay:"));
    }
}
