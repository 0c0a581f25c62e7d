//! The example in a process of its own, and a client for it.

use std::io::{self, BufRead, BufReader, PipeReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{self, Child, Command, Stdio};
use std::{env, str};

use clap::Parser;

use super::common::{DEADLINE, eventually, fail};
use crate::{Args, gzip, run};

/// A body that holds its worker until [`Server::release`].
pub const HOLD: &[u8] = b"hold";
/// A body whose work panics.
pub const PANIC: &[u8] = b"panic";
/// A body whose work does not go on until it is told to stop.
pub const STUCK: &[u8] = b"stuck";
const ID: &str = "x-request-id: 7";
const CHILD_ARGS: &str = "SERVER_TEST_ARGS";

fn scripted_gzip(body: &[u8]) -> io::Result<Vec<u8>> {
    match body {
        HOLD => {
            println!("held");
            io::stdin().read_to_end(&mut Vec::new())?;
        }
        STUCK => _ = ctlpool::current::sleep(DEADLINE),
        PANIC => fail("boom"),
        _ => {}
    }
    gzip(body)
}

pub struct Server {
    child: Child,
    output: BufReader<PipeReader>,
    pub address: SocketAddr,
}

impl Server {
    /// Runs this test binary again. There the first test's call of this becomes the server.
    pub fn start(args: &str) -> Self {
        if let Ok(args) = env::var(CHILD_ARGS) {
            process::exit(run(&Args::parse_from(args.split(' ')), scripted_gzip).is_err().into());
        }
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--test-threads=1", "--nocapture"]).env(CHILD_ARGS, format!("server --port 0 {args}"));
        let (output, printed) = io::pipe().unwrap();
        command.stdin(Stdio::piped()).stdout(printed.try_clone().unwrap()).stderr(printed);
        let child = command.spawn().unwrap();
        // It holds the pipe open, which would hide the end of a server that fails to start.
        drop(command);
        let mut output = BufReader::new(output);
        let address = read_past(&mut output, "listening on ").parse().unwrap();
        Self { child, output, address }
    }

    pub fn connect(&self) -> Client {
        let stream = TcpStream::connect(self.address).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        stream.set_nodelay(true).unwrap();
        Client(BufReader::new(stream))
    }

    pub fn post(&self, body: &[u8]) -> Client {
        self.post_with(ID, body)
    }

    pub fn post_with(&self, header: &str, body: &[u8]) -> Client {
        let mut client = self.connect();
        client.send_with("POST /compress", header, body);
        client
    }

    /// Posts [`HOLD`], and returns once a worker has it.
    pub fn hold(&mut self) -> Client {
        self.hold_with(ID)
    }

    pub fn hold_with(&mut self, header: &str) -> Client {
        let client = self.post_with(header, HOLD);
        read_past(&mut self.output, "held");
        client
    }

    pub fn release(&mut self) {
        self.child.stdin = None;
    }

    pub fn get(&self, path: &str) -> Answer {
        let mut client = self.connect();
        client.send(&format!("GET {path}"), b"");
        client.answer()
    }

    /// The value of a series, which is named without the label of the only pool.
    pub fn metric(&self, name: &str) -> Option<f64> {
        let page = self.get("/metrics").text().replace(r#"{pool="compress"}"#, "");
        page.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
    }

    /// Sends SIGHUP, and returns the rest of the next line of output that has `marker`.
    pub fn reload(&mut self, marker: &str) -> String {
        self.signal(libc::SIGHUP, marker)
    }

    /// Sends SIGTERM, and returns once the drain has begun.
    pub fn terminate(&mut self) {
        self.signal(libc::SIGTERM, "draining");
    }

    fn signal(&mut self, signal: libc::c_int, marker: &str) -> String {
        // SAFETY: the call takes no pointer, and the child has not been reaped.
        assert_eq!(unsafe { libc::kill(self.child.id() as _, signal) }, 0);
        read_past(&mut self.output, marker)
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        eventually(|| self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The rest of the next line that has `marker`.
fn read_past(output: &mut impl BufRead, marker: &str) -> String {
    let rest = output.lines().find_map(|line| Some(line.unwrap().split_once(marker)?.1.to_owned()));
    rest.unwrap_or_else(|| panic!("the server never said {marker:?}"))
}

pub struct Client(BufReader<TcpStream>);

pub struct Answer {
    head: Vec<String>,
    pub body: Vec<u8>,
}

impl Client {
    pub fn send(&mut self, target: &str, body: &[u8]) {
        self.send_with(target, ID, body);
    }

    fn send_with(&mut self, target: &str, header: &str, body: &[u8]) {
        let head = format!("{target} HTTP/1.1\r\n{header}\r\ncontent-length: {}\r\n\r\n", body.len());
        self.0.get_mut().write_all(&[head.as_bytes(), body].concat()).unwrap();
    }

    /// Sends the start of a request, and returns once the server has closed the connection.
    pub fn stall_until_closed(&mut self, start: &str) {
        self.0.get_mut().write_all(start.as_bytes()).unwrap();
        if let Err(error) = self.0.read_to_end(&mut Vec::new()) {
            assert_eq!(error.kind(), io::ErrorKind::ConnectionReset, "the connection stayed open");
        }
    }

    pub fn answer(&mut self) -> Answer {
        let head = (&mut self.0).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let mut answer = Answer { head, body: Vec::new() };
        answer.body = vec![0; answer.header("content-length").expect("an answer").parse().unwrap()];
        self.0.read_exact(&mut answer.body).unwrap();
        answer
    }
}

impl Answer {
    pub fn status(&self) -> u16 {
        self.head[0].split(' ').nth(1).unwrap().parse().unwrap()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    /// What was compressed, of an answer that must be a good one.
    #[track_caller]
    pub fn gunzipped(&self) -> Vec<u8> {
        assert_eq!(self.status(), 200);
        let mut plain = Vec::new();
        flate2::read::GzDecoder::new(&*self.body).read_to_end(&mut plain).unwrap();
        plain
    }
}
