//! A change to a datagram that leaves its chunks' lengths and its checksum right.

use zerocopy::{FromBytes, IntoBytes};

use super::Script;
use vcast_wire::chunk::{Fragment, Head, Tag};
use vcast_wire::header::HEADER_LEN;
use vcast_wire::sealer::checksum;

/// Changes the next few chunks of one kind.
pub struct Edit {
    /// A chunk's tag, and perhaps which control message it must start.
    kind: (u8, Option<u8>),
    skipped: usize,
    repeats: usize,
    /// A bit for each host that gets the datagram unchanged.
    spared: u8,
    offset: usize,
    operation: u8,
    value: u8,
}

impl Edit {
    pub fn read(script: &mut Script<'_>) -> Self {
        // Logs carry the frames of messages, calls and state, so they get more than their share.
        let kind = match script.below(32) as u8 {
            0..=3 => (Tag::Data as u8, None),
            code @ 4..16 => (Tag::Control as u8, Some(code - 4)),
            code => (1 + (code - 16) % 13, None),
        };
        Self {
            kind,
            skipped: script.pick(&[0, 0, 1, 2, 5, 11]),
            repeats: script.pick(&[1, 1, 2, 3, 50]),
            spared: script.byte() & script.byte(),
            offset: usize::from(script.byte()) + script.pick(&[0, 0, 0, 256]),
            operation: script.byte(),
            value: script.byte(),
        }
    }

    pub fn is_spent(&self) -> bool {
        self.repeats == 0
    }

    /// The hosts to spare and the changed datagram, if this is one to change.
    pub fn apply(&mut self, datagram: &[u8]) -> Option<(u8, Vec<u8>)> {
        let covered = &datagram[..datagram.len() - checksum(&[]).len()];
        let mut rest = &covered[HEADER_LEN..];
        let (start, mut head, body) = loop {
            let (start, (head, after)) = (covered.len() - rest.len(), Head::read_from_prefix(rest).ok()?);
            let body;
            (body, rest) = after.split_at_checked(head.len.get().into())?;
            let message = body.get(size_of::<Fragment>());
            if head.tag == self.kind.0 && self.kind.1.is_none_or(|which| message == Some(&which)) {
                break (start, head, body);
            }
        };
        if self.skipped > 0 {
            self.skipped -= 1;
            return None;
        }
        self.repeats -= 1;
        let (mut before, mut body) = (covered[..start].to_vec(), body.to_vec());
        match self.operation % 16 {
            0 => before[self.offset % HEADER_LEN] ^= self.value,
            1 => head.log = self.value.wrapping_sub(1),
            2 => head.tag = self.value % 16,
            operation => self.alter(operation, &mut body),
        }
        head.len = (body.len() as u16).into();
        let mut changed = [&before, head.as_bytes(), &body, rest].concat();
        changed.extend(checksum(&changed));
        Some((self.spared, changed))
    }

    fn alter(&self, operation: u8, body: &mut Vec<u8>) {
        if body.is_empty() {
            return;
        }
        let (at, value, width) = (self.offset % body.len(), self.value, usize::from(self.operation / 16));
        let span = at..body.len().min(at + 1 + width);
        match operation {
            3..=5 => body[at] = value % 8,
            6..=7 => body[at] = body[at].wrapping_add(value % 8).wrapping_sub(4),
            8..=9 => body[at] = value,
            10 => body[span].fill(0xff),
            11 => body[span].fill(0),
            // Before a varint, these make it huge.
            12 => drop(body.splice(at..at, vec![0xff; width + 1])),
            13 => drop(body.drain(span)),
            // A list gains an entry.
            14 => drop(body.splice(span.start..=at, [body[at].wrapping_add(1), value])),
            _ => {
                let to = usize::from(value) % (body.len() - span.len() + 1);
                body.copy_within(span, to);
            }
        }
    }
}
