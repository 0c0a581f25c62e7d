#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| models::pool(models::Dice::new(input)));
