//! What a node does.

use super::{
    allocation::Allocation, block::Block, kernel::Launch, model::Owned, semaphores::Semaphores,
};
use crate::{api::stream_work::BatchOperation, types::*};
use rt_core::{
    Device,
    copy::{Ends, Residence},
    graph::Operation,
};
use std::sync::Arc;

/// It never changes, so clones and executables share it.
pub struct Work {
    pub parameters: Parameters,
    pub operation: Operation,
    /// Where it runs, if that is not wherever the graph is launched.
    pub device: Option<Device>,
}

// SAFETY: the pointers in the parameters are only reported, or handed back to the program.
unsafe impl Send for Work {}
// SAFETY: as above.
unsafe impl Sync for Work {}

/// What the program gave, and can ask for again.
pub enum Parameters {
    Empty,
    Kernel(Launch),
    /// An empty copy has no ends.
    Copy(Box<hipMemcpy3DParms>, Option<Ends>),
    Fill(hipMemsetParams),
    Host(hipHostNodeParams),
    Child(Owned),
    Record(hipEvent_t),
    Wait(hipEvent_t),
    Allocate(Box<Allocation>),
    Free(Arc<Block>),
    Batch(hipCtx_t, Box<[BatchOperation]>),
    Semaphores(Semaphores),
}

/// Why an executable's node cannot take on other work.
pub struct Mismatch(pub hipGraphExecUpdateResult, pub &'static str);

fn moves(old: Option<Residence>, new: Option<Residence>) -> bool {
    matches!((old, new), (Some(Residence::Device(old)), Some(Residence::Device(new))) if old != new)
}

impl Work {
    /// Work that sends nothing to a GPU.
    pub fn idle(parameters: Parameters) -> Self {
        Self { parameters, operation: Operation::empty(), device: None }
    }

    pub fn child(graph: Owned) -> Self {
        Self::idle(Parameters::Child(graph))
    }

    pub fn kind(&self) -> hipGraphNodeType {
        match self.parameters {
            Parameters::Empty => hipGraphNodeTypeEmpty,
            Parameters::Kernel(_) => hipGraphNodeTypeKernel,
            Parameters::Copy(..) => hipGraphNodeTypeMemcpy,
            Parameters::Fill(_) => hipGraphNodeTypeMemset,
            Parameters::Host(_) => hipGraphNodeTypeHost,
            Parameters::Child(_) => hipGraphNodeTypeGraph,
            Parameters::Record(_) => hipGraphNodeTypeEventRecord,
            Parameters::Wait(_) => hipGraphNodeTypeWaitEvent,
            Parameters::Allocate(_) => hipGraphNodeTypeMemAlloc,
            Parameters::Free(_) => hipGraphNodeTypeMemFree,
            Parameters::Batch(..) => hipGraphNodeTypeBatchMemOp,
            Parameters::Semaphores(Semaphores { are_waits: true, .. }) => {
                hipGraphNodeTypeExtSemaphoreWait
            }
            Parameters::Semaphores(_) => hipGraphNodeTypeExtSemaphoreSignal,
        }
    }

    /// HIP's limits on updating an executable, for work of the same kind.
    pub fn may_become(&self, new: &Self) -> Result<(), Mismatch> {
        use Parameters::*;
        let changed = |what| Err(Mismatch(hipGraphExecUpdateErrorParametersChanged, what));
        let extent = |fill: &hipMemsetParams| (fill.width * fill.elementSize as usize, fill.height);
        match (&self.parameters, &new.parameters) {
            (Kernel(_), Kernel(_)) if self.device != new.device => Err(Mismatch(
                hipGraphExecUpdateErrorUnsupportedFunctionChange,
                "a kernel cannot move to another device",
            )),
            (Copy(old, _), Copy(new, _)) if old.kind != new.kind => {
                changed("a copy cannot change its direction")
            }
            (Copy(_, Some(old)), Copy(_, Some(new)))
                if moves(Some(old.dst), Some(new.dst)) || moves(old.src, new.src) =>
            {
                changed("a copy cannot move to another device's memory")
            }
            (Fill(_), Fill(_)) if self.device != new.device => {
                changed("a fill cannot move to another device")
            }
            (Fill(old), Fill(new)) if new.height > 1 && extent(old) != extent(new) => {
                changed("a fill of several rows cannot change its size")
            }
            _ => Ok(()),
        }
    }
}
