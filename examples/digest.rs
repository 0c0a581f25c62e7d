//! Hashes every regular file under a directory, in lines that `sha256sum -c` accepts.
//!
//! ```text
//! cargo run --release --example digest -- DIR > sums
//! ```
//!
//! The walk is much faster than the hashing. A bounded queue with `Policy::Block` holds it back,
//! so memory stays flat however large the tree is.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc::{self, SyncSender};
use std::{env, thread};

use ctlpool::{Policy, Queue, Reason, ThreadPool, current};
use indicatif::{ProgressBar, ProgressStyle};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

/// How many files may wait for a worker, and how many results for the printer.
const BACKLOG: usize = 256;

/// A path with its hash in hexadecimal, or the reason why it has none.
type Outcome = (PathBuf, io::Result<String>);

fn main() -> ExitCode {
    let [root] = &env::args_os().skip(1).collect::<Vec<_>>()[..] else {
        eprintln!("usage: digest DIR");
        return ExitCode::from(2);
    };
    match print_digest(Path::new(root)) {
        Ok(0) => return ExitCode::SUCCESS,
        Ok(unread) => eprintln!("digest: {unread} could not be read"),
        // The reader has all that it wants, as in `digest DIR | head`.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
        Err(error) => eprintln!("digest: {error}"),
    }
    ExitCode::FAILURE
}

/// Prints the digest and returns the number of paths that could not be read.
fn print_digest(root: &Path) -> io::Result<usize> {
    // Drawn on standard error, and only if that is a terminal.
    let style = ProgressStyle::with_template("{spinner} {human_pos} files in {elapsed}");
    let progress = ProgressBar::new_spinner().with_style(style.map_err(io::Error::other)?);
    progress.enable_steady_tick(std::time::Duration::from_millis(100));
    let shares_terminal = io::stdout().is_terminal();
    let mut out = BufWriter::new(io::stdout().lock());
    let mut unread = 0;

    digest(root, |(path, hash)| {
        progress.inc(1);
        match hash {
            Ok(hash) if shares_terminal => {
                progress.suspend(|| io::stdout().write_all(&checksum_line(&hash, &path)))
            }
            Ok(hash) => out.write_all(&checksum_line(&hash, &path)),
            Err(error) => {
                unread += 1;
                progress.suspend(|| writeln!(io::stderr(), "digest: {path:?}: {error}"))
            }
        }
    })?;
    out.flush()?;
    Ok(unread)
}

/// Passes each file's outcome to `report` as it is ready, and stops early if `report` fails.
fn digest(root: &Path, report: impl FnMut(Outcome) -> io::Result<()>) -> io::Result<()> {
    fs::read_dir(root).map_err(|error| io::Error::other(format!("{root:?}: {error}")))?;
    let pool = ThreadPool::builder()
        .queue(Queue::bounded(BACKLOG))
        .policy(Policy::Block)
        .build()
        .map_err(io::Error::other)?;
    let (outcomes, finished) = mpsc::sync_channel(BACKLOG);

    thread::scope(|scope| {
        scope.spawn(|| walk(root, &pool, outcomes));
        let reported = finished.into_iter().try_for_each(report);
        // After a failed report this releases the walk and cuts short the files being hashed.
        pool.shutdown_now();
        reported
    })
}

/// Submits the regular files under `root`. Links are not followed, so they cannot form a loop.
fn walk(root: &Path, pool: &ThreadPool, outcomes: SyncSender<Outcome>) {
    for entry in WalkDir::new(root) {
        let failure = match entry {
            Ok(entry) if entry.file_type().is_file() => {
                let (path, outcomes) = (entry.path().to_owned(), outcomes.clone());
                let submitted = pool.execute(move || {
                    let hash = hash_file(&path);
                    // Sending fails only when the report has failed and nobody is listening.
                    let _ = outcomes.send((path, hash));
                });
                match submitted {
                    Ok(()) => continue,
                    Err(rejected) if rejected.reason() == Reason::Shutdown => return,
                    Err(rejected) => (entry.into_path(), io::Error::other(rejected.to_string())),
                }
            }
            Ok(_) => continue,
            Err(error) => (
                error.path().unwrap_or(root).to_owned(),
                error.into_io_error().unwrap_or(ErrorKind::Other.into()),
            ),
        };
        if outcomes.send((failure.0, Err(failure.1))).is_err() {
            return;
        }
    }
}

fn hash_file(path: &Path) -> io::Result<String> {
    let mut file = open_regular(path)?;
    let mut hasher = Sha256::new();
    let mut buffer = [0; 64 * 1024];
    while !current::is_cancelled() {
        match file.read(&mut buffer) {
            Ok(0) => {
                let hash = hasher.finalize();
                return Ok(hash.iter().map(|byte| format!("{byte:02x}")).collect());
            }
            Ok(length) => hasher.update(&buffer[..length]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Err(io::Error::other("cancelled"))
}

/// Opens without waiting: the path may have become a FIFO since the walk saw it.
fn open_regular(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
    let file = options.read(true).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
}

/// A line whose name needs escapes starts with a backslash. Other bytes go out as they are.
fn checksum_line(hash: &str, path: &Path) -> Vec<u8> {
    let name = path.as_os_str().as_encoded_bytes();
    let mut escaped = Vec::with_capacity(name.len());
    for (index, &byte) in name.iter().enumerate() {
        match byte {
            b'\\' | b'\n' => escaped.extend(byte.escape_ascii()),
            // Coreutils 9 would take a raw one at the end of the line for part of a DOS line ending,
            // while coreutils 8 does not know this escape. Elsewhere both accept it raw.
            b'\r' if index + 1 == name.len() => escaped.extend(byte.escape_ascii()),
            _ => escaped.push(byte),
        }
    }
    let marker = if escaped == name { "" } else { "\\" };
    [marker.as_bytes(), hash.as_bytes(), b"  ", &escaped, b"\n"].concat()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::ffi::OsStr;
    use std::os::unix::{ffi::OsStrExt, fs::symlink};
    use std::process::Command;

    use super::*;

    fn outcomes(root: &Path) -> Vec<Outcome> {
        let mut outcomes = Vec::new();
        digest(root, |outcome| {
            outcomes.push(outcome);
            Ok(())
        })
        .unwrap();
        outcomes
    }

    fn make_fifo(path: &Path) {
        assert!(Command::new("mkfifo").arg(path).status().unwrap().success());
    }

    /// Whether this `sha256sum` escapes a carriage return in a name, as it does from coreutils 9 on.
    fn sha256sum_escapes_carriage_returns() -> bool {
        let root = tempfile::tempdir().unwrap();
        fs::write(root.path().join("a\r"), "").unwrap();
        let output = Command::new("sha256sum").arg("a\r").current_dir(&root).output().unwrap();
        output.stdout.ends_with(b"a\\r\n")
    }

    #[test]
    fn only_a_final_carriage_return_is_escaped() {
        assert_eq!(checksum_line("00", Path::new("a\rb")), b"00  a\rb\n");
        assert_eq!(checksum_line("00", Path::new("a\r")), b"\\00  a\\r\n");
    }

    #[test]
    fn sha256sum_accepts_the_lines_of_odd_names() {
        let mut names: Vec<&[u8]> = vec![b"plain", b"a\\n", b"a\nb", b"a\rb", b"\xff\xfe", b" *a "];
        if sha256sum_escapes_carriage_returns() {
            names.push(b"a\r");
        }
        let root = tempfile::tempdir().unwrap();
        for name in &names {
            let path = root.path().join(OsStr::from_bytes(name));
            fs::write(path, name.repeat(20_000)).unwrap();
        }
        let lines: Vec<_> = outcomes(root.path())
            .into_iter()
            .map(|(path, hash)| checksum_line(&hash.unwrap(), &path))
            .collect();
        assert_eq!(lines.len(), names.len());

        let sums = root.path().join("sums");
        fs::write(&sums, lines.concat()).unwrap();
        let mut check = Command::new("sha256sum");
        check.args(["--check", "--strict", "--quiet"]).arg(sums);
        assert!(check.status().unwrap().success());
    }

    #[test]
    fn fifos_and_link_loops_are_passed_over() {
        let root = tempfile::tempdir().unwrap();
        let fifo = root.path().join("fifo");
        make_fifo(&fifo);
        symlink(root.path(), root.path().join("up")).unwrap();
        symlink("itself", root.path().join("itself")).unwrap();
        assert!(outcomes(root.path()).is_empty());
        assert!(hash_file(&fifo).is_err());
    }

    #[test]
    fn a_file_that_cannot_be_read_is_reported_and_the_rest_are_hashed() {
        // A directory whose own path fits the system's limit, while one name in it does not.
        // Unlike a file mode, that stops root too.
        let root = tempfile::tempdir().unwrap();
        let inner = root.path().join("inner");
        fs::create_dir(&inner).unwrap();
        fs::write(inner.join("x".repeat(255)), "").unwrap();
        fs::write(inner.join("short"), "").unwrap();
        let mut deep = root.path().to_owned();
        while deep.as_os_str().len() < libc::PATH_MAX as usize - 200 {
            deep.push("d".repeat(100));
        }
        fs::create_dir_all(&deep).unwrap();
        fs::rename(inner, deep.join("inner")).unwrap();

        let outcomes = outcomes(root.path());
        assert_eq!(outcomes.len(), 2);
        for (path, hash) in outcomes {
            assert_eq!(hash.is_ok(), path.ends_with("short"));
        }
    }

    #[test]
    fn a_closed_output_ends_the_walk() {
        let root = tempfile::tempdir().unwrap();
        for name in 0..3 * BACKLOG {
            fs::write(root.path().join(name.to_string()), "").unwrap();
        }
        let result = digest(root.path(), |_| Err(ErrorKind::BrokenPipe.into()));
        assert_eq!(result.unwrap_err().kind(), ErrorKind::BrokenPipe);
    }
}
