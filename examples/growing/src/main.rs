//! The Rust API: a buffer that grows in place, as a language model's cache does with each token.
//!
//! It reserves far more addresses than the GPU has memory, and maps memory only as it is needed. So
//! nothing is copied, no pointer goes stale, and growing waits for no kernel.
//!
//! With no GPU: `cargo build --package growing && cargo run -- sim -- target/debug/growing`

use anyhow::{Result, ensure};
use rt_core::{
    Device, GpuAddress, Linux, Options, Runtime,
    vmm::{Access, AddressRange, GRANULARITY},
};

const MOST_BYTES: usize = 1 << 40;
const ROWS: u32 = 64;
const ROW_LEN: usize = 1000;

struct Growing {
    range: AddressRange,
    device: Device,
    mapped: usize,
    len: usize,
}

impl Growing {
    fn new(device: &Device) -> Result<Self> {
        let range = device.runtime().reserve(MOST_BYTES, 0)?;
        Ok(Self { range, device: device.clone(), mapped: 0, len: 0 })
    }

    /// Adds `bytes` at the end, and gives their address.
    fn extend(&mut self, bytes: usize) -> Result<GpuAddress> {
        let (start, end) = (self.range.address(), self.len + bytes);
        if end > self.mapped {
            let more = (end - self.mapped).max(self.mapped).next_multiple_of(GRANULARITY);
            self.range.map(self.mapped, &self.device.create_physical(more, 0)?)?;
            let access = [(&self.device, Access::ReadWrite)];
            self.device.runtime().set_access(start + self.mapped as u64, more, &access)?;
            self.mapped += more;
            println!("{:4} KiB at {start}", self.mapped >> 10);
        }
        Ok(start + std::mem::replace(&mut self.len, end) as u64)
    }
}

fn main() -> Result<()> {
    let options = Options { variables: &|name| std::env::var(name).ok(), ..Options::default() };
    run(&Runtime::with_options(Linux, options)?.device(0)?)
}

fn run(device: &Device) -> Result<()> {
    let (stream, mut rows) = (device.stream(), Growing::new(device)?);
    for row in 0..ROWS {
        let address = rows.extend(ROW_LEN * size_of::<u32>())?;
        // SAFETY: the row is mapped, and the range waits for the device before it unmaps.
        unsafe { stream.fill_raw(address, row, ROW_LEN) }?;
    }

    // One copy reads across all of the mappings.
    let mut values = vec![0u32; ROWS as usize * ROW_LEN];
    let first = rows.range.address().get() as *const u8;
    // SAFETY: both sides have `rows.len` bytes, and stay until the copy is over.
    unsafe { stream.copy_and_wait(values.as_mut_ptr().cast(), first, rows.len) }?;
    let expected = (0..ROWS).flat_map(|row| [row; ROW_LEN]);
    ensure!(values.into_iter().eq(expected), "the result is wrong");
    println!("growing: ok, {ROWS} rows on {}", device.properties()?.name);
    Ok(())
}

#[test]
fn it_runs_on_a_harsh_simulated_gpu() -> Result<()> {
    let config = sim_device::Config { harsh: Some(1), ..Default::default() };
    run(&Runtime::new(sim_device::SimHost::new(config))?.device(0)?)
}
