//! Steady work: a launch, record or wait that finds everything ready, as nearly all do.
//!
//! It takes two uncontended locks, writes one packet and rings the doorbell. It makes no system call,
//! never waits and has no errors. If anything is unusual or wrong it does nothing, and leaves the work
//! to the general path, which goes through a [`Turn`](super::Turn).
//!
//! Each kind of work is one function that has all else inlined into it. Callers may be compiled for
//! size, so only the commonest launch is inlined into them.

use super::{Inner, State};
use crate::{
    Event, Kernel, RawArguments, Shape, Stream,
    arguments::write_words,
    module::Plan,
    queue::{ComputeQueue, Need, QueueState},
};
use alloc::sync::Arc;
use core::{ffi::c_void, ptr::NonNull};
use kfd::MutexGuard;

/// Ends a steady path, with `?`, unless its condition holds.
#[inline(always)]
pub(crate) fn ensure(condition: bool) -> Option<()> {
    if !condition {
        core::hint::cold_path();
        return None;
    }
    Some(())
}

/// What a kernel needs besides its arguments and its geometry. It is given apart from the kernel's
/// plan so that a caller's constants can fold its tests away.
pub(crate) struct Extras {
    /// Scratch, for each wave.
    pub wave_bytes: u64,
    /// Whether it takes other hidden arguments.
    pub hidden: bool,
    pub reads_host: bool,
    /// Whether its grid may be vast. A program's may not, since some calls have limits to check.
    pub any_size: bool,
}

impl Extras {
    const NONE: Self = Self { wave_bytes: 0, hidden: false, reads_host: false, any_size: false };

    #[inline(always)]
    pub fn of(plan: &Plan) -> Self {
        Self {
            wave_bytes: plan.fixed_wave_bytes,
            hidden: true,
            reads_host: plan.reads_host,
            any_size: true,
        }
    }
}

/// A stream and its queue, both locked, with nothing to publish first.
pub(crate) struct Ready<'a> {
    pub queue: &'a ComputeQueue,
    pub state: MutexGuard<'a, QueueState>,
    stream: MutexGuard<'a, State>,
    inner: &'a Inner,
}

impl Ready<'_> {
    /// Makes what has been published the stream's work.
    #[inline(always)]
    pub fn finish(self) {
        let Self { mut state, mut stream, inner, .. } = self;
        inner.note_work(&mut stream, &mut state);
        drop(state);
        drop(stream);
    }
}

impl Stream {
    /// Locks the stream and its queue, if both are free and the rings have room for `need`.
    #[inline(always)]
    pub(crate) fn ready(&self, need: Need) -> Option<Ready<'_>> {
        let inner = &*self.inner;
        let stream = inner.state.try_lock()?;
        let (queue, state) = stream.lease.try_lock(&self.device)?;
        let is_ready = inner.activity.is_seen(inner.class, stream.seen_activity)
            && stream.waits.is_empty()
            && state.blocked_until <= stream.end
            && state.ring.has_room(need);
        ensure(is_ready)?;
        Some(Ready { queue, state, stream, inner })
    }

    /// Launches a kernel if that takes nothing but writing it to the stream's queue, as it nearly
    /// always does. If this returns false, nothing has happened: [`launch_raw`](Self::launch_raw) does
    /// whatever else is needed, or says what is wrong. It declines a grid of 2^31 threads or more
    /// along x, or of 2^16 whole blocks or more along y or z.
    ///
    /// # Safety
    ///
    /// As for [`launch_raw`](Self::launch_raw).
    pub unsafe fn try_launch(
        &self,
        kernel: &Kernel,
        shape: &Shape,
        arguments: RawArguments,
    ) -> bool {
        let plan = &kernel.plan;
        // SAFETY: passed on to the caller.
        unsafe {
            let write = |to| arguments.write(plan, to).is_ok();
            let extras = Extras { any_size: false, ..Extras::of(plan) };
            plan.is_plain
                && *kernel.module().device() == self.device
                && self.try_dispatch(plan, extras, || *shape, write).is_some()
        }
    }

    /// [`try_launch`](Self::try_launch) with [`RawArguments::Pointers`], which is quicker for the
    /// commonest kernels.
    ///
    /// # Safety
    ///
    /// As for that, and the shape has only whole blocks, as those of [`Shape::new`] do.
    #[inline(always)]
    pub unsafe fn try_launch_blocks(
        &self,
        kernel: &Kernel,
        shape: &Shape,
        pointers: *const *const c_void,
    ) -> bool {
        let plan = &kernel.plan;
        // SAFETY: passed on to the caller.
        unsafe {
            if plan.common_on != self.device.key() || pointers.is_null() {
                core::hint::cold_path();
                return self.try_launch_pointers(kernel, *shape, pointers);
            }
            let whole = || Shape { remainder: [0; 3], ..*shape };
            let write = |to| write_words(&plan.fields, pointers, to);
            self.try_dispatch(plan, Extras::NONE, whole, write).is_some()
        }
    }

    /// It is apart so that its caller needs no frame for the arguments' form.
    #[inline(never)]
    unsafe fn try_launch_pointers(
        &self,
        kernel: &Kernel,
        shape: Shape,
        pointers: *const *const c_void,
    ) -> bool {
        // SAFETY: passed on to the caller.
        unsafe { self.try_launch(kernel, &shape, RawArguments::Pointers(pointers)) }
    }

    /// `write` is given the place for the arguments, and says whether they are right. The shape is
    /// asked for after that, so that its many numbers need no registers before.
    ///
    /// # Safety
    ///
    /// The kernel is plain, is loaded on this device and may run, and needs no more than `extras`.
    #[inline(always)]
    pub(crate) unsafe fn try_dispatch(
        &self,
        plan: &Plan,
        extras: Extras,
        shape: impl FnOnce() -> Shape,
        write: impl FnOnce(NonNull<u8>) -> bool,
    ) -> Option<()> {
        let mut ready = self.ready(plan.need.simple())?;
        let queue = &mut *ready.state;
        let (to, address) = queue.ring.arguments();
        ensure(queue.scratch.covers(extras.wave_bytes) && write(to))?;
        let shape = shape();
        // SAFETY: the ring has room.
        unsafe {
            match extras.hidden {
                true => queue.hidden.write(&shape, &plan.hidden, to),
                false => plan.hidden.write_geometry(&shape, to),
            }
        }
        let Some(grid) = plan.fits(&shape, extras.any_size) else { return ensure(false) };
        if extras.reads_host {
            queue.ring.acquire_from_system();
        }
        let packet = plan.packet(&shape, grid, address, queue.ring.kernel_fences());
        // SAFETY: the ring has room, and no port since the kernel is plain. Modules and allocations
        // wait for the device before they go.
        unsafe { queue.ring.push_steady(plan.need, packet) };
        ready.finish();
        Some(())
    }

    /// Replaces `event` by a new [`record`](Self::record), if that can be done at once. It is cheaper
    /// than making one and dropping the other. If this returns false, nothing has happened.
    #[inline(never)]
    pub fn try_record(&self, event: &mut Option<Event>) -> bool {
        let Some(mut ready) = self.ready(Need::packets(1)) else { return false };
        let ring = &mut ready.state.ring;
        let marker = match event {
            Some(event) if *event.device() != self.device => return false,
            Some(event) => {
                let marker = event.marker_mut();
                if !ring.renew(marker) {
                    let Some(spare) = ring.spare_marker() else { return false };
                    *marker = spare;
                }
                &*marker
            }
            None => {
                let Some(spare) = ring.spare_marker() else { return false };
                event.insert(Event::new(self.device.clone(), spare)).marker()
            }
        };
        // SAFETY: the ring has room.
        unsafe { ring.push_marker(marker, None) };
        ready.finish();
        true
    }

    /// [`wait`](Self::wait), if that can be done at once. If this returns false, nothing has happened.
    #[inline(never)]
    pub fn try_wait(&self, event: &Event) -> bool {
        if !Arc::ptr_eq(&self.device.runtime().0, &event.device().runtime().0) {
            return false;
        }
        let Some(mut ready) = self.ready(Need::packets(1)) else { return false };
        let (marker, ring) = (event.marker(), &mut ready.state.ring);
        ready.stream.followed.note(marker);
        let is_pending = !marker.signal.is_done();
        let awaited = (is_pending && !ring.owns(marker)).then_some(marker);
        // SAFETY: the ring has room.
        unsafe { ring.push_wait(awaited.map_or(&[], core::slice::from_ref)) };
        // A marker of the same queue needs no packet, but the stream ends after it.
        if is_pending {
            ready.finish();
        }
        true
    }
}
