//! Hashes every regular file under a directory, in lines that `sha256sum -c` accepts.
//!
//! ```text
//! cargo run --release --example digest -- DIR > sums
//! ```
//!
//! The lines come in the order of the names. `map` reads the walk only a window ahead of the output,
//! so memory stays flat however large the tree is.

use std::env;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use ctlpool::{ThreadPool, current};
use indicatif::{ProgressBar, ProgressStyle};
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

/// How many files the other workers can go on with while the output waits for a large one.
const WINDOW: usize = 1000;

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

/// Passes each file's outcome to `report`, and stops early if that fails.
fn digest(root: &Path, report: impl FnMut(Outcome) -> io::Result<()>) -> io::Result<()> {
    fs::read_dir(root).map_err(|error| io::Error::other(format!("{root:?}: {error}")))?;
    let pool = ThreadPool::builder().build().map_err(io::Error::other)?;
    // Links are not followed, so they cannot form a loop.
    let entries =
        WalkDir::new(root).sort_by(|a, b| a.path().as_os_str().cmp(b.path().as_os_str())).into_iter();
    let files = entries.filter(|entry| entry.as_ref().map_or(true, |entry| entry.file_type().is_file()));
    let hash = |file: Result<DirEntry, walkdir::Error>| match file {
        Ok(file) => (file.path().to_owned(), hash_file(file.path())),
        Err(error) => (
            error.path().unwrap_or(root).to_owned(),
            Err(error.into_io_error().unwrap_or(ErrorKind::Other.into())),
        ),
    };
    // Dropping the map cuts short the files that are being hashed.
    pool.scope(|scope| scope.map(files, hash).window(WINDOW).try_for_each(report))
}

fn hash_file(path: &Path) -> io::Result<String> {
    let mut file = open_regular(path)?;
    let mut hasher = Sha256::new();
    let mut buffer = [0; 64 * 1024];
    while !current::is_cancelled() {
        match file.read(&mut buffer) {
            Ok(0) => return Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()),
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
    fn the_files_come_in_the_order_of_their_names_whatever_their_sizes() {
        let root = tempfile::tempdir().unwrap();
        let paths: Vec<_> = (0..200).map(|number| root.path().join(format!("{number:03}"))).collect();
        for (number, path) in paths.iter().enumerate().rev() {
            fs::write(path, vec![0; if number % 50 == 0 { 200_000 } else { 1 }]).unwrap();
        }
        assert!(outcomes(root.path()).into_iter().map(|(path, _)| path).eq(paths));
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
        for name in 0..2 * WINDOW {
            fs::write(root.path().join(name.to_string()), "").unwrap();
        }
        let result = digest(root.path(), |_| Err(ErrorKind::BrokenPipe.into()));
        assert_eq!(result.unwrap_err().kind(), ErrorKind::BrokenPipe);
    }
}
