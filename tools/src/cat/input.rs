//! Cuts standard input into lines, in a buffer of fixed size.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, BorrowedFd};

const READ_SIZE: usize = 64 << 10;

pub struct Input {
    file: File,
    /// Has room for the longest line and one more read.
    buffer: Vec<u8>,
    /// The offset of the first line that has not been taken.
    start: usize,
    /// There is no newline from `start` to here.
    searched: usize,
    end: usize,
    longest: usize,
    closed: bool,
}

pub enum Next<'a> {
    /// A line without its newline. A carriage return stays.
    Line(&'a [u8]),
    NeedsRead,
    TooLong,
    End,
}

impl Input {
    pub fn new(longest: usize) -> io::Result<Self> {
        let file = io::stdin().as_fd().try_clone_to_owned()?.into();
        Ok(Self { file, buffer: vec![0; longest + READ_SIZE], start: 0, searched: 0, end: 0, longest, closed: false })
    }

    /// Input that ends without a line, whatever standard input has.
    pub fn none() -> io::Result<Self> {
        Ok(Self { closed: true, ..Self::new(0)? })
    }

    /// Reads once. Call it after [`Next::NeedsRead`], when the descriptor is readable.
    pub fn read(&mut self) -> io::Result<()> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.searched, self.end) = (0, self.searched - self.start, self.end - self.start);
        }
        match self.file.read(&mut self.buffer[self.end..][..READ_SIZE]) {
            Ok(0) => self.closed = true,
            Ok(len) => self.end += len,
            Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub fn peek(&mut self) -> Next<'_> {
        let newline = memchr::memchr(b'\n', &self.buffer[self.searched..self.end]);
        self.searched = newline.map_or(self.end, |at| self.searched + at);
        match &self.buffer[self.start..self.searched] {
            line if line.len() > self.longest => Next::TooLong,
            _ if newline.is_none() && !self.closed => Next::NeedsRead,
            [] if newline.is_none() => Next::End,
            line => Next::Line(line),
        }
    }

    /// Moves past the line that [`peek`](Self::peek) returned.
    pub fn take(&mut self) {
        self.start = self.end.min(self.searched + 1);
        self.searched = self.start;
    }
}

impl AsFd for Input {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}
