//! Feeds the reader of Redis requests whatever bytes libFuzzer finds.

#![no_main]

#[path = "../../src/redis/request.rs"]
mod request;
#[path = "../../src/redis/request_properties.rs"]
mod request_properties;

libfuzzer_sys::fuzz_target!(|input: &[u8]| request_properties::check(input));
