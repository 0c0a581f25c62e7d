//! The pool that people write themselves.

use std::thread;

use crossbeam_channel::{Receiver, Sender};

use super::Replies;
use crate::Shape;
use crate::pool::{Execute, Offer, Task};

type Boxed = Box<dyn FnOnce() + Send>;

/// Threads that loop on a channel of boxed closures.
pub(super) struct Channel(Sender<Boxed>);

impl Channel {
    pub fn bounded(shape: &Shape) -> Self {
        Self::start(shape, crossbeam_channel::bounded(shape.capacity))
    }

    pub fn unbounded(shape: &Shape) -> Self {
        Self::start(shape, crossbeam_channel::unbounded())
    }

    fn start(shape: &Shape, (sender, tasks): (Sender<Boxed>, Receiver<Boxed>)) -> Self {
        for _ in 0..shape.workers {
            let tasks = tasks.clone();
            thread::spawn(move || tasks.iter().for_each(|task| task()));
        }
        Self(sender)
    }
}

impl Execute for Channel {
    fn execute(&self, task: impl Task) {
        self.0.send(Box::new(task)).unwrap();
    }
}

impl Replies for Channel {}

impl Offer for Channel {
    fn offer(&self, task: impl Task) -> bool {
        self.0.try_send(Box::new(task)).is_ok()
    }
}
