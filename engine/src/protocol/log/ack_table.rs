//! What the receivers of a log have acknowledged.

use vcast_wire::ids::{Position, Rank, Ranks};

/// Stands for a member that is not waited for.
const EXEMPT: Position = Position(u64::MAX);

/// One position from each member, and the furthest that a quorum of them has reached.
#[derive(Clone, Debug)]
pub struct AckTable {
    positions: Vec<Position>,
    /// How many members a quorum can do without.
    spared: usize,
    reached: Position,
}

impl Default for AckTable {
    /// A table that waits for nobody.
    fn default() -> Self {
        Self { positions: Vec::new(), spared: 0, reached: EXEMPT }
    }
}

impl AckTable {
    /// A table that waits for all of `members` but the `exempt`. Each starts at `start(rank)`.
    pub fn new(members: usize, exempt: Ranks, start: impl Fn(Rank) -> Position) -> Self {
        Self::with_quorum(members, exempt, (Ranks::all(members) - exempt).len(), start)
    }

    /// A table that waits for any `quorum` of the members that are not `exempt`, or for all if they are fewer.
    pub fn with_quorum(members: usize, exempt: Ranks, quorum: usize, start: impl Fn(Rank) -> Position) -> Self {
        let positions = Rank::all(members).map(|rank| if exempt.has(rank) { EXEMPT } else { start(rank) }).collect();
        let spared = (Ranks::all(members) - exempt).len().saturating_sub(quorum);
        let mut table = Self { positions, spared, reached: Position(0) };
        table.settle();
        table
    }

    /// The furthest position that a quorum has reached.
    #[inline]
    pub fn get(&self) -> Position {
        self.reached
    }

    pub fn of(&self, member: Rank) -> Position {
        self.positions[member]
    }

    /// The furthest position that all of `members` have reached.
    pub fn least_of(&self, members: Ranks) -> Position {
        members.iter().map(|member| self.positions[member]).min().unwrap_or(EXEMPT)
    }

    /// Notes that `member` has reached `to`. No position ever moves back.
    #[inline]
    pub fn raise(&mut self, member: Rank, to: Position) {
        let before = self.positions[member];
        if to > before {
            self.positions[member] = to;
            if before <= self.reached {
                self.settle();
            }
        }
    }

    /// Notes that each of `members` has reached `to`.
    pub fn raise_all(&mut self, members: Ranks, to: Position) {
        if to > self.reached || self.spared > 0 {
            for member in members.iter() {
                self.positions[member] = self.positions[member].max(to);
            }
            self.settle();
        }
    }

    /// Moves `reached` from one member's position to the next, while a quorum is past it.
    fn settle(&mut self) {
        while self.reached < EXEMPT && self.is_quorum_past(self.reached) {
            let ahead = self.positions.iter().copied().filter(|&position| position > self.reached);
            self.reached = ahead.min().unwrap_or(EXEMPT);
        }
    }

    fn is_quorum_past(&self, position: Position) -> bool {
        self.positions.iter().filter(|&&other| other <= position).nth(self.spared).is_none()
    }

    /// The members that have not reached `position`.
    pub fn behind(&self, position: Position) -> Ranks {
        Ranks::all(self.positions.len()).filter(|member| self.positions[member] < position)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_table_shows_the_furthest_position_that_a_quorum_has_reached(
            mut model in vec(0..20u64, 1..8),
            exempt: u8,
            quorum in 1..9usize,
            acks in vec((0..8usize, 0..60u64), 0..60),
        ) {
            let members = model.len();
            let exempt = Ranks::all(members).filter(|rank| exempt >> rank.0 & 1 == 1);
            let voters = Ranks::all(members) - exempt;
            let mut any = AckTable::with_quorum(members, exempt, quorum, |rank| Position(model[rank.index()]));
            let mut all = AckTable::new(members, exempt, |rank| Position(model[rank.index()]));
            for (member, to) in acks {
                let member = member % members;
                model[member] = model[member].max(to);
                any.raise(Rank(member as u8), Position(to));
                all.raise(Rank(member as u8), Position(to));

                let mut sorted: Vec<_> = voters.iter().map(|rank| Position(model[rank.index()])).collect();
                sorted.sort();
                let reached_by = |count| sorted.get(sorted.len().saturating_sub(count)).copied().unwrap_or(EXEMPT);
                prop_assert_eq!(any.get(), reached_by(quorum));
                prop_assert_eq!(all.get(), reached_by(members));
                prop_assert_eq!(any.behind(Position(to)), voters.filter(|rank| model[rank.index()] < to));
            }
        }
    }
}
