//! The ranges of a log that are known to exist and have not arrived.

use std::time::Duration;

use crate::protocol::time::Time;
use vcast_wire::chunk::Missing;
use vcast_wire::ids::Position;

const MAX_GAPS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    from: Position,
    to: Position,
    /// When it was first seen to be missing. It has no time until [`Gaps::date`] gives it one.
    pub noticed: Option<Time>,
    pub asked: Option<Time>,
}

/// Sorted, disjoint ranges, each with the time at which it was asked for.
#[derive(Debug)]
pub struct Gaps {
    gaps: Vec<Gap>,
    /// The log is known to reach this far.
    known: Position,
}

impl Gaps {
    pub fn new(start: Position) -> Self {
        Self { gaps: Vec::new(), known: start }
    }

    pub fn is_empty(&self) -> bool {
        self.gaps.is_empty()
    }

    pub fn known(&self) -> Position {
        self.known
    }

    pub fn ranges(&self) -> impl DoubleEndedIterator<Item = (Position, Position)> {
        self.gaps.iter().map(|gap| (gap.from, gap.to))
    }

    /// Every byte before this has arrived.
    pub fn contiguous(&self) -> Position {
        self.gaps.first().map_or(self.known, |gap| gap.from)
    }

    /// Learns that the log reaches `to`. Returns whether that is now known.
    pub fn expect(&mut self, to: Position) -> bool {
        if to > self.known {
            let full = self.gaps.len() >= MAX_GAPS;
            match self.gaps.last_mut() {
                Some(last) if last.to == self.known && last.asked.is_none() && (full || last.noticed.is_none()) => {
                    last.to = to
                }
                _ if full => return false,
                _ => self.gaps.push(Gap { from: self.known, to, noticed: None, asked: None }),
            }
            self.known = to;
        }
        true
    }

    /// Notes that the gaps found since the last call were noticed `now`.
    pub fn date(&mut self, now: Time) {
        for gap in self.gaps.iter_mut().rev().take_while(|gap| gap.noticed.is_none()) {
            gap.noticed = Some(now);
        }
    }

    /// The first gap that has any of `from..to`.
    pub fn first_within(&self, from: Position, to: Position) -> Option<Gap> {
        let index = self.gaps.partition_point(|gap| gap.to <= from);
        self.gaps.get(index).copied().filter(|gap| gap.from < to)
    }

    /// Calls `store` for the parts of `from..to` that have not arrived before, and no others.
    #[inline]
    pub fn arrive(&mut self, from: Position, to: Position, mut store: impl FnMut(Position, Position)) {
        if from < self.known {
            self.fill(from, to, &mut store);
        }
        if to > self.known && (from <= self.known || self.expect(from)) {
            store(self.known, to);
            self.known = to;
        }
    }

    fn fill(&mut self, from: Position, to: Position, store: &mut impl FnMut(Position, Position)) {
        let mut index = self.gaps.partition_point(|gap| gap.to <= from);
        while let Some(&gap) = self.gaps.get(index).filter(|gap| gap.from < to) {
            let rest = [Gap { to: from, ..gap }, Gap { from: to, ..gap }];
            let rest = rest.into_iter().filter(|part| part.from < part.to);
            let parts = rest.clone().count();
            if parts == 2 && self.gaps.len() >= MAX_GAPS {
                break;
            }
            store(from.max(gap.from), to.min(gap.to));
            self.gaps.splice(index..=index, rest);
            index += parts;
        }
    }

    fn outstanding(&self) -> usize {
        self.gaps.iter().filter(|gap| gap.asked.is_some()).map(|gap| gap.to - gap.from).sum()
    }

    pub fn any_asked(&self) -> bool {
        self.gaps.iter().any(|gap| gap.asked.is_some())
    }

    /// When the next gap to ask for was noticed, if enough of `budget` is left to be worth a datagram.
    pub fn next_to_ask(&self, budget: usize) -> Option<Time> {
        let gap = self.gaps.iter().find(|gap| gap.asked.is_none())?;
        (self.outstanding() <= budget / 2).then_some(gap.noticed.unwrap_or_default())
    }

    /// Lists the earliest ranges not asked for yet that have been missing for `wait`, until `budget`
    /// bytes are outstanding.
    pub fn ask(&mut self, now: Time, wait: Duration, budget: usize, list: &mut Vec<Missing>) {
        let mut room = budget.saturating_sub(self.outstanding());
        let mut index = 0;
        while room > 0
            && let Some(&gap) = self.gaps.get(index)
            && (gap.asked.is_some() || gap.noticed.unwrap_or_default() + wait <= now)
        {
            if gap.asked.is_none() {
                let len = room.min(gap.to - gap.from);
                self.gaps[index] = Gap { to: gap.from + len, asked: Some(now), ..gap };
                if gap.from + len < gap.to {
                    self.gaps.insert(index + 1, Gap { from: gap.from + len, ..gap });
                }
                list.push(Missing { from: gap.from.0.into(), len: (len as u32).into() });
                room -= len;
            }
            index += 1;
        }
    }

    /// Forgets the requests made up to `time`, and returns how many bytes they still lacked.
    pub fn reopen(&mut self, time: Time) -> usize {
        let before = self.outstanding();
        for gap in &mut self.gaps {
            gap.asked.take_if(|asked| *asked <= time);
        }
        self.gaps.dedup_by(|next, gap| {
            let joins =
                gap.to == next.from && gap.asked == next.asked && gap.noticed.is_some() == next.noticed.is_some();
            if joins {
                gap.to = next.to;
            }
            joins
        });
        before - self.outstanding()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_byte_is_stored_once_whatever_the_order() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut gaps, mut stored) = (Gaps::new(Position(0)), [0; 300]);
            while gaps.contiguous() < Position(256) {
                let from = Position(rng.u64(..256));
                gaps.arrive(from, from + rng.usize(1..40), |a, b| {
                    for count in &mut stored[a.0 as usize..b.0 as usize] {
                        *count += 1;
                    }
                });
                assert_eq!(Some(gaps.contiguous().0 as usize), stored.iter().position(|&n| n == 0));
            }
            assert!(stored.iter().all(|&n| n <= 1));
        }
    }

    #[test]
    fn many_ranges_are_asked_for_at_once_within_the_budget() {
        let mut gaps = Gaps::new(Position(0));
        for from in [10, 30, 50] {
            gaps.arrive(Position(from), Position(from + 10), |_, _| {});
        }
        let mut list = Vec::new();
        gaps.ask(Time(5), Duration::ZERO, 25, &mut list);
        let asked: Vec<_> = list.iter().map(|range| (range.from.get(), range.len.get())).collect();
        assert_eq!(asked, [(0, 10), (20, 10), (40, 5)]);
        assert_eq!(gaps.next_to_ask(25), None);
        assert_eq!(gaps.reopen(Time(4)), 0);
        assert_eq!(gaps.reopen(Time(5)), 25);
        assert!(gaps.next_to_ask(25).is_some());
    }
}
