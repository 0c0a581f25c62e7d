#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| models::queues(models::Dice::new(input)));
