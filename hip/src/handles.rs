//! The handles that C holds.
//!
//! A handle is a kind, a serial number and an index, never a pointer, so one that is stale or made
//! up is found out. Looking one up takes no lock, and an object that is
//! destroyed meanwhile lives until the call that is using it returns.

use crate::{
    Result,
    hazards::{self, Announcement, Use},
    thread,
    types::*,
};
use core::{
    ptr::{self, NonNull},
    sync::atomic::{AtomicPtr, AtomicUsize, Ordering::*},
};
use std::alloc::{Layout, alloc_zeroed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const INDEX_BITS: u32 = 24;
/// A chunk costs only the pages that are used, but the list of them takes room in the library's file.
const CHUNKS: usize = 1 << 8;
const CHUNK: usize = (1 << INDEX_BITS) / CHUNKS;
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
    Array,
    Pool,
    PhysicalMemory,
    ExternalMemory,
    Graph,
    Node,
    Executable,
    UserObject,
    Link,
    Semaphore,
}

impl Kind {
    pub fn first_handle(self) -> usize {
        (self as usize) << KIND_SHIFT
    }

    pub fn matches(self, handle: usize) -> bool {
        handle >> KIND_SHIFT == self as usize
    }
}

/// The objects of one kind.
pub struct Table<T> {
    kind: Kind,
    /// Each is allocated when its first slot is needed, and is never freed.
    chunks: [AtomicPtr<[Slot<T>; CHUNK]>; CHUNKS],
    vacancies: Mutex<Vacancies>,
}

struct Slot<T> {
    /// While the slot is vacant, a number that no lookup of it has: one with another place in a chunk.
    handle: AtomicUsize,
    /// From `Arc::into_raw`. It is stored before the handle, and belongs to the slot until that goes.
    object: AtomicPtr<T>,
}

impl<T> Slot<T> {
    #[inline(always)]
    fn object_of(&self, handle: usize) -> Option<NonNull<T>> {
        // In this order: if the handle is live after the load, the slot had not been reused before it.
        let object = self.object.load(Acquire);
        if self.handle.load(SeqCst) != handle {
            return None;
        }
        // SAFETY: a live slot has an object.
        unsafe { core::hint::assert_unchecked(!object.is_null()) };
        NonNull::new(object)
    }
}

struct Vacancies {
    indices: Vec<usize>,
    /// How many slots have ever been used.
    used: usize,
    serial: u32,
}

/// Takes a lock. No lock here guards state that a panic could leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<T: Send + Sync + 'static> Table<T> {
    pub const fn new(kind: Kind) -> Self {
        let vacancies = Mutex::new(Vacancies { indices: Vec::new(), used: 0, serial: 0 });
        Self { kind, chunks: [const { AtomicPtr::new(ptr::null_mut()) }; CHUNKS], vacancies }
    }

    #[inline(always)]
    fn slot(&self, handle: usize) -> Option<&Slot<T>> {
        // SAFETY: a chunk is null, or lasts for ever.
        let chunk = unsafe { self.chunks[handle / CHUNK % CHUNKS].load(Acquire).as_ref() }?;
        Some(&chunk[handle % CHUNK])
    }

    pub fn insert(&self, object: T) -> Result<usize> {
        let mut vacancies = lock(&self.vacancies);
        let index = match vacancies.indices.pop() {
            Some(index) => index,
            None => self.grow(&mut vacancies)?,
        };
        vacancies.serial = vacancies.serial.wrapping_add(1);
        let handle = self.kind.first_handle() | (vacancies.serial as usize) << INDEX_BITS | index;
        let slot = self.slot(index).expect("its chunk has been allocated");
        slot.object.store(Arc::into_raw(Arc::new(object)).cast_mut(), Release);
        slot.handle.store(handle, Release);
        Ok(handle)
    }

    /// Returns the index of a slot that has never been used.
    fn grow(&self, vacancies: &mut Vacancies) -> Result<usize> {
        let index = vacancies.used;
        let full = || hipErrorOutOfMemory.because(format_args!("{index} of these exist already"));
        let chunk = self.chunks.get(index / CHUNK).ok_or_else(full)?;
        // Destroying then needs no memory.
        vacancies.indices.try_reserve(index + 1)?;
        if index.is_multiple_of(CHUNK) {
            // SAFETY: the size is not zero, and zeros are a valid slot.
            let slots = unsafe {
                alloc_zeroed(Layout::new::<[Slot<T>; CHUNK]>()).cast::<[Slot<T>; CHUNK]>().as_mut()
            };
            let slots = slots.ok_or(rt_core::Error::OutOfHostMemory)?;
            // Zero has another place than any slot but a chunk's first.
            slots[0].handle.store(!index, Relaxed);
            chunk.store(slots, Release);
        }
        vacancies.used += 1;
        Ok(index)
    }

    /// A live object, which lasts for as long as the announcement's `word` keeps its handle.
    #[inline(always)]
    pub fn borrow(
        &self,
        announcement: &Announcement,
        word: Use,
        handle: usize,
    ) -> Option<NonNull<T>> {
        announcement.add(word, handle);
        // Few tables outgrow their first chunk, which is quicker to reach.
        // SAFETY: a chunk is null, or lasts for ever.
        let first = unsafe { self.chunks[0].load(Acquire).as_ref() }?;
        if let Some(object) = first[handle % CHUNK].object_of(handle) {
            return Some(object);
        }
        core::hint::cold_path();
        self.slot(handle)?.object_of(handle)
    }

    pub fn find(&self, handle: usize) -> Option<Arc<T>> {
        let announcement = thread::hazards().brief();
        let object = self.borrow(&announcement, Use::Object, handle)?.as_ptr();

        // SAFETY: the pointer came from `Arc::into_raw`, and that reference has not been dropped.
        unsafe {
            Arc::increment_strong_count(object);
            Some(Arc::from_raw(object))
        }
    }

    /// Fails with `hipErrorInvalidHandle`.
    pub fn get(&self, handle: usize) -> Result<Arc<T>> {
        self.find(handle).ok_or_else(|| self.refuse(hipErrorInvalidHandle, handle))
    }

    pub fn remove(&self, handle: usize) -> Result<Arc<T>> {
        let kill = |slot: &&Slot<T>| {
            slot.handle.compare_exchange(handle, !handle, SeqCst, Relaxed).is_ok()
        };
        let slot = self.slot(handle).filter(kill);
        let slot = slot.ok_or_else(|| self.refuse(hipErrorInvalidHandle, handle))?;
        // SAFETY: whoever kills the handle takes over the slot's reference.
        let object = unsafe { Arc::from_raw(slot.object.load(Acquire)) };
        hazards::retire(handle, object.clone());
        lock(&self.vacancies).indices.push(handle & INDEX_MASK);
        Ok(object)
    }

    /// Removes every object that matches.
    pub fn remove_all(&self, matches: impl Fn(&T) -> bool) {
        let used = lock(&self.vacancies).used;
        let handles = (0..used).filter_map(|index| Some(self.slot(index)?.handle.load(Acquire)));
        handles
            .filter(|&handle| self.find(handle).is_some_and(|object| matches(&object)))
            .for_each(|handle| _ = self.remove(handle));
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

#[test]
fn handles_stay_distinct_as_the_serial_number_wraps() {
    let table = Table::new(Kind::Event);
    lock(&table.vacancies).serial = u32::MAX - 2;
    let mut stale = Vec::new();
    for value in 0..6 {
        let handle = table.insert(value).unwrap();
        assert!(Kind::Event.matches(handle) && handle & INDEX_MASK == 0);
        assert!(stale.iter().all(|&old| table.find(old).is_none()));
        assert_eq!(*table.remove(handle).unwrap(), value);
        stale.push(handle);
    }
}
