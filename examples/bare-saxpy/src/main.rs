//! saxpy on a GPU, from a static program with no libc, no std and no threads.

#![no_std]
#![no_main]

extern crate alloc;

mod platform;

use alloc::vec::Vec;
use platform::println;
use rt_core::{Linux, Runtime, Shape};

const IMAGE: &[u8] = include_bytes!("../../kernels/saxpy-compressed.hipfb");
const LEN: u32 = 10_000;
const A: f32 = 3.0;

/// Returns whether the answer is right.
fn run() -> rt_core::Result<bool> {
    let device = Runtime::new(Linux)?.device(0)?;
    let stream = device.stream();
    let x: Vec<f32> = (0..LEN).map(|i| i as f32).collect();
    let y: Vec<f32> = (0..LEN).map(|i| (i % 7) as f32).collect();
    let (gpu_x, mut gpu_y) = (stream.upload(&x)?, stream.upload(&y)?);

    // SAFETY: the module has no constructors, and the kernel stays within `LEN` elements.
    unsafe {
        let saxpy = device.load(IMAGE)?.kernel("saxpy")?;
        stream.launch(&saxpy, Shape::covering(LEN, 256), (LEN, A, &gpu_x, &mut gpu_y))?;
    }

    let expected = x.iter().zip(&y).map(|(x, y)| A * x + y);
    let is_right = stream.download(&gpu_y)?.into_iter().eq(expected);
    println!(
        "saxpy of {LEN} elements on {}: {}",
        device.target(),
        if is_right { "ok" } else { "WRONG" }
    );
    Ok(is_right)
}
