//! What the runtime's files get as `core::sync`: loom's atomics, with orderings that a test can weaken.

use std::{
    any::Any,
    cell::{Cell, RefCell},
    collections::HashMap,
    panic::Location,
    sync::atomic::Ordering,
};

// Loom runs all of a test's threads on one thread of the system.
std::thread_local! {
    static WEAKENED: Cell<Option<(&'static str, Ordering)>> = const { Cell::new(None) };
    static IS_SPINNING: Cell<bool> = const { Cell::new(false) };
}

/// For the rest of the test, each use of `ordering` in `file` is one step weaker.
pub fn weaken(file: &'static str, ordering: Ordering) {
    WEAKENED.set(Some((file, ordering)));
}

/// Does an atomic operation for the caller's caller.
#[track_caller]
fn ordered<R>(ordering: Ordering, operation: impl FnOnce(Ordering) -> R) -> R {
    let file = Location::caller().file();
    let is_weak = WEAKENED.get().is_some_and(|weak| file.ends_with(weak.0) && weak.1 == ordering);
    let is_sequential = ordering == Ordering::SeqCst;
    let result = operation(if is_weak && !is_sequential { Ordering::Relaxed } else { ordering });
    // Loom takes `SeqCst` accesses for `AcqRel`, and gives a total order only to fences.
    if is_sequential && !is_weak {
        loom::sync::atomic::fence(Ordering::SeqCst);
    }
    result
}

/// What stands for `place` in this execution, since loom's objects cannot be made in a `static`.
/// First use it before other threads can.
pub fn stand_in<P, T: 'static>(place: &P, make: impl FnOnce() -> T) -> &'static T {
    loom::lazy_static! {
        static ref ALL: RefCell<HashMap<usize, &'static dyn Any>> = RefCell::default();
    }
    let mut all = ALL.borrow_mut();
    let found =
        *all.entry(std::ptr::from_ref(place).addr()).or_insert_with(|| Box::leak(Box::new(make())));
    found.downcast_ref().expect("a place has one type")
}

/// A thread-local that is only written.
pub struct Leaked<T>(pub fn() -> T);

impl<T> Leaked<T> {
    pub fn try_with(&self, write: impl FnOnce(&T)) -> Option<()> {
        write(&std::mem::ManuallyDrop::new(self.0()));
        Some(())
    }
}

pub mod hint {
    /// Makes the load that follows find the lock held. A hundred turns are too many to explore, and
    /// one that finds it free is only another `try_lock`.
    pub fn spin_loop() {
        super::IS_SPINNING.set(true);
    }
}

pub mod atomic {
    use super::{IS_SPINNING, ordered, stand_in};
    pub use std::sync::atomic::Ordering;
    // Guards are dropped as a failed test unwinds, when a call to loom would abort the process.
    use std::thread::panicking;

    macro_rules! integer {
        ($name:ident, $int:ty) => {
            #[derive(Default)]
            pub struct $name(loom::sync::atomic::$name);

            #[allow(dead_code, reason = "no width needs every operation")]
            impl $name {
                pub fn new(value: $int) -> Self {
                    Self(loom::sync::atomic::$name::new(value))
                }

                #[track_caller]
                pub fn load(&self, ordering: Ordering) -> $int {
                    if IS_SPINNING.take() {
                        return <$int>::MAX;
                    }
                    ordered(ordering, |ordering| self.0.load(ordering))
                }

                #[track_caller]
                pub fn store(&self, value: $int, ordering: Ordering) {
                    if !panicking() {
                        ordered(ordering, |ordering| self.0.store(value, ordering));
                    }
                }

                #[track_caller]
                pub fn swap(&self, value: $int, ordering: Ordering) -> $int {
                    if panicking() {
                        return value;
                    }
                    ordered(ordering, |ordering| self.0.swap(value, ordering))
                }

                #[track_caller]
                pub fn fetch_or(&self, value: $int, ordering: Ordering) -> $int {
                    ordered(ordering, |ordering| self.0.fetch_or(value, ordering))
                }

                #[track_caller]
                pub fn compare_exchange(
                    &self,
                    old: $int,
                    new: $int,
                    success: Ordering,
                    failure: Ordering,
                ) -> Result<$int, $int> {
                    ordered(success, |success| self.0.compare_exchange(old, new, success, failure))
                }

                #[track_caller]
                pub fn fetch_update(
                    &self,
                    set: Ordering,
                    fetch: Ordering,
                    update: impl FnMut($int) -> Option<$int>,
                ) -> Result<$int, $int> {
                    ordered(set, |set| self.0.fetch_update(set, fetch, update))
                }
            }
        };
    }
    integer!(AtomicU32, u32);
    integer!(AtomicU64, u64);
    integer!(AtomicUsize, usize);

    /// Can be a `static`, and must not move.
    #[derive(Default)]
    pub struct AtomicBool(bool);

    impl AtomicBool {
        pub const fn new(value: bool) -> Self {
            Self(value)
        }

        fn word(&self) -> &AtomicU32 {
            stand_in(self, || AtomicU32::new(self.0.into()))
        }

        #[track_caller]
        pub fn load(&self, ordering: Ordering) -> bool {
            !panicking() && self.word().load(ordering) != 0
        }

        #[track_caller]
        pub fn store(&self, value: bool, ordering: Ordering) {
            self.word().store(value.into(), ordering);
        }
    }
}
