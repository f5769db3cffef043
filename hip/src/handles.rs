//! The handles that C holds.
//!
//! A handle is a kind, a serial number and an index, never a pointer, so one that is stale or made
//! up is found out. Looking one up takes no lock and writes no shared memory, and an object that is
//! destroyed meanwhile lives until the call that is using it returns.

use crate::{Result, types::*};
use arc_swap::{ArcSwapOption, Guard};
use core::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const INDEX_BITS: u32 = 24;
const INDEX_MASK: usize = (1 << INDEX_BITS) - 1;
/// No address has bits here, so a handle is never mistaken for a kernel's stub.
const KIND_SHIFT: u32 = 57;

/// What a table holds.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Stream = 1,
    Event,
    Module,
    Function,
    /// Has no table: the index is a device's.
    Context,
}

impl Kind {
    pub fn first_handle(self) -> usize {
        (self as usize) << KIND_SHIFT
    }

    pub fn matches(self, handle: usize) -> bool {
        handle >> KIND_SHIFT == self as usize
    }
}

pub struct Entry<T> {
    handle: usize,
    value: T,
}

impl<T> Deref for Entry<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// A live object, borrowed for one call.
pub struct Ref<T>(Guard<Option<Arc<Entry<T>>>>);

impl<T> Deref for Ref<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.as_deref().expect("a Ref is made only from a full slot")
    }
}

/// The objects of one kind.
pub struct Table<T> {
    kind: Kind,
    slots: boxcar::Vec<ArcSwapOption<Entry<T>>>,
    vacancies: Mutex<Vacancies>,
}

struct Vacancies {
    indices: Vec<usize>,
    serial: u32,
}

/// Takes a lock. No lock here guards state that a panic could leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<T> Table<T> {
    pub const fn new(kind: Kind) -> Self {
        let vacancies = Mutex::new(Vacancies { indices: Vec::new(), serial: 0 });
        Self { kind, slots: boxcar::Vec::new(), vacancies }
    }

    pub fn insert(&self, value: T) -> Result<usize> {
        let mut vacancies = lock(&self.vacancies);
        let index = match vacancies.indices.pop() {
            Some(index) => index,
            None if self.slots.count() <= INDEX_MASK => self.slots.push(ArcSwapOption::empty()),
            None => {
                return Err(hipErrorOutOfMemory
                    .because(format_args!("{INDEX_MASK} of these exist already")));
            }
        };
        vacancies.serial = vacancies.serial.wrapping_add(1);
        let handle = self.kind.first_handle() | (vacancies.serial as usize) << INDEX_BITS | index;
        self.slots[index].store(Some(Arc::new(Entry { handle, value })));
        Ok(handle)
    }

    #[inline]
    pub fn find(&self, handle: usize) -> Option<Ref<T>> {
        let entry = self.slots.get(handle & INDEX_MASK)?.load();
        entry.as_ref().is_some_and(|entry| entry.handle == handle).then_some(Ref(entry))
    }

    /// Fails with `hipErrorInvalidHandle`.
    #[inline]
    pub fn get(&self, handle: usize) -> Result<Ref<T>> {
        self.find(handle).ok_or_else(|| self.refuse(hipErrorInvalidHandle, handle))
    }

    pub fn remove(&self, handle: usize) -> Result<Arc<Entry<T>>> {
        let mut vacancies = lock(&self.vacancies);
        drop(self.get(handle)?);
        vacancies.indices.push(handle & INDEX_MASK);
        Ok(self.slots[handle & INDEX_MASK].swap(None).expect("the slot was full under the lock"))
    }

    /// Removes every object that matches.
    pub fn remove_all(&self, matches: impl Fn(&T) -> bool) {
        let entries = self.slots.iter().filter_map(|(_, slot)| slot.load_full());
        entries.filter(|entry| matches(entry)).for_each(|entry| _ = self.remove(entry.handle));
    }

    /// Says what is wrong with a handle that is not in the table.
    #[cold]
    pub fn refuse(&self, code: hipError_t, handle: usize) -> crate::Error {
        let kind = format!("{:?}", self.kind).to_lowercase();
        match handle {
            0 => code.because(format_args!("the {kind} is null")),
            _ if self.kind.matches(handle) => {
                code.because(format_args!("the {kind} has been destroyed"))
            }
            _ => code.because(format_args!("{handle:#x} is not a {kind}")),
        }
    }
}
