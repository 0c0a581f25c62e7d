//! Refused with: borrowed data escapes outside of closure

pub fn run(pool: &ctlpool::ThreadPool) {
    let mut kept = None;
    pool.scope(|scope| {
        #[cfg(within_limits)]
        let mut kept = kept.map(|()| scope);
        kept = Some(scope);
    });
}
