//! Any calls, with any arguments and faults, on the model of cuFile and CUDA.
#![no_main]

use understudy_model::gds::sequence::any_calls;

libfuzzer_sys::fuzz_target!(|input: (u64, Vec<(u16, [u8; 9])>)| {
    any_calls(input.0, &input.1);
});
