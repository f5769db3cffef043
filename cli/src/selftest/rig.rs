//! What every check starts from: a GPU, the kernels, and ways to steer and judge them.

use crate::system::{self, System};
use anyhow::{Result, bail, ensure};
use rt_core::{Arguments, Buffer, Chore, Device, GpuAddress, Host, Linux, Module, Options};
use rt_core::{PinnedBuffer, Runtime, Shape, Stream};
use std::fmt::{self, Debug};
use std::sync::atomic::{AtomicU32, Ordering::*};
use std::thread;
use std::time::{Duration, Instant};

/// Built from `kernels/selftest.hip`.
pub const KERNELS: &[u8] = include_bytes!("../../kernels/selftest.hipfb");

/// The circumstances of one check.
pub struct Trial {
    system: System,
    gpu: usize,
    pub is_simulated: bool,
}

impl Trial {
    pub fn new(system: System, gpu: usize) -> Self {
        Self { is_simulated: system.is_simulated(), system, gpu }
    }

    /// The simulator is some 10,000 times slower, and has none of the races that more work finds.
    pub fn scaled<T>(&self, on_silicon: T, simulated: T) -> T {
        if self.is_simulated { simulated } else { on_silicon }
    }

    /// How long a kernel waits for the host, or the host for a kernel. The driver gives a queue
    /// nine seconds to leave the GPU (linux: `queue_preemption_timeout_ms`).
    pub fn patience(&self) -> Duration {
        Duration::from_secs(self.scaled(2, 30))
    }

    pub fn device(&self) -> Result<Device> {
        self.device_on(Linux)
    }

    /// With threads, as the HIP library has. Variables that would serialise work are left out.
    pub fn device_on(&self, host: impl Host) -> Result<Device> {
        let spawn = |runtime: Runtime, chore: Chore| {
            thread::Builder::new().spawn(move || runtime.work(chore)).is_ok()
        };
        let options = Options { spawn: Some(Box::new(spawn)), ..Options::default() };
        Ok(self.system.runtime_with(host, system::chooses_gpus, options)?.device(self.gpu)?)
    }

    pub fn rig(&self) -> Result<Rig> {
        self.rig_on(self.device()?)
    }

    pub fn rig_on(&self, device: Device) -> Result<Rig> {
        let khz = u64::from(device.properties()?.wall_clock_khz);
        Ok(Rig {
            // SAFETY: the module has no constructors.
            module: unsafe { device.load(KERNELS) }?,
            stream: device.stream(),
            blocks: self.scaled(4 * device.node().compute_units(), 24),
            patience: self.patience(),
            khz,
            device,
        })
    }
}

/// A GPU with the kernels loaded.
pub struct Rig {
    pub device: Device,
    pub module: Module,
    pub stream: Stream,
    /// Enough to reach every compute unit.
    pub blocks: u32,
    pub patience: Duration,
    khz: u64,
}

impl Rig {
    /// # Safety
    ///
    /// The arguments are the kernel's, and hold all that it touches in this shape.
    pub unsafe fn launch(&self, name: &str, shape: Shape, arguments: impl Arguments) -> Result<()> {
        // SAFETY: passed on to the caller.
        Ok(unsafe { self.stream.launch(&self.module.kernel(name)?, shape, arguments) }?)
    }

    /// Has a kernel do to `count` words what [`relayed`] does.
    ///
    /// # Safety
    ///
    /// The GPU maps both ranges.
    pub unsafe fn relay(&self, to: GpuAddress, from: GpuAddress, count: usize) -> Result<()> {
        let (shape, arguments) = relay_launch(to, from, count);
        // SAFETY: passed on to the caller.
        unsafe { self.launch("relay", shape, arguments) }
    }

    /// The same GPU, with another stream.
    pub fn on(&self, stream: Stream) -> Self {
        Self { device: self.device.clone(), module: self.module.clone(), stream, ..*self }
    }

    pub fn ticks(&self, time: Duration) -> u64 {
        self.khz * time.as_millis() as u64
    }

    pub fn pinned(&self, words: &[u32]) -> Result<PinnedBuffer<u32>> {
        let mut buffer = self.device.alloc_pinned(words.len())?;
        buffer.copy_from_slice(words);
        Ok(buffer)
    }

    /// Reads the GPU's memory with a kernel, so that no copy engine can be to blame.
    pub fn read(&self, buffer: &Buffer<u32>) -> Result<Vec<u32>> {
        let out = self.device.alloc_pinned::<u32>(buffer.len())?;
        let (count, shape) = (buffer.len() as u32, Shape::covering(buffer.len() as u32, 256));
        // SAFETY: both buffers have `count` words.
        unsafe { self.launch("relay", shape, (&out, buffer, count, 0u32)) }?;
        self.stream.synchronize()?;
        Ok(out.iter().map(|word| word.wrapping_sub(1)).collect())
    }

    pub fn zeros(&self, count: usize) -> Result<Buffer<u32>> {
        let mut buffer = self.device.alloc(count)?;
        self.stream.fill(&mut buffer, 0)?;
        Ok(buffer)
    }

    pub fn gate(&self) -> Result<Gate> {
        Ok(Gate { words: Words::new(self, 3)?, ticks: self.ticks(self.patience) })
    }

    /// Holds the stream with a running kernel.
    pub fn hold(&self) -> Result<Gate> {
        let gate = self.gate()?;
        // SAFETY: the kernel touches only the gate.
        unsafe { self.launch("hold", Shape::new(1, 1), (gate.address(), gate.ticks)) }?;
        self.await_beat(&gate).map(|()| gate)
    }

    /// Waits for a sign that a kernel is running at the gate.
    pub fn await_beat(&self, gate: &Gate) -> Result<()> {
        let before = gate.beats();
        self.await_that("a running kernel's store", || gate.beats() != before)
    }

    pub fn await_that(&self, what: &str, has_come: impl Fn() -> bool) -> Result<()> {
        let start = Instant::now();
        while !has_come() {
            self.device.runtime().poll()?;
            ensure!(start.elapsed() < self.patience, "{what} did not come in {:?}", self.patience);
            thread::sleep(Duration::from_micros(50));
        }
        Ok(())
    }
}

/// Words that the host and a running kernel share, each in a cache line of its own.
pub struct Words(PinnedBuffer<[u32; 32]>);

impl Words {
    pub fn new(rig: &Rig, count: usize) -> Result<Self> {
        let mut lines = rig.device.alloc_pinned(count)?;
        lines.fill([0; _]);
        Ok(Self(lines))
    }

    pub fn address(&self) -> GpuAddress {
        self.0.address()
    }

    pub fn at(&self, index: u64) -> &AtomicU32 {
        // SAFETY: callers stay within the buffer, which the host reaches only through atomics.
        unsafe { AtomicU32::from_ptr((self.address().get() + 128 * index) as *mut u32) }
    }
}

/// The kernels' `Gate`. Dropping it opens it.
pub struct Gate {
    words: Words,
    /// How long the kernel waits.
    pub ticks: u64,
}

impl Gate {
    pub fn address(&self) -> GpuAddress {
        self.words.address()
    }

    pub fn beats(&self) -> u32 {
        self.words.at(0).load(Acquire)
    }

    /// It is an error if the kernel has stopped waiting.
    pub fn open(&self) -> Result<()> {
        ensure!(self.words.at(2).load(Acquire) == 0, "a kernel gave up waiting for the host");
        self.words.at(1).store(1, Release);
        Ok(())
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        _ = self.open();
    }
}

/// Not a multiple of a block, so that each block reads what two others wrote.
const SHIFT: usize = 333;

pub fn relay_launch(to: GpuAddress, from: GpuAddress, count: usize) -> (Shape, impl Arguments) {
    (Shape::covering(count as u32, 256), (to, from, count as u32, (SHIFT % count) as u32))
}

/// The words after the kernel `relay` has had them so many times.
pub fn relayed(words: &[u32], times: usize) -> Vec<u32> {
    let mut words = Vec::from_iter(words.iter().map(|word| word.wrapping_add(times as u32)));
    let shift = SHIFT * times % words.len();
    words.rotate_left(shift);
    words
}

/// As in the kernels.
pub fn hash(n: u32) -> u32 {
    n.wrapping_add(1).wrapping_mul(0x9e37_79b1)
}

/// Words that differ from place to place and from seed to seed.
pub fn noise(seed: u32, count: usize) -> Vec<u32> {
    let mask = hash(seed);
    (0..count as u32).map(|index| hash(index) ^ mask).collect()
}

pub fn compare<T: PartialEq + Debug>(what: &str, found: &[T], expected: &[T]) -> Result<()> {
    if found == expected {
        return Ok(());
    }
    let mut wrong = found.iter().zip(expected).enumerate().filter(|(_, (a, b))| a != b);
    let Some((index, (found, right))) = wrong.next() else { bail!("{what}: the length is wrong") };
    let (count, all) = (1 + wrong.count(), expected.len());
    ensure!(all > 1, "{what} is {found:#x?}, not {right:#x?}");
    bail!("{what}: {count} of {all} are wrong; number {index} is {found:#x?}, not {right:#x?}")
}

/// The error of a check that cannot be made here.
#[derive(Debug)]
pub struct Inapplicable(pub &'static str);

impl fmt::Display for Inapplicable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }
}

pub fn applies_if(condition: bool, otherwise: &'static str) -> Result<()> {
    ensure!(condition, Inapplicable(otherwise));
    Ok(())
}
