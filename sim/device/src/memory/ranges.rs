//! A map from disjoint address ranges to values.

use std::{collections::BTreeMap, ops::Range};

pub(crate) struct Ranges<T> {
    by_start: BTreeMap<u64, (u64, T)>,
}

impl<T> Default for Ranges<T> {
    fn default() -> Self {
        Self { by_start: BTreeMap::new() }
    }
}

impl<T: Clone> Ranges<T> {
    pub fn len(&self) -> usize {
        self.by_start.len()
    }

    pub fn get(&self, address: u64) -> Option<(Range<u64>, &T)> {
        let (&start, (end, value)) = self.by_start.range(..=address).next_back()?;
        (address < *end).then_some((start..*end, value))
    }

    pub fn get_mut(&mut self, address: u64) -> Option<&mut T> {
        let (_, (end, value)) = self.by_start.range_mut(..=address).next_back()?;
        (address < *end).then_some(value)
    }

    /// The entries that share an address with `range`, whole and in order.
    pub fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, &T)> {
        let first = self.get(range.start).map_or(range.start, |(found, _)| found.start);
        self.by_start.range(first..range.end).map(|(&start, (end, value))| (start..*end, value))
    }

    pub fn covers(&self, range: Range<u64>, accept: impl Fn(&T) -> bool) -> bool {
        let mut next = range.start;
        for (found, value) in self.overlapping(range.clone()) {
            if found.start > next || !accept(value) {
                return false;
            }
            next = found.end;
        }
        next >= range.end
    }

    /// Replaces whatever the range held.
    pub fn insert(&mut self, range: Range<u64>, value: T) {
        self.remove(range.clone());
        self.by_start.insert(range.start, (range.end, value));
    }

    /// Takes out the range, cutting the entries that straddle its ends.
    pub fn remove(&mut self, range: Range<u64>) -> Vec<(Range<u64>, T)> {
        self.cut(range.start);
        self.cut(range.end);
        let removed = self.by_start.extract_if(range, |_, _| true);
        removed.map(|(start, (end, value))| (start..end, value)).collect()
    }

    fn cut(&mut self, at: u64) {
        if let Some((_, (end, value))) = self.by_start.range_mut(..at).next_back()
            && at < *end
        {
            let tail = (std::mem::replace(end, at), value.clone());
            self.by_start.insert(at, tail);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_an_array() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut ranges, mut model) = (Ranges::default(), [None; 64]);
        for value in 0..2000 {
            let start = rng.usize(..63);
            let end = rng.usize(start + 1..=64);
            let range = start as u64..end as u64;
            let full = model[start..end].iter().all(Option::is_some);
            assert_eq!(ranges.covers(range.clone(), |_| true), full);
            let value = rng.bool().then_some(value);
            model[start..end].fill(value);
            match value {
                Some(value) => ranges.insert(range, value),
                None => drop(ranges.remove(range)),
            }
            assert!((0..64).map(|at| ranges.get(at).map(|(_, value)| *value)).eq(model));
        }
    }
}
