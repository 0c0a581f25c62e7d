//! The fuzzers' reference models, on seeded random input.

mod models;

use models::Dice;

fn check(model: fn(Dice), seeds: u64, input_length: usize) {
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut input = vec![0; input_length];
        fastrand::Rng::with_seed(seed).fill(&mut input);
        model(Dice::new(&input));
    }
}

#[test]
fn every_queue_agrees_with_its_model() {
    check(models::queues, 20, 200);
}

#[test]
fn a_pool_agrees_with_its_model() {
    check(models::pool, 40, 400);
}

#[test]
fn futures_and_keyed_tasks_agree_with_their_model() {
    check(models::steps, 100, 600);
}

#[test]
fn timers_agree_with_their_model() {
    check(models::timers, 40, 300);
}

#[test]
fn closures_and_results_of_every_shape_stay_intact_and_are_dropped_once() {
    check(models::closures, 20, 400);
}
