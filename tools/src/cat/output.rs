//! Formats what is delivered, and buffers it for standard output.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::Serialize;
use vcast::Messages;

use crate::json::{Body, Line, Order, Template};
use crate::text::Inert;

const FULL: usize = 64 << 10;

#[derive(PartialEq)]
enum Format {
    Json,
    /// The sender's name, and text that cannot control the terminal.
    Terminal,
    /// Exactly the bytes, and a newline.
    Bytes,
}

pub struct Output {
    file: File,
    buffer: Vec<u8>,
    format: Format,
    sends: Option<Template>,
}

impl Output {
    /// With `sends`, this member's own messages of that order are also recorded as it sends them.
    pub fn new(json: bool, sends: Option<Order>) -> io::Result<Self> {
        let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let plain = if file.is_terminal() { Format::Terminal } else { Format::Bytes };
        let sends = sends.map(|order| Template::new(&Line::Sent { order, body: Body::default() })).transpose()?;
        Ok(Self { file, buffer: Vec::new(), format: if json { Format::Json } else { plain }, sends })
    }

    pub fn is_json(&self) -> bool {
        self.format == Format::Json
    }

    pub fn is_full(&self) -> bool {
        self.buffer.len() >= FULL
    }

    /// Takes messages from the run until the buffer is full.
    pub fn messages(&mut self, run: Messages<'_>) -> io::Result<()> {
        let from = run.sender().name();
        let line = || Line::Message {
            from: from.to_owned(),
            order: Some(run.order().into()),
            index: None,
            body: Body::default(),
        };
        let template = self.is_json().then(|| Template::new(&line())).transpose()?;
        for message in run {
            if let Some(template) = &template {
                template.write_entry(&mut self.buffer, message.index(), message.bytes())?;
            } else if self.format == Format::Terminal {
                writeln!(self.buffer, "{}: {}", Inert(from.as_bytes()), Inert(message.bytes()))?;
            } else {
                self.buffer.extend_from_slice(message.bytes());
                self.buffer.push(b'\n');
            }
            if self.is_full() {
                break;
            }
        }
        Ok(())
    }

    /// Writes `bytes` as one line. In JSON, they follow the fields of `head`.
    pub fn record(&mut self, head: &impl Serialize, bytes: &[u8]) -> io::Result<()> {
        match self.format {
            Format::Json => Template::new(head)?.write(&mut self.buffer, bytes),
            Format::Terminal => writeln!(self.buffer, "{}", Inert(bytes)),
            Format::Bytes => self.buffer.write_all(bytes).and_then(|()| self.buffer.write_all(b"\n")),
        }
    }

    pub fn sent(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.sends.as_ref().map_or(Ok(()), |template| template.write(&mut self.buffer, bytes))
    }

    /// Only JSON has a place for events among the messages.
    pub fn event(&mut self, line: &Line) -> io::Result<()> {
        if self.is_json() { line.write(&mut self.buffer) } else { Ok(()) }
    }

    /// The only method that can block.
    pub fn flush(&mut self) -> io::Result<()> {
        let mut rest = &self.buffer[..];
        while !rest.is_empty() {
            match self.file.write(rest) {
                Ok(len) => rest = &rest[len..],
                // Whoever shares the descriptor may have made it non-blocking.
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    poll(&mut [PollFd::new(self.file.as_fd(), PollFlags::POLLOUT)], PollTimeout::NONE)?;
                }
                Err(error) => return Err(error),
            }
        }
        self.buffer.clear();
        Ok(())
    }
}

impl AsFd for Output {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}
