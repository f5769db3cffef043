//! A raw PM4 queue: the command processor writes a vector itself, and then runs a kernel on it.

use anyhow::{Result, ensure};
use rt_core::raw::{Acquire, Launch, Pm4, Queue, Release, Signal, pm4::WriteData};
use rt_core::{Linux, Runtime, Shape};

const IMAGE: &[u8] = include_bytes!("../../../kernels/saxpy.hipfb");

fn main() -> Result<()> {
    let device = Runtime::new(Linux)?.device(0)?;
    // SAFETY: the module has no constructors.
    let saxpy = unsafe { device.load(IMAGE) }?.kernel("saxpy")?;
    let (x, mut y) = (device.alloc::<f32>(4)?, device.alloc_pinned::<f32>(4)?);
    let triple = Launch::new(&saxpy, Shape::new(1, 4), (4u32, 3.0f32, &x, &mut y))?;
    let done = Signal::new(&device)?;

    let mut queue = Queue::<Pm4>::new(&device)?;
    queue.push(WriteData::new(x.address(), &[1.0, 2.0, 3.0, 4.0].map(f32::to_bits)))?;
    queue.push(Acquire)?.push(&triple)?.push(Release(&done))?;
    // SAFETY: the packets stay within the buffers, which outlive the queue and are not used meanwhile.
    unsafe { queue.publish() }?;

    queue.wait(&done)?;
    ensure!(*y == [3.0, 6.0, 9.0, 12.0], "the result is wrong");
    println!("raw-pm4: ok");
    Ok(())
}
