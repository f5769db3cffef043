//! The runtime's own kernels, from `kernels/builtin.hip`.

use super::Plan;
use crate::{Device, Error, Result, Shape, shared_memory::SharedMemory};
use kfd::Placement;

const IMAGE: &[u8] = include_bytes!("../../kernels/builtin.hipfb");

const BLOCK_THREADS: u32 = 256;
const BYTES_PER_THREAD: usize = 16;
/// Enough blocks to hide the latency of memory. Each loops over its share.
const BLOCKS_PER_CU: u32 = 8;

pub(crate) struct Builtins {
    /// `copy(dst, src, bytes: u64, threads: u32)`
    pub copy: Plan,
    /// The same kernel, behind a fence: some GPUs cache coherent host memory (M9).
    pub copy_from_host: Plan,
    /// `fill(dst, pattern: u32, bytes: u64, threads: u32)`
    pub fill: Plan,
    /// `wait_value(word, value: u64, mask: u64, bytes: u32, condition: u32)`
    pub wait_value: Plan,
    /// `write_value(word, value: u64, bytes: u32)`
    pub write_value: Plan,
    /// `gws_init(blocks_less_one: u32)`
    pub gws_init: Option<Plan>,
    max_blocks: u32,
}

impl Builtins {
    /// The launch that covers `bytes`, and its number of threads.
    pub fn shape(&self, bytes: usize) -> (Shape, u32) {
        let blocks = bytes
            .div_ceil(BLOCK_THREADS as usize * BYTES_PER_THREAD)
            .min(self.max_blocks as usize) as u32;
        (Shape::new(blocks, BLOCK_THREADS), blocks * BLOCK_THREADS)
    }
}

impl Device {
    pub(crate) fn builtins(&self) -> Result<&Builtins> {
        self.activate()?.builtins.get_or_make(|| self.load_builtins())
    }

    /// These are what copies other code to the GPU, so they stay in host memory, as ROCr's do.
    fn load_builtins(&self) -> Result<Builtins> {
        let (object, mut buffer, contents) = self.place(IMAGE, Placement::Host)?;
        let (base, stream) = (buffer.address(), self.own_stream());
        buffer.initialize_bytes(&contents);
        stream.invalidate_code(base, contents.len())?;
        stream.synchronize()?;

        let plan = |name| {
            let index =
                object.kernel_index(name).ok_or(Error::Invalid("a built-in kernel is missing"))?;
            Plan::new(self, &object, base, index)
        };
        let max_blocks = self.node().compute_units() * BLOCKS_PER_CU;
        let (mut copy_from_host, mut wait_value) = (plan("copy")?, plan("wait_value")?);
        (copy_from_host.is_plain, copy_from_host.reads_host) = (false, true);
        (wait_value.is_plain, wait_value.blocks) = (false, true);
        wait_value.need = wait_value.need.after_marker();
        let builtins = Builtins {
            copy: plan("copy")?,
            copy_from_host,
            fill: plan("fill")?,
            wait_value,
            write_value: plan("write_value")?,
            gws_init: self.generation().gws_barrier.then(|| plan("gws_init")).transpose()?,
            max_blocks,
        };
        self.register_code(buffer, &object);
        Ok(builtins)
    }
}
