//! What the other members have acknowledged.

use vcast_wire::ids::{Position, Rank, Ranks};

/// One position from each member, and the least of them.
#[derive(Clone, Debug)]
pub struct AckTable {
    positions: Vec<Position>,
    least: Position,
}

impl AckTable {
    /// Stands for a member that is not waited for.
    const EXEMPT: Position = Position(u64::MAX);

    /// Starts each member of a view of `members` at `start(rank)`, and leaves out the `exempt`.
    pub fn new(members: usize, exempt: Ranks, start: impl Fn(Rank) -> Position) -> Self {
        let position = |rank| {
            if exempt.has(rank) { Self::EXEMPT } else { start(rank) }
        };
        let positions: Vec<_> = Rank::all(members).map(position).collect();
        Self { least: positions.iter().copied().min().unwrap_or(Self::EXEMPT), positions }
    }

    pub fn get(&self) -> Position {
        self.least
    }

    pub fn of(&self, member: Rank) -> Position {
        self.positions[member]
    }

    pub fn raise(&mut self, member: Rank, to: Position) {
        let before = self.positions[member];
        if to > before {
            self.positions[member] = to;
            if before == self.least && !self.positions.contains(&before) {
                self.least = self.positions.iter().copied().min().unwrap_or(to);
            }
        }
    }

    /// The members that have not reached `position`.
    pub fn behind(&self, position: Position) -> Ranks {
        Ranks::all(self.positions.len()).filter(|member| self.positions[member] < position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_moves_only_with_the_last_member_and_never_back() {
        let mut held = AckTable::new(3, Ranks::of(Rank(0)), |_| Position(5));
        held.raise(Rank(1), Position(9));
        assert_eq!((held.get(), held.behind(Position(9))), (Position(5), Ranks::of(Rank(2))));
        held.raise(Rank(2), Position(12));
        held.raise(Rank(1), Position(7));
        assert_eq!(held.get(), Position(9));
    }
}
