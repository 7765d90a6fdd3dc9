//! Puts a peer's copy of some records in the place of damaged ones.

use std::io::{self, ErrorKind};

use vcast_wire::ids::Position;

use super::shared::Shared;
use crate::disk::Access;
use crate::format::block::{Batch, Kind, Marks};
use crate::format::segment::{Follows, Step, Walk};
use crate::record::Records;

/// Does nothing unless `bytes` fit a gap. Only the gap's own sectors are written, so a power cut leaves it no worse.
pub fn repair(shared: &Shared, from: Position, bytes: &[u8]) -> io::Result<()> {
    let (directory, extent, end) = (&shared.for_reading(), shared.extent(), from + bytes.len());
    let (segment, mut gap) = match Walk::new(directory, &extent.segments, from..extent.end).step() {
        Ok(Step::Gap(segment, gap)) => (segment, gap),
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        _ => return Ok(()),
    };
    gap.clip(end);
    let mut records = Records(bytes);
    let Some(last) = records.by_ref().last() else { return Ok(()) };
    if gap.range() != (from..end) || !records.0.is_empty() || u32::try_from(bytes.len()).is_err() {
        return Ok(());
    }
    if let Some(next) = extent.segments.iter().find(|next| next.start.position == end)
        && let Some(Follows::Segment { number, chain }) = next.label(directory)?.map(|label| label.follows)
        && number == segment.number
    {
        gap.chain = Some(chain);
    }
    let mut batch = Batch::new(directory.place(segment.number), gap.start, directory.sector);
    let marks = Marks { synced: segment.start, committed: extent.committed.min(end) };
    batch.push(Kind::Data, bytes, last.header.epoch.get(), marks);
    // Where no checksum is left to compare with, only committed records are sure to be the same at a peer.
    let is_same = gap.chain.map_or(end <= extent.committed, |chain| chain == batch.cursor.chain);
    if !is_same || batch.cursor.offset > gap.room {
        return Ok(());
    }
    let name = segment.name();
    let size = directory.disk.size(&name)?;
    // One block may take less room than the several that it replaces. A header can claim more room than its file has.
    let room = gap.room.min(size.next_multiple_of(directory.sector as u64));
    let zeros = if gap.room == u64::MAX { 0 } else { room.saturating_sub(batch.cursor.offset) };
    let (offset, block) = batch.take(zeros as usize);
    directory.disk.open(&name, Access::Update)?.write_synced(offset, block)?;
    if extent.segments.last() != Some(&segment) {
        shared.state().older_bytes += (offset + block.len() as u64).saturating_sub(size);
    }
    Ok(())
}
