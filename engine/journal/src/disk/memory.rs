//! A directory in memory, which ends with its process.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use memmap2::{Advice, MmapMut};

use super::{Access, Disk, File, Lock, Syncs};
use crate::locked;

/// A file grows by this many bytes at a time.
const CHUNK: usize = 2 << 20;

/// A directory in memory.
#[derive(Default)]
pub struct Memory {
    files: Mutex<BTreeMap<String, MemoryFile>>,
}

#[derive(Clone)]
struct MemoryFile(Arc<Mutex<Chunks>>);

/// A file's bytes, and zeros after them.
#[derive(Default)]
struct Chunks {
    chunks: Vec<MmapMut>,
    len: usize,
}

impl Chunks {
    fn grow(&mut self, len: usize) -> io::Result<()> {
        while self.chunks.len() * CHUNK < len {
            let chunk = MmapMut::map_anon(CHUNK)?;
            // The engine's thread writes here, and the fault of one huge page can stop it for milliseconds.
            chunk.advise(Advice::NoHugePage).ok();
            self.chunks.push(chunk);
        }
        self.len = self.len.max(len);
        Ok(())
    }

    /// Visits the parts of `len` bytes at `offset`, each with its place among those bytes.
    fn visit(&mut self, offset: usize, len: usize, mut visit: impl FnMut(&mut [u8], Range<usize>)) {
        let mut done = 0;
        while done < len {
            let rest = &mut self.chunks[(offset + done) / CHUNK][(offset + done) % CHUNK..];
            let size = rest.len().min(len - done);
            visit(&mut rest[..size], done..done + size);
            done += size;
        }
    }
}

impl Memory {
    fn find(&self, name: &str) -> io::Result<MemoryFile> {
        Ok(locked(&self.files).get(name).ok_or(ErrorKind::NotFound)?.clone())
    }
}

impl Disk for Memory {
    fn describe(&self) -> String {
        "memory".into()
    }

    fn sector(&self) -> usize {
        64
    }

    fn lock(&self) -> io::Result<Lock> {
        // The store owns the only way to it.
        Ok(Box::new(()))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(locked(&self.files).keys().cloned().collect())
    }

    fn size(&self, name: &str) -> io::Result<u64> {
        Ok(locked(&self.find(name)?.0).len as u64)
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>> {
        if access == Access::Create {
            locked(&self.files).insert(name.into(), MemoryFile(Arc::default()));
        }
        Ok(Box::new(self.find(name)?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut files = locked(&self.files);
        let file = files.remove(from).ok_or(ErrorKind::NotFound)?;
        files.insert(to.into(), file);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        locked(&self.files).remove(name).ok_or(ErrorKind::NotFound)?;
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn syncs(&self) -> Syncs {
        Syncs::default()
    }
}

impl File for MemoryFile {
    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let (mut file, offset) = (locked(&self.0), offset as usize);
        let len = buffer.len().min(file.len.saturating_sub(offset));
        file.visit(offset, len, |part, place| buffer[place].copy_from_slice(part));
        Ok(len)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (mut file, offset) = (locked(&self.0), offset as usize);
        file.grow(offset + bytes.len())?;
        file.visit(offset, bytes.len(), |part, place| part.copy_from_slice(&bytes[place]));
        Ok(())
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        let (mut file, len) = (locked(&self.0), len as usize);
        file.grow(len)?;
        let stale = file.len.min(len.next_multiple_of(CHUNK)) - len;
        file.visit(len, stale, |part, _| part.fill(0));
        file.chunks.truncate(len.div_ceil(CHUNK));
        file.len = len;
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_written_and_truncated_across_its_chunks() {
        let (file, start) = (Memory::default().open("file", Access::Create).unwrap(), CHUNK as u64 - 2);
        let mut buffer = [9; 8];
        file.write(start, b"abcde").unwrap();
        assert_eq!((file.read(start - 1, &mut buffer).unwrap(), &buffer[..6]), (6, &b"\0abcde"[..]));
        file.truncate(start + 1).unwrap();
        assert_eq!(file.read(start + 5, &mut buffer).unwrap(), 0);
        file.write(start + 4, b"z").unwrap();
        assert_eq!((file.read(start, &mut buffer).unwrap(), &buffer[..5]), (5, &b"a\0\0\0z"[..]));
    }
}
