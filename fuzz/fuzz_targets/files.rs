#![no_main]
#![allow(dead_code, reason = "the command uses more of them")]

#[path = "../../src/bin/graphmem/input/fuzzing.rs"]
mod fuzzing;
#[path = "../../src/bin/graphmem/input/mod.rs"]
mod input;
#[path = "../../src/bin/graphmem/recording.rs"]
mod recording;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    fuzzing::try_file(bytes);
});
