#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| models::steps(models::Dice::new(input)));
