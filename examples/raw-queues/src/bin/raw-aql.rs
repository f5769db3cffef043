//! A raw AQL queue: a hundred kernels with one doorbell, published while the queue is suspended.

use anyhow::{Result, ensure};
use rt_core::raw::{Acquire, Aql, Launch, Queue, Release, Signal};
use rt_core::{Linux, Runtime, Shape};

const IMAGE: &[u8] = include_bytes!("../../../kernels/saxpy.hipfb");

fn main() -> Result<()> {
    let device = Runtime::new(Linux)?.device(0)?;
    // SAFETY: the module has no constructors.
    let saxpy = unsafe { device.load(IMAGE) }?.kernel("saxpy")?;
    let (mut x, mut y) = (device.alloc_pinned::<f32>(256)?, device.alloc_pinned::<f32>(256)?);
    x.fill(1.0);
    let add = Launch::new(&saxpy, Shape::new(1, 256), (256u32, 2.0f32, &x, &mut y))?;
    let done = Signal::new(&device)?;

    let mut queue = Queue::<Aql>::new(&device)?;
    queue.suspend()?;
    queue.push(Acquire)?;
    for _ in 0..100 {
        queue.push(&add)?;
    }
    queue.push(Release(&done))?;
    // SAFETY: saxpy stays within the buffers, which outlive the queue and are not used meanwhile.
    unsafe { queue.publish() }?;
    ensure!(!done.is_done(), "the suspended queue ran");

    queue.resume()?;
    queue.wait(&done)?;
    ensure!(y.iter().all(|&sum| sum == 200.0), "the result is wrong");
    println!("raw-aql: ok");
    Ok(())
}
