//! One GPU.

use crate::{
    Error, Properties, Result, Runtime, Stream, StreamOptions,
    code::Target,
    discovery::{Found, open_render_node},
    generation::Generation,
    module::Builtins,
    queue::{ComputeQueue, Purpose, Queues, scratch::MAX_WAVE_BYTES, sdma::CopyEngines},
    runtime::name_conflict,
    shared_memory::SharedMemory,
    stream::{self, Activity, Class},
    system::System,
};
use alloc::{boxed::Box, string::String, sync::Arc, vec::Vec};
use core::{
    fmt,
    sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
};
use kfd::{
    Buffer, Gpu, Host, Lazy, Mutex, Placement, RenderNode,
    topology::{HostLink, LocalMemory, Node, PeerLink},
};

/// As in AMD's runtime (clr: device.hpp).
const DEFAULT_STACK_BYTES: u32 = 1024;
/// As in AMD's runtime (ROCr: `DEFAULT_SCRATCH_SINGLE_LIMIT`).
const DEFAULT_SCRATCH_THRESHOLD: u64 = 140 << 20;

const DEFAULT_PRINTF_BUFFER_BYTES: u32 = 1 << 20;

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
    render_node: Lazy<Arc<RenderNode>>,
    active: Lazy<Box<Active>>,
    activity: Arc<Activity>,
    null_stream: Arc<stream::Inner>,
    stack_bytes: AtomicU32,
    scratch_threshold: AtomicU64,
    printf_buffer_bytes: AtomicU32,
    local_memory: Lazy<LocalMemory>,
    host_link: spin::Once<HostLink>,
    peer_links: spin::Once<Vec<PeerLink>>,
    properties: Lazy<Properties>,
}

/// What a GPU has once it is in use. The queues are dropped before the memory that they use.
pub(crate) struct Active {
    pub copy_engines: Mutex<CopyEngines>,
    pub queues: Queues,

    pub builtins: Lazy<Builtins>,
    /// The state of the device library's `malloc` (H6).
    pub heap: Lazy<Buffer>,
    gpu: Arc<Gpu>,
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
            render_node: Lazy::new(host),
            active: Lazy::new(host),
            null_stream: stream::Inner::new(host, activity.clone(), Class::Null, null_options),
            activity,
            stack_bytes: AtomicU32::new(DEFAULT_STACK_BYTES),
            scratch_threshold: AtomicU64::new(DEFAULT_SCRATCH_THRESHOLD),
            printf_buffer_bytes: AtomicU32::new(DEFAULT_PRINTF_BUFFER_BYTES),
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
    /// The most that [`set_stack_limit`](Self::set_stack_limit) takes.
    pub const MAX_STACK_BYTES: u32 = (MAX_WAVE_BYTES / 64) as u32;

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
            self.host_link().atomics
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
            if ring.completed() < ring.position() {
                markers.extend(ring.covering(self, ring.position())?);
            }
        }
        markers.iter().try_for_each(|marker| self.runtime.wait_for(&marker.signal))?;
        self.runtime.0.pools.after_wait(&self.runtime);
        Ok(())
    }

    /// The stack of each thread, for kernels whose own need the compiler could not work out.
    #[inline]
    pub fn stack_limit(&self) -> u32 {
        self.state.stack_bytes.load(Relaxed)
    }

    /// Sets [`stack_limit`](Self::stack_limit) for later launches.
    pub fn set_stack_limit(&self, bytes: u32) -> Result<()> {
        if bytes > Self::MAX_STACK_BYTES {
            return Err(Error::Invalid("a thread's stack can have at most 131056 bytes"));
        }
        self.state.stack_bytes.store(bytes, Relaxed);
        Ok(())
    }

    /// The most scratch that a queue keeps between launches. A kernel that needs more gets memory
    /// of its own, for as long as it runs.
    pub fn scratch_threshold(&self) -> u64 {
        self.state.scratch_threshold.load(Relaxed)
    }

    /// The most scratch that one launch can have: 4 GiB for each XCC (S2).
    pub fn max_scratch(&self) -> u64 {
        u64::from(self.node().num_xcc) << 32
    }

    /// Sets [`scratch_threshold`](Self::scratch_threshold). Lowering it waits for the work so far,
    /// and frees the scratch that is over it.
    pub fn set_scratch_threshold(&self, bytes: u64) -> Result<()> {
        if bytes > self.max_scratch() {
            return Err(Error::Invalid("the scratch threshold can be at most 4 GiB for each XCC"));
        }
        if self.state.scratch_threshold.swap(bytes, Relaxed) > bytes {
            self.synchronize()?;
            self.queues().try_for_each(|queue| queue.reclaim_scratch(bytes))?;
        }
        Ok(())
    }

    /// How much one launch of a kernel that was compiled for buffered `printf` can print.
    pub fn printf_buffer_bytes(&self) -> u32 {
        self.state.printf_buffer_bytes.load(Relaxed)
    }

    /// Sets [`printf_buffer_bytes`](Self::printf_buffer_bytes), to at least a page.
    pub fn set_printf_buffer_bytes(&self, bytes: u32) {
        self.state.printf_buffer_bytes.store(bytes.max(kfd::PAGE_SIZE as u32), Relaxed);
    }

    #[inline(always)]
    pub(crate) fn active(&self) -> Option<&Active> {
        self.state.active.get().map(|active| &**active)
    }

    /// Binds the GPU, if this is its first use.
    #[inline]
    pub(crate) fn activate(&self) -> Result<&Active> {
        self.state.active.get_or_make(|| self.bind()).map(|active| &**active)
    }

    #[cold]
    fn bind(&self) -> Result<Box<Active>> {
        let host = self.runtime.host();
        let gpu = Gpu::acquire(&self.runtime.0.driver, self.node(), self.render_node()?)
            .map_err(name_conflict)?;
        let system = self.runtime.start_system(&gpu)?;
        // A handler halts the wave, which would be a hang if its report went nowhere.
        if self.runtime.hears_of_traps() {
            let code = self.generation().trap_handler;
            let mut handler = Buffer::new(&gpu, Placement::Host.executable(), code.len())?;
            handler.initialize_bytes(code);
            // SAFETY: the buffer holds this generation's handler.
            unsafe { gpu.set_trap_handler(handler) }?;
        }
        system.admit(&gpu)?;
        Ok(Box::new(Active {
            copy_engines: Mutex::new(host, CopyEngines::default()),
            queues: Queues::new(host),

            builtins: Lazy::new(host),
            heap: Lazy::new(host),
            gpu,
        }))
    }

    pub(crate) fn gpu(&self) -> Result<&Arc<Gpu>> {
        Ok(&self.activate()?.gpu)
    }

    pub(crate) fn system(&self) -> Result<&System> {
        self.runtime.start_system(self.gpu()?)
    }

    pub(crate) fn queues(&self) -> impl Iterator<Item = &ComputeQueue> {
        self.active().into_iter().flat_map(|active| active.queues.iter())
    }

    pub(crate) fn generation(&self) -> &'static Generation {
        self.state.found.generation
    }

    pub(crate) fn render_node(&self) -> Result<&Arc<RenderNode>> {
        if let Some(opened) = &self.state.found.opened {
            return Ok(opened);
        }
        let open = || open_render_node(&self.runtime.0.driver, self.node());
        self.state.render_node.get_or_make(open).map_err(|reason| Error::NoDevice([reason].into()))
    }

    pub(crate) fn local_memory(&self) -> Result<&LocalMemory> {
        Ok(self
            .state
            .local_memory
            .get_or_make(|| self.node().local_memory(&**self.runtime.host()))?)
    }

    pub(crate) fn host_link(&self) -> HostLink {
        *self.state.host_link.call_once(|| self.node().host_link(&**self.runtime.host()))
    }

    pub(crate) fn peer_links(&self) -> &[PeerLink] {
        self.state.peer_links.call_once(|| self.node().peer_links(&**self.runtime.host()))
    }

    /// Addresses and signals mean nothing to another runtime's GPUs.
    pub(crate) fn same_runtime(&self, other: &Self) -> Result<()> {
        let same = Arc::ptr_eq(&self.runtime.0, &other.runtime.0);
        same.then_some(()).ok_or(Error::Invalid("the objects belong to different runtimes"))
    }

    /// The names of the kernels that its queues are running or are about to run.
    pub(crate) fn kernels_in_flight(&self) -> Vec<String> {
        let descriptors: Vec<_> = self.queues().flat_map(ComputeQueue::kernels_in_flight).collect();
        let (registry, mut names) = (self.runtime.0.memory.lock(), Vec::<String>::new());
        for (object, offset) in
            descriptors.iter().filter_map(|address| registry.code_at(address.get()))
        {
            let kernel = object.kernels().iter().find(|kernel| kernel.descriptor_offset == offset);
            names.extend(
                kernel.map(|kernel| kernel.name().into()).filter(|name| !names.contains(name)),
            );
        }
        names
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
