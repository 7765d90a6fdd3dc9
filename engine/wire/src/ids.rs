//! The numbers that name things: positions, ranks, views, lineages and incarnations.

use std::fmt;
use std::ops::{Add, AddAssign, BitAnd, BitOr, Index, IndexMut, Sub};

use serde::{Deserialize, Serialize};

use super::form;

/// The most members that a view can have.
pub const MAX_MEMBERS: usize = 128;

/// A byte offset in a log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position(pub u64);

impl Position {
    /// The position `bytes` before this one.
    pub fn back(self, bytes: usize) -> Self {
        Self(self.0.saturating_sub(bytes as u64))
    }
}

impl Add<usize> for Position {
    type Output = Self;

    /// Saturates, because positions come from the network.
    #[inline]
    fn add(self, bytes: usize) -> Self {
        Self(self.0.saturating_add(bytes as u64))
    }
}

impl AddAssign<usize> for Position {
    #[inline]
    fn add_assign(&mut self, bytes: usize) {
        *self = *self + bytes;
    }
}

impl Sub for Position {
    type Output = usize;

    /// The bytes from `earlier` to here, or 0 if it is not earlier.
    #[inline]
    fn sub(self, earlier: Self) -> usize {
        self.0.saturating_sub(earlier.0) as usize
    }
}

/// A member's place in its view, oldest first, which also names its log.
/// The order log takes the rank after the last member's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rank(pub u8);

impl Rank {
    /// The oldest member.
    pub const OLDEST: Self = Self(0);

    /// The first `count` ranks.
    pub fn all(count: usize) -> impl DoubleEndedIterator<Item = Self> + Clone {
        (0..count as u8).map(Self)
    }

    /// The rank as an index.
    #[inline]
    pub fn index(self) -> usize {
        usize::from(self.0)
    }
}

impl<T> Index<Rank> for Vec<T> {
    type Output = T;

    #[inline]
    fn index(&self, rank: Rank) -> &T {
        &self[rank.index()]
    }
}

impl<T> IndexMut<Rank> for Vec<T> {
    #[inline]
    fn index_mut(&mut self, rank: Rank) -> &mut T {
        &mut self[rank.index()]
    }
}

/// A set of members of one view.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ranks(pub u128);

impl Ranks {
    /// No member.
    pub const NONE: Self = Self(0);

    /// Every member of a view of `count`.
    pub fn all(count: usize) -> Self {
        Self(u128::MAX.checked_shr((MAX_MEMBERS - count) as u32).unwrap_or(0))
    }

    /// Just `rank`.
    pub fn of(rank: Rank) -> Self {
        Self(1u128.checked_shl(rank.0.into()).unwrap_or(0))
    }

    /// Whether `rank` is in the set.
    pub fn has(self, rank: Rank) -> bool {
        !(self & Self::of(rank)).is_empty()
    }

    /// Puts `rank` in or takes it out.
    pub fn set(&mut self, rank: Rank, present: bool) {
        *self = if present { *self | Self::of(rank) } else { *self - Self::of(rank) };
    }

    /// How many are in the set.
    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// Whether none is.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The oldest in the set.
    pub fn first(self) -> Option<Rank> {
        (!self.is_empty()).then(|| Rank(self.0.trailing_zeros() as u8))
    }

    /// The next after `rank`, going round.
    pub fn after(self, rank: Rank) -> Option<Rank> {
        self.iter().find(|&other| other > rank).or(self.first())
    }

    /// The members, oldest first.
    pub fn iter(mut self) -> impl Iterator<Item = Rank> + Clone {
        std::iter::from_fn(move || {
            let first = self.first()?;
            self.0 &= self.0 - 1;
            Some(first)
        })
    }

    /// Those that pass `test`.
    pub fn filter(self, mut test: impl FnMut(Rank) -> bool) -> Self {
        self.iter().filter(|&rank| test(rank)).fold(Self::NONE, |set, rank| set | Self::of(rank))
    }

    /// Whether the set has more than half of `all`, or exactly half with their oldest.
    pub fn is_majority_of(self, all: Self) -> bool {
        let twice = 2 * (self & all).len();
        twice > all.len() || (twice == all.len() && all.first().is_some_and(|oldest| self.has(oldest)))
    }
}

impl BitOr for Ranks {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Ranks {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Ranks {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// A view's number. A founding view is 1, and 0 means no view.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ViewNumber(pub u32);

impl ViewNumber {
    /// The number of the view after this one.
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

/// Names one unbroken sequence of views.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LineageId(pub u64);

impl fmt::Display for LineageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// Names one view among all lineages. The default stands for no view.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ViewId {
    /// The lineage that the view belongs to.
    #[serde(with = "form")]
    pub lineage: LineageId,
    /// Its number there.
    pub number: ViewNumber,
}

impl ViewId {
    /// What the datagrams of a channel name in place of a view. Between members it is within one `lineage`, since a
    /// refounding can admit a joiner that the old lineage has admitted too.
    pub fn of_channel_to(receiver: Incarnation, lineage: Option<LineageId>) -> Self {
        Self {
            lineage: LineageId((u128::from_le_bytes(receiver.0) as u64 ^ lineage.unwrap_or_default().0) | 1),
            number: ViewNumber(0),
        }
    }
}

/// The random name of one life of a process in a group, from its join to its departure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Incarnation(pub [u8; 16]);

impl fmt::Display for Incarnation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_two_majorities_share_a_member() {
        for count in 1..=7 {
            let quorums: Vec<_> =
                (0..1 << count).map(Ranks).filter(|set| set.is_majority_of(Ranks::all(count))).collect();
            assert_eq!(quorums.len(), 1 << (count - 1));
            assert!(quorums.iter().all(|&a| quorums.iter().all(|&b| !(a & b).is_empty())));
        }
    }

    #[test]
    fn sets_reach_the_largest_view_and_no_further() {
        assert_eq!(Ranks::all(MAX_MEMBERS).len(), MAX_MEMBERS);
        assert!(Ranks::all(0).is_empty());
        assert!(!Ranks::all(MAX_MEMBERS).has(Rank(u8::MAX)));
        assert_eq!(Ranks::all(3).after(Rank(2)), Some(Rank(0)));
    }
}
