//! Generated state, so that neither side has to hold it. It is one long payload, seeded by the
//! number of the view that admits the joiner.

use std::io::{self, Write};

use vcast::StateWriter;

use crate::load::payload;

const BLOCK: u64 = 64 << 10;

fn word_at(view: u32, offset: u64) -> u64 {
    payload::seed(0, view.into()).wrapping_add((offset / 8).wrapping_mul(payload::STEP))
}

pub fn give(mut writer: StateWriter, view: u32, size: u64) -> io::Result<()> {
    let mut block = vec![0; BLOCK as usize];
    for offset in (0..size).step_by(BLOCK as usize) {
        let block = &mut block[..BLOCK.min(size - offset) as usize];
        payload::write(block, word_at(view, offset));
        writer.write_all(block)?;
    }
    writer.finish();
    Ok(())
}

/// Whether `piece` is the state's bytes at `offset`.
pub fn matches(piece: &[u8], view: u32, offset: u64) -> bool {
    let skip = (offset % 8) as usize;
    let (head, rest) = piece.split_at(((8 - skip) % 8).min(piece.len()));
    word_at(view, offset).to_le_bytes()[skip..].starts_with(head)
        && payload::matches(rest, word_at(view, offset + head.len() as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_piece_matches_only_in_its_place() {
        let mut state = [0; 64];
        payload::write(&mut state, word_at(2, 0));
        for offset in 0..20 {
            let piece = &state[offset as usize..][..19];
            assert!(matches(piece, 2, offset) && matches(&piece[..2], 2, offset));
            assert!(!matches(piece, 2, offset + 1) && !matches(piece, 3, offset));
        }
    }
}
