use ctlpool::static_pool::{Discard, Fifo, Lent, NoReply, ReplySlot, Step};
use ctlpool::{StaticPool, StdPlatform};

use crate::common::*;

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
