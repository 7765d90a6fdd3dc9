//! Keeps a forked child away from its parent's handles. It has none of the threads, rings and sockets behind them.

use vcast_ringbuf::ParentOnly;

use crate::error::{Cause, Result};

/// A value that only the process that made it can reach or drop.
pub(crate) struct Local<T>(ParentOnly<T>);

impl<T> Local<T> {
    pub fn new(value: T) -> Self {
        Self(ParentOnly::new(value))
    }

    #[inline]
    pub fn get(&self) -> Result<&T> {
        if self.0.is_inherited() { Err(Cause::Forked.into()) } else { Ok(&self.0) }
    }

    #[inline]
    pub fn get_mut(&mut self) -> Result<&mut T> {
        if self.0.is_inherited() { Err(Cause::Forked.into()) } else { Ok(&mut self.0) }
    }
}
