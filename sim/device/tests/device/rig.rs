//! A client that keeps every rule until a test makes it break one.

use amdgpu_pm4::aql::{Fences, KernelDispatch, Pm4Indirect, Slot};
use amdgpu_pm4::queue::{AmdQueue, AmdSignal};
use amdgpu_pm4::{Family, GpuAddress, descriptor::KernelDescriptor, pm4::AcquireMem};
use kfd::{Errno, Fd, Host, uapi::*};
use rt_core::code::{self, CodeObject};
use sim_device::{Config, Rule, SimHost, Verdict};
use std::cell::Cell;
use std::ptr::NonNull;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

pub const WRITABLE: u32 = KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE;
pub const EXECUTABLE: u32 = KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE;
pub const GTT: u32 = KFD_IOC_ALLOC_MEM_FLAGS_GTT | WRITABLE | EXECUTABLE;
pub const HOST: u32 = GTT | KFD_IOC_ALLOC_MEM_FLAGS_COHERENT | KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED;
pub const PRIVATE_VRAM: u32 = KFD_IOC_ALLOC_MEM_FLAGS_VRAM | WRITABLE | EXECUTABLE;
pub const VRAM: u32 = PRIVATE_VRAM | KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC;

pub const AQL: u32 = KFD_IOC_QUEUE_TYPE_COMPUTE_AQL;
pub const PM4: u32 = KFD_IOC_QUEUE_TYPE_COMPUTE;
pub const SDMA: u32 = KFD_IOC_QUEUE_TYPE_SDMA;

pub const TARGETS: [&str; 7] =
    ["gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1151", "gfx1201"];
pub const TEST_KERNELS: &[u8] = include_bytes!("../../../../rt-core/tests/kernels/tests.hipfb");
pub const BUILTIN_KERNELS: &[u8] = include_bytes!("../../../../rt-core/kernels/builtin.hipfb");

pub fn config(gpus: &str) -> Config {
    Config { deterministic: true, trace: true, ..gpus.parse().unwrap() }
}

pub fn harsh(gpus: &str, seed: u64) -> Config {
    Config { harsh: Some(seed), ..config(gpus) }
}

pub fn peek<T: FromBytes>(address: u64) -> T {
    // SAFETY: Tests pass addresses that they have mapped, aligned for `T`.
    unsafe { (address as *const T).read_volatile() }
}

pub fn poke<T: IntoBytes + Immutable + ?Sized>(address: u64, value: &T) {
    let bytes = value.as_bytes();
    // SAFETY: Tests pass addresses that they have mapped.
    unsafe { (address as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) }
}

pub fn gpu(address: u64) -> GpuAddress {
    GpuAddress::new(address)
}

pub fn pointer(address: u64) -> NonNull<u8> {
    NonNull::new(address as *mut u8).unwrap()
}

pub struct Rig {
    pub host: SimHost,
    pub config: Config,
    pub kfd: Fd,
    pub renders: Vec<Fd>,
    pub ids: Vec<u32>,
    pub event_page: u64,
    pub event_page_handle: u64,
    pub fault_event: u32,
    pub reset_event: u32,
}

impl Rig {
    /// A client that has only opened the device nodes.
    pub fn opened(config: Config) -> Self {
        let host = SimHost::new(config.clone()).tolerant();
        let mut renders: Vec<_> =
            config.device_nodes().iter().map(|p| host.open(p).unwrap()).collect();
        let files = config.sysfs();
        let id = |node| {
            files[&format!("/sys/devices/virtual/kfd/kfd/topology/nodes/{node}/gpu_id")]
                .trim()
                .parse()
        };
        let ids = (1..renders.len()).map(|node| id(node).unwrap()).collect();
        let kfd = renders.remove(0);
        Self {
            host,
            config,
            kfd,
            renders,
            ids,
            event_page: 0,
            event_page_handle: 0,
            fault_event: 0,
            reset_event: 0,
        }
    }

    /// A client that can allocate.
    pub fn acquired(config: Config) -> Self {
        let rig = Self::opened(config);
        for (&gpu_id, render) in rig.ids.iter().zip(&rig.renders) {
            rig.ioctl(AcquireVmArgs { drm_fd: render.0 as u32, gpu_id }).unwrap();
        }
        rig
    }

    /// A client that is ready for queues.
    pub fn with(config: Config) -> Self {
        let mut rig = Self::acquired(config);
        for &gpu_id in &rig.ids {
            let default_policy = KFD_IOC_CACHE_POLICY_NONCOHERENT;
            rig.ioctl(SetMemoryPolicyArgs { gpu_id, default_policy, ..Default::default() })
                .unwrap();
        }
        if rig.config.driver_minor >= 13 {
            rig.ioctl(RuntimeEnableArgs { mode_mask: 1, ..Default::default() }).unwrap();
        }
        let page = rig.buffer_on(0, 32 << 10, HOST);
        (rig.event_page, rig.event_page_handle) = (page.va_addr, page.handle);
        rig.fault_event = rig.event_with_page(KFD_IOC_EVENT_MEMORY, page.handle).unwrap();
        rig.reset_event = rig.event(KFD_IOC_EVENT_HW_EXCEPTION);
        rig
    }

    pub fn new(gpus: &str) -> Self {
        Self::with(config(gpus))
    }

    pub fn property(&self, name: &str) -> u32 {
        let text = &self.config.sysfs()["/sys/devices/virtual/kfd/kfd/topology/nodes/1/properties"];
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.unwrap().parse().unwrap()
    }

    pub fn family(&self) -> Family {
        [Family::Gfx9, Family::Gfx10, Family::Gfx11, Family::Gfx12]
            [self.property("gfx_target_version") as usize / 10000 - 9]
    }

    pub fn cus(&self) -> u32 {
        self.property("simd_count") / self.property("simd_per_cu")
    }

    /// The findings since last asked, once the GPUs have done all that they can.
    pub fn verdicts(&self) -> Vec<Verdict> {
        self.host.settle();
        let findings = self.host.take_findings();
        findings.iter().for_each(|finding| println!("{finding}"));
        let mut verdicts: Vec<_> = findings.iter().map(|finding| finding.verdict).collect();
        verdicts.dedup();
        verdicts
    }

    #[track_caller]
    pub fn assert_clean(&self) {
        assert_eq!(self.verdicts(), []);
    }

    #[track_caller]
    pub fn assert_imprudent(&self, rule: Rule) {
        assert_eq!(self.verdicts(), [Verdict::Imprudent(rule)]);
    }

    #[track_caller]
    pub fn assert_stopped(&self, rule: Rule) {
        assert_eq!(self.verdicts(), [Verdict::Refused(rule)]);
    }

    #[track_caller]
    pub fn assert_refused<T>(&self, result: Result<T, Errno>, rule: Rule, errno: Errno) {
        assert_eq!(result.err(), Some(errno));
        self.assert_stopped(rule);
    }

    pub fn ioctl_once<T: Ioctl>(&self, fd: Fd, args: &mut T) -> Result<(), Errno> {
        // SAFETY: The argument has the request's type, and tests keep what it points to alive.
        unsafe { self.host.ioctl(fd, T::REQUEST, std::ptr::from_mut(args).cast()) }
    }

    pub fn ioctl_on<T: Ioctl>(&self, fd: Fd, mut args: T) -> Result<T, Errno> {
        loop {
            match self.ioctl_once(fd, &mut args) {
                Err(Errno::EINTR) => {}
                result => return result.map(|()| args),
            }
        }
    }

    pub fn ioctl<T: Ioctl>(&self, args: T) -> Result<T, Errno> {
        self.ioctl_on(self.kfd, args)
    }

    pub fn reserve(&self, size: u64) -> u64 {
        self.host.reserve(size as usize).unwrap().addr().get() as u64
    }

    pub fn mmap(&self, address: u64, size: u64, fd: Fd, offset: u64) -> Result<u64, Errno> {
        // SAFETY: Tests pass a reserved range.
        unsafe { self.host.map(pointer(address), size as usize, fd, offset) }.map(|()| address)
    }

    pub fn allocation(&self, size: u64, flags: u32) -> AllocMemoryOfGpuArgs {
        let va_addr = self.reserve(size.max(1));
        AllocMemoryOfGpuArgs { va_addr, size, flags, gpu_id: self.ids[0], ..Default::default() }
    }

    pub fn map(&self, handle: u64, ids: &[u32]) -> Result<(), Errno> {
        let (device_ids_array_ptr, n_devices) = (ids.as_ptr() as u64, ids.len() as u32);
        self.ioctl(MapMemoryToGpuArgs { handle, device_ids_array_ptr, n_devices, n_success: 0 })
            .map(drop)
    }

    pub fn unmap(&self, handle: u64) -> Result<(), Errno> {
        let (device_ids_array_ptr, n_devices) = (self.ids.as_ptr() as u64, self.ids.len() as u32);
        self.ioctl(UnmapMemoryFromGpuArgs { handle, device_ids_array_ptr, n_devices, n_success: 0 })
            .map(drop)
    }

    /// A buffer that every GPU and, if it can, the CPU has mapped.
    pub fn buffer_on(&self, gpu: usize, size: u64, flags: u32) -> AllocMemoryOfGpuArgs {
        let args = AllocMemoryOfGpuArgs { gpu_id: self.ids[gpu], ..self.allocation(size, flags) };
        let buffer = self.ioctl(args).unwrap();
        self.map(buffer.handle, &self.ids).unwrap();
        if flags != PRIVATE_VRAM {
            self.mmap(buffer.va_addr, size, self.renders[gpu], buffer.mmap_offset).unwrap();
        }
        buffer
    }

    pub fn buffer(&self, size: u64, flags: u32) -> u64 {
        self.buffer_on(0, size, flags).va_addr
    }

    /// Host memory that holds a value.
    pub fn holding<T: IntoBytes + Immutable + ?Sized>(&self, value: &T) -> u64 {
        let address = self.buffer(size_of_val(value) as u64 + 4096, HOST);
        poke(address, value);
        address
    }

    pub fn event_with_page(&self, event_type: u32, event_page_offset: u64) -> Result<u32, Errno> {
        let args =
            CreateEventArgs { event_type, event_page_offset, auto_reset: 1, ..Default::default() };
        self.ioctl(args).map(|created| created.event_id)
    }

    pub fn event(&self, event_type: u32) -> u32 {
        self.event_with_page(event_type, 0).unwrap()
    }

    /// Waits for an event, and gives what it says unless the time runs out.
    pub fn wait(&self, event_id: u32, age: u64, timeout: u32) -> Option<EventData> {
        let mut data = EventData { event_id, ..Default::default() };
        data.set_last_event_age(age);
        let events_ptr = &raw mut data as u64;
        let args = WaitEventsArgs { events_ptr, num_events: 1, timeout, ..Default::default() };
        (self.ioctl(args).unwrap().wait_result == KFD_IOC_WAIT_RESULT_COMPLETE)
            .then(|| peek(events_ptr))
    }

    /// A signal whose value is 1, with its event.
    pub fn signal(&self) -> Signal {
        let event = self.event(KFD_IOC_EVENT_SIGNAL);
        let event_mailbox_ptr = gpu(self.event_page + 8 * u64::from(event));
        let fields = AmdSignal {
            kind: 1,
            value: 1,
            event_mailbox_ptr,
            event_id: event,
            ..FromZeros::new_zeroed()
        };
        Signal { address: gpu(self.holding(&fields)), event }
    }

    /// All that a queue needs, not yet created.
    pub fn plan(&self, queue_type: u32) -> Plan {
        let (ring, control) = (self.holding(&[Slot::EMPTY; 0]), self.buffer(4096, HOST));
        let (inactive, error) = (self.signal(), self.signal());
        [inactive, error].iter().for_each(|signal| signal.set(0));
        let mut args = CreateQueueArgs {
            ring_base_address: ring,
            ring_size: 4096,
            write_pointer_address: control + 56,
            read_pointer_address: control + 128,
            gpu_id: self.ids[0],
            queue_type,
            queue_percentage: 100,
            queue_priority: 7,
            ..Default::default()
        };
        if matches!(queue_type, AQL | PM4) {
            (args.eop_buffer_address, args.eop_buffer_size) =
                (self.buffer(4096, PRIVATE_VRAM), 4096);
            self.add_save_area(&mut args, error);
        }
        if queue_type == AQL {
            poke(ring, &[Slot::EMPTY; 64]);
            let mut queue = AmdQueue::new_zeroed();
            (queue.hsa_queue.base_address, queue.hsa_queue.size) = (gpu(ring), 64);
            (queue.group_segment_aperture_base_hi, queue.private_segment_aperture_base_hi) =
                (1 << 16, 2 << 16);
            queue.max_cu_id = self.cus() - 1;
            queue.max_wave_id =
                self.property("max_waves_per_simd") * self.property("simd_per_cu") - 1;
            queue.read_dispatch_id_field_base_byte_offset = 128;
            queue.queue_properties =
                AmdQueue::PROPERTY_IS_PTR64 | AmdQueue::PROPERTY_ENABLE_PROFILING;
            queue.queue_inactive_signal = inactive.address;
            poke(control, &queue);
        }
        Plan { args, control, inactive, error }
    }

    fn add_save_area(&self, args: &mut CreateQueueArgs, error: Signal) {
        let (size, xccs) = (self.property("cwsr_size"), self.property("num_xcc"));
        let waves = self.cus() / xccs * if self.family() == Family::Gfx9 { 40 } else { 32 };
        let waves = waves.min(self.property("array_count") / xccs * 512);
        let area = self.buffer(u64::from((size + waves * 32) * xccs).next_multiple_of(4096), GTT);
        for xcc in 0..xccs {
            let header = ContextSaveAreaHeader {
                debug_offset: (xccs - xcc) * size,
                debug_size: waves * 32 * xccs,
                err_payload_addr: error.address.get() + 8,
                err_event_id: error.event,
                ..Default::default()
            };
            poke(area + u64::from(xcc * size), &header);
        }
        (args.ctx_save_restore_address, args.ctx_save_restore_size) = (area, size);
        args.ctl_stack_size = self.property("ctl_stack_size");
    }

    pub fn create(&self, mut plan: Plan) -> Result<Queue, Errno> {
        plan.args = self.ioctl(plan.args)?;
        let offset = plan.args.doorbell_offset;
        let doorbells = self.mmap(self.reserve(8192), 8192, self.kfd, offset & !0x1fff)?;
        Ok(Queue { plan, doorbell: doorbells + (offset & 0x1fff), write: Cell::new(0) })
    }

    pub fn queue(&self, queue_type: u32) -> Queue {
        self.create(self.plan(queue_type)).unwrap()
    }

    /// A percentage of 0 suspends the queue.
    pub fn update(&self, queue: &Queue, queue_percentage: u32, queue_priority: u32) {
        let CreateQueueArgs { ring_base_address, queue_id, ring_size, .. } = queue.plan.args;
        let update = UpdateQueueArgs {
            ring_base_address,
            queue_id,
            ring_size,
            queue_percentage,
            queue_priority,
        };
        self.ioctl(update).unwrap();
    }

    pub fn set_mask(&self, queue: &Queue, mask: u32) -> Result<(), Errno> {
        let (queue_id, cu_mask_ptr) = (queue.plan.args.queue_id, self.holding(&mask));
        self.ioctl(SetCuMaskArgs { queue_id, num_cu_mask: 32, cu_mask_ptr }).map(drop)
    }

    /// Loads kernels, and leaves the instruction cache as it is.
    pub fn upload(&self, bundle: &[u8]) -> Kernels {
        let target = self.config.gpus[0].arch.name().parse().unwrap();
        let elf = code::select(bundle, target).unwrap();
        let object = CodeObject::parse(&elf).unwrap();
        let mut image = vec![0; object.load_size()];
        let base = self
            .buffer(image.len() as u64, if self.config.gpus[0].small_bar { HOST } else { VRAM });
        object.load(&elf, &mut image, gpu(base)).unwrap();
        poke(base, &*image);
        Kernels { object, base }
    }

    /// A vendor packet that runs PM4.
    pub fn vendor_packet(&self, words: &[u32], signal: GpuAddress) -> Pm4Indirect {
        Pm4Indirect::new(Fences::NONE, gpu(self.holding(words)), words.len() as u32, signal)
            .unwrap()
    }

    pub fn invalidate_code(&self) -> Vec<u32> {
        let acquire =
            AcquireMem::invalidate_code(self.family(), GpuAddress::NULL, AcquireMem::EVERYTHING);
        acquire.encode().unwrap().to_vec()
    }

    /// An AQL queue, and kernels that are ready to run on it.
    pub fn ready(&self, bundle: &[u8]) -> (Queue, Kernels) {
        let (queue, kernels) = (self.queue(AQL), self.upload(bundle));
        queue.push(self.vendor_packet(&self.invalidate_code(), GpuAddress::NULL));
        self.host.settle();
        (queue, kernels)
    }

    /// A dispatch of one work-item. Each argument takes eight bytes.
    pub fn dispatch(&self, kernels: &Kernels, name: &str, arguments: &[u64]) -> KernelDispatch {
        let object = kernels.descriptor(name);
        let descriptor: KernelDescriptor = peek(object);
        KernelDispatch {
            kernarg_address: gpu(self.holding(arguments)),
            private_segment_size: descriptor.private_segment_fixed_size,
            group_segment_size: descriptor.group_segment_fixed_size,
            ..KernelDispatch::new(Fences::SYSTEM, gpu(object))
        }
    }
}

pub struct Kernels {
    object: CodeObject,
    base: u64,
}

impl Kernels {
    pub fn descriptor(&self, name: &str) -> u64 {
        self.base + self.object.kernel(name).unwrap().descriptor_offset
    }

    pub fn entry(&self, name: &str) -> u64 {
        let address = self.descriptor(name);
        peek::<KernelDescriptor>(address).entry(gpu(address)).get()
    }
}

#[derive(Clone, Copy)]
pub struct Signal {
    pub address: GpuAddress,
    pub event: u32,
}

impl Signal {
    pub fn value(&self) -> i64 {
        peek(self.address.get() + 8)
    }

    pub fn set(&self, value: i64) {
        poke(self.address.get() + 8, &value);
    }
}

#[derive(Clone, Copy)]
pub struct Plan {
    pub args: CreateQueueArgs,
    /// The `amd_queue_t`.
    pub control: u64,
    pub inactive: Signal,
    /// Its value is the queue's error word.
    pub error: Signal,
}

impl Plan {
    pub fn edit(&self, edit: impl FnOnce(&mut AmdQueue)) {
        let mut queue = peek(self.control);
        edit(&mut queue);
        poke(self.control, &queue);
    }
}

pub struct Queue {
    pub plan: Plan,
    pub doorbell: u64,
    /// The write pointer, in the queue's own unit.
    pub write: Cell<u64>,
}

impl Queue {
    pub fn read_pointer(&self) -> u64 {
        peek(self.plan.args.read_pointer_address)
    }

    pub fn advance(&self, by: u64) {
        self.write.set(self.write.get() + by);
        poke(self.plan.args.write_pointer_address, &self.write.get());
    }

    pub fn slot(&self, index: u64) -> u64 {
        self.plan.args.ring_base_address + index % 64 * 64
    }

    /// Writes an AQL packet without ringing.
    pub fn place(&self, packet: impl Into<Slot>) {
        let (Slot(words), slot) = (packet.into(), self.slot(self.write.get()));
        poke(slot + 4, &words[1..]);
        poke(slot, &words[0]);
        self.advance(1);
    }

    pub fn push(&self, packet: impl Into<Slot>) {
        self.place(packet);
        poke(self.doorbell, &(self.write.get() - 1));
    }

    /// Submits PM4 or SDMA packets.
    pub fn submit(&self, words: &[u32]) {
        let unit = if self.plan.args.queue_type == PM4 { 1 } else { 4 };
        for word in words {
            poke(self.plan.args.ring_base_address + self.write.get() / unit % 1024 * 4, word);
            self.advance(unit);
        }
        poke(self.doorbell, &self.write.get());
    }
}
