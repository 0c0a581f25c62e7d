//! Refused with: lifetime may not live long enough

pub fn run(pool: &ctlpool::ThreadPool, text: &str) {
    let _ = pool.scope(|scope| {
        let length = scope.submit(|| text.len());
        #[cfg(within_limits)]
        let length = length.join();
        length
    });
}
