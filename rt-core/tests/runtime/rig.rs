//! A simulated machine with the test kernels loaded.

pub use crate::hosts::{Boot, runtime_on, runtime_with};
use rt_core::{Device, GpuAddress, Kernel, Module, PinnedBuffer, Runtime, Shape, Stream};
use sim_device::{Config, SimHost};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

pub const KERNELS: &[u8] = include_bytes!("../kernels/tests.hipfb");
pub const SAXPY: &[u8] = include_bytes!("../../../examples/kernels/saxpy.hipfb");

pub const FIBONACCI: &[u8] = include_bytes!("../../../examples/kernels/fibonacci.hipfb");

pub const GENERATIONS: [&str; 7] =
    ["gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1151", "gfx1201"];

pub struct Rig {
    pub module: Module,
    pub device: Device,
    pub runtime: Runtime,
    pub host: SimHost,
}

/// A machine that moves only while the runtime waits, so that a run replays exactly.
pub fn config(gpus: &str, harsh: Option<u64>) -> Config {
    let gpus = gpus.split('+').map(|gpu| gpu.parse().unwrap()).collect();
    Config { gpus, harsh, deterministic: true, ..Config::default() }
}

/// `BELLPULL_TEST_SEEDS` harsh seeds, or a few.
pub fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("BELLPULL_TEST_SEEDS").map_or(2, |count| count.parse().unwrap())
}

/// Runs a test on each of these machines, plain and harsh.
pub fn on(machines: &[&str], test: impl Fn(&Rig)) {
    for gpus in machines {
        for harsh in [None].into_iter().chain(seeds().map(Some)) {
            println!("on {gpus}, harsh {harsh:?}");
            test(&Rig::new(config(gpus, harsh)));
        }
    }
}

pub fn on_every_generation(test: impl Fn(&Rig)) {
    on(&GENERATIONS, test);
}

impl Rig {
    pub fn new(config: Config) -> Self {
        let host = SimHost::new(config);
        Self::with(runtime_on(&host).unwrap(), host)
    }

    pub fn with(runtime: Runtime, host: SimHost) -> Self {
        assert!(crate::hosts::is_on_the_chosen_host(), "use `runtime_on` or `runtime_with`");
        let device = runtime.device(0).unwrap();
        Self { module: unsafe { device.load(KERNELS) }.unwrap(), device, runtime, host }
    }

    pub fn of(gpus: &str) -> Self {
        Self::new(config(gpus, None))
    }

    pub fn kernel(&self, name: &str) -> Kernel {
        self.module.kernel(name).unwrap()
    }

    /// Has one thread store a word.
    pub fn store(&self, stream: &Stream, address: GpuAddress, value: u32) {
        unsafe { stream.launch(&self.kernel("store"), Shape::new(1, 1), (address, value)) }
            .unwrap();
    }

    /// Blocks `stream` with a kernel that spins until the gate is opened.
    pub fn gate(&self, stream: &Stream) -> Gate {
        let words = self.device.alloc_pinned(32).unwrap();
        let arguments = (words.address(), words.address() + 64);
        unsafe { stream.launch(&self.kernel("spin"), Shape::new(1, 1), arguments) }.unwrap();
        Gate(words)
    }
}

/// Dropping it waits for the device, so open every gate first.
pub struct Gate(PinnedBuffer<u32>);

impl Gate {
    pub fn open(&self) {
        unsafe { AtomicU32::from_ptr(self.0.address().get() as *mut u32) }
            .store(1, Ordering::Release);
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.open();
    }
}

/// One thread.
pub fn single() -> Shape {
    Shape::new(1, 1)
}

/// Fails, rather than hangs, if `work` does not end.
pub fn within_limit<T: Send + 'static>(what: &str, work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, result) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(work()));
    result.recv_timeout(Duration::from_secs(60)).unwrap_or_else(|error| panic!("{what}: {error:?}"))
}

/// Bytes that differ from place to place and from seed to seed.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub fn pointer(address: GpuAddress) -> *mut u8 {
    address.get() as *mut u8
}
