//! One member's files. The store has no thread or clock of its own: whoever opens it calls its three parts.

pub(crate) mod appender;
mod handle;
mod options;
mod reader;
mod recovery;
mod repair;
mod retention;
pub(crate) mod shared;
mod snapshots;
mod writer;

use std::io;
use std::sync::Arc;

pub use handle::{Handle, Status};
pub use options::{Options, Rule};
pub use reader::Reader;
pub use snapshots::SnapshotWriter;
pub use writer::Writer;

use self::appender::Appender;
use self::shared::Shared;
use crate::Error;
use crate::disk::{Access, Disk};
use crate::format::contents::Contents;
use crate::format::directory::Directory;
use crate::format::names::{Segment, VOTES};
use crate::format::segment::{Follows, Label};
use crate::format::vote::VoteFile;
use crate::job::Opened;
use crate::summary::Summary;

/// An open store. It holds its directory until both the writer and the reader are dropped.
pub struct Store {
    /// What it holds.
    pub opened: Opened,
    /// Does the [`WriteJob`](crate::job::WriteJob)s.
    pub writer: Writer,
    /// Does the [`ReadJob`](crate::job::ReadJob)s, without holding up the writer.
    pub reader: Reader,
    /// Serves the application's threads.
    pub handle: Handle,
}

/// Opens the store on `disk`, or makes a new one there if it is empty. A directory that is refused is left as it was.
pub fn open(disk: impl Disk + 'static, options: Options) -> Result<Store, Error> {
    let directory = Directory::new(Arc::new(disk), options.block_len);
    open_in(directory.clone(), options).map_err(|error| directory.error(error))
}

fn open_in(mut directory: Directory, options: Options) -> io::Result<Store> {
    let disk = directory.disk.clone();
    let lock = Arc::new(disk.lock()?);
    let mut contents = Contents::read(&mut directory)?;
    if let Some(found) = contents.vote.as_ref().filter(|vote| vote.group != options.group) {
        let (found, wanted) = (found.group.clone(), options.group);
        return Err(Error::OtherGroup { directory: disk.describe(), found, wanted }.into());
    }
    if contents.vote.as_ref().is_some_and(|vote| vote.is_backup) {
        return Err(Error::Backup { directory: disk.describe() }.into());
    }
    if options.obeys(Rule::SyncWhatIsFound) {
        sync_what_is_found(&*disk, &contents)?;
    }
    for name in &contents.leftovers {
        disk.remove(name)?;
    }
    if !contents.leftovers.is_empty() {
        disk.sync()?;
    }
    let vote = match contents.vote.take() {
        Some(vote) => vote,
        None => create(&mut directory, &options, &mut contents.segments)?,
    };
    vote.save(&directory, true)?;
    let shared = Arc::new(Shared::new(directory, options, contents)?);
    let writer = Writer::recover(shared.clone(), vote, lock.clone())?;
    Ok(Store { opened: writer.opened(), writer, reader: Reader::new(shared.clone(), lock), handle: Handle(shared) })
}

/// A process that was killed may have left changes that can be read, but that a power cut would still undo. Every other
/// file was synced before it got its name, or before a newer segment did.
fn sync_what_is_found(disk: &dyn Disk, contents: &Contents) -> io::Result<()> {
    let Some(newest) = contents.segments.last().map(Segment::name) else { return Ok(()) };
    for name in [VOTES[0], VOTES[1], &newest] {
        match disk.open(name, Access::Update) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            file => file?.sync()?,
        }
    }
    disk.sync()
}

/// Makes the first segment. It comes before the vote, so that a vote without a segment is always a sign of loss.
fn create(directory: &mut Directory, options: &Options, segments: &mut Vec<Segment>) -> io::Result<VoteFile> {
    directory.salt = options.salt;
    let label = Label { follows: Follows::Nothing, summary: Summary::default() };
    segments.push(Appender::create(directory, 1, &label, label.summary.position, None)?.segment);
    directory.disk.sync()?;
    Ok(options.first_vote())
}
