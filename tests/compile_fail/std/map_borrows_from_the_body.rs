//! Refused with: does not live long enough

pub fn run(pool: &ctlpool::ThreadPool) {
    #[cfg(within_limits)]
    let numbers = vec![1];
    pool.scope(|scope| {
        #[cfg(not(within_limits))]
        let numbers = vec![1];
        std::mem::forget(scope.map(&numbers, |number| number + 1));
    });
}
