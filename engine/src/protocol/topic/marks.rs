//! The frame boundaries of one log that a node knows.

use std::collections::VecDeque;

use vcast_wire::gossip::Mark;
use vcast_wire::ids::Position;

const MAX_MARKS: usize = 1024;

/// Marks by rising position. When there are too many, every other one goes.
#[derive(Default)]
pub struct Marks(VecDeque<Mark>);

impl Marks {
    pub fn first(&self) -> Option<Mark> {
        self.0.front().copied()
    }

    pub fn last(&self) -> Option<Mark> {
        self.0.back().copied()
    }

    /// Those at or after `position`.
    pub fn from(&self, position: Position) -> impl Iterator<Item = Mark> {
        self.0.range(self.index(position)..).copied()
    }

    /// The last at or before `position`.
    pub fn before(&self, position: Position) -> Option<Mark> {
        self.0.get(self.index(position + 1).checked_sub(1)?).copied()
    }

    fn index(&self, position: Position) -> usize {
        self.0.partition_point(|mark| mark.position < position)
    }

    pub fn insert(&mut self, mark: Mark) {
        if self.0.len() >= MAX_MARKS {
            let mut index = 0..;
            self.0.retain(|_| index.next().is_some_and(|index| index % 2 == 0 || index == MAX_MARKS - 1));
        }
        let index = self.index(mark.position);
        match self.0.get_mut(index) {
            Some(known) if known.position == mark.position => known.time = known.time.min(mark.time),
            _ => self.0.insert(index, mark),
        }
    }

    /// Forgets those before `position`.
    pub fn forget(&mut self, position: Position) {
        while self.0.front().is_some_and(|mark| mark.position < position) {
            self.0.pop_front();
        }
    }
}
