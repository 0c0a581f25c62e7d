//! Refused with: closure may outlive the current function, but it borrows `local`

pub fn run(pool: &ctlpool::ThreadPool) {
    #[cfg(within_limits)]
    let local = 1;
    pool.scope(|scope| {
        #[cfg(not(within_limits))]
        let local = 1;
        scope.spawn(|| println!("{local}"));
    });
}
