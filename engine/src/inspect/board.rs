//! A counters file, mapped: a few words, and then a snapshot under a sequence lock.

use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

use memmap2::MmapRaw;

use super::Snapshot;

const MAGIC: [u8; 7] = *b"vcastct";
const VERSION: u8 = 2;
const WORD: usize = size_of::<u64>();
const LEAST_SIZE: usize = 16 << 10;

/// The words at the start.
enum Word {
    /// The magic and the version, in every version.
    Format,
    /// Odd while the snapshot is being written.
    Sequence,
    /// The snapshot's bytes.
    Length,
    /// Not 0 while a reader wants a new snapshot.
    Asked,
    /// The seat and the view that an operator wants forced, or 0.
    Force,
    Body = 8,
}

/// A node's counters file, as the node writes it or a tool reads it.
pub struct Board {
    file: File,
    map: MmapRaw,
}

impl Board {
    /// Maps a node's file. There is none if the node has yet to write to it.
    pub fn open(file: File) -> io::Result<Option<Self>> {
        if file.metadata()?.len() < LEAST_SIZE as u64 {
            return Ok(None);
        }
        let board = Self { map: MmapRaw::map_raw(&file)?, file };
        match board.word(Word::Format).load(Acquire).to_le_bytes() {
            [0, 0, 0, 0, 0, 0, 0, 0] => Ok(None),
            [magic @ .., VERSION] if magic == MAGIC => Ok(Some(board)),
            _ => Err(io::Error::other("another version of vcast wrote it; use the `vcast` of that version")),
        }
    }

    pub(crate) fn create(file: File) -> io::Result<Self> {
        let board = Self { map: reserve(&file, LEAST_SIZE)?, file };
        let mut format = [VERSION; WORD];
        format[..MAGIC.len()].copy_from_slice(&MAGIC);
        board.word(Word::Format).store(u64::from_le_bytes(format), Release);
        Ok(board)
    }

    fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned, writable, and lives as long as `self`. Every process
        // uses only atomics on it, any bits are a valid value, and the file never shrinks.
        unsafe { std::slice::from_raw_parts(self.map.as_mut_ptr().cast(), self.map.len() / WORD) }
    }

    #[inline]
    fn word(&self, word: Word) -> &AtomicU64 {
        &self.words()[word as usize]
    }

    pub(crate) fn write(&mut self, snapshot: &Snapshot) -> io::Result<()> {
        let mut bytes = postcard::to_allocvec(snapshot).map_err(|error| io::Error::other(error.to_string()))?;
        bytes.resize(bytes.len().next_multiple_of(WORD), 0);
        let size = Word::Body as usize * WORD + bytes.len();
        if size > self.map.len() {
            self.map = reserve(&self.file, size.next_power_of_two())?;
        }
        let sequence = self.word(Word::Sequence).load(Relaxed) | 1;
        self.word(Word::Sequence).store(sequence, Relaxed);
        fence(Release);
        self.word(Word::Length).store(bytes.len() as u64, Relaxed);
        for (word, bytes) in self.words()[Word::Body as usize..].iter().zip(bytes.as_chunks().0) {
            word.store(u64::from_ne_bytes(*bytes), Relaxed);
        }
        self.word(Word::Sequence).store(sequence.wrapping_add(1), Release);
        Ok(())
    }

    /// The latest snapshot, unless the node is in the middle of writing one.
    pub fn read(&mut self) -> Option<Snapshot> {
        let sequence = self.word(Word::Sequence).load(Acquire);
        let len = self.word(Word::Length).load(Relaxed) as usize / WORD;
        if len > self.words().len() - Word::Body as usize {
            self.map = MmapRaw::map_raw(&self.file).ok().filter(|map| map.len() >= LEAST_SIZE)?;
        }
        let words = self.words()[Word::Body as usize..].get(..len)?;
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.load(Relaxed).to_ne_bytes()).collect();
        fence(Acquire);
        let whole = sequence.is_multiple_of(2) && self.word(Word::Sequence).load(Relaxed) == sequence;
        whole.then(|| postcard::from_bytes(&bytes).ok())?
    }

    /// Has the node write a snapshot in its next cycle.
    pub fn ask(&self) {
        self.word(Word::Asked).store(1, Release);
    }

    #[inline]
    pub(crate) fn take_asked(&self) -> bool {
        self.word(Word::Asked).load(Relaxed) != 0 && self.word(Word::Asked).swap(0, Acquire) != 0
    }

    /// Has the node force the group in `seat`, if that is still blocked in `view`.
    pub fn force(&self, seat: u32, view: u32) {
        self.word(Word::Force).store(u64::from(seat) << 32 | u64::from(view), Relaxed);
        self.ask();
    }

    /// Takes the request away, to act on it or to withdraw it.
    pub fn take_force(&self) -> Option<(u32, u32)> {
        let request = self.word(Word::Force).swap(0, Relaxed);
        (request != 0).then_some(((request >> 32) as u32, request as u32))
    }
}

/// Takes the memory first: on a full file system, a store to a hole would kill the process.
fn reserve(file: &File, size: usize) -> io::Result<MmapRaw> {
    nix::fcntl::posix_fallocate(file, 0, size as libc::off_t)?;
    MmapRaw::map_raw(file)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;
    use std::time::Duration;

    use super::super::{NodeState, Seat, Totals};
    use super::*;

    /// Its size, and every seat of it, show its number.
    fn snapshot(number: u32) -> Snapshot {
        let node = NodeState {
            name: String::new(),
            pid: number,
            interface: String::new(),
            address: ([127, 0, 0, 1], 1).into(),
            transport: String::new(),
            multicast: true,
            peers: 0,
            socket_buffer: 0,
            socket_buffer_asked: 0,
            max_datagram: 0,
            counters: Totals::new(),
        };
        let mut seat = Seat::default();
        seat.group.name = format!("{number:100}");
        Snapshot { taken: Duration::ZERO, node, seats: vec![seat; number as usize] }
    }

    #[test]
    fn a_reader_sees_only_whole_snapshots_while_the_file_grows() {
        let file = tempfile::tempfile().unwrap();
        assert!(Board::open(file.try_clone().unwrap()).unwrap().is_none());
        let mut writer = Board::create(file.try_clone().unwrap()).unwrap();
        let mut reader = Board::open(file).unwrap().unwrap();
        std::thread::spawn(move || (1..=600).for_each(|number| writer.write(&snapshot(number)).unwrap()));
        let mut latest = 0;
        while latest < 600 {
            if let Some(read) = reader.read() {
                latest = read.node.pid;
                assert_eq!(read.seats.len(), latest as usize);
                assert!(read.seats.iter().all(|seat| seat.group.name.trim().parse() == Ok(latest)));
            }
        }
    }

    #[test]
    fn another_version_is_refused() {
        let file = tempfile::tempfile().unwrap();
        Board::create(file.try_clone().unwrap()).unwrap();
        file.write_all_at(&[VERSION + 1], MAGIC.len() as u64).unwrap();
        assert!(Board::open(file).is_err());
    }
}
