//! Samples that are the same on every run, and span all of a suite's operations.

use std::collections::BTreeMap;

const SEED: u64 = 1;

/// Takes one item of each operation at random, then a second of each, and so on up to `size`. So a
/// larger sample holds each smaller one.
pub fn across<T, K: Ord>(
    items: impl IntoIterator<Item = T>,
    operation: impl Fn(&T) -> K,
    size: usize,
) -> Vec<T> {
    let mut items: Vec<T> = items.into_iter().collect();
    fastrand::Rng::with_seed(SEED).shuffle(&mut items);
    let mut taken = BTreeMap::<K, usize>::new();
    let mut round = |item: &T| *taken.entry(operation(item)).and_modify(|n| *n += 1).or_default();
    let mut rounds: Vec<_> = items.into_iter().map(|item| (round(&item), item)).collect();
    rounds.sort_by_key(|(round, _)| *round);
    rounds.into_iter().take(size).map(|(_, item)| item).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rare_operation_is_sampled_as_soon_as_a_common_one() {
        let sample = |size| across(0..1000, |item| (*item).min(2), size);
        assert!(sample(3).contains(&0) && sample(3).contains(&1));
        assert_eq!(sample(50)[..10], sample(10));
        assert!(!sample(50)[3..].is_sorted());
        assert_eq!(sample(2000).len(), 1000);
    }
}
