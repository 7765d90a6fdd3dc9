//! A counters file: a few words, and then a snapshot with its length and checksum.
//!
//! The file is read and written, and never mapped: whoever truncated it would then kill the process with SIGBUS.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use nix::fcntl::{FcntlArg, fcntl};
use vcast_ringbuf::ParentOnly;

use super::NodeStatus;
use vcast_wire::sealer::checksum;

const MAGIC: [u8; 7] = *b"vcastct";
const VERSION: u8 = 5;
const WORD: usize = size_of::<u64>();

/// The words at the start, in their order.
#[derive(Clone, Copy)]
enum Word {
    /// The magic and the version, in every version.
    Format,
    /// Not 0 while a reader wants a new snapshot.
    Asked,
    /// The slot and the view that an operator wants forced, or 0.
    Force,
    /// The length of the snapshot that follows, with its checksum.
    Length,
}

impl Word {
    fn offset(self) -> u64 {
        self as u64 * WORD as u64
    }
}

/// A node's counters file, as the node writes it or a tool reads it.
pub struct StatsFile {
    file: ParentOnly<File>,
}

impl StatsFile {
    /// Opens a node's file. There is none if the node has yet to write to it.
    pub fn open(file: File) -> io::Result<Option<Self>> {
        let stats_file = Self { file: ParentOnly::descriptor(|| Ok(file))? };
        match stats_file.load(Word::Format).unwrap_or(0).to_le_bytes() {
            [0, 0, 0, 0, 0, 0, 0, 0] => Ok(None),
            [magic @ .., VERSION] if magic == MAGIC => Ok(Some(stats_file)),
            _ => Err(io::Error::other("another version of vcast wrote it; use the `vcast` of that version")),
        }
    }

    pub(crate) fn create(file: File) -> io::Result<Self> {
        let stats_file = Self { file: ParentOnly::descriptor(|| Ok(file))? };
        stats_file.write_format()?;
        Ok(stats_file)
    }

    fn write_format(&self) -> io::Result<()> {
        self.file.write_all_at(&[&MAGIC[..], &[VERSION]].concat(), Word::Format.offset())
    }

    fn load(&self, word: Word) -> io::Result<u64> {
        let mut bytes = [0; WORD];
        self.file.read_exact_at(&mut bytes, word.offset())?;
        Ok(u64::from_le_bytes(bytes))
    }

    fn store(&self, word: Word, value: u64) -> io::Result<()> {
        self.file.write_all_at(&value.to_le_bytes(), word.offset())
    }

    /// Writes all that a reader needs, so a file that was truncated is whole again.
    pub(crate) fn write(&mut self, status: &NodeStatus) -> io::Result<()> {
        let body = postcard::to_allocvec(status).map_err(|error| io::Error::other(error.to_string()))?;
        let record = [&(body.len() as u64).to_le_bytes()[..], &body, &checksum(&body)].concat();
        self.file.write_all_at(&record, Word::Length.offset())?;
        self.write_format()
    }

    /// The latest snapshot, unless the node is in the middle of writing one.
    pub fn read(&mut self) -> Option<NodeStatus> {
        let (len, size) = (self.load(Word::Length).ok()?, self.file.metadata().ok()?.len());
        if len > size {
            return None;
        }
        let mut record = vec![0; len as usize + size_of::<u32>()];
        self.file.read_exact_at(&mut record, Word::Length.offset() + WORD as u64).ok()?;
        let (body, sum) = record.split_last_chunk()?;
        if *sum == checksum(body) { postcard::from_bytes(body).ok() } else { None }
    }

    /// Has the node write a snapshot soon. If this fails, the node's last snapshot is still there to read.
    pub fn ask(&self) {
        self.store(Word::Asked, 1).ok();
    }

    /// Whether a reader has asked for a snapshot, or the file is too short to tell and so needs one.
    pub(crate) fn take_asked(&self) -> bool {
        self.load(Word::Asked).ok() != Some(0) && self.store(Word::Asked, 0).is_ok()
    }

    /// Has the node force the group in `slot`, if that is still blocked in `view`.
    pub fn force(&self, slot: u32, view: u32) -> io::Result<()> {
        self.store(Word::Force, u64::from(slot) << 32 | u64::from(view))?;
        self.store(Word::Asked, 1)
    }

    /// Takes the request away, to act on it or to withdraw it. A lock lets only one of the two happen.
    pub fn take_force(&self) -> Option<(u32, u32)> {
        self.lock_force(libc::F_WRLCK).ok()?;
        let request = self.load(Word::Force).unwrap_or(0);
        let taken = request != 0 && self.store(Word::Force, 0).is_ok();
        self.lock_force(libc::F_UNLCK).ok();
        taken.then_some(((request >> 32) as u32, request as u32))
    }

    /// Never waits. This lock is independent of the one on the whole file, which shows that the node lives.
    fn lock_force(&self, kind: libc::c_int) -> nix::Result<libc::c_int> {
        let (l_start, l_len) = (Word::Force.offset() as _, WORD as _);
        let range = libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start, l_len, l_pid: 0 };
        fcntl(&self.file, FcntlArg::F_OFD_SETLK(&range))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::{GroupStatus, NodeSummary, Totals};
    use super::*;

    /// Its size, and every slot of it, show its number.
    fn status(number: u32) -> NodeStatus {
        let node = NodeSummary {
            name: String::new(),
            pid: number,
            interface: String::new(),
            address: ([127, 0, 0, 1], 1).into(),
            transport: String::new(),
            multicast: true,
            peers: 0,
            socket_buffer: 0,
            send_buffer: 0,
            socket_buffer_asked: 0,
            max_datagram: 0,
            shared_with: None,
            counters: Totals::new(),
        };
        let mut slot = GroupStatus::default();
        slot.group.name = format!("{number:100}");
        NodeStatus { taken: Duration::ZERO, node, groups: vec![slot; number as usize] }
    }

    #[test]
    fn a_reader_sees_only_whole_snapshots_while_the_file_grows() {
        let file = tempfile::tempfile().unwrap();
        assert!(StatsFile::open(file.try_clone().unwrap()).unwrap().is_none());
        let mut writer = StatsFile::create(file.try_clone().unwrap()).unwrap();
        let mut reader = StatsFile::open(file).unwrap().unwrap();
        std::thread::spawn(move || (1..=600).for_each(|number| writer.write(&status(number)).unwrap()));
        let mut latest = 0;
        while latest < 600 {
            if let Some(read) = reader.read() {
                latest = read.node.pid;
                assert_eq!(read.groups.len(), latest as usize);
                assert!(read.groups.iter().all(|slot| slot.group.name.trim().parse() == Ok(latest)));
            }
        }
    }

    #[test]
    fn a_truncated_file_harms_neither_side_and_is_written_again() {
        let file = tempfile::tempfile().unwrap();
        let mut writer = StatsFile::create(file.try_clone().unwrap()).unwrap();
        let mut reader = StatsFile::open(file.try_clone().unwrap()).unwrap().unwrap();
        for len in [5000, 20, 0] {
            writer.write(&status(100)).unwrap();
            assert_eq!(reader.read().unwrap().groups.len(), 100);
            file.set_len(len).unwrap();
            assert!(reader.read().is_none() && writer.take_force().is_none());
        }
        assert!(writer.take_asked());
        writer.write(&status(1)).unwrap();
        assert!(!writer.take_asked());
        assert_eq!(StatsFile::open(file).unwrap().unwrap().read().unwrap().groups.len(), 1);
    }

    #[test]
    fn another_version_is_refused() {
        let file = tempfile::tempfile().unwrap();
        StatsFile::create(file.try_clone().unwrap()).unwrap();
        file.write_all_at(&[VERSION + 1], MAGIC.len() as u64).unwrap();
        assert!(StatsFile::open(file).is_err());
    }
}
