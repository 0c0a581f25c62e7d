//! Doubly linked lists of tasks, from which any task can leave in constant time.
//!
//! The nodes of all lists share one array without gaps: when a node leaves, the last one moves into
//! its place. So memory follows the number of tasks, whichever of them stay.

use super::chunked::Chunked;
use super::deadline::{Nanos, deadline_of};
use crate::task::{Cell, Location, Task};

/// The index of a node. It is valid until the next removal.
pub(super) type Link = u32;
const END: Link = Link::MAX;

/// The nodes before and after one in its list.
#[derive(Clone, Copy)]
pub(super) struct Neighbours {
    previous: Link,
    next: Link,
}

impl Neighbours {
    #[inline]
    pub(super) fn previous(self) -> Option<Link> {
        (self.previous != END).then_some(self.previous)
    }

    #[inline]
    pub(super) fn next(self) -> Option<Link> {
        (self.next != END).then_some(self.next)
    }
}

struct Node<K> {
    task: Task,
    key: K,
    neighbours: Neighbours,
}

/// The nodes of any number of lists, each with a key. The owner keeps track of the lists' ends.
pub(super) struct Arena<K> {
    nodes: Chunked<Node<K>>,
}

impl<K: Copy> Arena<K> {
    pub(super) fn new() -> Self {
        Self { nodes: Chunked::default() }
    }

    /// Every link below this is a node.
    #[inline]
    pub(super) fn len(&self) -> Link {
        self.nodes.len() as Link
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Makes room for one `push`. Returns false if memory cannot be had.
    #[inline]
    pub(super) fn reserve(&mut self) -> bool {
        self.nodes.len() < Location::LIST_LEN && self.nodes.reserve()
    }

    /// Moves `task` to the end of the list whose `last` node is given, or else to a new list.
    #[inline]
    pub(super) fn push(&mut self, last: Option<Link>, key: K, task: &mut Task) -> Link {
        let (link, previous, deadline) = (self.len(), last.unwrap_or(END), deadline_of(task));
        task.set_location(Location::List(link));
        let node = Node { task: Task::empty(), key, neighbours: Neighbours { previous, next: END } };
        self.nodes.push(node).task.fill_from(task);
        self.nodes.note_deadline(link as usize, deadline);
        self.set_next(previous, link);
        link
    }

    /// Moves the task at `link` `into` an empty one. If another node has moved to `link`, this
    /// returns the link that it had, and the caller must update whatever refers to it.
    #[inline]
    #[must_use]
    pub(super) fn remove(&mut self, link: Link, into: &mut Task) -> Option<Link> {
        let node = &mut self.nodes[link as usize];
        into.fill_from(&mut node.task);
        let Neighbours { previous, next } = node.neighbours;
        self.set_next(previous, next);
        self.set_previous(next, previous);

        let last = self.nodes.pop().filter(|_| link != self.len())?;
        last.task.set_location(Location::List(link));
        self.nodes.note_deadline(link as usize, deadline_of(&last.task));
        self.set_next(last.neighbours.previous, link);
        self.set_previous(last.neighbours.next, link);
        self.nodes[link as usize] = last;
        Some(self.len())
    }

    #[inline]
    fn set_next(&mut self, link: Link, next: Link) {
        if link != END {
            self.nodes[link as usize].neighbours.next = next;
        }
    }

    #[inline]
    fn set_previous(&mut self, link: Link, previous: Link) {
        if link != END {
            self.nodes[link as usize].neighbours.previous = previous;
        }
    }

    #[inline]
    pub(super) fn get(&self, link: Link) -> (K, Neighbours) {
        let node = &self.nodes[link as usize];
        (node.key, node.neighbours)
    }

    #[inline]
    pub(super) fn key_mut(&mut self, link: Link) -> &mut K {
        &mut self.nodes[link as usize].key
    }

    /// The node of the task of `cell`, if it is here.
    #[inline]
    pub(super) fn find(&self, cell: &Cell) -> Option<Link> {
        let Location::List(link) = cell.location() else { return None };
        self.nodes.get(link as usize)?.task.is_of(cell).then_some(link)
    }

    pub(super) fn earliest_deadline(&self) -> Nanos {
        self.nodes.earliest_deadline()
    }

    /// The nodes whose tasks have expired, which the caller must remove. The highest comes first,
    /// so that no removal moves one that is still to come.
    pub(super) fn expired(&mut self, now: Nanos) -> impl Iterator<Item = Link> + use<K> {
        self.nodes.expired(now, |node| deadline_of(&node.task)).into_iter().rev().map(|index| index as Link)
    }
}
