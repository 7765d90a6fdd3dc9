//! Keeps panics on this side of the boundary.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::{Cause, Failure, Result, vcast_result};

/// Runs the body of an exported function.
#[inline(always)]
pub(crate) fn guard(body: impl FnOnce() -> Result) -> vcast_result {
    match catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| Err(explain(payload))) {
        Ok(()) => vcast_result::VCAST_OK,
        Err(failure) => failure.report(),
    }
}

/// Runs the body of a `*_free` function.
pub(crate) fn free<T>(handle: Option<Box<T>>) {
    guard(|| {
        drop(handle);
        Ok(())
    });
}

#[cold]
fn explain(payload: Box<dyn Any + Send>) -> Failure {
    let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    Cause::Panic(text.unwrap_or("a panic").to_owned()).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::vcast_last_error;

    #[test]
    fn a_panic_becomes_an_error_with_its_message() {
        assert_eq!(guard(|| panic!("rank {} is missing", 7)), vcast_result::VCAST_ERROR_PANIC);
        // SAFETY: the pointer is to a C string that lasts until this thread asks again.
        let message = unsafe { std::ffi::CStr::from_ptr(vcast_last_error()) };
        assert!(message.to_string_lossy().contains("rank 7 is missing"));
    }
}
