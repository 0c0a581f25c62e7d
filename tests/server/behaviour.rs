//! The tests of `examples/server.rs`: `cargo test --example server`. Each starts a server first.

#[path = "../common/mod.rs"]
mod common;
#[path = "process.rs"]
mod process;

use std::fs;
use std::net::Ipv4Addr;

use common::{cases, eventually};
use process::{HOLD, PANIC, STUCK, Server};

const BACKENDS: [&str; 4] = ["ctlpool", "spawn_blocking", "semaphore", "rayon"];

fn one_thread(backend: &str, queue: usize) -> Server {
    Server::start(&format!("--threads 1 --queue {queue} --backend {backend} --read-timeout 3600000"))
}

#[test]
fn every_backend_gzips_the_body_on_loopback() {
    for backend in cases(BACKENDS) {
        let server = one_thread(backend, 1);
        assert_eq!(server.address.ip(), Ipv4Addr::LOCALHOST);
        for body in [Vec::new(), (0..=u8::MAX).cycle().take(50_000).collect()] {
            let answer = server.post(&body).answer();
            assert_eq!(answer.gunzipped(), body);
            assert_eq!(answer.header("x-request-id"), Some("7"));
        }
    }
}

#[test]
fn a_panic_is_a_500_and_the_server_goes_on() {
    for backend in cases(BACKENDS) {
        let server = one_thread(backend, 1);
        assert_eq!(server.post(PANIC).answer().status(), 500);
        assert_eq!(server.post(b"next").answer().gunzipped(), b"next");
    }
}

#[test]
fn a_body_over_the_limit_is_refused() {
    let server = one_thread("ctlpool", 1);
    assert_eq!(server.post(&vec![0; crate::BODY_LIMIT + 1]).answer().status(), 413);
    assert_eq!(server.metric("pool_completed_total"), Some(0.0));
}

#[test]
fn a_full_backend_answers_503_until_it_has_room() {
    for backend in cases(["ctlpool", "semaphore"]) {
        let mut server = one_thread(backend, 0);
        let mut held = server.hold();
        let refused = server.post(b"late").answer();
        assert_eq!((refused.status(), refused.header("retry-after")), (503, Some("1")));
        server.release();
        assert_eq!(held.answer().gunzipped(), HOLD);
        assert_eq!(server.post(b"again").answer().gunzipped(), b"again");
    }
}

#[test]
fn the_metrics_follow_the_pool() {
    let mut server = one_thread("ctlpool", 1);
    let mut clients = [server.hold(), server.post(b"queued")];
    eventually(|| server.metric("pool_queued") == Some(1.0));
    assert_eq!(server.metric("pool_active"), Some(1.0));
    assert_eq!(server.post(b"late").answer().status(), 503);
    server.release();
    assert_eq!(clients.each_mut().map(|client| client.answer().status()), [200, 200]);
    for (name, value) in [
        ("pool_queued", 0.0),
        ("pool_completed_total", 2.0),
        ("pool_rejected_total", 1.0),
        ("pool_wait_seconds_count", 2.0),
        (r#"pool_run_seconds_bucket{le="+Inf",pool="compress"}"#, 2.0),
        ("http_responses_total{status=\"503\"}", 1.0),
    ] {
        assert_eq!(server.metric(name), Some(value), "{name}");
    }
}

#[test]
fn a_client_that_hangs_up_frees_its_queue_place() {
    let mut server = one_thread("ctlpool", 1);
    let (_held, leaver) = (server.hold(), server.post(b"never mind"));
    eventually(|| server.metric("pool_queued") == Some(1.0));
    drop(leaver);
    eventually(|| server.metric("pool_cancelled_total") == Some(1.0));
    assert_eq!(server.metric("pool_queued"), Some(0.0));
}

#[test]
fn sigterm_answers_every_request_and_exits_0() {
    for backend in cases(BACKENDS) {
        let mut server = one_thread(backend, 2);
        let (running, queued, mut idle) = (server.hold(), server.post(b"queued"), server.connect());
        server.terminate();
        idle.send("POST /compress", b"late");
        server.release();
        for (mut client, body) in [(running, HOLD), (queued, b"queued"), (idle, b"late")] {
            let answer = client.answer();
            assert_eq!(answer.gunzipped(), body);
            assert_eq!(answer.header("connection"), Some("close"));
        }
        assert_eq!(server.exit_code(), Some(0));
    }
}

#[test]
fn a_silent_connection_does_not_hold_up_the_exit() {
    let mut server = one_thread("ctlpool", 1);
    let _silent = server.connect();
    server.terminate();
    assert_eq!(server.exit_code(), Some(0));
}

#[test]
fn a_client_that_stalls_in_a_request_is_disconnected() {
    let server = Server::start("--read-timeout 50");
    let request = "POST /compress HTTP/1.1\r\ncontent-length: 9\r\n\r\nhalf";
    for start in cases(["", &request[..30], request]) {
        server.connect().stall_until_closed(start);
    }
}

#[test]
fn sighup_applies_a_good_file_and_reports_a_bad_one() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "threads = 1\nqueue_limit = 1").unwrap();
    let mut server = Server::start(&format!("--threads 3 --config {}", file.path().display()));
    let limits =
        |server: &Server| ["pool_max_threads", "pool_queue_limit"].map(|name| server.metric(name).unwrap());
    assert_eq!(limits(&server), [1.0, 1.0]);
    let (mut held, mut queued) = (server.hold(), server.post(b"queued"));

    for (bad, report) in cases([
        ("treads = 2", "unknown field `treads`"),
        ("keep_alive = 'soon'", "keep_alive: "),
        ("queue_limit = 17", "queue_limit is 17"),
        ("histograms = false", "histograms cannot change"),
        ("[half", "TOML parse error"),
    ]) {
        fs::write(&file, format!("threads = 2\n{bad}")).unwrap();
        server.reload(report);
        assert_eq!(limits(&server), [1.0, 1.0]);
    }

    fs::write(&file, "threads = 2\nqueue_limit = 5").unwrap();
    server.reload("reloaded");
    assert_eq!(queued.answer().gunzipped(), b"queued");
    drop(file);
    server.reload("changed nothing");
    assert_eq!(limits(&server), [2.0, 5.0]);
    server.release();
    assert_eq!(held.answer().gunzipped(), HOLD);
}

#[test]
fn running_shows_a_request_by_its_id_as_text() {
    let mut server = one_thread("ctlpool", 1);
    assert_eq!(server.get("/running").text(), "");
    let mut held = server.hold_with("x-request-id: <b>\"é\t\u{2028}");
    let page = server.get("/running");
    assert!(page.text().ends_with(concat!(r#" s "<b>\"é\t\u{2028}""#, "\n")), "{}", page.text());
    assert_eq!(page.header("content-type"), Some("text/plain; charset=utf-8"));
    assert_eq!(page.header("x-content-type-options"), Some("nosniff"));
    server.release();
    held.answer();
    eventually(|| server.get("/running").text().is_empty());
}

#[test]
fn work_that_reaches_its_time_limit_is_a_504() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "time_limit = '20ms'").unwrap();
    let server = Server::start(&format!("--config {}", file.path().display()));
    assert_eq!(server.post(STUCK).answer().status(), 504);
    assert_eq!(server.metric("pool_timed_out_total"), Some(1.0));
}

#[test]
fn a_tenant_at_its_limits_is_refused_while_others_are_served() {
    let noisy = "x-tenant: noisy\r\nx-request-id: n";
    let mut server = Server::start("--threads 3 --queue 4 --tenant-threads 2 --tenant-queue 1");
    let mut accepted = [server.hold_with(noisy), server.hold_with(noisy), server.post_with(noisy, HOLD)];
    eventually(|| server.metric("pool_queued") == Some(1.0));
    assert_eq!(server.get("/running").text().matches(r#" s "n""#).count(), 2);
    assert_eq!(server.post_with(noisy, b"more").answer().status(), 503);
    assert_eq!(server.post_with("x-tenant: quiet", b"quiet").answer().gunzipped(), b"quiet");
    assert_eq!(server.post(b"no tenant").answer().gunzipped(), b"no tenant");
    server.release();
    assert_eq!(accepted.each_mut().map(|client| client.answer().gunzipped()), [HOLD; 3]);
}

#[test]
fn a_request_that_the_configured_policy_discards_is_a_503() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "policy = 'discard'").unwrap();
    let mut server = Server::start(&format!("--threads 1 --queue 0 --config {}", file.path().display()));
    let _held = server.hold();
    assert_eq!(server.post(b"late").answer().status(), 503);
}

#[test]
fn the_sample_file_builds_a_pool() {
    let server = Server::start("--queue 1 --config examples/server.toml");
    assert_eq!(server.metric("pool_queue_limit"), Some(16.0));
}
