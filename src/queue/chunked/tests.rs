use std::cell::Cell;

use super::*;

/// Each item is its own index, and its own deadline.
fn counting_to(len: usize) -> Chunked<Nanos> {
    let mut array = Chunked::default();
    for index in 0..len {
        assert!(array.reserve());
        array.push(index as Nanos);
        array.note_deadline(index, index as Nanos);
    }
    array
}

#[test]
fn chunks_are_freed_from_either_end() {
    let mut array = counting_to(8 * CHUNK_LEN + 1);
    array.drop_first_chunk();
    assert_eq!((array[0], array.len(), array.chunks.len()), (CHUNK_LEN as Nanos, 7 * CHUNK_LEN + 1, 8));
    while let Some(item) = array.pop() {
        assert_eq!(item as usize, CHUNK_LEN + array.len());
        assert!(array.chunks.len() <= array.len().div_ceil(CHUNK_LEN) + 1);
    }
}

#[test]
fn a_search_for_expired_items_looks_only_in_chunks_that_have_one() {
    let (mut array, looks) = (counting_to(8 * CHUNK_LEN), Cell::new(0));
    let expired = array.expired(2, |&deadline| {
        looks.set(looks.get() + 1);
        deadline
    });
    assert_eq!((expired, looks.get(), array.earliest_deadline()), (vec![0, 1], CHUNK_LEN, 2));
}
