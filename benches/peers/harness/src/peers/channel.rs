//! The pool that people write themselves.

use std::hint::black_box;
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, Sender};

use super::{Replies, join_all};
use crate::pool::{Close, Execute, Offer, Offload, Overflow, Task};
use crate::{Shape, workload};

type Boxed = Box<dyn FnOnce() + Send>;

/// Threads that loop on a channel of boxed closures.
pub(super) struct Channel {
    sender: Sender<Boxed>,
    tasks: Receiver<Boxed>,
    threads: Vec<JoinHandle<()>>,
    overflow: Overflow,
    handler: fn(Boxed),
}

impl Channel {
    pub fn bounded(shape: &Shape) -> Self {
        Self::start(shape, crossbeam_channel::bounded(shape.capacity))
    }

    pub fn unbounded(shape: &Shape) -> Self {
        Self::start(shape, crossbeam_channel::unbounded())
    }

    pub fn rendezvous(shape: &Shape) -> Self {
        Self::start(shape, crossbeam_channel::bounded(0))
    }

    fn start(shape: &Shape, (sender, tasks): (Sender<Boxed>, Receiver<Boxed>)) -> Self {
        let work = |tasks: Receiver<Boxed>| thread::spawn(move || tasks.iter().for_each(|task| task()));
        let threads = (0..shape.workers).map(|_| work(tasks.clone())).collect();
        let handler = black_box(workload::count_and_drop as fn(Boxed));
        Self { sender, tasks, threads, overflow: shape.overflow, handler }
    }
}

impl Execute for Channel {
    fn execute(&self, task: impl Task) {
        self.sender.send(Box::new(task)).unwrap();
    }
}

impl Replies for Channel {}

impl Offload for Channel {
    async fn offload(&self, task: impl Task<u32>) -> u32 {
        let (reply, result) = tokio::sync::oneshot::channel();
        self.execute(move || reply.send(task()).unwrap());
        result.await.unwrap()
    }
}

impl Offer for Channel {
    fn offer(&self, task: impl Task) -> bool {
        let mut task: Boxed = Box::new(task);
        while let Err(full) = self.sender.try_send(task) {
            task = full.into_inner();
            match self.overflow {
                Overflow::Block => self.sender.send(task).unwrap(),
                Overflow::Abort => return false,
                Overflow::CallerRuns => task(),
                Overflow::Discard => drop(task),
                Overflow::Handler => (self.handler)(task),
                Overflow::DiscardOldest => {
                    drop(self.tasks.try_recv());
                    continue;
                }
            }
            break;
        }
        true
    }
}

impl Close for Channel {
    fn close(self) {
        drop(self.sender);
        join_all(self.threads);
    }
}
