#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| models::closures(models::Dice::new(input)));
