//! Refused with: borrowed data escapes outside of

pub fn run(pool: &ctlpool::ThreadPool) {
    pool.scope(|scope| {
        let task = move || scope.spawn(|| ());
        #[cfg(within_limits)]
        scope.spawn(task);
        #[cfg(not(within_limits))]
        pool.execute(task);
    });
}
