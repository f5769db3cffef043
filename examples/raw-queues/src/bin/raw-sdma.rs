//! A raw SDMA queue: a copy engine uploads a table, and a stream reads it back.

use anyhow::{Result, ensure};
use rt_core::raw::{Acquire, Queue, Release, Sdma, Signal, sdma::CopyLinear};
use rt_core::{Linux, Runtime};

const LEN: usize = 2 << 20;

fn main() -> Result<()> {
    let device = Runtime::new(Linux)?.device(0)?;
    let (mut table, uploaded) = (device.alloc_pinned::<u32>(LEN)?, device.alloc::<u32>(LEN)?);
    table.iter_mut().zip(0..).for_each(|(entry, index)| *entry = 3 * index);
    let done = Signal::new(&device)?;

    let mut queue = Queue::<Sdma>::new(&device)?;
    queue.push(Acquire)?;
    // One packet carries less than 4 MiB on some GPUs.
    for packet in CopyLinear::split(uploaded.address(), table.address(), 4 * LEN as u64) {
        queue.push(packet)?;
    }
    queue.push(Release(&done))?;
    // SAFETY: the packets stay within the buffers, which outlive the queue and are not used meanwhile.
    unsafe { queue.publish() }?;

    queue.wait(&done)?;
    ensure!(device.stream().download(&uploaded)? == *table, "the copy is wrong");
    println!("raw-sdma: ok");
    Ok(())
}
