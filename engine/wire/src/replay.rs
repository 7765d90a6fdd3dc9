//! Which of one transmitter's recent counters have been seen.

const WORDS: u64 = 128;

/// A datagram overtaken by at most this many counters is still told apart from a replay. Multicast
/// and unicast share a counter but wait in different socket buffers, so this must be wide.
pub const WIDTH: u64 = (WORDS - 1) * 64;

/// A circular bitmap that slides a word at a time, so that nothing is ever shifted.
pub struct Window {
    newest: u64,
    seen: [u64; WORDS as usize],
}

impl Window {
    pub fn new() -> Self {
        Self { newest: 0, seen: [0; WORDS as usize] }
    }

    /// Whether `counter` is certain not to have been marked.
    pub fn is_fresh(&self, counter: u64) -> bool {
        counter > self.newest || (self.newest - counter <= WIDTH && self.seen[index(counter / 64)] & bit(counter) == 0)
    }

    /// Records a counter that [`is_fresh`](Self::is_fresh).
    pub fn mark(&mut self, counter: u64) {
        if counter > self.newest {
            for word in (self.newest / 64 + 1..counter / 64 + 1).take(WORDS as usize) {
                self.seen[index(word)] = 0;
            }
            self.newest = counter;
        }
        self.seen[index(counter / 64)] |= bit(counter);
    }
}

fn index(word: u64) -> usize {
    (word % WORDS) as usize
}

fn bit(counter: u64) -> u64 {
    1 << (counter % 64)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn agrees_with_a_set_of_every_counter() {
        let steps = [0, 1, 2, 63, 64, 65, WIDTH - 1, WIDTH, WIDTH + 1, WIDTH + 64, 1 << 40];
        let (mut window, mut seen, mut newest) = (Window::new(), HashSet::new(), 0u64);
        let mut random = 1u64;
        for _ in 0..200_000 {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let step = steps[(random >> 33) as usize % steps.len()];
            let counter = if random >> 61 == 0 { newest + step } else { newest.saturating_sub(step) };
            let fresh = counter + WIDTH >= newest && seen.insert(counter);
            assert_eq!(window.is_fresh(counter), fresh, "{counter} after {newest}");
            if fresh {
                window.mark(counter);
                newest = newest.max(counter);
            }
        }
    }

    #[test]
    fn the_last_counter_does_not_overflow() {
        let mut window = Window::new();
        window.mark(u64::MAX);
        assert!(!window.is_fresh(u64::MAX) && !window.is_fresh(1));
        assert!(window.is_fresh(u64::MAX - 1));
    }
}
