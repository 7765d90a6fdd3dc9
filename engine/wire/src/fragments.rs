//! Puts control messages together from their fragments.

use std::collections::VecDeque;

use super::burst::MAX_SEGMENTS;
use super::chunk::Fragment;
use super::ids::{Incarnation, MAX_MEMBERS};

const MAX_PARTIAL: usize = MAX_MEMBERS + 16;

struct Partial {
    sender: Incarnation,
    message: u64,
    parts: Vec<Option<Vec<u8>>>,
}

/// The latest messages of which only some fragments have arrived.
#[derive(Default)]
pub struct Assembler {
    partial: VecDeque<Partial>,
}

impl Assembler {
    /// Adds a fragment, and returns its message's bytes once they are whole.
    pub fn add(&mut self, sender: Incarnation, fragment: &Fragment, bytes: &[u8]) -> Option<Vec<u8>> {
        let (message, index, count) =
            (fragment.message.get(), usize::from(fragment.index), usize::from(fragment.count));
        if index >= count || count > MAX_SEGMENTS {
            return None;
        }
        if count == 1 {
            return Some(bytes.to_vec());
        }
        let found = self.partial.iter().rposition(|partial| (partial.sender, partial.message) == (sender, message));
        let mut partial = found.and_then(|at| self.partial.remove(at)).unwrap_or_else(|| Partial {
            sender,
            message,
            parts: vec![None; count],
        });
        *partial.parts.get_mut(index)? = Some(bytes.to_vec());
        if partial.parts.iter().all(Option::is_some) {
            return Some(partial.parts.into_iter().flatten().flatten().collect());
        }
        if self.partial.len() == MAX_PARTIAL {
            self.partial.pop_front();
        }
        self.partial.push_back(partial);
        None
    }
}
