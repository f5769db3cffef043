//! Cooperative launches: grids whose blocks all run at once, so that they can wait for each other.
//!
//! Two such grids could each hold half of a GPU for ever, so a GPU runs them on one queue, one at a
//! time (Q23). The caller's stream pauses meanwhile.

use super::turn::NoRoom;
use crate::{
    Arguments, Error, Kernel, LaunchError, RawArguments, Result, Shape, Stream,
    code::Hidden,
    module::Plan,
    queue::{Need, Purpose},
    signal::Signal,
};
use alloc::{sync::Arc, vec::Vec};
use amdgpu_pm4::{GpuAddress, aql::Fences};
use core::ptr::NonNull;

/// The most blocks that the device library's barrier counts (H7).
const MAX_BLOCKS: u64 = 65535;
/// What a grid takes of its own stream's ring.
const PAUSE: Need = Need::packets(2);

/// One GPU's part of a cooperative launch.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Grid<'a> {
    pub stream: &'a Stream,
    pub kernel: &'a Kernel,
    pub shape: Shape,
    pub arguments: RawArguments<'a>,
}

/// What `grid.sync()` and `multi_grid.sync()` work with (H7; clr: `MGSyncInfo`).
#[derive(Clone, Copy)]
#[repr(C)]
struct SyncBlock {
    /// Two zeroed words that all the grids share.
    shared_barrier: GpuAddress,
    grid: u32,
    grids: u32,
    threads_before: u64,
    threads_in_all: u64,
    barrier: u64,
    blocks: u32,
}

impl Stream {
    /// Launches a kernel that may call `grid.sync()`. [`Kernel::resident_blocks`] limits the grid.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    pub unsafe fn launch_cooperative(
        &self,
        kernel: &Kernel,
        shape: Shape,
        arguments: impl Arguments,
    ) -> Result<()> {
        arguments.with_bytes(|values| {
            let grid =
                Grid { stream: self, kernel, shape, arguments: RawArguments::Values(values) };
            // SAFETY: passed on to the caller.
            unsafe { Grid::launch_together(&[grid]) }
        })
    }
}

impl Grid<'_> {
    /// Launches grids, each on a different GPU, that may call `grid.sync()` and `multi_grid.sync()`.
    /// All are checked before any is launched.
    ///
    /// # Safety
    ///
    /// As for [`Stream::launch_raw`].
    pub unsafe fn launch_together(grids: &[Self]) -> Result<()> {
        let first =
            grids.first().ok_or(Error::Invalid("there is no grid to launch"))?.stream.device();
        let mut threads = Vec::new();
        for (index, grid) in grids.iter().enumerate() {
            first.same_runtime(grid.stream.device())?;
            if grids[..index].iter().any(|earlier| earlier.stream.device() == grid.stream.device())
            {
                return Err(Error::Invalid("two of the grids are for one GPU"));
            }
            // SAFETY: passed on to the caller.
            threads.push(unsafe { grid.check_cooperative(grids.len()) }?);
        }
        // A completed signal is eight zero bytes that every GPU can reach.
        let shared = Arc::new(Signal::new(first, None)?);
        shared.complete();

        let mut parts = Vec::new();
        for grid in grids {
            parts.push(Part::new(grid)?);
        }
        // Once each has had room under the lock, only another thread that fills one of the callers'
        // own streams at this moment can make this wait with it.
        let _in_one_order = loop {
            let lock = first.runtime().0.cooperating.lock();
            let no_room = parts.iter().find_map(|part| part.lacks_room().transpose());
            let Some(no_room) = no_room.transpose()? else { break lock };
            drop(lock);
            no_room.wait()?;
        };
        parts.iter().enumerate().try_for_each(|(index, part)| {
            let sync = SyncBlock {
                shared_barrier: shared.value_address(),
                grid: index as u32,
                grids: grids.len() as u32,
                threads_before: threads[..index].iter().sum(),
                threads_in_all: threads.iter().sum(),
                barrier: 0,
                blocks: part.grid.shape.block_count() as u32,
            };
            // SAFETY: passed on to the caller.
            unsafe { part.publish(sync, &shared) }
        })
    }

    /// Checks all that an ordinary launch would, without launching, and returns the grid's threads.
    ///
    /// # Safety
    ///
    /// The arguments are as their form describes.
    pub unsafe fn check(&self) -> Result<u64> {
        let plan = self.stream.plan_of(self.kernel)?;
        let threads = plan
            .check(&self.shape)?
            .into_iter()
            .fold(1u64, |all, along| all.saturating_mul(along.into()));
        plan.services(self.stream.device())?;
        let mut trial = alloc::vec![0; plan.argument_bytes()];
        // SAFETY: the vector has room, and the caller vouches for the arguments.
        unsafe { self.arguments.write(plan, NonNull::from(&mut trial[..]).cast()) }
            .map_err(|problem| plan.refuse(problem))?;
        Ok(threads)
    }

    /// The same, for one of that many cooperative grids.
    ///
    /// # Safety
    ///
    /// As for [`check`](Self::check).
    pub(crate) unsafe fn check_cooperative(&self, grids: usize) -> Result<u64> {
        let (plan, device) = (self.stream.plan_of(self.kernel)?, self.stream.device());
        let refuse = |problem| Err(plan.refuse(problem));
        let has_atomics = device.host_link()?.atomics;
        if !device.can_cooperate() || (grids > 1 && !has_atomics) || plan.buffers_printf {
            return refuse(LaunchError::NotCooperative);
        }
        let blocks = self.shape.block_count();
        let limit = u32::try_from(self.shape.block_threads())
            .map_or(0, |threads| {
                self.kernel.resident_blocks(threads, self.shape.shared_bytes).into()
            })
            .min(MAX_BLOCKS);
        // SAFETY: passed on to the caller.
        match unsafe { self.check() } {
            Ok(_) | Err(Error::Launch { problem: LaunchError::SharedMemory { .. }, .. })
                if blocks > limit =>
            {
                refuse(LaunchError::NotResident { blocks, limit })
            }
            checked => checked,
        }
    }
}

/// A grid that has been checked, and the stream that has its GPU's cooperative queue.
struct Part<'a> {
    grid: &'a Grid<'a>,
    exclusive: Stream,
    /// The kernel that sets the barrier up, on GPUs that have one in hardware.
    gws_init: Option<&'a Plan>,
    /// For the kernel's arguments, and for the [`SyncBlock`] at `sync_offset`.
    need: Need,
    sync_offset: u32,
}

impl<'a> Part<'a> {
    /// It may load the runtime's own kernels, which waits.
    fn new(grid: &'a Grid<'a>) -> Result<Self> {
        let device = grid.stream.device();
        let too_long = Error::Invalid("the arguments leave no room for the grid's barrier");
        let (need, sync_offset) =
            grid.kernel.plan.need.extended(size_of::<SyncBlock>()).ok_or(too_long)?;
        let gws_init = device.builtins()?.gws_init.as_ref();
        let exclusive = grid.stream.stand_in(device, Purpose::Cooperative);
        Ok(Self { grid, exclusive, gws_init, need, sync_offset })
    }

    /// A ring in which [`publish`](Self::publish) would have to wait.
    fn lacks_room(&self) -> Result<Option<NoRoom<'_>>> {
        // The two barriers, the kernel before this one, and a marker that may come among them.
        let before = self.gws_init.map_or(0, |plan| plan.need.argument_bytes());
        let in_all = self.need.extended(before).map_or(self.need, |(need, _)| need).and_packets(4);
        match self.grid.stream.try_turn(PAUSE)?.err() {
            None => Ok(self.exclusive.try_turn(in_all)?.err()),
            no_room => Ok(no_room),
        }
    }

    /// # Safety
    ///
    /// As for [`Stream::launch_raw`].
    unsafe fn publish(&self, sync: SyncBlock, shared: &Arc<Signal>) -> Result<()> {
        let device = self.exclusive.device();
        let (reached, resume) =
            (Arc::new(Signal::new(device, None)?), Arc::new(Signal::new(device, None)?));
        let barrier = |fences, awaited, completed| {
            self.exclusive.submit(Need::packets(1), |turn| {
                // SAFETY: the ring has room.
                unsafe { turn.state.ring.push_barrier(fences, awaited, completed) };
                turn.state.ring.retain(shared.clone());
                Ok(())
            })
        };

        self.grid.stream.submit(PAUSE, |turn| {
            // SAFETY: the ring has room.
            unsafe { turn.state.ring.push_pause(reached.clone(), resume.clone()) };
            Ok(())
        })?;
        // SAFETY: passed on to the caller.
        let launched = barrier(Fences::ORDERED, Some(reached), None)
            .and_then(|()| unsafe { self.dispatch(sync) });
        // The stream goes on even if the kernel was refused.
        barrier(Fences::SYSTEM, None, Some(resume.clone()))
            .inspect_err(|_| resume.complete())
            .and(launched)
    }

    /// # Safety
    ///
    /// As for [`Stream::launch_raw`].
    unsafe fn dispatch(&self, sync: SyncBlock) -> Result<()> {
        let Self { grid, ref exclusive, need, sync_offset, .. } = *self;
        let plan = &grid.kernel.plan;
        // SAFETY: the need covers the block, at an aligned offset. The caller vouches for the kernel.
        unsafe {
            if let Some(gws_init) = self.gws_init {
                let others = (sync.blocks - 1).to_le_bytes();
                exclusive.dispatch_plain(
                    gws_init,
                    &Shape::new(1, 1),
                    RawArguments::Packed(&others),
                )?;
            }
            exclusive.dispatch(plan, &grid.shape, need, None, &mut |to, address| {
                to.add(sync_offset as usize).cast().write(sync);
                plan.set_hidden(to, Hidden::MultigridSync, address + sync_offset.into());
                grid.arguments.write(plan, to)
            })
        }
    }
}
