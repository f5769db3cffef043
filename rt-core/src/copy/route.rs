//! Who does a transfer, by where its ends lie and by its size. `docs/copies.md` has the table.

use super::{Pitched, Transfer, transfer::Manner};
use crate::{
    Device, Error, Result,
    memory::{Access, Location, Place},
};
use amdgpu_pm4::GpuAddress;

/// Up to here a kernel has finished before SDMA has started (clr: `GPU_FORCE_BLIT_COPY_SIZE`).
pub(crate) const SMALL_BYTES: usize = 16 << 10;
/// The same between two GPUs (clr: `ROC_P2P_SDMA_SIZE`).
const SMALL_PEER_BYTES: usize = 1 << 20;

/// The kind of memory at one end of a transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Residence {
    /// The memory of the device with this index.
    Device(usize),
    /// Host or managed memory that every GPU can reach.
    Pinned,
    /// Ordinary host memory.
    Pageable,
}

/// Where the ends of a transfer lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ends {
    /// What it writes.
    pub dst: Residence,
    /// What it reads, unless it is a fill.
    pub src: Option<Residence>,
}

/// How a GPU moves bytes between ranges that it maps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mover {
    Kernel {
        reads_outside: bool,
    },
    /// SDMA, or a kernel if no ring is free.
    Engine {
        reads_outside: bool,
        is_upload: bool,
    },
}

impl Mover {
    /// For a copy from host memory to the GPU's own.
    pub(super) fn upload(piece: &Transfer) -> Self {
        Self::choose(piece, SMALL_BYTES, Place::Local, Some(Place::Pinned))
    }

    /// For a copy from the GPU's own memory to the host's.
    pub(super) fn download(piece: &Transfer) -> Self {
        Self::choose(piece, SMALL_BYTES, Place::Pinned, Some(Place::Local))
    }

    fn choose(transfer: &Transfer, kernel_limit: usize, dst: Place, src: Option<Place>) -> Self {
        let reads_outside = src.is_some_and(|src| src != Place::Local);
        if src.is_some() && (transfer.manner == Manner::ByEngine || transfer.bytes() > kernel_limit)
        {
            let is_upload = (dst, src) == (Place::Local, Some(Place::Pinned));
            Self::Engine { reads_outside, is_upload }
        } else {
            Self::Kernel { reads_outside }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Route {
    /// The CPU, once the stream is idle.
    Cpu,
    /// The stream's GPU, which maps both ends.
    Direct(Mover),
    /// From ordinary host memory, through staging.
    Upload,
    /// To ordinary host memory, through staging.
    Download,
    /// The device with this index does it instead.
    Deputy(usize),
    /// Through staging, between two devices neither of which maps the other's end.
    Relay { reader: usize, writer: usize },
}

/// A transfer whose ends have been checked, as one GPU sees them.
#[derive(Clone, Copy)]
pub(super) struct Located {
    pub transfer: Transfer,
    pub dst: Location,
    pub src: Option<Location>,
}

impl Located {
    /// None if the transfer is empty, and so has no ends.
    pub fn new(device: &Device, transfer: &Transfer) -> Result<Option<Self>> {
        if transfer.bytes() == 0 {
            return Ok(None);
        }
        let dst = locate(device, transfer, transfer.dst, Access::Write)?;
        let src = transfer.src().map(|src| locate(device, transfer, src, Access::Read));
        if src.is_none() && dst.place == Place::Pageable {
            return Err(Error::NotAllocated(transfer.destination()));
        }
        Ok(Some(Self { transfer: *transfer, dst, src: src.transpose()? }))
    }

    pub fn ends(&self, device: &Device) -> Ends {
        let residence = |end: Location| match end.place {
            Place::Local => Residence::Device(device.index()),
            Place::Peer { owner, .. } => Residence::Device(owner),
            Place::Pinned => Residence::Pinned,
            Place::Pageable => Residence::Pageable,
        };
        Ends { dst: residence(self.dst), src: self.src.map(residence) }
    }

    /// The transfer with the GPU's addresses. Ordinary host memory keeps the CPU's.
    pub fn for_gpu(&self) -> Transfer {
        self.transfer.moved(self.dst.gpu, self.src.map(|src| src.gpu))
    }

    pub fn for_cpu(&self) -> Transfer {
        let address = |end: Location| GpuAddress::new(end.host.expose_provenance() as u64);
        self.transfer.moved(address(self.dst), self.src.map(address))
    }

    fn places(&self) -> impl Iterator<Item = Place> {
        self.src.into_iter().chain([self.dst]).map(|end| end.place)
    }

    fn is_mapped(&self) -> bool {
        !self.places().any(|place| matches!(place, Place::Peer { mapped: false, .. }))
    }

    /// Whether a caller that waits anyway would be done sooner with the CPU's own stores.
    ///
    /// A GPU's memory is written so only where AMD's runtime does that for kernel arguments (M10),
    /// and never read: each load would cross the bus.
    pub fn suits_cpu(&self, device: &Device) -> bool {
        let takes_stores = match self.dst.place {
            Place::Pinned | Place::Pageable => true,
            Place::Local => device.generation().snooped_vram,
            Place::Peer { .. } => false,
        };
        let on_host = |src: Location| matches!(src.place, Place::Pinned | Place::Pageable);
        self.transfer.bytes() <= SMALL_BYTES
            && takes_stores
            && self.dst.host_visible
            && self.src.is_none_or(|src| on_host(src) && src.host_visible)
    }

    pub fn route(&self, device: &Device) -> Result<Route> {
        use Place::*;
        if let Some(route) = self.route_through_peers(device)? {
            return Ok(route);
        }
        let (dst, src) = (self.dst.place, self.src.map(|src| src.place));
        let kernel_limit = match (dst, src) {
            (Pageable, Some(Pinned | Pageable)) | (Pinned, Some(Pageable))
                if self.dst.host_visible && self.src.is_some_and(|src| src.host_visible) =>
            {
                return Ok(Route::Cpu);
            }
            (Pageable, _) => return Ok(Route::Download),
            (_, Some(Pageable)) => return Ok(Route::Upload),
            (Local, Some(Pinned)) | (Pinned, Some(Local)) => SMALL_BYTES,
            // Our rings are on the engines that face PCIe (ROCr: `GetBlitObject`).
            (Local, Some(Peer { owner, .. })) | (Peer { owner, .. }, Some(Local))
                if device
                    .try_link_to(&device.runtime().device(owner)?)?
                    .is_some_and(|to| !to.xgmi) =>
            {
                SMALL_PEER_BYTES
            }
            _ => usize::MAX,
        };
        Ok(Route::Direct(Mover::choose(&self.transfer, kernel_limit, dst, src)))
    }

    /// Finds another GPU for what this one cannot reach, or would only pass along.
    fn route_through_peers(&self, device: &Device) -> Result<Option<Route>> {
        let is_own = |located: &Self| located.places().any(|place| place == Place::Local);
        if self.is_mapped() && (is_own(self) || self.transfer.bytes() <= SMALL_BYTES) {
            return Ok(None);
        }
        for place in self.places() {
            let Place::Peer { owner, .. } = place else { continue };
            // Memory with an access list may be closed even to its owner.
            if let Ok(Some(theirs)) = Self::new(&device.runtime().device(owner)?, &self.transfer)
                && theirs.is_mapped()
                && is_own(&theirs)
            {
                return Ok(Some(Route::Deputy(owner)));
            }
        }
        if self.is_mapped() {
            return Ok(None);
        }
        let Ends { dst, src } = self.ends(device);
        let owned = |end, side: Pitched, access| {
            let Residence::Device(owner) = end else { return Ok(None) };
            let theirs = locate(&device.runtime().device(owner)?, &self.transfer, side, access)?;
            Ok::<_, Error>((theirs.place == Place::Local).then_some(owner))
        };
        let writer = owned(dst, self.transfer.dst, Access::Write)?;
        let reader = src.zip(self.transfer.src()).map(|(end, src)| owned(end, src, Access::Read));
        match (reader.transpose()?.flatten(), writer) {
            (Some(reader), Some(writer)) => Ok(Some(Route::Relay { reader, writer })),
            _ => Err(Error::Invalid("no GPU has access to the memory")),
        }
    }
}

fn locate(device: &Device, transfer: &Transfer, side: Pitched, access: Access) -> Result<Location> {
    if access == Access::Write && transfer.manner == Manner::CpuWrites {
        return Ok(Location::as_given(Place::Pageable, side.address));
    }
    device.locate(side.address, transfer.span(side), access)
}

impl Device {
    /// Refuses a transfer that this device's streams would refuse now, and otherwise says where its
    /// ends lie. An empty one has none.
    pub fn check_transfer(&self, transfer: &Transfer) -> Result<Option<Ends>> {
        let Some(located) = Located::new(self, transfer)? else { return Ok(None) };
        located.route(self).map(|_| Some(located.ends(self)))
    }
}
