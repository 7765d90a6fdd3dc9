//! Writes messages into the ring of a channel.

use std::collections::VecDeque;

use vcast_ringbuf::Writer;

use crate::protocol::app::Spares;
use vcast_wire::channel_message::{self, ChannelMessage};
use vcast_wire::frame::{Kind, PREFIX_LEN, Prefix};
use vcast_wire::ids::Position;

pub struct MessageWriter {
    writer: Writer,
    /// The end of what is written. Only what is committed is sent.
    pub tail: Position,
    /// The frames that did not fit, and their bytes. Whoever writes bounds them.
    overflow: VecDeque<Vec<u8>>,
    pub overflowed: usize,
    spares: Spares<u8>,
    head: Vec<u8>,
}

impl MessageWriter {
    pub fn new(writer: Writer) -> Self {
        let (overflow, spares, head) = Default::default();
        Self { writer, tail: Position(0), overflow, overflowed: 0, spares, head }
    }

    pub fn write(&mut self, message: &ChannelMessage, bytes: &[u8]) {
        let head = channel_message::encode(message, &mut self.head);
        let len = PREFIX_LEN + head.len() + bytes.len();
        let fill = |frame: &mut [u8]| {
            let (first, second) = Prefix::new(Kind::Piece, len - PREFIX_LEN).write(frame).split_at_mut(head.len());
            first.copy_from_slice(head);
            second.copy_from_slice(bytes);
        };
        match self.writer.claim_at(self.tail.0, len).filter(|_| self.overflow.is_empty()) {
            Some(frame) => {
                fill(frame);
                self.tail += len;
            }
            None => {
                let mut frame = self.spares.take_for(len);
                frame.resize(len, 0);
                fill(&mut frame);
                self.overflow.push_back(frame);
                self.overflowed += len;
            }
        }
    }

    pub fn free_spares(&mut self) {
        self.spares = Spares::default();
    }

    /// Lets what is written be sent, but not past `limit`.
    pub fn commit(&mut self, limit: Position) {
        while let Some(frame) = self.overflow.front()
            && let Some(room) = self.writer.claim_at(self.tail.0, frame.len())
        {
            room.copy_from_slice(frame);
            self.tail += frame.len();
            self.overflowed -= frame.len();
            self.spares.give_back(self.overflow.pop_front().unwrap_or_default());
        }
        self.writer.commit(self.tail.min(limit).0);
    }
}
