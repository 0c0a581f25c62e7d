//! Doubly linked lists of tasks in one allocation, so that any task can leave in constant time.

use crate::task::{Cell, Location, Task};

/// The index of a node.
pub(super) type Link = u32;
const END: Link = Link::MAX;
/// What an emptied arena keeps, to spare small bursts the allocator.
const KEPT_NODES: usize = 256;

/// The ends of one list in an [`Arena`].
#[derive(Clone, Copy)]
pub(super) struct List {
    first: Link,
    last: Link,
}

impl List {
    pub(super) const EMPTY: Self = Self { first: END, last: END };

    pub(super) fn first(self) -> Option<Link> {
        (self.first != END).then_some(self.first)
    }

    pub(super) fn last(self) -> Option<Link> {
        (self.last != END).then_some(self.last)
    }
}

struct Node<K> {
    /// Empty in a node that is free.
    task: Task,
    key: K,
    previous: Link,
    next: Link,
}

/// The nodes of any number of lists. Each has a key that tells which list it is in.
pub(super) struct Arena<K> {
    nodes: Vec<Node<K>>,
    free: Link,
    len: usize,
}

impl<K: Copy> Arena<K> {
    pub(super) const fn new() -> Self {
        Self { nodes: Vec::new(), free: END, len: 0 }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Makes sure of a node for one push. Returns false if memory cannot be had.
    #[inline]
    pub(super) fn reserve(&mut self) -> bool {
        self.free != END || (self.nodes.len() < Location::LIST_LEN && self.nodes.try_reserve(1).is_ok())
    }

    #[inline]
    pub(super) fn push_back(&mut self, list: &mut List, key: K, task: &mut Task) {
        let link = self.insert(key, task);
        self.attach(list, link, |_| false);
    }

    /// Makes a node that is in no list yet.
    #[inline]
    pub(super) fn insert(&mut self, key: K, task: &mut Task) -> Link {
        if self.free == END {
            self.free = self.nodes.len() as Link;
            self.nodes.push(Node { task: Task::empty(), key, previous: END, next: END });
        }
        let link = self.free;
        let node = &mut self.nodes[link as usize];
        (self.free, node.key) = (node.next, key);
        task.set_location(Location::List(link));
        node.task.fill_from(task);
        self.len += 1;
        link
    }

    /// Adds a node at the end of `list`, but ahead of the last ones whose keys it `goes_before`.
    #[inline]
    pub(super) fn attach(&mut self, list: &mut List, link: Link, goes_before: impl Fn(K) -> bool) {
        let (mut previous, mut next) = (list.last, END);
        while let Some(node) = self.nodes.get(previous as usize).filter(|node| goes_before(node.key)) {
            (previous, next) = (node.previous, previous);
        }
        self.connect(list, previous, link);
        self.connect(list, link, next);
    }

    /// Takes a node out of `list`, to be attached to another.
    #[inline]
    pub(super) fn detach(&mut self, list: &mut List, link: Link) {
        let node = &self.nodes[link as usize];
        self.connect(list, node.previous, node.next);
    }

    #[inline]
    fn connect(&mut self, list: &mut List, previous: Link, next: Link) {
        *self.nodes.get_mut(previous as usize).map_or(&mut list.first, |node| &mut node.next) = next;
        *self.nodes.get_mut(next as usize).map_or(&mut list.last, |node| &mut node.previous) = previous;
    }

    #[inline]
    pub(super) fn key(&self, link: Link) -> K {
        self.nodes[link as usize].key
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (Link, K)> {
        (0..).zip(&self.nodes).filter(|(_, node)| !node.task.is_empty()).map(|(link, node)| (link, node.key))
    }

    #[inline]
    pub(super) fn remove(&mut self, list: &mut List, link: Link, into: &mut Task) {
        into.fill_from(&mut self.nodes[link as usize].task);
        self.detach(list, link);
        self.nodes[link as usize].next = std::mem::replace(&mut self.free, link);
        self.len -= 1;
        if self.is_empty() {
            self.nodes.clear();
            self.nodes.shrink_to(KEPT_NODES);
            self.free = END;
        }
    }

    /// The node and key of the task of `cell`, if it is here.
    #[inline]
    pub(super) fn find(&self, cell: &Cell) -> Option<(Link, K)> {
        let Location::List(link) = cell.location() else { return None };
        let node = self.nodes.get(link as usize)?;
        node.task.is_of(cell).then_some((link, node.key))
    }
}
