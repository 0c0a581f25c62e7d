//! Refused with: lifetime may not live long enough

pub fn run(pool: &ctlpool::ThreadPool, words: &[String]) {
    let _ = pool.scope(|scope| {
        let lengths = scope.map(words, String::len);
        #[cfg(within_limits)]
        let lengths: Vec<_> = lengths.collect();
        lengths
    });
}
