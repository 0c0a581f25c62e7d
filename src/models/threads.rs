//! Joining a pool's threads waits for its factories. Loom cannot stand in for the threads that are joined.

#[path = "../pool/threads.rs"]
mod shipped;

use std::sync::Arc;

use super::{Count, check, race};

#[test]
fn joining_all_threads_outlasts_the_factories_that_are_running() {
    check(3, || {
        let (threads, returned) = (Arc::new(shipped::Threads::new()), Count::default());
        let starts = [threads.begin_start(), threads.begin_start()];
        let (register, count) = (Arc::clone(&threads), returned.clone());
        let factories = move || {
            for number in starts {
                count.add();
                register.end_start(number, None);
            }
        };
        let join = || {
            assert!(threads.join_all(None));
            assert_eq!(returned.get(), 2);
        };
        race(join, factories);
    });
}
