#![no_main]

#[path = "../../engine/tests/common/fuzz.rs"]
mod fuzz;

libfuzzer_sys::fuzz_target!(|input: &[u8]| fuzz::check(input));
