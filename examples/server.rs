//! An HTTP service that sheds load. `POST /compress` gzips the body on a bounded pool, or answers
//! 503 when that is full and 504 when the work reaches its time limit. `GET /metrics` has the pool's
//! figures, and `GET /running` its requests, by their `x-request-id`. Requests with the same `x-tenant`
//! can fill only a part of the pool. SIGHUP reloads the pool's settings, and SIGTERM drains it.
//!
//! ```text
//! cargo run --release --example server -- --port 8080 --config examples/server.toml
//! curl --data-binary @README.md 127.0.0.1:8080/compress | gunzip
//! ```

use std::error::Error;
use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, panic};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use clap::{Parser, ValueEnum};
use ctlpool::{Config, Keyed, PoolCollector, Queue, RunningTask, ThreadPool, current};
use flate2::{Compression, write::GzEncoder};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use prometheus_client::encoding::text;
use prometheus_client::metrics::{counter::Counter, family::Family};
use prometheus_client::registry::Registry;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

const BODY_LIMIT: usize = 16 << 20;
/// Hyper's default lets each connection keep some 400 kB.
const CONNECTION_BUFFER: usize = 8 << 10;
const LISTEN_BACKLOG: u32 = 4096;
/// How long a drain waits for an idle connection's next request, which may be on its way.
const LINGER: Duration = Duration::from_secs(2);
/// How long a drain waits for a client that has stalled.
const DRAIN_LIMIT: Duration = Duration::from_secs(30);
/// How long one body may take to compress, unless the file of settings says otherwise.
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// How much is compressed between two looks at whether the work is still wanted.
const CHUNK: usize = 16 << 10;
const REQUEST_ID: &str = "x-request-id";
const TENANT: &str = "x-tenant";

type Failure = Box<dyn Error + Send + Sync>;
type Work = fn(&[u8]) -> io::Result<Vec<u8>>;

/// Gzips request bodies on 127.0.0.1.
#[derive(Parser)]
struct Args {
    /// 0 picks a free port
    #[arg(long, default_value = "8080")]
    port: u16,
    /// How many bodies are compressed at once
    #[arg(long, default_value = "2")]
    threads: NonZero<u16>,
    /// How many more may wait; spawn-blocking and rayon have no such limit
    #[arg(long, default_value = "16")]
    queue: usize,
    /// How many bodies of one tenant ctlpool compresses at once
    #[arg(long, default_value = "1")]
    tenant_threads: usize,
    /// How many more of that tenant's may wait, within the queue
    #[arg(long, default_value = "8")]
    tenant_queue: usize,
    /// A TOML file with settings for ctlpool, which go before these options. SIGHUP reloads it
    #[arg(long)]
    config: Option<PathBuf>,
    /// How many milliseconds a client has to send a request's header, and then its body
    #[arg(long, default_value = "10000")]
    read_timeout: NonZero<u32>,
    /// What runs the work
    #[arg(long, value_enum, default_value = "ctlpool")]
    backend: BackendName,
}

#[derive(Clone, Copy, ValueEnum)]
enum BackendName {
    Ctlpool,
    #[value(alias = "spawn_blocking")]
    SpawnBlocking,
    /// spawn-blocking, refusing what finds none of threads + queue permits
    Semaphore,
    Rayon,
}

enum Backend {
    Ctlpool { pool: ThreadPool, tenants: Keyed<HeaderValue> },
    SpawnBlocking,
    Semaphore(Arc<Semaphore>),
    Rayon(rayon::ThreadPool),
}

enum NotDone {
    Full,
    Failed,
}

fn read_config(file: &Path) -> Result<Config, Failure> {
    Ok(toml::from_str(&fs::read_to_string(file)?)?)
}

impl Backend {
    fn new(args: &Args) -> Result<Self, Failure> {
        let threads = usize::from(args.threads.get());
        Ok(match args.backend {
            BackendName::Ctlpool => {
                let queue = if args.queue == 0 { Queue::handoff() } else { Queue::bounded(args.queue) };
                let builder = ThreadPool::builder().threads(threads).queue(queue).histograms(true);
                let config = args.config.as_deref().map(read_config).transpose()?.unwrap_or_default();
                let pool = builder.time_limit(TIME_LIMIT).build_with(&config)?;
                let tenants =
                    pool.keyed().max_running(args.tenant_threads)?.max_waiting(args.tenant_queue)?;
                Self::Ctlpool { pool, tenants }
            }
            BackendName::SpawnBlocking => Self::SpawnBlocking,
            BackendName::Semaphore => {
                let permits = threads.saturating_add(args.queue).min(Semaphore::MAX_PERMITS);
                Self::Semaphore(Arc::new(Semaphore::new(permits)))
            }
            BackendName::Rayon => Self::Rayon(rayon::ThreadPoolBuilder::new().num_threads(threads).build()?),
        })
    }

    async fn run<T: Send + 'static>(
        &self,
        headers: &HeaderMap,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, NotDone> {
        let value = match self {
            Self::Ctlpool { pool, tenants } => {
                let id = headers.get(REQUEST_ID).map_or(&[][..], HeaderValue::as_bytes);
                let label = String::from_utf8_lossy(id).into_owned();
                let task = match headers.get(TENANT) {
                    Some(tenant) => tenants.options().label(label).submit(tenant.clone(), job),
                    None => pool.options().label(label).submit(job),
                };
                // Hyper drops this future when the client hangs up, which frees the queue place.
                match task.map_err(|_| NotDone::Full)?.cancel_on_drop().await {
                    // The file may set a start deadline, or a policy that discards.
                    Err(error) if error.is_discarded() => return Err(NotDone::Full),
                    outcome => outcome.ok(),
                }
            }
            Self::SpawnBlocking => spawn_blocking(job).await.ok(),
            Self::Semaphore(permits) => {
                let permit = Arc::clone(permits).try_acquire_owned().map_err(|_| NotDone::Full)?;
                let job = move || {
                    let _permit = permit;
                    job()
                };
                spawn_blocking(job).await.ok()
            }
            Self::Rayon(pool) => {
                let (answer, answered) = oneshot::channel();
                pool.spawn(move || _ = answer.send(panic::catch_unwind(panic::AssertUnwindSafe(job))));
                answered.await.ok().and_then(Result::ok)
            }
        };
        value.ok_or(NotDone::Failed)
    }
}

struct App {
    work: Work,
    backend: Backend,
    read_timeout: Duration,
    registry: Registry,
    responses: Family<[(&'static str, String); 1], Counter>,
    is_draining: watch::Sender<bool>,
}

impl App {
    fn new(backend: Backend, work: Work, read_timeout: Duration) -> Self {
        let (mut registry, responses) = (Registry::default(), Family::default());
        registry.register("http_responses", "Answers by status", responses.clone());
        if let Backend::Ctlpool { pool, .. } = &backend {
            let pools = PoolCollector::new();
            pools.add("compress", pool);
            registry.register_collector(Box::new(pools));
        }
        Self { work, backend, read_timeout, registry, responses, is_draining: watch::Sender::new(false) }
    }
}

fn gzip(body: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    for chunk in body.chunks(CHUNK) {
        // The time limit has passed, or else the client has left and reads no answer.
        if current::is_cancelled() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        encoder.write_all(chunk)?;
    }
    encoder.finish()
}

async fn compress(State(app): State<Arc<App>>, headers: HeaderMap, request: Request) -> Response {
    let body = match timeout(app.read_timeout, Bytes::from_request(request, &())).await {
        Ok(Ok(body)) => body,
        Ok(Err(refusal)) => return refusal.into_response(),
        Err(_) => return (StatusCode::REQUEST_TIMEOUT, [(header::CONNECTION, "close")]).into_response(),
    };
    let work = app.work;
    match app.backend.run(&headers, move || work(&body)).await {
        Ok(Ok(gzipped)) => ([(header::CONTENT_TYPE, "application/gzip")], gzipped).into_response(),
        Err(NotDone::Full) => (StatusCode::SERVICE_UNAVAILABLE, [(header::RETRY_AFTER, "1")]).into_response(),
        Ok(Err(error)) if error.kind() == io::ErrorKind::TimedOut => {
            StatusCode::GATEWAY_TIMEOUT.into_response()
        }
        Ok(Err(_)) | Err(NotDone::Failed) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

async fn metrics(State(app): State<Arc<App>>) -> Result<impl IntoResponse, StatusCode> {
    let mut page = String::new();
    text::encode(&mut page, &app.registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], page))
}

/// A line for each busy worker. Labels come from clients, so they are quoted, and never taken for HTML.
async fn running(State(app): State<Arc<App>>) -> Result<impl IntoResponse, StatusCode> {
    let Backend::Ctlpool { pool, .. } = &app.backend else { return Err(StatusCode::NOT_FOUND) };
    let line = |task: &RunningTask| {
        let (thread, label) = (task.thread_name().unwrap_or("-"), task.label().unwrap_or_default());
        format!("{thread} {:.3} s {label:?}\n", task.elapsed().as_secs_f64())
    };
    Ok(([(header::X_CONTENT_TYPE_OPTIONS, "nosniff")], pool.running().iter().map(line).collect::<String>()))
}

/// Counts each answer, echoes its request's id, and during a drain makes it the connection's last.
async fn finish_answer(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let id = request.headers().get(REQUEST_ID).cloned();
    let mut response = next.run(request).await;
    app.responses.get_or_create(&[("status", response.status().as_str().to_owned())]).inc();
    if let Some(id) = id {
        response.headers_mut().insert(REQUEST_ID, id);
    }
    if *app.is_draining.borrow() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// Serves one connection. `axum::serve` would close an idle one the moment a drain begins, and lose
/// a request that is already on the wire.
async fn converse(
    stream: TcpStream,
    router: Router,
    read_timeout: Duration,
    mut is_draining: watch::Receiver<bool>,
) {
    let _ = stream.set_nodelay(true);
    let connection = http1::Builder::new()
        // Without a timer, hyper waits for the rest of a header for ever.
        .timer(TokioTimer::new())
        .header_read_timeout(read_timeout)
        .max_buf_size(CONNECTION_BUFFER)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    let mut connection = std::pin::pin!(connection);
    let linger = async {
        let _ = is_draining.wait_for(|&is_draining| is_draining).await;
        sleep(LINGER).await;
    };
    tokio::select! {
        _ = connection.as_mut() => return,
        () = linger => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}

fn listen(port: u16) -> io::Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    socket.listen(LISTEN_BACKLOG)
}

/// Applies the file to the pool at each SIGHUP, from now on.
#[cfg(unix)]
fn reload_on_hangup(file: PathBuf, pool: ctlpool::PoolHandle) -> io::Result<()> {
    let mut hangups = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?;
    tokio::spawn(async move {
        while hangups.recv().await.is_some() {
            match read_config(&file).and_then(|config| Ok(pool.apply(&config)?)) {
                Ok(()) => eprintln!("reloaded {}", file.display()),
                Err(error) => eprintln!("changed nothing, since {} is bad: {error}", file.display()),
            }
        }
    });
    Ok(())
}

async fn serve(args: &Args, app: &Arc<App>) -> io::Result<()> {
    let router = Router::new()
        .route("/compress", post(compress))
        .route("/metrics", get(metrics))
        .route("/running", get(running))
        .layer(DefaultBodyLimit::max(BODY_LIMIT))
        .layer(middleware::from_fn_with_state(Arc::clone(app), finish_answer))
        .with_state(Arc::clone(app));
    let conversation =
        |stream| converse(stream, router.clone(), app.read_timeout, app.is_draining.subscribe());
    #[cfg(unix)]
    let mut stop = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut stop = tokio::signal::windows::ctrl_c()?;
    #[cfg(unix)]
    if let (Some(file), Backend::Ctlpool { pool, .. }) = (&args.config, &app.backend) {
        reload_on_hangup(file.clone(), pool.handle())?;
    }
    let listener = listen(args.port)?;
    println!("listening on {}", listener.local_addr()?);

    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            _ = stop.recv() => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => _ = connections.spawn(conversation(stream)),
                // Most likely out of file descriptors, until some connection ends.
                Err(_) => sleep(Duration::from_millis(10)).await,
            },
        }
    }

    // Closing the listener resets the connections that the kernel has accepted for it.
    let listener = listener.into_std()?;
    let backlog: Vec<_> = listener.incoming().take(LISTEN_BACKLOG as usize).map_while(Result::ok).collect();
    drop(listener);
    app.is_draining.send_replace(true);
    println!("draining");
    for stream in backlog {
        stream.set_nonblocking(true)?;
        connections.spawn(conversation(TcpStream::from_std(stream)?));
    }
    if timeout(DRAIN_LIMIT, connections.join_all()).await.is_err() {
        eprintln!("closed the connections that were still open after {DRAIN_LIMIT:?}");
    }
    Ok(())
}

fn run(args: &Args, work: Work) -> Result<(), Failure> {
    let read_timeout = Duration::from_millis(args.read_timeout.get().into());
    let app = Arc::new(App::new(Backend::new(args)?, work, read_timeout));
    // One thread is plenty for the sockets, since all the work is elsewhere.
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.max_blocking_threads(args.threads.get().into()).enable_all().build()?;
    Ok(runtime.block_on(serve(args, &app))?)
}

fn main() -> ExitCode {
    let Err(error) = run(&Args::parse(), gzip) else { return ExitCode::SUCCESS };
    eprintln!("{error}");
    ExitCode::FAILURE
}

#[cfg(all(test, unix))]
#[path = "../tests/server/behaviour.rs"]
mod tests;
