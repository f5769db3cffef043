//! The runtime's own kernels, from `kernels/builtin.hip`.

use super::Plan;
use crate::{Device, Error, Result, shared_memory::SharedMemory};
use kfd::Placement;

const IMAGE: &[u8] = include_bytes!("../../kernels/builtin.hipfb");

/// The two kernels of a kind of transfer. `copy/kernel.rs` lays out their arguments.
pub(crate) struct TransferPlans {
    pub range: Plan,
    pub of_box: Plan,
}

pub(crate) struct Builtins {
    pub copy: TransferPlans,
    /// The same kernels, behind a fence: the GPU may have cached host or peer memory (M8, M9).
    pub copy_in: TransferPlans,
    pub fill: TransferPlans,
    /// `wait_value(word, value: u64, mask: u64, bytes: u32, condition: u32)`
    pub wait_value: Plan,
    /// `write_value(word, value: u64, bytes: u32)`
    pub write_value: Plan,
    /// `gws_init(blocks_less_one: u32)`
    pub gws_init: Option<Plan>,
}

impl Device {
    #[inline]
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
        let transfer_plans = |names: [_; 2], reads_host: bool| {
            let [range, of_box] = names.map(|name| {
                let mut plan = plan(name)?;
                plan.reads_host = reads_host;
                Ok::<_, Error>(plan)
            });
            Ok::<_, Error>(TransferPlans { range: range?, of_box: of_box? })
        };
        let mut wait_value = plan("wait_value")?;
        (wait_value.is_plain, wait_value.blocks) = (false, true);
        wait_value.need = wait_value.need.after_marker();
        let builtins = Builtins {
            copy: transfer_plans(["copy", "copy_box"], false)?,
            copy_in: transfer_plans(["copy", "copy_box"], true)?,
            fill: transfer_plans(["fill", "fill_box"], false)?,
            wait_value,
            write_value: plan("write_value")?,
            gws_init: self.generation().gws_barrier.then(|| plan("gws_init")).transpose()?,
        };
        self.register_code(buffer, &object);
        Ok(builtins)
    }
}
