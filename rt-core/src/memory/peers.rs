//! One GPU's access to another's memory (M5).

use crate::{Device, Error, Result};
use alloc::vec::Vec;
use kfd::{Buffer, Errno, topology::PeerLink};

/// Each owner of memory, with a device that has been given access to it.
pub(crate) type Peers = Vec<(usize, usize)>;

impl Device {
    /// How it reaches the memory of `peer`, if it can.
    pub fn link_to(&self, peer: &Device) -> Option<PeerLink> {
        self.try_link_to(peer).ok()?
    }

    /// [`link_to`](Self::link_to), which fails if descriptors or memory are too short to find out.
    pub fn try_link_to(&self, peer: &Device) -> Result<Option<PeerLink>> {
        Ok(self.peer_links()?.iter().find(|link| link.node == peer.node().index).copied())
    }

    /// Lets its kernels use the memory that is allocated on `peer`, now or later. Pools and
    /// mappings have access lists of their own. Returns false if they could already.
    pub fn enable_peer_access(&self, peer: &Device) -> Result<bool> {
        self.check_link(peer)?;
        let (shared, gpu, pair) = (&self.runtime().0, self.gpu()?, (peer.index(), self.index()));
        // From here on, whoever allocates maps the memory here too.
        let mut peers = shared.peers.lock();
        if peers.contains(&pair) {
            return Ok(false);
        }
        peers.push(pair);
        drop(peers);
        let map_all = || {
            let buffers = shared.memory.lock().device_buffers(peer.index());
            buffers.iter().try_for_each(|buffer| buffer.map_on(gpu))?;
            let regions = shared.memory.lock().regions.all();
            regions.iter().try_for_each(|region| region.admit_peer(self, peer.index()))
        };
        map_all().map(|()| true).inspect_err(|_| _ = self.forget_peer(peer))
    }

    /// Stops mapping the later allocations of `peer`. Returns false if access was not enabled.
    pub fn disable_peer_access(&self, peer: &Device) -> Result<bool> {
        self.check_link(peer)?;
        Ok(self.forget_peer(peer))
    }

    fn forget_peer(&self, peer: &Device) -> bool {
        let pair = (peer.index(), self.index());
        self.runtime().0.peers.lock().extract_if(.., |other| *other == pair).next().is_some()
    }

    /// Refuses a device whose memory this one cannot map.
    pub(crate) fn check_reaches(&self, owner: &Device) -> Result<()> {
        if self == owner { Ok(()) } else { self.check_link(owner) }
    }

    fn check_link(&self, peer: &Device) -> Result<()> {
        self.same_runtime(peer)?;
        self.try_link_to(peer)?
            .map(drop)
            .ok_or(Error::NoPeerAccess { device: self.index(), peer: peer.index() })
    }

    /// Maps a buffer of this device on its peers. So that one which is enabled meanwhile does not
    /// miss it, the buffer is in the registry, or in a region, already.
    pub(crate) fn map_on_peers(&self, buffer: &Buffer) -> Result<()> {
        let (runtime, owner) = (self.runtime(), self.index());
        let peers: Vec<_> = runtime
            .0
            .peers
            .lock()
            .iter()
            .filter(|pair| pair.0 == owner)
            .map(|pair| pair.1)
            .collect();
        peers.into_iter().try_for_each(|peer| Ok(buffer.map_on(runtime.device(peer)?.gpu()?)?))
    }

    /// Maps a buffer of device `owner` here, for a copy. Returns false if that cannot be done.
    #[inline(never)]
    pub(crate) fn map_from_peer(&self, buffer: &Buffer, owner: usize) -> Result<bool> {
        if self.try_link_to(&self.runtime().device(owner)?)?.is_none() {
            return Ok(false);
        }
        match buffer.map_on(self.gpu()?) {
            // The driver has conditions that the topology does not show (linux: kfd_mem_attach).
            Err(error) if error.errno == Errno::EINVAL => Ok(false),
            result => Ok(result.map(|()| true)?),
        }
    }
}
