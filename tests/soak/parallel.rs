//! Steps that use `join`, `map` and `with_state`.

use std::sync::Arc;
use std::thread::{self, ThreadId};

use ctlpool::{PoolHandle, current};

use crate::ledger::{Count, Ledger, Token, absorb, misbehave, one_in};
use crate::round::{Round, pick};

/// A worker's state. One that a submitter makes for itself may outlive the pool, and is not counted.
struct State {
    thread: ThreadId,
    counted_in: Option<Arc<Ledger>>,
}

impl Drop for State {
    fn drop(&mut self) {
        assert_eq!(self.thread, thread::current().id(), "a state has left its thread");
        self.counted_in.as_ref().map(|ledger| ledger.states_dropped.add());
        misbehave(8);
    }
}

/// An item of a map, or its result.
struct Item<'a>(usize, &'a Count);

impl Drop for Item<'_> {
    fn drop(&mut self) {
        self.1.add();
    }
}

impl Round {
    pub fn parallel_step(self: &Arc<Self>, pool: &PoolHandle, depth: u32) {
        match fastrand::u32(..3) {
            0 => self.fork(pool, fastrand::u32(..5), depth),
            1 => self.map(pool, depth),
            _ => self.use_states(pool, depth),
        }
    }

    fn fork(self: &Arc<Self>, pool: &PoolHandle, levels: u32, depth: u32) {
        let finished = &Count::default();
        let half = || {
            let token = Token::new(&self.ledger);
            move || {
                self.ledger.begin_body();
                token.redeem();
                if levels > 0 {
                    self.fork(pool, levels - 1, depth + 1)
                } else {
                    self.work(depth + 1)
                }
                finished.add();
                misbehave(24);
            }
        };
        absorb(|| _ = pool.join(half(), half()));
        assert_eq!(finished.get(), 2, "a join ended before its closures");
    }

    fn map(self: &Arc<Self>, pool: &PoolHandle, depth: u32) {
        let (length, read, dropped) = (pick([3, 20, 400]), Count::default(), Count::default());
        let items = (0..length).map(|number| {
            // How many tasks the items make, and how many of those are cancelled, is the map's affair.
            // Each may be in a batch and then have a task of its own.
            (0..2).for_each(|_| _ = self.ledger.unseen.add());
            read.add();
            Item(number, &dropped)
        });
        let function = |item| {
            self.ledger.begin_body();
            if one_in(length as u32) {
                self.work(depth + 1);
            }
            item
        };
        let (wanted, window) = (pick([length, length / 2]), pick([1, 4, 1000]));
        pool.scope(|scope| {
            let map = scope.map(items, function).window(window);
            if one_in(2) {
                assert!(map.take(wanted).map(|item| item.0).eq(0..wanted), "a map is out of order");
            } else {
                assert_eq!(map.unordered().take(wanted).count(), wanted);
            }
        });
        assert_eq!(read.get(), dropped.get(), "a map's items outlived its scope");
    }

    fn use_states(self: &Arc<Self>, pool: &PoolHandle, depth: u32) {
        let ledger = self.ledger.clone();
        let view = pool.with_state(move || {
            if one_in(4) {
                // The task ends here, without its body.
                (!ledger.begin_body()).then(|| ledger.inline.add());
                return Err("injected");
            }
            let counted_in = current::worker_index().map(|_| ledger.clone());
            counted_in.as_ref().map(|ledger| ledger.states_made.add());
            Ok(State { thread: thread::current().id(), counted_in })
        });
        for _ in 0..fastrand::u32(1..5) {
            // A task whose `init` fails has none of the fates that a token can have.
            self.ledger.unseen.add();
            let round = self.clone();
            let submitted = view.submit(move |state| {
                assert_eq!(state.thread, thread::current().id(), "a state has left its thread");
                let is_on_worker = round.ledger.begin_body();
                (!is_on_worker).then(|| round.ledger.inline.add());
                round.work(depth + 1);
                round.ledger.end_body(is_on_worker);
            });
            absorb(|| drop(submitted.ok().filter(|_| one_in(2)).map(|handle| handle.join())));
        }
    }
}
