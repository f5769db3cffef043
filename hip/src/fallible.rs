//! Lists whose length a program decides. With no memory for one, the call fails and the process lives.

use crate::Result;
use std::collections::TryReserveError;

/// `collect`, which ends at the first error.
pub fn collect<T>(items: impl Iterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut all = Vec::new();
    for item in items {
        push(&mut all, item?)?;
    }
    Ok(all)
}

pub fn push<T>(list: &mut Vec<T>, item: T) -> Result<(), TryReserveError> {
    list.try_reserve(1).map(|()| list.push(item))
}

pub fn with_capacity<T>(len: usize) -> Result<Vec<T>, TryReserveError> {
    let mut list = Vec::new();
    list.try_reserve_exact(len).map(|()| list)
}

pub fn to_vec<T: Copy>(items: &[T]) -> Result<Vec<T>, TryReserveError> {
    let mut copy = with_capacity(items.len())?;
    copy.extend_from_slice(items);
    Ok(copy)
}
