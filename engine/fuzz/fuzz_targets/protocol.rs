//! Groups, services and topics, whose own traffic is changed on the way.
#![no_main]

libfuzzer_sys::fuzz_target!(|script: &[u8]| {
    vcast::sim::tampering::play(script);
});
