//! Refused with: lifetime may not live long enough

pub fn run(pool: &ctlpool::ThreadPool) {
    pool.scope(|scope| {
        #[cfg(within_limits)]
        let scope = ();
        scope
    });
}
