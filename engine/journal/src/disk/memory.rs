//! A directory in memory, which ends with its process.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};

use super::{Access, Disk, File, Lock, Syncs, read_from, write_to};
use crate::locked;

/// A directory in memory.
#[derive(Default)]
pub struct Memory {
    files: Mutex<BTreeMap<String, MemoryFile>>,
}

#[derive(Clone)]
struct MemoryFile(Arc<Mutex<Vec<u8>>>);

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
        Ok(locked(&self.find(name)?.0).len() as u64)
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
        Ok(read_from(&locked(&self.0), offset, buffer))
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut file = locked(&self.0);
        let more = (offset as usize + bytes.len()).saturating_sub(file.len());
        file.try_reserve(more)?;
        write_to(&mut file, offset as usize, bytes);
        Ok(())
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        locked(&self.0).truncate(len as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}
