//! An HTTP service that sheds load. `POST /compress` gzips the body on a bounded pool, or answers
//! 503 when that is full, and `GET /metrics` shows what the pool is doing. SIGTERM drains it.
//!
//! ```text
//! cargo run --release --example server -- --port 8080 --threads 2 --queue 16
//! curl --data-binary @README.md 127.0.0.1:8080/compress | gunzip
//! ```

use std::error::Error;
use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, panic};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use clap::{Parser, ValueEnum};
use ctlpool::{Histogram, PoolHandle, Queue, ThreadPool};
use flate2::{Compression, write::GzEncoder};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, NoLabelSet, text};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::{MetricType, family::Family, gauge::ConstGauge};
use prometheus_client::registry::{Registry, Unit};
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
const REQUEST_ID: &str = "x-request-id";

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
    Ctlpool(ThreadPool),
    SpawnBlocking,
    Semaphore(Arc<Semaphore>),
    Rayon(rayon::ThreadPool),
}

enum NotDone {
    Full,
    Failed,
}

impl Backend {
    fn new(args: &Args) -> Result<Self, Failure> {
        let threads = usize::from(args.threads.get());
        Ok(match args.backend {
            BackendName::Ctlpool => {
                let queue = if args.queue == 0 { Queue::handoff() } else { Queue::bounded(args.queue) };
                Self::Ctlpool(ThreadPool::builder().threads(threads).queue(queue).histograms(true).build()?)
            }
            BackendName::SpawnBlocking => Self::SpawnBlocking,
            BackendName::Semaphore => {
                let permits = threads.saturating_add(args.queue).min(Semaphore::MAX_PERMITS);
                Self::Semaphore(Arc::new(Semaphore::new(permits)))
            }
            BackendName::Rayon => Self::Rayon(rayon::ThreadPoolBuilder::new().num_threads(threads).build()?),
        })
    }

    async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Result<T, NotDone> {
        let value = match self {
            Self::Ctlpool(pool) => {
                let task = pool.submit(job).map_err(|_| NotDone::Full)?;
                // Hyper drops this future when the client hangs up, which frees the queue place.
                task.cancel_on_drop().await.ok()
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
        if let Backend::Ctlpool(pool) = &backend {
            registry.register_collector(Box::new(PoolMetrics(pool.handle())));
        }
        Self { work, backend, read_timeout, registry, responses, is_draining: watch::Sender::new(false) }
    }
}

fn gzip(body: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(body)?;
    encoder.finish()
}

async fn compress(State(app): State<Arc<App>>, request: Request) -> Response {
    let body = match timeout(app.read_timeout, Bytes::from_request(request, &())).await {
        Ok(Ok(body)) => body,
        Ok(Err(refusal)) => return refusal.into_response(),
        Err(_) => return (StatusCode::REQUEST_TIMEOUT, [(header::CONNECTION, "close")]).into_response(),
    };
    let work = app.work;
    match app.backend.run(move || work(&body)).await {
        Ok(Ok(gzipped)) => ([(header::CONTENT_TYPE, "application/gzip")], gzipped).into_response(),
        Err(NotDone::Full) => (StatusCode::SERVICE_UNAVAILABLE, [(header::RETRY_AFTER, "1")]).into_response(),
        Ok(Err(_)) | Err(NotDone::Failed) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

async fn metrics(State(app): State<Arc<App>>) -> Result<impl IntoResponse, StatusCode> {
    let mut page = String::new();
    text::encode(&mut page, &app.registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], page))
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

/// Reads the pool at each scrape, so that nothing is counted twice.
#[derive(Debug)]
struct PoolMetrics(PoolHandle);

impl Collector for PoolMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let stats = self.0.stats();
        let mut put = |name, help, metric: &dyn EncodeMetric| {
            metric.encode(encoder.encode_descriptor(name, help, None, metric.metric_type())?)
        };
        let gauge = |value: usize| ConstGauge::new(value as i64);
        put("pool_threads", "Workers.", &gauge(stats.threads))?;
        put("pool_active", "Workers that have a task.", &gauge(stats.active))?;
        put("pool_queued", "Tasks that wait for a worker.", &gauge(stats.queued))?;
        put("pool_completed", "Tasks that ran.", &ConstCounter::new(stats.completed))?;
        put("pool_rejected", "Tasks that found the pool full.", &ConstCounter::new(stats.rejected))?;
        put("pool_cancelled", "Tasks whose client left.", &ConstCounter::new(stats.cancelled))?;
        let Some(times) = self.0.histograms() else { return Ok(()) };
        encode_times(&mut encoder, "pool_wait", "Time in the queue.", &times.wait)?;
        encode_times(&mut encoder, "pool_run", "Time on a worker.", &times.run)
    }
}

/// Prometheus wants a few fixed buckets. Powers of two of nanoseconds split none of the pool's.
fn encode_times(encoder: &mut DescriptorEncoder, name: &str, help: &str, times: &Histogram) -> fmt::Result {
    let bounds = (14..=34).map(|power| Duration::from_nanos(1 << power).as_secs_f64());
    let mut buckets: Vec<_> = bounds.chain([f64::INFINITY]).map(|bound| (bound, 0)).collect();
    for (longest, count) in times.buckets() {
        let index = buckets.partition_point(|&(bound, _)| bound < longest.as_secs_f64());
        buckets[index].1 += count;
    }
    let mut metric = encoder.encode_descriptor(name, help, Some(&Unit::Seconds), MetricType::Histogram)?;
    metric.encode_histogram::<NoLabelSet>(times.sum().as_secs_f64(), times.count(), &buckets, None)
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

async fn serve(port: u16, app: &Arc<App>) -> io::Result<()> {
    let router = Router::new()
        .route("/compress", post(compress))
        .route("/metrics", get(metrics))
        .layer(DefaultBodyLimit::max(BODY_LIMIT))
        .layer(middleware::from_fn_with_state(Arc::clone(app), finish_answer))
        .with_state(Arc::clone(app));
    let conversation =
        |stream| converse(stream, router.clone(), app.read_timeout, app.is_draining.subscribe());
    #[cfg(unix)]
    let mut stop = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut stop = tokio::signal::windows::ctrl_c()?;
    let listener = listen(port)?;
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
    Ok(runtime.block_on(serve(args.port, &app))?)
}

fn main() -> Result<(), Failure> {
    run(&Args::parse(), gzip)
}

#[cfg(all(test, unix))]
#[path = "../tests/server/behaviour.rs"]
mod tests;
