//! Checks and converts the pointers that cross the boundary.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::fmt::Display;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::error::{Cause, Result};

#[inline]
pub(crate) fn required<T>(pointer: Option<T>, name: &'static str) -> Result<T> {
    pointer.ok_or_else(|| Cause::Null(name).into())
}

/// Writes an output that the caller may have declined.
#[inline]
pub(crate) fn offer<T>(output: Option<&mut MaybeUninit<T>>, value: T) {
    if let Some(output) = output {
        output.write(value);
    }
}

/// # Safety
/// `first` is NULL, or points to `len` items that do not change during `'a`.
#[inline]
pub(crate) unsafe fn slice<'a, T>(first: *const T, len: usize, name: &'static str) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    check_array(first, len, name)?;
    // SAFETY: it is not NULL, so the caller vouches for it.
    Ok(unsafe { std::slice::from_raw_parts(first, len) })
}

/// # Safety
/// `first` is NULL, or points to room for `len` items that nothing else uses during `'a`.
pub(crate) unsafe fn room<'a, T>(first: *mut T, len: usize, name: &'static str) -> Result<&'a mut [MaybeUninit<T>]> {
    if len == 0 {
        return Ok(&mut []);
    }
    check_array(first, len, name)?;
    // SAFETY: it is not NULL, so the caller vouches for it.
    Ok(unsafe { std::slice::from_raw_parts_mut(first.cast(), len) })
}

#[inline]
fn check_array<T>(first: *const T, len: usize, name: &'static str) -> Result {
    if first.is_null() {
        return Err(Cause::Null(name).into());
    }
    if len > isize::MAX as usize / size_of::<T>() {
        return Err(Cause::Argument(format!("{name} cannot be {len} long; was the length negative?")).into());
    }
    Ok(())
}

/// # Safety
/// `string` is NULL, or a C string that does not change during `'a`.
pub(crate) unsafe fn path<'a>(string: *const c_char, name: &'static str) -> Result<&'a Path> {
    check_array(string, 1, name)?;
    // SAFETY: it is not NULL, so the caller vouches for it.
    Ok(OsStr::from_bytes(unsafe { CStr::from_ptr(string) }.to_bytes()).as_ref())
}

/// # Safety
/// As for [`path`].
pub(crate) unsafe fn text<'a>(string: *const c_char, name: &'static str) -> Result<&'a str> {
    // SAFETY: the conditions are the same.
    let bytes = unsafe { path(string, name) }?;
    bytes.to_str().ok_or_else(|| Cause::Argument(format!("{name} is not UTF-8; convert it")).into())
}

/// The address of an array, for C. An empty slice may dangle at an address such as 1, and Go's runtime aborts if it
/// finds that on a stack. So every empty array gets the address of a static.
#[inline]
pub(crate) fn first<T>(items: &[T]) -> *const T {
    static NOTHING: u128 = 0;
    const { assert!(align_of::<T>() <= align_of::<u128>()) };
    if items.is_empty() { (&raw const NOTHING).cast() } else { items.as_ptr() }
}

/// Text for C, which a NUL must not cut short.
pub(crate) fn c_string(text: impl Display) -> CString {
    CString::new(text.to_string().replace('\0', "\u{fffd}")).unwrap_or_default()
}
