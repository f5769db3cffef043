//! A client that keeps every rule until a test makes it break one.

mod kernels;
mod queue;

pub use kernels::*;
pub use queue::*;

use amdgpu_pm4::{Family, GpuAddress, queue::AmdSignal};
use kfd::{Errno, Fd, Host, uapi::*};
use sim_device::{Config, Rule, SimHost, Verdict};
use std::ptr::NonNull;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

pub const WRITABLE: u32 = KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE;
pub const EXECUTABLE: u32 = KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE;
pub const GTT: u32 = KFD_IOC_ALLOC_MEM_FLAGS_GTT | WRITABLE | EXECUTABLE;
pub const HOST: u32 = GTT | KFD_IOC_ALLOC_MEM_FLAGS_COHERENT | KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED;
pub const PRIVATE_VRAM: u32 = KFD_IOC_ALLOC_MEM_FLAGS_VRAM | WRITABLE | EXECUTABLE;
pub const VRAM: u32 = PRIVATE_VRAM | KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC;

pub const TARGETS: [&str; 7] =
    ["gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1151", "gfx1201"];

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
