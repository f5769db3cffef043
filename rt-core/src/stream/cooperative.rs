//! Cooperative launches: grids whose blocks all run at once, so that they can wait for each other.
//!
//! Two such grids could each hold half of a GPU for ever, so a GPU runs them on one queue, one at a
//! time (Q23). The caller's stream pauses meanwhile.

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

        let _in_one_order = first.runtime().0.cooperating.lock();
        grids.iter().enumerate().try_for_each(|(index, grid)| {
            let sync = SyncBlock {
                shared_barrier: shared.value_address(),
                grid: index as u32,
                grids: grids.len() as u32,
                threads_before: threads[..index].iter().sum(),
                threads_in_all: threads.iter().sum(),
                barrier: 0,
                blocks: grid.shape.block_count() as u32,
            };
            // SAFETY: passed on to the caller.
            unsafe { grid.publish(sync, &shared) }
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

    unsafe fn publish(&self, sync: SyncBlock, shared: &Arc<Signal>) -> Result<()> {
        let (device, plan) = (self.stream.device(), &self.kernel.plan);
        let exclusive = self.stream.stand_in(device, Purpose::Cooperative);
        let gws_init = device.builtins()?.gws_init.as_ref();
        let (reached, resume) =
            (Arc::new(Signal::new(device, None)?), Arc::new(Signal::new(device, None)?));
        let barrier = |fences, awaited, completed| {
            exclusive.submit(Need::packets(1), |turn| {
                // SAFETY: the ring has room.
                unsafe { turn.state.ring.push_barrier(fences, awaited, completed) };
                turn.state.ring.retain(shared.clone());
                Ok(())
            })
        };

        self.stream.submit(Need::packets(2), |turn| {
            // SAFETY: the ring has room.
            unsafe { turn.state.ring.push_pause(reached.clone(), resume.clone()) };
            Ok(())
        })?;
        let launched = barrier(Fences { barrier: true, ..Fences::NONE }, Some(reached), None)
            .and_then(|()| {
                // SAFETY: passed on to the caller.
                unsafe { exclusive.dispatch_cooperative(plan, self, sync, gws_init) }
            });
        // The stream goes on even if the kernel was refused.
        barrier(Fences::SYSTEM, None, Some(resume.clone()))
            .inspect_err(|_| resume.complete())
            .and(launched)
    }
}

impl Stream {
    unsafe fn dispatch_cooperative(
        &self,
        plan: &Plan,
        grid: &Grid,
        sync: SyncBlock,
        gws_init: Option<&Plan>,
    ) -> Result<()> {
        let too_long = Error::Invalid("the arguments leave no room for the grid's barrier");
        let (need, offset) = plan.need.extended(size_of::<SyncBlock>()).ok_or(too_long)?;
        // SAFETY: the need covers the block, at an aligned offset. The caller vouches for the kernel.
        unsafe {
            if let Some(gws_init) = gws_init {
                let others = (sync.blocks - 1).to_le_bytes();
                self.dispatch_plain(gws_init, &Shape::new(1, 1), RawArguments::Packed(&others))?;
            }
            self.dispatch(plan, &grid.shape, need, None, &mut |to, address| {
                to.add(offset as usize).cast().write(sync);
                plan.set_hidden(to, Hidden::MultigridSync, address + offset.into());
                grid.arguments.write(plan, to)
            })
        }
    }
}
