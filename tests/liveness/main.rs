//! Seeded random programs must end, and none of their tasks may be passed over for longer than promised.
//!
//! The programs run in child processes, so that a hang or a stack overflow is reported with its seed.
//! A seed fixes a program, but not how its threads interleave.

mod admitted;
mod clock;
#[path = "../common/mod.rs"]
mod common;
mod generate;
mod parallel;
mod program;
mod run;
mod steps;

use std::process::{self, Command};
use std::time::{Duration, Instant};
use std::{env, panic};

use generate::{THEMES, Theme};
use program::{Program, Stop};

/// The most programs that one child process runs.
const BATCH: usize = 200;
/// How a child begins the lines that it writes before and after each program.
const STARTS: &str = "starts ";
const GIVES: &str = "gives ";

#[test]
fn no_task_starves_in_a_crowd_of_repeating_ones() {
    quick_round(Theme::Crowds, 80);
}

#[test]
fn races_on_workers_end() {
    quick_round(Theme::Races, 80);
}

#[test]
fn long_chains_of_joins_end() {
    quick_round(Theme::Chains, 24);
}

#[test]
fn mixtures_of_every_step_end() {
    quick_round(Theme::Mixtures, 120);
}

#[test]
fn futures_and_keyed_tasks_end_and_starve_nothing() {
    quick_round(Theme::Admitted, 120);
}

fn quick_round(theme: Theme, programs: usize) {
    let seeds: Vec<_> = (0..).filter(|&seed| Theme::of(seed) == theme).take(programs).collect();
    run_in_child(&seeds);
}

#[test]
#[ignore = "`.ci/soak` runs it"]
fn long_round() {
    let length = Duration::from_secs(setting("SOAK_SECONDS").unwrap_or(10));
    let first = setting("SOAK_SEED").unwrap_or_else(|| fastrand::u32(..).into());
    let themes = chosen_themes();
    let mut seeds = (first..).filter(|&seed| themes.contains(&Theme::of(seed)));
    let (start, mut programs) = (Instant::now(), 0);
    while start.elapsed() < length {
        programs += run_in_child(&Vec::from_iter(seeds.by_ref().take(BATCH))).len();
    }
    println!("{programs} programs from seed {first} ended");
}

/// Those that `LIVENESS_THEMES` lists, or else all.
fn chosen_themes() -> Vec<Theme> {
    let Ok(names) = env::var("LIVENESS_THEMES") else { return THEMES.into() };
    let named = |name| {
        let theme = THEMES.into_iter().find(|theme| format!("{theme:?}") == name);
        theme.unwrap_or_else(|| panic!("`{name}` is not among the themes {THEMES:?}"))
    };
    names.split(',').map(named).collect()
}

#[test]
#[ignore = "it needs Java; `.ci/jdk-replay` runs it"]
fn what_ends_on_the_jdk_ends_here_with_the_same_values() {
    let seeds = setting("JDK_SEED").unwrap_or(0)..;
    let count = setting("JDK_COUNT").unwrap_or(100) as usize;
    let programs: Vec<_> =
        seeds.map(generate::program).filter(Program::ends_on_the_jdk).take(count).collect();
    for batch in programs.chunks(BATCH) {
        let java = Command::new("java")
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/liveness/Interpreter.java"))
            .args(batch.iter().map(Program::to_string))
            .output()
            .expect("`java` starts");
        assert!(java.status.success(), "on the JDK: {}", String::from_utf8_lossy(&java.stderr));
        let theirs = String::from_utf8(java.stdout).unwrap();
        assert_eq!(theirs.lines().count(), batch.len());
        let ours = run_in_child(&Vec::from_iter(batch.iter().map(|program| program.seed)));
        for ((program, ours), theirs) in batch.iter().zip(ours).zip(theirs.lines()) {
            assert_eq!(ours, theirs, "{program}");
        }
    }
    println!("{count} programs gave the same values on the JDK");
}

/// What a child process does. It runs the programs whose seeds `LIVENESS_SEEDS` lists.
#[test]
#[ignore = "the other tests run it"]
fn given_seeds() {
    // The pool would contain a panic, and a hung program cannot be unwound.
    panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        process::exit(1);
    }));
    for seed in env::var("LIVENESS_SEEDS").as_deref().unwrap_or("0").split_whitespace() {
        eprintln!("{STARTS}{seed}");
        let program = generate::program(seed.parse().expect("a seed is a number"));
        let values = run::run(&program);
        match program.stop {
            // Which values it cuts short is a matter of timing.
            Stop::ShutdownNow => eprintln!("{GIVES}stopped"),
            _ => eprintln!("{GIVES}{:?}", Vec::from_iter(values.into_iter().flatten())),
        }
    }
}

fn this_program() -> Command {
    let path = env::current_exe().unwrap();
    if cfg!(ctlpool_qemu) {
        // The kernel cannot run a foreign program by itself.
        let mut emulator = Command::new(format!("qemu-{}", env::consts::ARCH));
        emulator.arg(path);
        emulator
    } else {
        Command::new(path)
    }
}

/// Returns what each program gave, in the words of `Interpreter.java`.
fn run_in_child(seeds: &[u64]) -> Vec<String> {
    let child = this_program()
        .args(["--ignored", "--nocapture", "--exact", "given_seeds"])
        .env("LIVENESS_SEEDS", Vec::from_iter(seeds.iter().map(u64::to_string)).join(" "))
        .output()
        .unwrap();
    let log = String::from_utf8_lossy(&child.stderr);
    if !child.status.success() {
        let (seed, last_words) =
            log.rsplit_once(STARTS).and_then(|(_, rest)| rest.split_once('\n')).expect(&log);
        panic!(
            "the program with seed {seed} failed ({}):\n{}\n{}\nTo run it alone: \
             LIVENESS_SEEDS={seed} cargo test --test liveness -- --ignored --nocapture given_seeds",
            child.status,
            last_words.trim(),
            generate::program(seed.parse().unwrap()),
        );
    }
    let given: Vec<_> = log.lines().filter_map(|line| line.strip_prefix(GIVES)).map(String::from).collect();
    assert_eq!(given.len(), seeds.len(), "{log}");
    given
}

fn setting(name: &str) -> Option<u64> {
    env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}
