use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use ctlpool::static_pool::{Discard, Fifo, Lent, NoReply, ReplySlot, Step};
use ctlpool::{StaticPool, StdPlatform};

use crate::common::*;
use crate::mock::{Chip, interrupt};

#[derive(Default)]
struct WakeCount(AtomicUsize);

impl Wake for WakeCount {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

fn poll_with<F: Future + Unpin>(future: &mut F, wakes: &Arc<WakeCount>) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(&Waker::from(Arc::clone(wakes))))
}

#[test]
fn a_reply_from_an_interrupt_wakes_the_task_that_polled_last() {
    static POOL: StaticPool<Chip, Fifo<1>> = StaticPool::new(Chip::new());
    static SLOT: ReplySlot<u32> = ReplySlot::new();
    let [earlier, last] = [(); 2].map(|()| Arc::<WakeCount>::default());
    let (reply, mut pending) = POOL.reply_in(&SLOT).unwrap();
    for wakes in [&earlier, &last, &last] {
        assert!(interrupt(|| poll_with(&mut pending, wakes)).is_pending());
    }
    interrupt(|| reply.send(42));
    assert_eq!([earlier, Arc::clone(&last)].map(|wakes| wakes.0.load(SeqCst)), [0, 1]);
    assert_eq!((poll_with(&mut pending, &last), Arc::strong_count(&last)), (Poll::Ready(Ok(42)), 1));
}

#[test]
fn dropping_the_reply_wakes_its_awaiter_and_dropping_the_future_frees_its_waker() {
    static POOL: StaticPool<Chip, Fifo<1>> = StaticPool::new(Chip::new());
    static SLOT: ReplySlot<u32> = ReplySlot::new();
    let wakes = Arc::<WakeCount>::default();

    let (reply, mut pending) = POOL.reply_in(&SLOT).unwrap();
    assert!(poll_with(&mut pending, &wakes).is_pending());
    drop(pending);
    assert_eq!(Arc::strong_count(&wakes), 1);
    reply.send(1);

    let (reply, mut pending) = POOL.reply_in(&SLOT).unwrap();
    assert!(poll_with(&mut pending, &wakes).is_pending());
    drop(reply);
    assert_eq!((wakes.0.load(SeqCst), poll_with(&mut pending, &wakes)), (1, Poll::Ready(Err(NoReply))));
}

#[test]
fn join_sleeps_until_the_task_has_replied() {
    static POOL: StaticPool<StdPlatform, Fifo<1>> = StaticPool::new(StdPlatform);
    static SLOT: ReplySlot<u32> = ReplySlot::new();
    let (reply, pending) = POOL.reply_in(&SLOT).unwrap();
    POOL.execute(move || reply.send(42)).unwrap();
    let pending = pending.try_join().unwrap_err();
    let pending = takes_at_least(MOMENT, || pending.join_timeout(MOMENT)).unwrap_err();
    let joiner = background(|| pending.join());
    stays(|| !joiner.is_finished());
    assert_eq!(POOL.run_one(), Step::Ran);
    assert_eq!(joiner.finish(), Ok(42));
}

#[test]
fn a_task_that_is_discarded_or_panics_resolves_its_reply() {
    static POOL: StaticPool<StdPlatform, Fifo<1>, Lent<1>, Discard> = StaticPool::new(StdPlatform);
    static SLOTS: [ReplySlot<()>; 2] = [const { ReplySlot::new() }; 2];
    let [panicking, discarded] = SLOTS.each_ref().map(|slot| {
        let (reply, pending) = POOL.reply_in(slot).unwrap();
        let task = move || {
            let _unsent = reply;
            boom();
        };
        POOL.execute(task).unwrap();
        pending
    });
    assert_eq!((panicking.is_finished(), discarded.try_join().unwrap()), (false, Err(NoReply)));
    POOL.run_one();
    assert_eq!(panicking.try_join().unwrap(), Err(NoReply));
}

#[test]
fn a_slot_is_busy_until_both_ends_are_gone_and_drops_an_unwanted_value() {
    static POOL: StaticPool<StdPlatform, Fifo<1>> = StaticPool::new(StdPlatform);
    static SLOT: ReplySlot<Token> = ReplySlot::new();
    let probe = Probe::default();

    let (reply, pending) = POOL.reply_in(&SLOT).unwrap();
    reply.send(probe.token());
    assert!(POOL.reply_in(&SLOT).is_none());
    drop(pending);
    assert_eq!(probe.drops(), 1);

    let (reply, pending) = POOL.reply_in(&SLOT).unwrap();
    drop(pending);
    assert!(POOL.reply_in(&SLOT).is_none());
    reply.send(probe.token());
    assert_eq!(probe.drops(), 2);

    let (_, pending) = POOL.reply_in(&SLOT).unwrap();
    assert!(pending.join().is_err());
}
