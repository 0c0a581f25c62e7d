use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(align(256))]
struct Overaligned(u8);

#[test]
fn a_value_gets_the_smallest_block_that_holds_it() {
    fn block<const BYTES: usize>() -> (Option<usize>, usize) {
        let (size, layout) = block_for::<[u8; BYTES]>();
        (size, layout.size())
    }

    assert_eq!([block::<0>(), block::<64>(), block::<65>()], [(Some(0), 64), (Some(0), 64), (Some(1), 128)]);
    assert_eq!([block::<1024>(), block::<1025>()], [(Some(4), 1024), (None, 1025)]);
    assert_eq!(block_for::<Overaligned>(), (None, Layout::new::<Overaligned>()));
}

#[test]
fn values_that_fit_no_block_come_back_whole() {
    let (large, overaligned) = (Block::new([7u8; 5000]), Block::new(Overaligned(9)));
    assert!(overaligned.as_ptr().is_aligned());
    assert_eq!((large.into_inner(), overaligned.into_inner()), ([7; 5000], Overaligned(9)));
}

#[test]
fn a_freed_block_serves_the_next_value_of_its_size() {
    let first = Block::new([1usize; 100]);
    let address = first.as_ptr().addr();
    assert_eq!(first.into_inner(), [1; 100]);
    // The allocator would give the address to this one.
    let _bystander = Box::new([0u8; 1024]);
    let second = Block::new([2u8; 1000]);
    assert_eq!((second.as_ptr().addr(), second.into_inner()), (address, [2; 1000]));
}
