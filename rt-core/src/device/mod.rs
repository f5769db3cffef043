//! One GPU.

mod active;
mod limits;

use crate::{
    Error, Properties, Result, Runtime, Stream, StreamOptions,
    code::Target,
    discovery::Found,
    generation::Generation,
    queue::{ComputeQueue, Purpose},
    stream::{self, Activity, Class},
};
use active::Active;
use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::fmt;
use kfd::{
    Host, Lazy, RenderNode,
    topology::{HostLink, LocalMemory, Node, PeerLink},
};
use limits::Limits;

/// A GPU. A clone is the same GPU.
#[derive(Clone)]
pub struct Device {
    /// Dropped first, so that the runtime decides the order in which everything goes.
    state: Arc<DeviceState>,
    runtime: Runtime,
}

/// Tells a device from all others that exist, without keeping it. None has zero.
pub(crate) type DeviceKey = usize;

pub(crate) struct DeviceState {
    index: usize,
    found: Found,
    target: Target,

    active: Lazy<Box<Active>>,
    activity: Arc<Activity>,
    null_stream: Arc<stream::Inner>,
    limits: Limits,
    local_memory: Lazy<LocalMemory>,
    host_link: spin::Once<HostLink>,
    peer_links: spin::Once<Vec<PeerLink>>,
    properties: Lazy<Properties>,
}

impl DeviceState {
    pub fn new(host: &Arc<dyn Host>, index: usize, found: Found, xnack: bool) -> Self {
        let sramecc = found.node.capability & kfd::uapi::HSA_CAP_SRAM_EDCSUPPORTED != 0;
        let activity = Arc::<Activity>::default();
        let null_options = StreamOptions { blocking: true, ..Default::default() };
        Self {
            index,
            target: Target::of_gpu(found.processor, sramecc, xnack),
            found,

            active: Lazy::new(host),
            null_stream: stream::Inner::new(host, activity.clone(), Class::Null, null_options),
            activity,
            limits: Limits::default(),
            local_memory: Lazy::new(host),
            host_link: spin::Once::new(),
            peer_links: spin::Once::new(),
            properties: Lazy::new(host),
        }
    }

    pub fn is_active(&self) -> bool {
        self.active.get().is_some()
    }

    /// Whether all of its work has been seen to complete. A queue that is locked counts as busy.
    #[inline(always)]
    pub fn is_known_idle(&self) -> bool {
        let is_idle = |queue: &ComputeQueue| {
            queue
                .state
                .try_lock()
                .is_some_and(|state| state.ring.completed() == state.ring.position())
        };
        self.active.get().is_none_or(|active| active.queues.iter().all(is_idle))
    }

    pub fn has(&self, capability: u32) -> bool {
        self.found.node.capability & capability != 0
    }
}

impl Device {
    pub(crate) fn new(runtime: Runtime, state: Arc<DeviceState>) -> Self {
        Self { state, runtime }
    }

    /// The runtime that it belongs to.
    #[inline]
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// Its place among [`Runtime::devices`].
    #[inline]
    pub fn index(&self) -> usize {
        self.state.index
    }

    #[inline(always)]
    pub(crate) fn key(&self) -> DeviceKey {
        Arc::as_ptr(&self.state).addr()
    }

    /// What code must be compiled for, such as `gfx90a:sramecc+:xnack-`.
    pub fn target(&self) -> Target {
        self.state.target
    }

    /// What the driver's topology says of it.
    #[inline]
    pub fn node(&self) -> &Node {
        &self.state.found.node
    }

    /// Its name, sizes and speeds. Asking does not bind the GPU.
    pub fn properties(&self) -> Result<&Properties> {
        self.state.properties.get_or_make(|| Properties::read(self))
    }

    /// A new stream that runs independently of all others.
    pub fn stream(&self) -> Stream {
        self.stream_with(StreamOptions::default())
    }

    /// A new stream.
    pub fn stream_with(&self, options: StreamOptions) -> Stream {
        let class = if options.blocking { Class::Blocking } else { Class::Independent };
        Stream::from_parts(
            self.clone(),
            stream::Inner::new(self.runtime.host(), self.state.activity.clone(), class, options),
        )
    }

    /// A stream for work that the runtime itself waits for.
    pub(crate) fn own_stream(&self) -> Stream {
        self.stream_for(Purpose::Runtime)
    }

    pub(crate) fn stream_for(&self, purpose: Purpose) -> Stream {
        let inner = stream::Inner::with_purpose(
            self.runtime.host(),
            self.state.activity.clone(),
            Class::Independent,
            StreamOptions::default(),
            purpose,
        );
        Stream::from_parts(self.clone(), inner)
    }

    /// Whether it has been bound, by an allocation or by work.
    pub fn is_active(&self) -> bool {
        self.state.is_active()
    }

    /// Whether it can run [cooperative launches](Stream::launch_cooperative).
    pub fn can_cooperate(&self) -> bool {
        // The other kind of barrier lives among the arguments, in host memory.
        if self.generation().gws_barrier {
            self.node().num_gws > 0
        } else {
            self.host_link().is_ok_and(|link| link.atomics)
        }
    }

    /// HIP's default stream. Its work waits for the earlier work of the device's
    /// [blocking](StreamOptions::blocking) streams, and theirs for its.
    pub fn null_stream(&self) -> Stream {
        Stream::from_parts(self.clone(), self.state.null_stream.clone())
    }

    /// Waits for the work so far on all of its streams.
    pub fn synchronize(&self) -> Result<()> {
        self.runtime.check()?;
        let mut markers = Vec::new();
        for queue in self.queues() {
            let ring = &mut queue.state.lock().ring;
            if let Some(marker) = ring.covering(self, ring.position())? {
                markers.push(marker);
            }
        }
        for marker in markers {
            self.runtime.wait_for(&marker.signal)?;
        }
        self.runtime.0.pools.after_wait(&self.runtime);
        Ok(())
    }

    pub(crate) fn generation(&self) -> &'static Generation {
        self.state.found.generation
    }

    pub(crate) fn render_node(&self) -> Result<&Arc<RenderNode>> {
        let opened = self.state.found.render_node(&self.runtime.0.driver);
        opened.or_else(|reason| Err(Error::NoDevice([reason.unless_shortage()?].into())))
    }

    pub(crate) fn local_memory(&self) -> Result<&LocalMemory> {
        Ok(self
            .state
            .local_memory
            .get_or_make(|| self.node().local_memory(&**self.runtime.host()))?)
    }

    pub(crate) fn host_link(&self) -> Result<&HostLink> {
        Ok(self.state.host_link.try_call_once(|| self.node().host_link(&**self.runtime.host()))?)
    }

    pub(crate) fn peer_links(&self) -> Result<&[PeerLink]> {
        Ok(self
            .state
            .peer_links
            .try_call_once(|| self.node().peer_links(&**self.runtime.host()))?)
    }

    /// Addresses and signals mean nothing to another runtime's GPUs.
    pub(crate) fn same_runtime(&self, other: &Self) -> Result<()> {
        let same = Arc::ptr_eq(&self.runtime.0, &other.runtime.0);
        same.then_some(()).ok_or(Error::Invalid("the objects belong to different runtimes"))
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.state, &other.state)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "device {} ({})", self.index(), self.target())
    }
}
