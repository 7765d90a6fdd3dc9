//! A journal's files, damaged or forged as the input says.
#![no_main]

#[allow(dead_code, reason = "the store's tests use the rest")]
#[path = "../../journal/tests/store/rig.rs"]
mod rig;
#[path = "../../journal/tests/store/tampering.rs"]
mod tampering;

libfuzzer_sys::fuzz_target!(|script: &[u8]| tampering::run(script));
