//! The memory that replays run from, and how updates reach it.
//!
//! The GPU reads arguments and commands in place, so an image that a replay may be using is never
//! written. An update only goes in a log. The next launch applies the log to an image that is idle,
//! or makes another.

use super::{Operation, dispatch::Binding, filled, layout::Layout};
use crate::{Device, Result, queue::Milestone};
use alloc::{collections::VecDeque, sync::Arc, vec::Vec};
use amdgpu_pm4::{GpuAddress, aql::Slot};
use kfd::{Buffer, Placement};

/// A launch that finds this much memory in use, or this many images, waits as for a full ring.
const MOST_BYTES: usize = 64 << 20;
const MOST_IMAGES: usize = 256;
/// One to run, one that is queued and one to write, whatever their size.
const FEWEST_IMAGES: usize = 3;

/// A graph's operations as they are now.
pub(super) struct Nodes {
    pub operations: Vec<Operation>,
    pub enabled: Vec<bool>,
}

pub(super) struct Image {
    memory: Arc<Buffer>,
    /// One for each place. Launches copy them, so the GPU never reads these.
    pub packets: Vec<Slot>,
    /// How many changes it has, or none if nothing has been written.
    version: Option<u64>,
    binding: Binding,
    /// The end of its last use. An executable's replays are in order, so that ends them all.
    pub used_until: Option<Milestone>,
}

impl Image {
    fn new(device: &Device, layout: &Layout) -> Result<Self> {
        // The kind of memory that a queue's own arguments and PM4 buffers have (M9, Q2).
        let memory =
            device.allocate_buffer(Placement::UncachedHost.executable(), layout.bytes())?;
        Ok(Self {
            memory: Arc::new(memory),
            packets: filled(Slot::EMPTY, layout.places.len())?,
            version: None,
            binding: Binding::default(),
            used_until: None,
        })
    }

    pub fn address(&self) -> GpuAddress {
        self.memory.address()
    }

    fn is_idle(&self) -> Result<bool> {
        Ok(self.used_until.as_ref().map_or(Ok(None), Milestone::event)?.is_none())
    }

    /// # Safety
    ///
    /// It is idle.
    unsafe fn write(
        &mut self,
        layout: &Layout,
        nodes: &Nodes,
        places: impl Iterator<Item = usize>,
    ) {
        let (start, base) = (self.memory.as_ptr().as_ptr(), self.address());
        // SAFETY: the buffer is host memory of at least this size, and the GPU is not using it.
        let bytes = unsafe { core::slice::from_raw_parts_mut(start, layout.bytes()) };
        for index in places {
            let place = &layout.places[index];
            let dispatch = nodes.operations[place.node].dispatch().expect("it has a place");
            let node = (dispatch, nodes.enabled[place.node]);
            self.packets[index] = layout.write(place, node, self.binding, (bytes, base));
        }
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        if let Some(end) = &self.used_until {
            end.retain(self.memory.clone());
        }
    }
}

/// The images of one layout.
#[derive(Default)]
pub(super) struct Images {
    /// In the order of their last use.
    images: VecDeque<Image>,
    /// The places of the latest changes. An image that lacks more than these is written anew.
    log: VecDeque<usize>,
    changes: u64,
}

impl Images {
    pub fn note_change(&mut self, layout: &Layout, place: usize) {
        if self.log.len() == layout.places.len() {
            self.log.pop_front();
        }
        match self.log.try_reserve(1) {
            Ok(()) => self.log.push_back(place),
            Err(_) => self.log.clear(),
        }
        self.changes += 1;
    }

    /// The image that has every change and this binding, if one does.
    #[inline(always)]
    pub fn current(&mut self, binding: Binding) -> Option<&mut Image> {
        self.latest().filter(|image| image.binding == binding)
    }

    /// The same, whatever its binding.
    #[inline(always)]
    pub fn latest(&mut self) -> Option<&mut Image> {
        let version = Some(self.changes);
        self.images.back_mut().filter(|image| image.version == version)
    }

    /// Makes an image [`current`](Self::current). It may wait, so no queue may be locked.
    pub fn refresh(
        &mut self,
        device: &Device,
        layout: &Layout,
        nodes: &Nodes,
        binding: Binding,
    ) -> Result<()> {
        let mut image = self.take_idle(device, layout)?;
        let is_rebound = core::mem::replace(&mut image.binding, binding) != binding;
        let lacking = image.version.replace(self.changes).map(|had| (self.changes - had) as usize);
        // SAFETY: it is idle.
        unsafe {
            match lacking.and_then(|lacking| self.log.len().checked_sub(lacking)) {
                Some(first) => {
                    let bound = if is_rebound { &layout.bound[..] } else { &[] };
                    image.write(layout, nodes, self.log.range(first..).chain(bound).copied());
                }
                None => image.write(layout, nodes, 0..layout.places.len()),
            }
        }
        self.images.push_back(image);
        Ok(())
    }

    /// Prefers the latest, which lacks the fewest changes.
    fn take_idle(&mut self, device: &Device, layout: &Layout) -> Result<Image> {
        let images = &mut self.images;
        for index in [images.len().saturating_sub(1), 0] {
            if images.get(index).map_or(Ok(false), Image::is_idle)? {
                return Ok(images.remove(index).expect("it is there"));
            }
        }
        if images.len() < (MOST_BYTES / layout.bytes()).clamp(FEWEST_IMAGES, MOST_IMAGES) {
            return Image::new(device, layout);
        }
        let oldest = images[0].used_until.as_ref().map_or(Ok(None), Milestone::event)?;
        oldest.map_or(Ok(()), |event| event.synchronize())?;
        Ok(images.pop_front().expect("it is there"))
    }
}
