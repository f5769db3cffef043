//! Sorting through one heap, because `sort_unstable` adds some 6 KB of code for each type.

use super::Result;
use alloc::{collections::BinaryHeap, vec::Vec};

#[inline(never)]
pub(super) fn sorted(pairs: Vec<(&[u8], u64)>) -> Vec<(&[u8], u64)> {
    BinaryHeap::from(pairs).into_sorted_vec()
}

/// Equal items keep their order.
pub(super) fn sort_by_key<T>(items: &mut [T], key: fn(&T) -> &[u8]) -> Result<()> {
    let mut places = places(&mut items.iter().map(key))?;
    for index in 0..items.len() {
        while let place = places[index]
            && place != index
        {
            items.swap(index, place);
            places.swap(index, place);
        }
    }
    Ok(())
}

/// Where each key comes in their order.
#[inline(never)]
fn places(keys: &mut dyn ExactSizeIterator<Item = &[u8]>) -> Result<Vec<usize>> {
    let (mut numbered, mut places) = (Vec::new(), Vec::new());
    numbered.try_reserve_exact(keys.len())?;
    places.try_reserve_exact(keys.len())?;
    places.resize(keys.len(), 0);
    numbered.extend(keys.zip(0..));
    for (place, (_, index)) in sorted(numbered).into_iter().enumerate() {
        places[index as usize] = place;
    }
    Ok(places)
}
