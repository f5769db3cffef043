//! An ordered map whose code all of its users share.

use alloc::{collections::BTreeMap, vec::Vec};
use core::{iter, ops::Range};

/// A map from numbers, in their order. Each call, and each step of an iterator, takes `O(log n)`.
///
/// A `BTreeMap` is compiled again for each type of value, to about 6 KB. Here the tree holds only
/// places in a vector, so a program has one copy of it.
///
/// ```
/// let mut names = allocator::OrderedMap::new();
/// names.insert(0x1000, "first");
/// names.insert(0x3000, "second");
/// assert_eq!(names.at_or_below(0x2fff), Some((0x1000, &"first")));
/// ```
pub struct OrderedMap<V> {
    index: Index,
    values: Vec<Option<V>>,
}

/// Its methods are never inlined, or each user would have a copy after all.
struct Index {
    places: BTreeMap<u64, usize>,
    vacant: Vec<usize>,
}

impl Index {
    #[inline(never)]
    fn get(&self, key: u64) -> Option<usize> {
        self.places.get(&key).copied()
    }

    /// The key's place. A new key takes a vacant one, or else the one after the last.
    #[inline(never)]
    fn claim(&mut self, key: u64) -> usize {
        let end = self.places.len();
        *self.places.entry(key).or_insert_with(|| self.vacant.pop().unwrap_or(end))
    }

    #[inline(never)]
    fn remove(&mut self, key: u64) -> Option<usize> {
        self.places.remove(&key).inspect(|&place| self.vacant.push(place))
    }

    #[inline(never)]
    fn at_or_below(&self, key: u64) -> Option<(u64, usize)> {
        self.places.range(..=key).next_back().map(|(&key, &place)| (key, place))
    }

    #[inline(never)]
    fn at_or_above(&self, key: u64) -> Option<(u64, usize)> {
        self.places.range(key..).next().map(|(&key, &place)| (key, place))
    }
}

impl<V> Default for OrderedMap<V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<V> OrderedMap<V> {
    /// An empty map, which has allocated nothing.
    pub const fn new() -> Self {
        Self { index: Index { places: BTreeMap::new(), vacant: Vec::new() }, values: Vec::new() }
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.index.places.len()
    }

    /// Whether it has no keys.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The value of a key.
    pub fn get(&self, key: u64) -> Option<&V> {
        self.values.get(self.index.get(key)?)?.as_ref()
    }

    /// The value of a key, to change.
    pub fn get_mut(&mut self, key: u64) -> Option<&mut V> {
        self.values.get_mut(self.index.get(key)?)?.as_mut()
    }

    /// The value of a key, which is first given one if it has none.
    pub fn get_or_insert_with(&mut self, key: u64, make: impl FnOnce() -> V) -> &mut V {
        self.claim(key).get_or_insert_with(make)
    }

    /// Sets the value of a key, and returns the one that it had.
    pub fn insert(&mut self, key: u64, value: V) -> Option<V> {
        self.claim(key).replace(value)
    }

    /// Takes a key out, and returns its value.
    pub fn remove(&mut self, key: u64) -> Option<V> {
        self.values.get_mut(self.index.remove(key)?)?.take()
    }

    /// Takes out the keys whose values match, and returns the values in that order.
    pub fn remove_where(&mut self, matches: impl Fn(&V) -> bool) -> Vec<V> {
        let keys = self.iter().filter(|(_, value)| matches(value)).map(|(key, _)| key);
        Vec::from_iter(keys).into_iter().filter_map(|key| self.remove(key)).collect()
    }

    /// Takes out the lowest key of a range.
    pub fn pop_in(&mut self, keys: Range<u64>) -> Option<(u64, V)> {
        let (key, _) = self.index.at_or_above(keys.start).filter(|&(key, _)| key < keys.end)?;
        Some((key, self.remove(key)?))
    }

    /// The highest key that is at most `key`.
    #[inline]
    pub fn at_or_below(&self, key: u64) -> Option<(u64, &V)> {
        self.entry(self.index.at_or_below(key)?)
    }

    /// The lowest key that is at least `key`.
    pub fn at_or_above(&self, key: u64) -> Option<(u64, &V)> {
        self.entry(self.index.at_or_above(key)?)
    }

    /// The keys from `first` on, with their values.
    pub fn iter_from(&self, first: u64) -> impl Iterator<Item = (u64, &V)> {
        iter::successors(self.at_or_above(first), |(key, _)| self.at_or_above(key.checked_add(1)?))
    }

    /// The keys, with their values.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &V)> {
        self.iter_from(0)
    }

    /// The values, in no order. All of them take time in proportion to the most that there have been.
    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.values.iter().flatten()
    }

    /// The [`values`](Self::values), to change.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.values.iter_mut().flatten()
    }

    fn claim(&mut self, key: u64) -> &mut Option<V> {
        let place = self.index.claim(key);
        if place == self.values.len() {
            self.values.push(None);
        }
        &mut self.values[place]
    }

    #[inline]
    fn entry(&self, (key, place): (u64, usize)) -> Option<(u64, &V)> {
        Some((key, self.values.get(place)?.as_ref()?))
    }
}
