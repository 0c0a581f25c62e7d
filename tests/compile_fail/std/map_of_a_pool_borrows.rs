//! Refused with: borrowed data escapes outside of function

pub fn run(pool: &ctlpool::ThreadPool, words: &[String]) {
    #[cfg(within_limits)]
    let words = words.to_vec();
    std::mem::forget(pool.map(words, |word| word.len()));
}
