//! The tests of `examples/consumer.rs`, which run it in a process of its own.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{self, Child, Command, Output, Stdio};
use std::{env, thread};

use clap::Parser;

use crate::{ATTEMPTS, Args, LONGEST_LINE, run};

const CHILD_ARGS: &str = "CONSUMER_TEST_ARGS";
/// Ends what the test harness prints before the consumer begins.
const BEGINS: &str = "the consumer begins\n";

/// Runs this test binary again. There the first test's call of this becomes the consumer.
fn start(args: &str) -> Child {
    if let Ok(args) = env::var(CHILD_ARGS) {
        print!("{BEGINS}");
        process::exit(run(&Args::parse_from(args.split_whitespace())).into());
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--test-threads=1", "--nocapture"]).env(CHILD_ARGS, format!("consumer {args}"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// The exit status, the events that were delivered, and the messages.
fn outcome(output: Output) -> (i32, String, String) {
    let [delivered, messages] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    let delivered = delivered.rsplit(BEGINS).next().unwrap().to_owned();
    (output.status.code().expect("no signal killed it"), delivered, messages)
}

fn consume(args: &str, input: &[u8]) -> (i32, String, String) {
    let mut child = start(args);
    let mut stdin = child.stdin.take().unwrap();
    thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input).unwrap());
        outcome(child.wait_with_output().unwrap())
    })
}

/// Sends SIGTERM once an event has been delivered.
fn terminate(mut child: Child) -> (i32, String, String) {
    let (mut stdout, mut text) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    while text.split_once(BEGINS).is_none_or(|(_, delivered)| delivered.is_empty()) {
        assert!(stdout.read_line(&mut text).unwrap() > 0, "it delivered nothing");
    }
    // SAFETY: the call takes no pointer, and the child has not been reaped.
    assert_eq!(unsafe { libc::kill(child.id() as _, libc::SIGTERM) }, 0);
    while stdout.read_line(&mut text).unwrap() > 0 {}
    outcome(Output { stdout: text.into(), ..child.wait_with_output().unwrap() })
}

fn events() -> impl Iterator<Item = String> {
    (0..).map(|number: u64| format!("account-{} {number}\n", number * number % 101))
}

fn by_account(events: &str) -> HashMap<&str, Vec<&str>> {
    let mut accounts = HashMap::<_, Vec<_>>::new();
    for (account, payload) in events.lines().map(|line| line.split_once(' ').unwrap()) {
        accounts.entry(account).or_default().push(payload);
    }
    accounts
}

#[test]
fn every_event_is_delivered_once_and_in_its_accounts_order_despite_failures() {
    let input: String = events().take(3000).collect();
    for queue in [1, 64] {
        let (status, delivered, messages) = consume(&format!("--fail 2 --queue {queue}"), input.as_bytes());
        assert_eq!((status, &*messages), (0, "consumer: finished 3000 lines\n"));
        assert_eq!(by_account(&delivered), by_account(&input));
    }
}

#[test]
fn sigterm_delivers_exactly_the_lines_that_were_taken() {
    let mut child = start("--fail 2");
    let mut stdin = child.stdin.take().unwrap();
    thread::spawn(move || events().try_for_each(|event| stdin.write_all(event.as_bytes())));
    let (status, delivered, messages) = terminate(child);
    let taken = delivered.lines().count();
    assert_eq!((status, messages), (0, format!("consumer: finished {taken} lines\n")));
    assert_eq!(by_account(&delivered), by_account(&String::from_iter(events().take(taken))));
}

#[test]
fn sigterm_ends_a_wait_for_input_and_leaves_half_a_line_alone() {
    let mut child = start("");
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(b"a 1\na 2").unwrap();
    assert_eq!(terminate(child), (0, "a 1\n".into(), "consumer: finished 1 lines\n".into()));
}

#[test]
fn bad_lines_are_reported_and_cost_no_other_event() {
    let long = format!("a {}\n", "x".repeat(3 * LONGEST_LINE));
    let input = [b"a 1\nlonely\n\na \xff\n", long.as_bytes(), b"a 2\r\na\t3"].concat();
    let (status, delivered, messages) = consume("", &input);
    assert_eq!((status, &*delivered), (1, "a 1\na 2\na 3\n"));
    let expected = ["2: expected", "3: expected", "4: invalid utf-8", "5: longer than", "finished 7 lines"];
    assert_eq!(messages.lines().count(), expected.len(), "{messages}");
    assert!(messages.lines().zip(expected).all(|(message, part)| message.contains(part)), "{messages}");
}

#[test]
fn an_event_that_keeps_failing_is_reported_and_its_account_goes_on() {
    let (status, delivered, messages) = consume("--fail 100", b"a 1\na 2\n");
    let gave_up =
        |line| format!("consumer: line {line}: gave up after {ATTEMPTS} attempts: injected failure\n");
    assert_eq!((status, &*delivered), (1, ""));
    assert_eq!(messages, gave_up(1) + &gave_up(2) + "consumer: finished 2 lines\n");
}

#[test]
fn it_reads_a_file_and_says_why_it_cannot() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("events");
    let (status, _, messages) = consume(path.to_str().unwrap(), b"");
    assert!(status == 1 && messages.contains("cannot read the input: No such file"), "{messages}");
    std::fs::write(&path, "a 1\n").unwrap();
    assert_eq!(consume(path.to_str().unwrap(), b"").1, "a 1\n");
}
