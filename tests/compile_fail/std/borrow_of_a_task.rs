//! Refused with: `local`

pub fn run(pool: &ctlpool::ThreadPool) {
    pool.scope(|scope| {
        scope.spawn(|| {
            let local = 1;
            #[cfg(within_limits)]
            pool.scope(|scope| scope.spawn(|| println!("{local}")));
            #[cfg(not(within_limits))]
            pool.scope(|_| scope.spawn(|| println!("{local}")));
        });
    });
}
