//! Global wave sync: barriers and semaphores among workgroups, which grid sync uses before gfx11.

use super::{Core, Flow, Result, Stop, violation};
use crate::instruction::Lds;
use crate::semantics::GwsOp;

const RESOURCES: usize = 64;

/// A process's global-wave-sync resources on one GPU.
pub struct GlobalWaveSync([Resource; RESOURCES]);

impl Default for GlobalWaveSync {
    fn default() -> Self {
        Self([Resource::default(); _])
    }
}

#[derive(Clone, Copy, Default)]
struct Resource {
    counter: u32,
    /// How often all waiting waves have been let go.
    releases: u64,
}

impl Core<'_, '_> {
    /// A wave that must wait sleeps, and then runs the instruction again.
    pub(super) fn gws(&mut self, op: GwsOp, lds: &Lds, next: u64) -> Result<Flow> {
        let first_lane = self.wave.exec().trailing_zeros() as usize % 64;
        let value =
            if op.has_operand() { self.wave.vgprs.lane(lds.address, first_lane) } else { 0 };
        let id = (self.m0() as usize / 0x10000 + usize::from(lds.offset)) % RESOURCES;
        let gws = self.bus.memory.global_wave_sync();
        let resource = &mut gws.ok_or_else(|| violation(id as u64, "the queue has no GWS"))?.0[id];
        let waiting_since = self.wave.gws_wait.take();
        let mut waits = false;
        match op {
            _ if waiting_since.is_some_and(|releases| releases != resource.releases) => {}
            GwsOp::Init => resource.counter = value,
            GwsOp::Barrier if waiting_since.is_some() => waits = true,
            GwsOp::Barrier if resource.counter == 0 => {
                *resource = Resource { counter: value, releases: resource.releases + 1 };
            }
            GwsOp::Barrier => (resource.counter, waits) = (resource.counter - 1, true),
            GwsOp::Acquire if resource.counter == 0 => waits = true,
            GwsOp::Acquire => resource.counter -= 1,
            GwsOp::Release => resource.counter = resource.counter.wrapping_add(1),
            GwsOp::ReleaseMany => resource.counter = resource.counter.wrapping_add(value),
            GwsOp::ReleaseAll => resource.releases += 1,
        }
        if waits {
            self.wave.gws_wait = Some(resource.releases);
            return Ok(Flow::Stop(Stop::Sleep));
        }
        self.wave.pc = next;
        Ok(Flow::Continue)
    }
}
