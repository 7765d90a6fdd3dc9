//! A directory that loses, tears and reorders what is not synced, and that fails on demand. A seed decides how.

mod inode;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;

use self::inode::{Change, Inode};
use super::{Access, Disk, File, Lock, Syncs};
use crate::format::names::{Name, VOTES};
use crate::locked;

type Names = BTreeMap<String, Arc<Mutex<Inode>>>;

/// How the process that uses a disk ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crash {
    /// What is not synced is lost, torn or reordered.
    PowerCut,
    /// What is not synced can still be read, and is at risk in a later power cut.
    Kill,
}

/// A change to the names, which a power cut keeps or loses whole.
struct Relink {
    removed: Option<String>,
    added: Option<(String, Arc<Mutex<Inode>>)>,
}

impl Relink {
    fn apply(&self, names: &mut Names) {
        if let Some(name) = &self.removed {
            names.remove(name);
        }
        names.extend(self.added.clone());
    }
}

#[derive(Default)]
struct State {
    rng: Rng,
    sector: usize,
    names: Names,
    durable_names: Names,
    unsynced: Vec<Relink>,
    /// How many crashes there have been. What was mounted before the latest one fails.
    life: u64,
    is_locked: bool,
    /// The crash to come, and how many operations succeed before it.
    doom: Option<(Crash, u64)>,
    /// How many syncs succeed before one fails.
    good_syncs: Option<u64>,
    capacity: Option<u64>,
    syncs: u64,
}

impl State {
    fn crash(&mut self, crash: Crash) {
        (self.life, self.is_locked, self.doom) = (self.life + 1, false, None);
        if crash == Crash::Kill {
            return;
        }
        for relink in self.unsynced.drain(..) {
            if self.rng.bool() {
                relink.apply(&mut self.durable_names);
            }
        }
        self.names = self.durable_names.clone();
        for inode in self.names.values() {
            locked(inode).tear(self.sector, &mut self.rng);
        }
    }

    fn find(&self, name: &str) -> io::Result<Arc<Mutex<Inode>>> {
        Ok(self.names.get(name).ok_or(ErrorKind::NotFound)?.clone())
    }

    fn relink(&mut self, relink: Relink) {
        relink.apply(&mut self.names);
        self.unsynced.push(relink);
    }

    fn used(&self) -> u64 {
        self.names.values().map(|inode| locked(inode).len() as u64).sum()
    }

    fn count_sync(&mut self) -> io::Result<()> {
        self.syncs += 1;
        let fails = self.good_syncs == Some(0);
        self.good_syncs = self.good_syncs.and_then(|left| left.checked_sub(1));
        if fails { Err(io::Error::other("a simulated sync failed")) } else { Ok(()) }
    }

    /// Picks a file, and tells whether it is the newest segment.
    fn pick(&mut self, is_wanted: impl Fn(&Name) -> bool) -> Option<(Name, Arc<Mutex<Inode>>, bool)> {
        let files: Vec<_> = self.names.iter().filter_map(|(name, inode)| Some((Name::parse(name)?, inode))).collect();
        // A segment whose name a power cut may still undo does not make the one before it an older one.
        let newest = self.durable_names.keys().rev().filter_map(|name| Name::parse(name)?.segment()).next();
        let (name, inode) = self.rng.choice(files.iter().filter(|(name, _)| is_wanted(name)).collect::<Vec<_>>())?;
        let is_newest = name.segment().is_some_and(|segment| newest.is_none_or(|last| segment.number >= last.number));
        Some((*name, Arc::clone(inode), is_newest))
    }
}

/// The controls of a simulated disk. It outlives the stores that use it, and a clone is the same disk.
#[derive(Clone)]
pub struct SimulatedDisk(Arc<Mutex<State>>);

impl SimulatedDisk {
    /// An empty disk with sectors of 128 bytes.
    pub fn new(seed: u64) -> Self {
        Self::with_sector(seed, 128)
    }

    /// An empty disk. The size of its sectors is rounded up to a power of two.
    pub fn with_sector(seed: u64, sector: usize) -> Self {
        let state = State { rng: Rng::with_seed(seed), sector: sector.next_power_of_two(), ..State::default() };
        Self(Arc::new(Mutex::new(state)))
    }

    /// The directory, for one life of a process. All its operations fail after the next crash.
    pub fn mount(&self) -> impl Disk + use<> {
        Mount { state: self.0.clone(), life: locked(&self.0).life }
    }

    /// Ends the life of what is mounted.
    pub fn crash(&self, crash: Crash) {
        locked(&self.0).crash(crash);
    }

    /// Crashes once this many more changes and syncs have been done, even by a store that is yet to be opened.
    pub fn crash_after(&self, crash: Crash, operations: u64) {
        locked(&self.0).doom = Some((crash, operations));
    }

    /// How many crashes there have been.
    pub fn crashes(&self) -> u64 {
        locked(&self.0).life
    }

    /// Fails one sync, after this many more have succeeded. What it should have synced is torn.
    pub fn fail_sync_after(&self, syncs: u64) {
        locked(&self.0).good_syncs = Some(syncs);
    }

    /// Makes the disk full once this many more bytes are on it.
    pub fn fill_after(&self, bytes: u64) {
        let mut state = locked(&self.0);
        state.capacity = Some(state.used().saturating_add(bytes));
    }

    /// Calls off a coming crash or failed sync, and makes room. Damage stays.
    pub fn heal(&self) {
        let mut state = locked(&self.0);
        (state.doom, state.good_syncs, state.capacity) = (None, None, None);
    }

    /// Cuts the power, and empties the directory.
    pub fn wipe(&self) {
        let mut state = locked(&self.0);
        state.unsynced.clear();
        state.durable_names.clear();
        state.crash(Crash::PowerCut);
    }

    /// Flips one bit, and tells whether it found one to flip.
    ///
    /// It spares what a store does not promise to survive: the last write to the newest segment, and the second of
    /// the two copies of a vote or of a segment's summary. [`edit`](Self::edit) spares nothing.
    pub fn rot(&self) -> bool {
        let mut state = locked(&self.0);
        let votes = VOTES.map(|name| Some(locked(state.durable_names.get(name)?).contents().into_owned()));
        let is_settled = |name| state.names.get(name).is_some_and(|inode| locked(inode).unsynced.is_empty());
        let has_two_votes = votes[0].is_some() && votes[0] == votes[1] && VOTES.into_iter().all(is_settled);
        let Some((name, inode, is_newest)) = state.pick(|name| has_two_votes || *name != Name::Vote) else {
            return false;
        };
        let mut inode = locked(&inode);
        let exposed = if name.segment().is_some() { inode.exposed(is_newest) } else { 0..inode.durable.len() };
        let Some(at) = state.rng.choice(exposed) else { return false };
        inode.durable[at] ^= 1 << state.rng.u8(..8);
        inode.is_head_damaged |= at < inode.head_end;
        true
    }

    /// Makes it as if some sectors of a segment had been written to the wrong place: they are missing from their own,
    /// and have replaced others. It spares what [`rot`](Self::rot) spares, and tells whether it found a place.
    pub fn misdirect(&self) -> bool {
        let mut state = locked(&self.0);
        let Some((_, inode, is_newest)) = state.pick(|name| name.segment().is_some()) else { return false };
        let (mut inode, sector) = (locked(&inode), state.sector);
        let (first, end) = (inode.head_end / sector, inode.exposed(is_newest).end / sector);
        let count = state.rng.usize(1..=4);
        if first + count >= end {
            return false;
        }
        let [from, to] = [(); 2].map(|()| state.rng.usize(first..=end - count) * sector);
        let moved = inode.durable[from..from + count * sector].to_vec();
        inode.durable[from..from + moved.len()].fill(0);
        inode.durable[to..to + moved.len()].copy_from_slice(&moved);
        true
    }

    /// The names of the files, in order.
    pub fn names(&self) -> Vec<String> {
        locked(&self.0).names.keys().cloned().collect()
    }

    /// Reads or changes what the disk holds of a file, which is made if there is none.
    pub fn edit<T>(&self, name: &str, edit: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let mut state = locked(&self.0);
        let inode = state.names.entry(name.into()).or_default().clone();
        state.durable_names.insert(name.into(), inode.clone());
        edit(&mut locked(&inode).durable)
    }
}

#[derive(Clone)]
struct Mount {
    state: Arc<Mutex<State>>,
    life: u64,
}

impl Mount {
    fn alive(&self) -> io::Result<MutexGuard<'_, State>> {
        let state = locked(&self.state);
        if state.life == self.life { Ok(state) } else { Err(io::Error::other("the simulated process has crashed")) }
    }

    /// Counts an operation towards the coming crash.
    fn operate(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.alive()?;
        match &mut state.doom {
            Some((crash, 0)) => {
                let crash = *crash;
                state.crash(crash);
                drop(state);
                return self.alive();
            }
            Some((_, left)) => *left -= 1,
            None => {}
        }
        Ok(state)
    }
}

struct MountLock(Mount);

impl Drop for MountLock {
    fn drop(&mut self) {
        if let Ok(mut state) = self.0.alive() {
            state.is_locked = false;
        }
    }
}

impl Disk for Mount {
    fn describe(&self) -> String {
        "a simulated directory".into()
    }

    fn sector(&self) -> usize {
        locked(&self.state).sector
    }

    fn lock(&self) -> io::Result<Lock> {
        if std::mem::replace(&mut self.alive()?.is_locked, true) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(MountLock(self.clone())))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.alive()?.names.keys().cloned().collect())
    }

    fn size(&self, name: &str) -> io::Result<u64> {
        let inode = self.alive()?.find(name)?;
        Ok(locked(&inode).len() as u64)
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>> {
        if access == Access::Create {
            self.operate()?.relink(Relink { removed: None, added: Some((name.into(), Arc::default())) });
        }
        Ok(Box::new(SimulatedFile { mount: self.clone(), inode: self.alive()?.find(name)? }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.operate()?;
        let inode = state.find(from)?;
        state.relink(Relink { removed: Some(from.into()), added: Some((to.into(), inode)) });
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.operate()?;
        state.find(name)?;
        state.relink(Relink { removed: Some(name.into()), added: None });
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let state = &mut *self.operate()?;
        state.count_sync()?;
        for relink in state.unsynced.drain(..) {
            relink.apply(&mut state.durable_names);
        }
        Ok(())
    }

    fn syncs(&self) -> Syncs {
        Syncs { count: locked(&self.state).syncs, ..Syncs::default() }
    }
}

struct SimulatedFile {
    mount: Mount,
    inode: Arc<Mutex<Inode>>,
}

impl File for SimulatedFile {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let _alive = self.mount.alive()?;
        io::Read::read(&mut locked(&self.inode).contents().get(offset as usize..).unwrap_or_default(), buffer)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (state, offset) = (self.mount.operate()?, offset as usize);
        if !offset.is_multiple_of(state.sector) || !bytes.len().is_multiple_of(state.sector) {
            return Err(ErrorKind::InvalidInput.into());
        }
        let room = state.capacity.map_or(usize::MAX, |capacity| capacity.saturating_sub(state.used()) as usize);
        let mut inode = locked(&self.inode);
        let fits = inode.len().saturating_add(room).saturating_sub(offset) / state.sector * state.sector;
        if fits < bytes.len() {
            inode.unsynced.push(Change::ShortWrite { offset, bytes: bytes[..fits].to_vec() });
            return Err(ErrorKind::StorageFull.into());
        }
        inode.unsynced.push(Change::Write { offset, bytes: bytes.to_vec() });
        Ok(())
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        let _alive = self.mount.operate()?;
        locked(&self.inode).unsynced.push(Change::Truncate(len as usize));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let state = &mut *self.mount.operate()?;
        let result = state.count_sync();
        match result {
            Ok(()) => locked(&self.inode).sync(),
            Err(_) => locked(&self.inode).tear(state.sector, &mut state.rng),
        }
        result
    }
}
