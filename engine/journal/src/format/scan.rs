//! Follows the stream in one file from block to block, and finds the gaps in it.

use std::io;
use std::ops::Range;

use vcast_wire::ids::Position;

use super::block::{CHAIN_START, Cursor, HEADER_LEN, Kind};
use super::directory::{Block, Blocks};

/// A part of a stream that cannot be read.
#[derive(Clone, Debug)]
pub struct Gap {
    /// Where its first block was.
    pub start: Cursor,
    pub end: Position,
    /// The checksum of the stream at its end, if a header tells that.
    pub chain: Option<u32>,
    /// The offset before which its blocks ended.
    pub room: u64,
    /// The block that it consists of, if that one's header is sound.
    pub block: Option<Block>,
}

impl Gap {
    pub fn range(&self) -> Range<Position> {
        self.start.position..self.end
    }

    /// Leaves out what lies past `end`.
    pub fn clip(&mut self, end: Position) {
        if end < self.end {
            (self.end, self.chain) = (end, None);
        }
    }
}

/// What comes next in a file.
pub enum Item {
    /// A sound block of data, which may be empty.
    Data(Block),
    /// A label, which is not checked.
    Label(Block),
    /// At least one byte is missing.
    Gap(Gap),
}

pub struct Scan {
    pub blocks: Blocks,
    /// Where the next block should be.
    pub cursor: Cursor,
}

impl Scan {
    /// Starts at the beginning of a file, whose stream starts at `position`.
    pub fn new(blocks: Blocks, position: Position) -> Self {
        Self { blocks, cursor: Cursor { offset: 0, position, chain: CHAIN_START } }
    }

    /// Skips to a block that starts at or shortly before `position`, by bisecting the file.
    pub fn seek(&mut self, position: Position) -> io::Result<()> {
        let (step, mut high) = (self.blocks.read_len as u64, self.blocks.size);
        while self.cursor.position < position && high.saturating_sub(self.cursor.offset) > 2 * step {
            let middle = self.cursor.offset + (high - self.cursor.offset) / step / 2 * step;
            // A long stretch without a header is most likely room that has not been used yet.
            match self.blocks.find(middle..high.min(middle + 16 * step))? {
                Some(block) if block.header.start() <= position => self.cursor = cursor_at(&block),
                _ => high = middle,
            }
        }
        Ok(())
    }

    /// Returns `None` when no sound header is left.
    pub fn next(&mut self) -> io::Result<Option<Item>> {
        let mut offset = self.cursor.offset;
        while let Some(block) = self.blocks.find(offset..self.blocks.size)? {
            let (header, start) = (block.header, self.cursor);
            offset = block.end;
            if header.start() > start.position {
                self.cursor = cursor_at(&block);
                let (end, chain) = (header.start(), Some(header.before.get()));
                return Ok(Some(Item::Gap(Gap { start, end, chain, room: block.offset, block: None })));
            }
            if header.start() < start.position || header.before.get() != start.chain {
                continue;
            }
            if !header.is(Kind::Data) {
                // Where a label says that it ends is where a repair would write, so only its padding may be missing.
                if block.offset + (HEADER_LEN + header.payload_len()) as u64 > self.blocks.size {
                    break;
                }
                self.cursor.offset = block.end;
                return Ok(Some(Item::Label(block)));
            }
            let (end, chain) = (header.end().position, header.after.get());
            let is_sound = self.blocks.check(&block)?;
            if !is_sound && end == start.position {
                continue;
            }
            self.cursor = Cursor { offset: block.end, position: end, chain };
            return Ok(Some(if is_sound {
                Item::Data(block)
            } else {
                let start = cursor_at(&block);
                Item::Gap(Gap { start, end, chain: Some(chain), room: block.end, block: Some(block) })
            }));
        }
        Ok(None)
    }
}

/// The cursor from which a scan comes to `block` first.
pub fn cursor_at(block: &Block) -> Cursor {
    Cursor { offset: block.offset, position: block.header.start(), chain: block.header.before.get() }
}
