//! Writes chunks into a train of equal datagrams, which leaves as one GSO send.

use zerocopy::little_endian::U64;
use zerocopy::{FromZeros, Immutable, IntoBytes};

use super::chunk::{Head, Tag};
use super::header::{HEADER_LEN, Header};
use super::ids::{Position, Rank, ViewId};
use super::sealer::Sealer;

/// The most datagrams that the kernel takes in one send.
pub const MAX_SEGMENTS: usize = 64;
const HEAD_LEN: usize = size_of::<Head>();

/// A burst under construction. Every datagram but the last is `segment` bytes long.
pub struct Burst<'a> {
    buffer: &'a mut [u8],
    sealer: &'a mut Sealer,
    header: Header,
    segment: usize,
    /// The length of each datagram's trailer, which is 0 only in a private burst.
    trailer: usize,
    /// Where the open datagram starts.
    start: usize,
    /// Where its next chunk goes.
    end: usize,
}

impl<'a> Burst<'a> {
    /// Starts a burst in `buffer`, which holds at least one segment.
    pub fn new(buffer: &'a mut [u8], sealer: &'a mut Sealer, group: u32, view: ViewId, segment: usize) -> Self {
        let mut header = Header::new_zeroed();
        header.group = group.into();
        header.view = view.number.0.into();
        header.lineage = view.lineage.0.into();
        let len = (buffer.len() / segment).min(MAX_SEGMENTS) * segment;
        let trailer = sealer.trailer_len();
        Self { buffer: &mut buffer[..len], sealer, header, segment, trailer, start: 0, end: HEADER_LEN }
    }

    /// Makes a burst that has no chunk yet one of [private](super::sealer) datagrams.
    pub fn make_private(&mut self) {
        self.trailer = 0;
    }

    /// The bytes of a log that a burst would take if it had no other chunk.
    pub fn data_capacity(buffer: usize, segment: usize, trailer: usize) -> usize {
        (buffer / segment).min(MAX_SEGMENTS) * (segment - HEADER_LEN - trailer - HEAD_LEN - size_of::<U64>())
    }

    /// The bytes left in the open datagram.
    fn room(&self) -> usize {
        self.start + self.segment - self.trailer - self.end
    }

    /// How many more datagrams can be opened.
    fn spare_datagrams(&self) -> usize {
        (self.buffer.len() - self.start) / self.segment - 1
    }

    /// The bytes of a log that surely fit if about `kept` bytes are to stay free.
    pub fn data_room(&self, kept: usize) -> usize {
        let kept = kept.div_ceil(self.segment);
        let payload = self.segment - HEADER_LEN - self.trailer - HEAD_LEN - size_of::<U64>();
        self.spare_datagrams().saturating_sub(kept) * payload
    }

    /// Pads the open datagram to the full segment.
    pub fn pad(&mut self) {
        let room = self.room();
        if room > 0 {
            self.buffer[self.end..][..room].fill(0);
            self.end += room;
        }
    }

    /// Makes room for a chunk body of at least `least` bytes, and says how large it may be.
    #[inline]
    fn reserve(&mut self, least: usize) -> Option<usize> {
        if self.room() < HEAD_LEN + least {
            if self.start + self.segment == self.buffer.len() {
                return None;
            }
            self.pad();
            self.start += self.segment;
            self.end = self.start + HEADER_LEN;
        }
        Some(self.room() - HEAD_LEN)
    }

    #[inline(always)]
    fn append(&mut self, tag: Tag, log: Rank, first: &[u8], second: &[u8]) {
        let head = Head { tag: tag as u8, log: log.0, len: ((first.len() + second.len()) as u16).into() };
        for part in [head.as_bytes(), first, second] {
            self.buffer[self.end..][..part.len()].copy_from_slice(part);
            self.end += part.len();
        }
    }

    /// Adds a chunk of `value` and then `bytes`, which together fit in any datagram.
    /// Returns false if the burst is full.
    pub fn put(&mut self, tag: Tag, value: &(impl IntoBytes + Immutable), bytes: &[u8]) -> bool {
        let fits = self.reserve(size_of_val(value) + bytes.len()).is_some();
        if fits {
            self.append(tag, Rank(0), value.as_bytes(), bytes);
        }
        fits
    }

    /// Adds as many of `items` as fit, in as few chunks as possible.
    pub fn put_list<T: IntoBytes + Immutable>(&mut self, tag: Tag, log: Rank, mut items: &[T]) {
        while !items.is_empty()
            && let Some(room) = self.reserve(size_of::<T>())
        {
            let (now, later) = items.split_at(items.len().min(room / size_of::<T>()));
            self.append(tag, log, now.as_bytes(), &[]);
            items = later;
        }
    }

    /// Adds as many of a log's `bytes` as fit, and returns the position after them.
    pub fn put_data(&mut self, log: Rank, mut from: Position, mut bytes: &[u8]) -> Position {
        while !bytes.is_empty()
            && let Some(room) = self.reserve(size_of::<U64>() + 1)
        {
            let (now, later) = bytes.split_at(bytes.len().min(room - size_of::<U64>()));
            self.append(Tag::Data, log, &from.0.to_le_bytes(), now);
            from += now.len();
            bytes = later;
        }
        from
    }

    /// Seals the datagrams, and returns the length of the burst: 0 if it has no chunk.
    ///
    /// Sealing waits until now, because to read a datagram right after it is written stalls the processor.
    pub fn finish(mut self) -> usize {
        let len = if self.end == HEADER_LEN { 0 } else { self.end + self.trailer };
        for datagram in self.buffer[..len].chunks_mut(self.segment) {
            let is_private = self.trailer == 0;
            if is_private {
                self.sealer.number(&mut self.header);
            }
            datagram[..HEADER_LEN].copy_from_slice(self.header.as_bytes());
            if !is_private {
                self.sealer.seal(datagram);
            }
        }
        len
    }
}

#[cfg(test)]
mod tests {
    use super::super::chunk::{Chunk, Chunks, Malformed};
    use super::super::key::Keyring;
    use super::super::sealer::open_private;
    use super::*;

    #[test]
    fn data_fills_every_datagram_and_reads_back() {
        let log: Vec<u8> = (0..100_000u32).map(|i| (i % 251) as u8).collect();
        let (mut buffer, mut sealer) = (vec![0xff; 65_000], Sealer::new(None, [1; 16]));
        let mut burst = Burst::new(&mut buffer, &mut sealer, 7, ViewId::default(), 600);
        assert!(burst.put(Tag::Ping, &U64::new(9), &[]));
        let end = burst.put_data(Rank(2), Position(1000), &log);
        assert!(!burst.put(Tag::Ping, &U64::new(9), &[]));
        let len = burst.finish();
        assert_eq!(len, 600 * MAX_SEGMENTS);

        let mut read = Vec::new();
        for datagram in buffer[..len].chunks_mut(600) {
            for chunk in Chunks(sealer.open(datagram).unwrap().1) {
                match chunk.unwrap() {
                    Chunk::Data { log: Rank(2), from, bytes } if from == Position(1000) + read.len() => {
                        read.extend_from_slice(bytes)
                    }
                    other => assert!(matches!(other, Chunk::Ping(9))),
                }
            }
        }
        assert_eq!(read, log[..end - Position(1000)]);
    }

    #[test]
    fn a_private_datagram_is_readable_in_place_and_is_refused_from_the_network() {
        for keys in [None, Some(Keyring::from_bytes(&[[7; 32]]).unwrap())] {
            let (mut buffer, mut sealer) = (vec![0; 600], Sealer::new(keys.as_ref(), [1; 16]));
            let mut burst = Burst::new(&mut buffer, &mut sealer, 7, ViewId::default(), 600);
            burst.make_private();
            assert!(burst.put(Tag::Ping, &U64::new(9), &[]));
            let len = burst.finish();
            let (header, body) = open_private(&buffer[..len]).unwrap();
            assert_eq!((header.counter.get(), header.sender), (1, [1; 16]));
            assert!(matches!(Chunks(body).collect::<Vec<_>>()[..], [Ok(Chunk::Ping(9))]));
            assert!(Sealer::new(keys.as_ref(), [2; 16]).open(&mut buffer[..len]).is_err());
        }
    }

    #[test]
    fn a_truncated_chunk_ends_the_body_with_an_error() {
        for body in [&[1, 0, 9, 0, 1][..], &[99, 0, 1, 0], &[5, 0, 1, 0, 7], &[2]] {
            assert_eq!(Chunks(body).map(Result::err).collect::<Vec<_>>(), [Some(Malformed)]);
        }
    }
}
