//! The function that each host stub stands for on each device, so that a launch takes no lock.
//!
//! It is a hash table that only grows. An entry is a guess, which the function itself confirms, so
//! a reader may race a writer, and nothing is removed when a library is unloaded.

use crate::handles::lock;
use core::{
    ptr,
    sync::atomic::{AtomicPtr, AtomicUsize, Ordering::*},
};
use std::sync::Mutex;

/// They fill a page.
const FIRST_ENTRIES: usize = 256;

/// Zero is neither a key nor a handle.
#[derive(Default)]
struct Entry {
    key: AtomicUsize,
    handle: AtomicUsize,
}

/// Its length is a power of two, and at most half of it is in use.
struct Entries(Box<[Entry]>);

impl Entries {
    /// The entry with this key, or else the vacant one where that belongs.
    #[inline(always)]
    fn place(&self, key: usize) -> Option<&Entry> {
        // Fibonacci hashing: the top bits of the product depend on all of the key.
        let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut index = ((hash as u128 * self.0.len() as u128) >> usize::BITS) as usize;
        loop {
            let entry = self.0.get(index)?;
            let found = entry.key.load(Relaxed);
            if found == key || found == 0 {
                return Some(entry);
            }
            index = (index + 1) & (self.0.len() - 1);
        }
    }

    /// Returns whether the key is new.
    fn set(&self, key: usize, handle: usize) -> bool {
        let entry = self.place(key).expect("there are entries");
        entry.handle.store(handle, Release);
        entry.key.swap(key, Relaxed) == 0
    }
}

pub struct Stubs {
    /// Null, or leaked: a reader may still be in entries that have been outgrown.
    entries: AtomicPtr<Entries>,
    /// How many are in use. A writer holds it.
    used: Mutex<usize>,
}

#[inline(always)]
fn key(stub: usize, device: usize) -> usize {
    stub ^ device << 48
}

impl Stubs {
    pub const fn new() -> Self {
        Self { entries: AtomicPtr::new(ptr::null_mut()), used: Mutex::new(0) }
    }

    #[inline(always)]
    fn entries(&self) -> Option<&'static Entries> {
        // SAFETY: entries are never freed.
        unsafe { self.entries.load(Acquire).as_ref() }
    }

    /// Where the handle of a stub's function on a device may be.
    #[inline(always)]
    pub fn guess(&self, stub: usize, device: usize) -> &'static AtomicUsize {
        static NONE: AtomicUsize = AtomicUsize::new(0);
        let entry = self.entries().and_then(|entries| entries.place(key(stub, device)));
        entry.map_or(&NONE, |entry| &entry.handle)
    }

    pub fn set(&self, stub: usize, device: usize, handle: usize) {
        let mut used = lock(&self.used);
        let roomy = self.entries().filter(|entries| 2 * *used < entries.0.len());
        let is_new = roomy.unwrap_or_else(|| self.grow()).set(key(stub, device), handle);
        *used += usize::from(is_new);
    }

    fn grow(&self) -> &'static Entries {
        let old = self.entries().map_or(&[][..], |entries| &entries.0);
        let len = FIRST_ENTRIES.max(2 * old.len());
        let new: &Entries =
            Box::leak(Box::new(Entries((0..len).map(|_| Entry::default()).collect())));
        for entry in old.iter().filter(|entry| entry.key.load(Relaxed) != 0) {
            new.set(entry.key.load(Relaxed), entry.handle.load(Relaxed));
        }
        self.entries.store(ptr::from_ref(new).cast_mut(), Release);
        new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_stub_displaces_another() {
        let stubs = Stubs::new();
        assert_eq!(stubs.guess(0x1000, 0).load(Relaxed), 0);
        let all = || (1..=20_000).flat_map(|nth| [0, 63].map(|device| (8 * nth * nth, device)));
        for round in 1..=2 {
            all().for_each(|(stub, device)| stubs.set(stub, device, stub + device + round));
            for (stub, device) in all() {
                assert_eq!(stubs.guess(stub, device).load(Relaxed), stub + device + round);
            }
        }
        assert_eq!((*lock(&stubs.used), stubs.guess(7, 0).load(Relaxed)), (40_000, 0));
    }
}
