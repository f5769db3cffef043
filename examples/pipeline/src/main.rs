//! The Rust API: two streams work on two vectors side by side, and an event joins them.
//!
//! With no GPU: `cargo build --package pipeline && cargo run -- sim -- target/debug/pipeline`

use anyhow::{Result, ensure};
use rt_core::{Linux, Options, Runtime, Shape};

const IMAGE: &[u8] = include_bytes!("../../kernels/saxpy.hipfb");
const LEN: u32 = 1 << 16;

fn main() -> Result<()> {
    let options = Options { variables: &|name| std::env::var(name).ok(), ..Options::default() };
    let device = Runtime::with_options(Linux, options)?.device(0)?;
    // SAFETY: the module has no constructors.
    let saxpy = unsafe { device.load(IMAGE) }?.kernel("saxpy")?;
    let shape = Shape::covering(LEN, 256);
    let (left, right) = (device.stream(), device.stream());

    let ramp: Vec<f32> = (0..LEN).map(|i| i as f32).collect();
    let x = left.upload(&ramp)?;
    let (mut u, mut v) = (device.alloc(ramp.len())?, device.alloc(ramp.len())?);

    let start = left.record()?;
    left.fill(&mut u, 1.0f32)?;
    right.fill(&mut v, 10.0f32)?;
    // SAFETY: saxpy stays within the `LEN` elements that each buffer has.
    unsafe {
        left.launch(&saxpy, shape, (LEN, 2.0f32, &x, &mut u))?; // u = 2x + 1
        right.launch(&saxpy, shape, (LEN, 3.0f32, &x, &mut v))?; // v = 3x + 10
        left.wait(&right.record()?)?;
        left.launch(&saxpy, shape, (LEN, 4.0f32, &v, &mut u))?; // u = 4v + u
    }
    let end = left.record()?;

    let expected = ramp.iter().map(|x| 14.0 * x + 41.0);
    ensure!(left.download(&u)?.into_iter().eq(expected), "the result is wrong");
    let milliseconds = end.seconds_since(&start)? * 1e3;
    println!("pipeline: ok, in {milliseconds:.3} ms on {}", device.properties()?.name);
    Ok(())
}
