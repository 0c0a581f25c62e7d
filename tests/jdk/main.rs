//! Replays what a real `ThreadPoolExecutor` did, and must settle in the same state at every step.
//!
//! `record.txt` is the output of `java Record.java 1 40`. `JDK_RECORD` names another record.

#[path = "../common/mod.rs"]
mod common;

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fs, thread};

use common::{DEADLINE, Log, fail, holds_in_time};
use ctlpool::{Job, Policy, Queue, Reason, RunState, Task, ThreadPool};

enum Ending {
    Return,
    Panic,
}

/// What the tasks of one scenario report about themselves.
#[derive(Default)]
struct Board {
    running: Mutex<BTreeMap<usize, Sender<Ending>>>,
    ran_inline: Log<usize>,
    dropped_unrun: Log<usize>,
}

/// Stays on its worker until the replay lets it go.
struct Gated {
    id: usize,
    submitter: thread::ThreadId,
    /// Taken when the task runs.
    board: Option<Arc<Board>>,
}

impl Job for Gated {
    fn run(mut self) {
        let board = self.board.take().unwrap();
        if thread::current().id() == self.submitter {
            return board.ran_inline.push(self.id);
        }
        let (release, gate) = mpsc::channel();
        board.running.lock().unwrap().insert(self.id, release);
        if let Ok(Ending::Panic) = gate.recv_timeout(2 * DEADLINE) {
            fail("told to");
        }
    }
}

impl Drop for Gated {
    fn drop(&mut self) {
        if let Some(board) = &self.board {
            board.dropped_unrun.push(self.id);
        }
    }
}

struct Replay {
    pool: ThreadPool,
    board: Arc<Board>,
}

impl Replay {
    fn new(settings: &str) -> Self {
        let settings: BTreeMap<_, _> =
            settings.split(' ').map(|setting| setting.split_once('=').unwrap()).collect();
        let capacity = number(settings["capacity"]);
        let queue = match settings["queue"] {
            "bounded" => Queue::bounded(capacity),
            "linked" => Queue::linked(capacity),
            "unbounded" => Queue::unbounded(),
            "priority" => Queue::priority(capacity),
            "priority_unbounded" => Queue::priority_unbounded(),
            "handoff" => Queue::handoff(),
            other => panic!("unknown queue {other}"),
        };
        let policy = match settings["policy"] {
            "abort" => Policy::Abort,
            "caller_runs" => Policy::CallerRuns,
            "discard" => Policy::Discard,
            "discard_oldest" => Policy::DiscardOldest,
            "custom" => Policy::custom(|rejected, _| {
                rejected.into_task().run();
                Ok(())
            }),
            other => panic!("unknown policy {other}"),
        };
        let pool = ThreadPool::builder()
            .core_threads(number(settings["core"]))
            .max_threads(number(settings["max"]))
            .keep_alive(Duration::from_secs(number(settings["keep_alive"])))
            .queue(queue)
            .policy(policy)
            .build()
            .unwrap();
        let board = Arc::default();
        Self { pool, board }
    }

    /// Takes one step and describes its outcome in the record's words.
    fn step(&self, step: &str) -> String {
        let pool = &self.pool;
        match step.split(' ').collect::<Vec<_>>()[..] {
            ["execute", id, priority] => return self.execute(number(id), number(priority)),
            ["prestart"] => return format!("started {}", u8::from(pool.prestart_core_thread())),
            ["prestart_all"] => return format!("started {}", pool.prestart_core_threads()),
            ["shutdown_now"] => {
                // Dropping them in turn logs them in the order in which they were returned.
                pool.shutdown_now().into_iter().for_each(drop);
                return format!("returned {}", ids(&self.board.dropped_unrun.take()));
            }
            ["finish", id] => self.release(number(id), Ending::Return),
            ["throw", id] => self.release(number(id), Ending::Panic),
            ["resize", core, max] => pool.resize(number(core), number(max)).unwrap(),
            ["shutdown"] => pool.shutdown(),
            _ => panic!("unknown step {step}"),
        }
        "ok".into()
    }

    fn execute(&self, id: usize, priority: i64) -> String {
        let task =
            Task::from_job(Gated { id, submitter: thread::current().id(), board: Some(self.board.clone()) });
        let result = self.pool.options().priority(priority).execute_task(task);
        let refusal = result.map_err(|rejected| rejected.reason()).err();
        let dropped = self.board.dropped_unrun.take();
        match refusal {
            Some(reason) if dropped == [id] => format!("refused {reason:?}"),
            _ if !dropped.is_empty() => format!("dropped {}", ids(&dropped)),
            _ if self.board.ran_inline.take() == [id] => "inline".into(),
            _ => "accepted".into(),
        }
    }

    fn release(&self, id: usize, ending: Ending) {
        let release = self.board.running.lock().unwrap().remove(&id).unwrap();
        release.send(ending).unwrap();
    }

    /// The state in the record's words, or `None` while a worker is between tasks.
    fn state(&self) -> Option<String> {
        let running: Vec<_> = self.board.running.lock().unwrap().keys().copied().collect();
        let stats = self.pool.stats();
        let state = match self.pool.state() {
            RunState::Running => "open",
            RunState::Terminated => "terminated",
            _ => "terminating",
        };
        (stats.active == running.len()).then(|| {
            format!(
                "{state} threads={} peak={} queued={} completed={} running={}",
                stats.threads,
                stats.peak_threads,
                stats.queued,
                stats.completed,
                ids(&running)
            )
        })
    }
}

fn number<T: FromStr<Err: std::fmt::Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

fn ids(ids: &[usize]) -> String {
    format!("{ids:?}").replace(' ', "")
}

/// What ctlpool owes for the JDK's outcome. The one difference allowed: after shutdown, where the
/// JDK's policies drop the task in silence, ours return it.
fn expected_outcome(jdk_outcome: &str, jdk_state: &str) -> String {
    let open = jdk_state.starts_with("open");
    match jdk_outcome.split(' ').next() {
        Some("refused") if open => format!("refused {:?}", Reason::Full),
        Some("refused" | "dropped") if !open => format!("refused {:?}", Reason::Shutdown),
        _ => jdk_outcome.into(),
    }
}

fn replay(scenario: &str) {
    let mut lines = scenario.lines().zip(1..);
    let replay = Replay::new(lines.next().unwrap().0);
    for (line, number) in lines {
        let [step, outcome, state] = line.split(" | ").collect::<Vec<_>>()[..] else {
            panic!("malformed line {line}");
        };
        let so_far = || scenario.lines().take(number).collect::<Vec<_>>().join("\n");
        let ours = replay.step(step);
        assert_eq!(ours, expected_outcome(outcome, state), "\n{}", so_far());
        let agrees = holds_in_time(|| replay.state().as_deref() == Some(state));
        assert!(agrees, "\n{}\nours: {:?}", so_far(), replay.state());
    }
    assert!(replay.pool.await_termination(DEADLINE), "\n{scenario}");
}

#[test]
fn every_recorded_scenario_settles_as_on_the_jdk() {
    let record = match env::var_os("JDK_RECORD") {
        Some(path) => fs::read_to_string(path).unwrap(),
        None => include_str!("record.txt").into(),
    };
    let scenarios: Vec<_> = record.split("\n\n").collect();
    scenarios.iter().copied().for_each(replay);
    println!("{} scenarios agree with the JDK", scenarios.len());
}
