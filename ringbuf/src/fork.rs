//! Keeps descriptors and shared memory out of the children of `fork`.
//!
//! A child has none of its parent's threads, but would hold its ports, rings and XDP programs for as long as it lives.

use std::cell::Cell;
use std::io;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use memmap2::{Advice, MmapRaw};

type Descriptors = MutexGuard<'static, Vec<RawFd>>;

/// How many forks lie between this process and the one that made the first [`ParentOnly`].
static FORKS: AtomicUsize = AtomicUsize::new(0);
/// The descriptors that a child closes. A fork waits for this lock, so it sees none half opened or half closed.
static DESCRIPTORS: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());

thread_local! {
    /// The lock, while this thread forks.
    static FORKING: Cell<Option<ManuallyDrop<Descriptors>>> = const { Cell::new(None) };
}

/// A value that only the process that made it drops. A forked child inherits no descriptor or mapping of it.
#[derive(Debug)]
pub struct ParentOnly<T> {
    value: ManuallyDrop<T>,
    forks: usize,
    fd: Option<RawFd>,
}

impl<T> ParentOnly<T> {
    /// Wraps a value that holds no descriptor or mapping of its own.
    pub fn new(value: T) -> Self {
        // Only a lack of memory fails this, and the making of any descriptor or mapping reports that.
        watch_forks().ok();
        Self { value: ManuallyDrop::new(value), forks: FORKS.load(Relaxed), fd: None }
    }

    /// Whether this process is a forked child of the one that made the value.
    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.forks != FORKS.load(Relaxed)
    }

    /// Like [`descriptor`](Self::descriptor), for a value whose descriptor is found by `fd_of`.
    pub fn holding(open: impl FnOnce() -> io::Result<T>, fd_of: fn(&T) -> BorrowedFd<'_>) -> io::Result<Self> {
        watch_forks()?;
        let mut descriptors = lock();
        let mut made = Self::new(open()?);
        let fd = fd_of(&made).as_raw_fd();
        descriptors.push(fd);
        made.fd = Some(fd);
        Ok(made)
    }
}

impl<T: AsFd> ParentOnly<T> {
    /// Wraps the descriptor that `open` makes. In a child, all I/O on it fails.
    /// `open` must make or drop no other `ParentOnly`.
    pub fn descriptor(open: impl FnOnce() -> io::Result<T>) -> io::Result<Self> {
        Self::holding(open, T::as_fd)
    }
}

impl ParentOnly<MmapRaw> {
    /// Wraps the mapping that `map` makes. In a child, its addresses are unmapped. `map` must make or drop no
    /// other `ParentOnly`.
    pub fn mapping(map: impl FnOnce() -> io::Result<MmapRaw>) -> io::Result<Self> {
        watch_forks()?;
        let _no_forks = lock();
        let memory = map()?;
        memory.advise(Advice::DontFork)?;
        Ok(Self::new(memory))
    }
}

impl<T> Deref for ParentOnly<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for ParentOnly<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T: AsFd> AsFd for ParentOnly<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.value.as_fd()
    }
}

impl<T> Drop for ParentOnly<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            return;
        }
        let mut descriptors = self.fd.is_some().then(lock);
        if let Some(descriptors) = &mut descriptors {
            descriptors.retain(|&fd| Some(fd) != self.fd);
        }
        // SAFETY: this is the value's only drop, and nothing follows it.
        unsafe { ManuallyDrop::drop(&mut self.value) }
    }
}

fn lock() -> Descriptors {
    DESCRIPTORS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn watch_forks() -> io::Result<()> {
    static STATUS: OnceLock<i32> = OnceLock::new();
    // SAFETY: the child's handler allocates nothing, and makes only async-signal-safe calls.
    match *STATUS.get_or_init(|| unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) }) {
        0 => Ok(()),
        errno => Err(io::Error::from_raw_os_error(errno)),
    }
}

extern "C" fn before_fork() {
    FORKING.set(Some(ManuallyDrop::new(lock())));
}

extern "C" fn in_parent() {
    drop(FORKING.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_child() {
    FORKS.fetch_add(1, Relaxed);
    if let Some(mut descriptors) = FORKING.take().map(ManuallyDrop::into_inner) {
        descriptors.drain(..).for_each(make_inert);
    }
}

/// Closes `fd`, and keeps its number taken, so that an inherited value cannot reach a file that the child opens later.
fn make_inert(fd: RawFd) {
    // SAFETY: the owner of `fd` never closes it in this process, and the path is a C string. Closing comes
    // first so that a process with no spare descriptor has one. No other thread exists to take its number.
    unsafe {
        libc::close(fd);
        let inert = libc::open(c"/".as_ptr(), libc::O_PATH | libc::O_CLOEXEC);
        if inert >= 0 && inert != fd {
            libc::dup3(inert, fd, libc::O_CLOEXEC);
            libc::close(inert);
        }
    }
}
