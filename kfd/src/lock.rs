//! A lock that sleeps through the [`Host`] when it is contended.

use crate::Host;
use alloc::sync::Arc;
use core::{
    cell::UnsafeCell,
    marker::PhantomData,
    ops::{Deref, DerefMut},
    sync::atomic::{
        AtomicU32,
        Ordering::{Acquire, Relaxed, Release},
    },
};

const FREE: u32 = 0;
const HELD: u32 = 1;
const CONTENDED: u32 = 2;

/// Most critical sections write one packet, so a short spin usually outlasts them.
const SPINS: u32 = 100;

/// Mutual exclusion. On a host with no scheduler it is a spin lock.
pub struct Mutex<T> {
    state: AtomicU32,
    value: UnsafeCell<T>,
    host: Arc<dyn Host>,
}

// SAFETY: the lock gives the value to one thread at a time.
unsafe impl<T: Send> Sync for Mutex<T> {}

impl<T> Mutex<T> {
    /// Guards `value`.
    pub fn new(host: &Arc<dyn Host>, value: T) -> Self {
        Self { state: AtomicU32::new(FREE), value: UnsafeCell::new(value), host: host.clone() }
    }

    /// Waits for the lock.
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.lock_contended())
    }

    /// Takes the lock if it is free.
    #[inline]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.state.compare_exchange(FREE, HELD, Acquire, Relaxed).ok()?;
        Some(MutexGuard { mutex: self, _value: PhantomData })
    }

    /// The value, which nothing else can hold.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }

    #[cold]
    #[inline(never)]
    fn wake_one(&self) {
        self.host.wake(&self.state, 1);
    }

    #[cold]
    fn lock_contended(&self) -> MutexGuard<'_, T> {
        for _ in 0..SPINS {
            core::hint::spin_loop();
            if self.state.load(Relaxed) == FREE
                && let Some(guard) = self.try_lock()
            {
                return guard;
            }
        }
        while self.state.swap(CONTENDED, Acquire) != FREE {
            self.host.wait(&self.state, CONTENDED, None);
        }
        MutexGuard { mutex: self, _value: PhantomData }
    }
}

/// Holds a [`Mutex`] until it is dropped.
pub struct MutexGuard<'a, T> {
    mutex: &'a Mutex<T>,
    _value: PhantomData<&'a mut T>,
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the guard holds the lock.
        unsafe { &*self.mutex.value.get() }
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard holds the lock.
        unsafe { &mut *self.mutex.value.get() }
    }
}

impl<T> Drop for MutexGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.mutex.state.swap(FREE, Release) == CONTENDED {
            self.mutex.wake_one();
        }
    }
}

/// A value that is made on first use. Reading it afterwards takes no lock.
pub struct Lazy<T> {
    value: spin::Once<T>,
    making: Mutex<()>,
}

impl<T> Lazy<T> {
    /// Makes nothing yet.
    pub fn new(host: &Arc<dyn Host>) -> Self {
        Self { value: spin::Once::new(), making: Mutex::new(host, ()) }
    }

    /// The value, if it has been made.
    #[inline]
    pub fn get(&self) -> Option<&T> {
        self.value.get()
    }

    /// The value. One thread at a time tries to make it, and a failure leaves nothing behind.
    #[inline]
    pub fn get_or_make<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        self.get().map_or_else(|| self.make(make), Ok)
    }

    #[cold]
    fn make<E>(&self, make: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
        let _making = self.making.lock();
        self.value.try_call_once(make)
    }
}
