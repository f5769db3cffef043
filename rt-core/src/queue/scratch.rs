//! Scratch: the memory behind kernels' private variables and stacks.
//!
//! Firmware keeps its own copy of a queue's scratch fields (S6), and stalls when a kernel needs
//! more than that (S5). Memory is allocated at the launch, where a failure can be returned, and
//! put on a list. The stall then only has to install the next on the list.

use super::hardware::{AqlQueue, ScratchFields};
use crate::{Cause, Chore, Device, Error, Result};
use alloc::{
    collections::VecDeque,
    sync::{Arc, Weak},
};
use amdgpu_pm4::{
    Family,
    aql::{KernelDispatch, PacketType},
    queue::AmdQueue,
    scratch::{ScratchResource, TmpringSize},
};
use core::sync::atomic::Ordering::*;
use kfd::{Buffer, Placement};

/// The most that one wave can have, on every generation (S2).
pub(crate) const MAX_WAVE_BYTES: u64 = 8_387_584;
/// A resource descriptor's size has 32 bits (S2).
const MAX_BYTES_PER_XCC: u64 = u32::MAX as u64;

/// What a launch asks for.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    /// Where its packet will be.
    pub position: u64,
    /// The private size of a work-item, times the lanes of a wave.
    pub wave_bytes: u64,
    pub waves_per_group: u32,
    pub groups: u64,
    /// Whether all the groups must run at once.
    pub resident: bool,
}

pub(super) struct Backing {
    memory: Buffer,
    pub fields: ScratchFields,
    wave_bytes: u64,
    waves_per_engine: u64,
}

impl Backing {
    /// Hardware gives each shader engine an equal share of the slots (S3).
    fn new(device: &Device, wave_bytes: u64, waves_per_engine: u64) -> Result<Self> {
        let (node, family) = (device.node(), device.generation().family);
        let (engines, xccs) = (u64::from(node.shader_engines()), u64::from(node.num_xcc));
        let bytes = wave_bytes * waves_per_engine * engines;
        let waves = match family {
            Family::Gfx9 | Family::Gfx10 => waves_per_engine * engines / xccs,
            Family::Gfx11 | Family::Gfx12 => waves_per_engine,
        };
        let memory = device.allocate_buffer(Placement::Vram.data(), bytes as usize)?;
        let fields = ScratchFields {
            base: memory.address(),
            resource: ScratchResource { base: memory.address(), bytes_per_xcc: bytes / xccs }
                .encode(family)?,
            tmpring_size: TmpringSize { waves: waves as u32, wave_bytes }.encode(family)?,
            wave64_lane_bytes: (wave_bytes / 64) as u32,
        };
        Ok(Self { memory, fields, wave_bytes, waves_per_engine })
    }

    fn serves(&self, wave_bytes: u64, waves_per_engine: u64) -> bool {
        self.wave_bytes >= wave_bytes && self.waves_per_engine >= waves_per_engine
    }
}

/// The size of a wave's slot, and how many such slots an engine can use and address.
struct Size {
    wave_bytes: u64,
    all_waves: u64,
    addressable: u64,
}

impl Size {
    fn new(device: &Device, wave_bytes: u64) -> Self {
        let (node, family) = (device.node(), device.generation().family);
        let wave_bytes = wave_bytes.next_multiple_of(TmpringSize::unit(family).into());
        let engines = u64::from(node.shader_engines());
        let engines_per_xcc = engines / u64::from(node.num_xcc);
        let all_waves = u64::from(node.compute_units()).div_ceil(engines)
            * u64::from(node.max_slots_scratch_cu);
        Self {
            wave_bytes,
            all_waves: all_waves.min(u64::from(TmpringSize::MAX_WAVES) / engines_per_xcc),
            addressable: MAX_BYTES_PER_XCC / engines_per_xcc / wave_bytes,
        }
    }
}

/// What to install when firmware stalls at a packet.
struct Stall {
    position: u64,
    backing: Arc<Backing>,
    /// Whether it serves that dispatch only (S7).
    once: bool,
}

/// One queue's scratch.
#[derive(Default)]
pub(crate) struct Scratch {
    /// What a wave will have once firmware has reached the end of the ring.
    planned_wave_bytes: u64,
    stalls: VecDeque<Stall>,
    installed: Option<Arc<Backing>>,
    /// Has a slot for every wave that the GPU can run, and stays from launch to launch.
    kept: Option<Arc<Backing>>,
    /// The latest one-off, which launches share for as long as one of them is queued.
    one_off: Weak<Backing>,
}

impl Scratch {
    /// Whether a kernel can be published without [`plan`](Self::plan).
    #[inline]
    pub fn covers(&self, wave_bytes: u64) -> bool {
        wave_bytes <= self.planned_wave_bytes
    }

    /// Gets scratch for a kernel, which must be the next to be published.
    #[cold]
    pub fn plan(&mut self, device: &Device, demand: Demand) -> Result<()> {
        device.runtime().require(Chore::Service)?;
        if let Some(backing) = self.keep(device, demand.wave_bytes)? {
            self.planned_wave_bytes = backing.wave_bytes;
            self.stalls.push_back(Stall { position: demand.position, backing, once: false });
            return Ok(());
        }
        let Size { wave_bytes, all_waves, addressable } = Size::new(device, demand.wave_bytes);

        // An engine must have room for a whole workgroup, or none could start there.
        let group = u64::from(demand.waves_per_group);
        let wanted = demand.groups.saturating_mul(group).min(all_waves).min(addressable).max(group);
        // Blocks that wait for each other would wait for ever for one that has no slots (Q23).
        let engines = u64::from(device.node().shader_engines());
        if demand.resident && demand.groups.div_ceil(engines) * group > addressable {
            return Err(Error::OutOfMemory {
                bytes: (demand.groups * group * wave_bytes) as usize,
            });
        }
        let backing =
            match self.one_off.upgrade().filter(|shared| shared.serves(wave_bytes, wanted)) {
                Some(shared) => shared,
                None => self.allocate_one_off(
                    device,
                    wave_bytes,
                    wanted,
                    if demand.resident { wanted } else { group },
                )?,
            };
        self.one_off = Arc::downgrade(&backing);
        self.planned_wave_bytes = 0;
        self.stalls.push_back(Stall { position: demand.position, backing, once: true });
        Ok(())
    }

    /// The scratch that the queue keeps, grown to serve such waves, unless that would be over the
    /// threshold or memory is short.
    pub(super) fn keep(
        &mut self,
        device: &Device,
        wave_bytes: u64,
    ) -> Result<Option<Arc<Backing>>> {
        if let Some(kept) = self.kept.as_ref().filter(|kept| kept.wave_bytes >= wave_bytes) {
            return Ok(Some(kept.clone()));
        }
        let Size { wave_bytes, all_waves, addressable } = Size::new(device, wave_bytes);
        let bytes = wave_bytes * all_waves * u64::from(device.node().shader_engines());
        if all_waves > addressable || bytes > device.scratch_threshold() {
            return Ok(None);
        }
        self.kept = None;
        self.kept = unless_full(Backing::new(device, wave_bytes, all_waves))?.map(Arc::new);
        Ok(self.kept.clone())
    }

    /// When memory is short, fewer waves run at once, down to `group`.
    fn allocate_one_off(
        &self,
        device: &Device,
        wave_bytes: u64,
        mut waves: u64,
        group: u64,
    ) -> Result<Arc<Backing>> {
        while waves > group {
            if let Some(backing) = unless_full(Backing::new(device, wave_bytes, waves))? {
                return Ok(Arc::new(backing));
            }
            if let Some(shared) =
                self.one_off.upgrade().filter(|shared| shared.serves(wave_bytes, group))
            {
                return Ok(shared);
            }
            waves = (waves / 2).max(group);
        }
        Backing::new(device, wave_bytes, group).map(Arc::new)
    }

    /// Frees all of an idle queue's scratch, if that is over `limit` bytes (S6).
    pub(super) fn reclaim(&mut self, hardware: &AqlQueue, limit: u64) -> Result<()> {
        let is_over = |backing: &Arc<Backing>| backing.memory.size() as u64 > limit;
        if !self.kept.iter().chain(&self.installed).any(is_over) {
            return Ok(());
        }
        Ok(hardware.driver().while_off(|| {
            hardware.set_scratch(&hardware.no_scratch, false);
            *self = Self::default();
        })?)
    }

    /// Answers a stall, if there is one. Firmware has drained the queue by then, so the scratch
    /// that it had can go (ROCr: `HandleInsufficientScratch`).
    pub(super) fn serve(
        &mut self,
        hardware: &AqlQueue,
        end: u64,
    ) -> core::result::Result<(), Cause> {
        match hardware.stall().load(Acquire) as i64 {
            0 => {}
            AmdQueue::INACTIVE_SCRATCH_USED => {
                hardware.set_scratch(&hardware.no_scratch, false);
                self.installed = None;
                // In this order: firmware resumes when the property clears (S7).
                hardware.stall().store(0, Release);
                hardware.properties().fetch_and(!AmdQueue::PROPERTY_USE_SCRATCH_ONCE, Release);
            }
            code if code & AmdQueue::INACTIVE_SCRATCH != 0 => {
                // No source says exactly when firmware stalls, so skip any stall that it did without.
                let lanes = if code & AmdQueue::INACTIVE_SCRATCH_WAVE32 != 0 { 32 } else { 64 };
                let has = self.installed.as_ref().map_or(0, |installed| installed.wave_bytes);
                let is_short = |packet: KernelDispatch| {
                    packet.header.packet_type() == Ok(PacketType::KernelDispatch)
                        && u64::from(packet.private_segment_size) * lanes > has
                };
                let stalled =
                    (hardware.read_index()..end).find(|&index| is_short(hardware.peek(index)));
                while self.stalls.get(1).is_some_and(|next| Some(next.position) <= stalled) {
                    self.stalls.pop_front();
                }
                let next = self.stalls.front().ok_or(Cause::Unknown(code as u64))?;
                // If it stalled early, the next kernel's scratch serves, but must not be used up.
                let is_due = Some(next.position) <= stalled;
                let (backing, once) = (next.backing.clone(), next.once && is_due);
                self.stalls.pop_front_if(|_| is_due);
                hardware.set_scratch(&backing.fields, once);
                self.installed = Some(backing);
                hardware.stall().store(0, Release);
            }
            code => return Err(Cause::from_inactive_signal(code as u64)),
        }
        Ok(())
    }
}

fn unless_full(backing: Result<Backing>) -> Result<Option<Backing>> {
    match backing {
        Err(Error::OutOfMemory { .. }) => Ok(None),
        backing => backing.map(Some),
    }
}
