//! How many of a kernel's blocks fit (B18 to B21). Every call takes a stub or a function.

use super::launch::function_of;
use crate::{Out, Result, process::current_device, types::*};
use core::ffi::{c_int, c_uint, c_void};

/// The one flag is about a cache that these GPUs lack.
fn check_flags(flags: c_uint) -> Result {
    require!(
        flags <= hipOccupancyDisableCachingOverride,
        "{flags:#x} is not a set of occupancy flags"
    );
    Ok(())
}

fn saturate(bytes: usize) -> u32 {
    bytes.try_into().unwrap_or(u32::MAX)
}

fn active_blocks(
    blocks: Out<c_int>,
    stub: *const c_void,
    threads: c_int,
    shared_bytes: usize,
    flags: c_uint,
) -> Result {
    let (device, blocks) = (current_device()?, blocks.required()?);
    check_flags(flags)?;
    let function = function_of(stub, device)?;
    require!(threads > 0, "the block has {threads} threads");
    blocks
        .write(function.kernel.blocks_per_multiprocessor(threads as u32, saturate(shared_bytes))
            as c_int);
    Ok(())
}

fn best_block(
    grid: Out<c_int>,
    block: Out<c_int>,
    stub: *const c_void,
    shared_bytes: usize,
    limit: c_int,
    flags: c_uint,
) -> Result {
    let (device, grid, block) = (current_device()?, grid.required()?, block.required()?);
    check_flags(flags)?;
    let kernel = &function_of(stub, device)?.kernel;
    let wave = kernel.metadata().descriptor.wave_size();
    let limit = if limit > 0 { (limit as u32).next_multiple_of(wave) } else { u32::MAX };
    let threads = kernel.max_block_threads().min(limit);
    block.write(threads as c_int);
    grid.write(kernel.resident_blocks(threads, saturate(shared_bytes)) as c_int);
    Ok(())
}

/// The module forms refuse a null function as a value.
fn as_stub(function: hipFunction_t) -> Result<*const c_void> {
    require!(function.0 != 0, "the function is null");
    Ok(core::ptr::without_provenance(function.0))
}

export!(
    /// The blocks that one multiprocessor holds.
    fn hipOccupancyMaxActiveBlocksPerMultiprocessor(
        blocks: Out<c_int>,
        stub: *const c_void,
        threads: c_int,
        shared_bytes: usize,
    ) -> Result {
        active_blocks(blocks, stub, threads, shared_bytes, 0)
    }

    /// The blocks that one multiprocessor holds.
    fn hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
        blocks: Out<c_int>,
        stub: *const c_void,
        threads: c_int,
        shared_bytes: usize,
        flags: c_uint,
    ) -> Result {
        active_blocks(blocks, stub, threads, shared_bytes, flags)
    }

    /// The blocks that one multiprocessor holds.
    fn hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(
        blocks: Out<c_int>,
        function: hipFunction_t,
        threads: c_int,
        shared_bytes: usize,
    ) -> Result {
        active_blocks(blocks, as_stub(function)?, threads, shared_bytes, 0)
    }

    /// The blocks that one multiprocessor holds.
    fn hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
        blocks: Out<c_int>,
        function: hipFunction_t,
        threads: c_int,
        shared_bytes: usize,
        flags: c_uint,
    ) -> Result {
        active_blocks(blocks, as_stub(function)?, threads, shared_bytes, flags)
    }

    /// The largest block that can be launched, and the grid that fills the GPU with those.
    fn hipOccupancyMaxPotentialBlockSize(
        grid: Out<c_int>,
        block: Out<c_int>,
        stub: *const c_void,
        shared_bytes: usize,
        limit: c_int,
    ) -> Result {
        best_block(grid, block, stub, shared_bytes, limit, 0)
    }

    /// The largest block that can be launched, and the grid that fills the GPU with those.
    fn hipModuleOccupancyMaxPotentialBlockSize(
        grid: Out<c_int>,
        block: Out<c_int>,
        function: hipFunction_t,
        shared_bytes: usize,
        limit: c_int,
    ) -> Result {
        best_block(grid, block, as_stub(function)?, shared_bytes, limit, 0)
    }

    /// The largest block that can be launched, and the grid that fills the GPU with those.
    fn hipModuleOccupancyMaxPotentialBlockSizeWithFlags(
        grid: Out<c_int>,
        block: Out<c_int>,
        function: hipFunction_t,
        shared_bytes: usize,
        limit: c_int,
        flags: c_uint,
    ) -> Result {
        best_block(grid, block, as_stub(function)?, shared_bytes, limit, flags)
    }

    /// The dynamic shared memory that each of this many blocks on a multiprocessor can have.
    fn hipOccupancyAvailableDynamicSMemPerBlock(
        bytes: Out<usize>,
        stub: *const c_void,
        blocks: c_int,
        threads: c_int,
    ) -> Result {
        let (device, bytes) = (current_device()?, bytes.required()?);
        let kernel = &function_of(stub, device)?.kernel;
        require!(blocks > 0 && threads > 0, "there are {blocks} blocks of {threads} threads");
        let blocks = kernel.blocks_per_multiprocessor(threads as u32, 0).clamp(1, blocks as u32);
        let share = device.properties()?.shared_memory_bytes / blocks;
        bytes
            .write(share.saturating_sub(kernel.metadata().descriptor.group_segment_fixed_size)
                as usize);
        Ok(())
    }
);
