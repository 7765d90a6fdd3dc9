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
