//! The real hazard pointers, under a model of one slot of `hip::handles::Table`. A table's
//! thousands of atomics are too many to make for each execution.

use crate::{
    hazards::{self, Hazards, Use},
    spawn,
    sync::{
        atomic::{AtomicUsize, Ordering::*},
        stand_in, weaken,
    },
};
use loom::{
    cell::Cell,
    sync::{Mutex, MutexGuard},
};
use std::sync::Arc;

/// Takes loom's lock in place of one of the `static` ones in `hazards`.
pub fn lock<T: Default + 'static>(mutex: &std::sync::Mutex<T>) -> MutexGuard<'static, T> {
    stand_in(mutex, Mutex::<T>::default).lock().unwrap()
}

/// Handles, which also serve as the addresses of their objects.
const FIRST: usize = 1;
const SECOND: usize = 2;

struct Slot {
    handle: AtomicUsize,
    object: AtomicUsize,
    first_is_freed: Cell<bool>,
}

/// The slot's reference to the first object.
struct Owner(Arc<Slot>);

// SAFETY: loom checks each access to the cell.
unsafe impl Sync for Slot {}

impl Drop for Owner {
    fn drop(&mut self) {
        assert!(std::thread::panicking() || !self.0.first_is_freed.replace(true), "freed twice");
    }
}

impl Slot {
    /// Mirrors `Table::borrow`, and uses the object.
    fn borrow(&self, hazards: &Hazards, checks_first: bool) {
        let announcement = hazards.steady();
        announcement.add(Use::Stream, FIRST);
        let is_live = || self.handle.load(SeqCst) == FIRST;
        let was_live = checks_first.then(is_live);
        let object = self.object.load(Acquire);
        if was_live.unwrap_or_else(is_live) {
            assert_eq!(object, FIRST, "another handle's object");
            assert!(!self.first_is_freed.get(), "used after it was freed");
        }
    }

    /// Mirrors `Table::remove`, and then `Table::insert`.
    fn replace(self: &Arc<Self>) {
        self.handle.compare_exchange(FIRST, !FIRST, SeqCst, Relaxed).unwrap();
        hazards::retire(FIRST, Owner(self.clone()));
        self.object.store(SECOND, Release);
        self.handle.store(SECOND, Release);
    }
}

fn destroy_during_a_call(checks_first: bool) {
    loom::model(move || {
        let slot = Arc::new(Slot {
            handle: AtomicUsize::new(FIRST),
            object: AtomicUsize::new(FIRST),
            first_is_freed: Cell::new(false),
        });
        let hazards = Hazards::adopt(|| ());
        let any_call = move || hazards.brief().add(Use::Object, SECOND);
        any_call();

        let user = spawn(&slot, move |slot| slot.borrow(hazards, checks_first));
        slot.replace();
        user.join().unwrap();
        any_call();
        assert!(slot.first_is_freed.get(), "never freed");
    });
}

#[test]
fn a_destroyed_object_outlives_its_use_and_is_freed_by_the_next_call() {
    destroy_during_a_call(false);
}

#[test]
#[should_panic = "Causality violation"]
fn announcing_needs_sequential_consistency() {
    weaken("hazards.rs", SeqCst);
    destroy_during_a_call(false);
}

#[test]
#[should_panic = "Causality violation"]
fn withdrawing_needs_release() {
    weaken("hazards.rs", Release);
    destroy_during_a_call(false);
}

#[test]
#[should_panic = "another handle's object"]
fn the_object_must_be_read_before_the_handle() {
    destroy_during_a_call(true);
}
