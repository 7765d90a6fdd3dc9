//! Tables of calls. Calls are numbered in order and mostly end in order, so a queue holds them without allocating.

use std::cell::Cell;
use std::collections::VecDeque;

use vcast_wire::channel_message::Key;
use vcast_wire::ids::Incarnation;

/// A queue is compacted once it has this many holes, and they are half of it. The calls that may be open at once leave
/// fewer, in whatever order they end, so each stays where its number leads.
const MANY_HOLES: usize = 8192;

/// One caller's calls, or runs of them, by number.
pub struct Numbered<T> {
    /// In the order of their numbers. A call that has been removed leaves a hole, but never at the front.
    entries: VecDeque<(u64, Option<T>)>,
    holes: usize,
    /// Where [`at_or_before`](Self::at_or_before) last found a run.
    found: usize,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Self { entries: VecDeque::new(), holes: 0, found: 0 }
    }
}

impl<T> Numbered<T> {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The one with the lowest number.
    pub fn first_mut(&mut self) -> Option<(u64, &mut T)> {
        self.iter_mut_from(0).next()
    }

    /// Where `id` is, or else where it would go.
    #[inline]
    fn place(&self, id: u64) -> Result<usize, usize> {
        let (Some(&(first, _)), Some(&(last, _))) = (self.entries.front(), self.entries.back()) else {
            return Err(0);
        };
        if id < first || id > last {
            return Err(if id < first { 0 } else { self.entries.len() });
        }
        // The latest calls usually have no number missing among them.
        match (self.entries.len() - 1).checked_sub((last - id) as usize) {
            Some(guess) if self.entries[guess].0 == id => Ok(guess),
            _ => self.entries.binary_search_by_key(&id, |&(other, _)| other),
        }
    }

    /// The run that may hold `id`, with its number: the last that starts no later, unless that has been removed.
    #[inline]
    pub fn at_or_before(&mut self, id: u64) -> Option<(u64, &mut T)> {
        // Calls mostly end in order, so the last run that was found is tried before any search.
        let starts_by = |place| self.entries.get(place).is_some_and(|&(first, _)| first <= id);
        if !starts_by(self.found) || starts_by(self.found + 1) {
            self.found = self.entries.partition_point(|&(first, _)| first <= id).checked_sub(1)?;
        }
        let (first, run) = &mut self.entries[self.found];
        Some((*first, run.as_mut()?))
    }

    #[inline]
    pub fn get_mut(&mut self, id: u64) -> Option<&mut T> {
        let place = self.place(id).ok()?;
        self.entries[place].1.as_mut()
    }

    /// Returns what `value` replaces.
    #[inline]
    pub fn insert(&mut self, id: u64, value: T) -> Option<T> {
        match self.place(id) {
            Ok(place) => {
                let old = self.entries[place].1.replace(value);
                self.holes -= usize::from(old.is_none());
                return old;
            }
            Err(place) if place == self.entries.len() => self.entries.push_back((id, Some(value))),
            Err(place) => self.entries.insert(place, (id, Some(value))),
        }
        None
    }

    #[inline]
    pub fn remove(&mut self, id: u64) -> Option<T> {
        let place = self.place(id).ok()?;
        let value = self.entries[place].1.take()?;
        self.holes += 1;
        while self.entries.front().is_some_and(|(_, value)| value.is_none()) {
            self.entries.pop_front();
            self.holes -= 1;
        }
        // A call that stays open for long must not keep the holes behind it.
        if self.holes > MANY_HOLES.max(self.entries.len() / 2) {
            self.entries.retain(|(_, value)| value.is_some());
            self.holes = 0;
        }
        Some(value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        self.entries.iter().filter_map(|(id, value)| Some((*id, value.as_ref()?)))
    }

    /// The calls from the number `from` on.
    pub fn iter_mut_from(&mut self, from: u64) -> impl Iterator<Item = (u64, &mut T)> {
        let (Ok(start) | Err(start)) = self.place(from);
        self.entries.range_mut(start..).filter_map(|(id, value)| Some((*id, value.as_mut()?)))
    }
}

/// The calls of any callers, in the order of their keys.
pub struct CallMap<T> {
    /// In the order of the callers.
    callers: Vec<(Incarnation, Numbered<T>)>,
    /// Calls come in runs of one caller, so the place of the last is tried before any search.
    last: Cell<usize>,
}

impl<T> Default for CallMap<T> {
    fn default() -> Self {
        Self { callers: Vec::new(), last: Cell::new(0) }
    }
}

impl<T> CallMap<T> {
    /// Where `caller` is, or else where it would go.
    #[inline]
    fn place(&self, caller: Incarnation) -> Result<usize, usize> {
        if self.callers.get(self.last.get()).is_none_or(|(last, _)| *last != caller) {
            self.last.set(self.callers.binary_search_by_key(&caller, |&(other, _)| other)?);
        }
        Ok(self.last.get())
    }

    /// The calls of `caller`, unless it is unknown.
    #[inline]
    pub fn get_all_mut(&mut self, caller: Incarnation) -> Option<&mut Numbered<T>> {
        let place = self.place(caller).ok()?;
        Some(&mut self.callers[place].1)
    }

    pub fn has_any_of(&self, caller: Incarnation) -> bool {
        self.place(caller).is_ok_and(|place| !self.callers[place].1.is_empty())
    }

    #[inline]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        self.get_all_mut(key.caller)?.get_mut(key.id)
    }

    /// The calls of `caller`, who becomes known.
    #[inline]
    pub fn of(&mut self, caller: Incarnation) -> &mut Numbered<T> {
        let place = self.place(caller).unwrap_or_else(|place| {
            self.callers.insert(place, (caller, Numbered::default()));
            place
        });
        &mut self.callers[place].1
    }

    #[inline]
    pub fn remove(&mut self, key: Key) -> Option<T> {
        self.get_all_mut(key.caller)?.remove(key.id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, &T)> {
        let keyed = |caller| move |(id, value)| (Key { caller, id }, value);
        self.callers.iter().flat_map(move |(caller, calls)| calls.iter().map(keyed(*caller)))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.callers.iter_mut().flat_map(|(_, calls)| calls.iter_mut_from(0).map(|(_, value)| value))
    }

    /// Frees the queues of the callers that have no calls.
    pub fn trim(&mut self) {
        self.callers.retain(|(_, calls)| !calls.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_queue_of_calls_agrees_with_a_map(steps in vec((any::<bool>(), 0..200u64), 0..600)) {
            let (mut queue, mut map) = (Numbered::default(), BTreeMap::new());
            for (step, (inserts, id)) in steps.into_iter().enumerate() {
                if inserts {
                    prop_assert_eq!(queue.insert(id, step), map.insert(id, step));
                } else {
                    prop_assert_eq!(queue.remove(id), map.remove(&id));
                }
                prop_assert_eq!(queue.is_empty(), map.is_empty());
                prop_assert_eq!(queue.iter_mut_from(id).next().map(|(id, _)| id), map.range(id..).next().map(|(&id, _)| id));
            }
            prop_assert!(queue.iter().eq(map.iter().map(|(&id, step)| (id, step))));
        }
    }

    #[test]
    fn a_call_that_stays_open_keeps_no_trace_of_the_later_ones() {
        let mut queue = Numbered::default();
        queue.insert(0, ());
        for id in 1..100_000 {
            queue.insert(id, ());
            queue.remove(id);
        }
        assert!(queue.entries.len() <= MANY_HOLES + 1 && queue.get_mut(0).is_some());
    }
}
