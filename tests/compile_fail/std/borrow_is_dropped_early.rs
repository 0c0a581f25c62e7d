//! Refused with: cannot move out of `text` because it is borrowed

pub fn run(pool: &ctlpool::ThreadPool, text: String) {
    let borrow = &text;
    pool.scope(|scope| {
        scope.spawn(move || println!("{borrow}"));
        #[cfg(not(within_limits))]
        drop(text);
    });
    #[cfg(within_limits)]
    drop(text);
}
