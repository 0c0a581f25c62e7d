//! Refused with: two closures require unique access

pub fn run(pool: &ctlpool::ThreadPool, left: &mut u8, right: &mut u8) {
    #[cfg(within_limits)]
    pool.join(|| *left += 1, || *right += 1);
    #[cfg(not(within_limits))]
    pool.join(|| *left += 1, || *left += 1);
}
