//! The donor's side of a state transfer.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use crate::protocol::app::{SendError, StateSource};
use crate::runtime::Core;
use crate::{Error, Member};

/// Streams the group's state to a joiner, which pulls it as fast as it can read.
///
/// Take a snapshot before applying the next event, write it, and [`finish`](Self::finish).
/// Writing waits for the joiner, so hand a large state to another thread, or use
/// [`try_write`](Self::try_write) between events. If senders have to wait because this member reads
/// no events, what it writes is buffered instead, up to `backlog` bytes.
///
/// If the writer is dropped unfinished, or writes nothing for `slow_timeout`, the joiner is excluded
/// and tries again with the next donor.
pub struct StateWriter {
    // Dropped first, so that the engine is woken after the last frame is written.
    source: Box<StateSource>,
    engine: Waker,
    group: Arc<str>,
}

struct Waker(Arc<Core>);

impl Drop for Waker {
    fn drop(&mut self) {
        self.0.hub.engine_bell.ring();
    }
}

impl StateWriter {
    pub(crate) fn new(core: Arc<Core>, group: Arc<str>, source: Box<StateSource>) -> Self {
        Self { source, engine: Waker(core), group }
    }

    /// The group's name.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// The member that the state is for.
    pub fn joiner(&self) -> &Member {
        &self.source.joiner
    }

    /// Writes the start of `bytes` and returns how many that took, or returns [`Error::Full`].
    pub fn try_write(&mut self, bytes: &[u8]) -> Result<usize, Error> {
        self.write_wait(bytes, Duration::ZERO)
    }

    /// Like [`try_write`](Self::try_write), but waits up to `timeout` for room.
    pub fn write_wait(&mut self, bytes: &[u8], timeout: Duration) -> Result<usize, Error> {
        let core = &self.engine.0;
        let written = core.wait_for(&core.hub.room, timeout, timeout, || match self.source.write(bytes) {
            Err(SendError::Full) => None,
            other => Some(other.map_err(|_| Error::Cancelled)),
        });
        let written = written.map_err(|error| match error {
            Error::TimedOut => {
                self.source.expect_writable();
                Error::Full
            }
            other => other,
        });
        core.hub.engine_bell.ring();
        written
    }

    /// Writes all of `bytes`, as the joiner makes room. If this is cancelled, any part may have been written.
    #[cfg(feature = "tokio")]
    pub async fn write_async(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        let hub = &self.engine.0.hub;
        while !bytes.is_empty() {
            tokio::task::coop::consume_budget().await;
            let write = || match self.source.write(bytes) {
                Err(SendError::Full) => hub.stopped().map(Err),
                other => Some(other.map_err(|_| Error::Cancelled)),
            };
            bytes = &bytes[hub.room.until(write).await?..];
            hub.engine_bell.ring();
        }
        Ok(())
    }

    /// Marks the end of the state. It never waits.
    pub fn finish(self) {
        self.source.finish();
    }
}

impl io::Write for StateWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_wait(bytes, Duration::MAX).map_err(|error| io::Error::new(io::ErrorKind::BrokenPipe, error))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Debug for StateWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "state of {:?} for {:?}", self.group, self.joiner().name())
    }
}
