//! Uses of the whole API that check their results, and let go of all that they take even if they fail.

use crate::{ipc::views, rig::*, vmm};
use rt_core::copy::Transfer;
use rt_core::graph::{Backend, Graph, Operation};
use rt_core::raw::{self, Acquire, Aql, Kind, Launch, Packet, Pm4, Queue, Release, Sdma};
use rt_core::schedule::{Gpu, Policy, Scheduler};
use rt_core::texture::{Extent, Sampling, Texel};
use rt_core::vmm::{Access, Accessor, GRANULARITY};
use rt_core::{Advice, Backing, Condition, CuMask, Device, GpuAddress, Grid, Home, Priority};
use rt_core::{RawArguments, Result, Stream, StreamOptions, pool::PoolOptions};
use std::ptr::NonNull;

/// More than a kernel copies, so a copy engine does.
const LONG: usize = 40_000;

/// Frees an allocation.
struct Owned<'a>(&'a Rig, GpuAddress);

impl Drop for Owned<'_> {
    fn drop(&mut self) {
        unsafe { self.0.runtime.free(self.1) }.unwrap();
    }
}

/// Copies bytes to memory and back.
fn round_trip(stream: &Stream, address: GpuAddress, len: usize) -> Result<()> {
    let bytes = noise(len as u64, len);
    vmm::write(stream, address, &bytes)?;
    assert!(vmm::read(stream, address, len)? == bytes);
    Ok(())
}

/// Has a kernel store a word, which the host then reads.
fn store(rig: &Rig, stream: &Stream, address: GpuAddress) -> Result<()> {
    unsafe { stream.launch(&rig.module.kernel("store")?, single(), (address, 7u32)) }?;
    assert_eq!(vmm::read(stream, address, 4)?, [7, 0, 0, 0]);
    Ok(())
}

/// Runs a stream's host functions, as a host with no threads must before it waits.
fn poll(stream: &Stream) -> Result<()> {
    while !stream.is_idle()? {
        stream.device().runtime().poll()?;
    }
    Ok(())
}

pub fn properties(rig: &Rig) -> Result<()> {
    let peer = rig.runtime.device(1)?;
    let properties = peer.properties()?;
    assert!(properties.host_atomics && properties.l2_cache_bytes > 0);
    assert!(peer.try_link_to(&rig.device)?.is_some() && peer.memory_info()?.free > 0);
    Ok(())
}

pub fn modules(rig: &Rig) -> Result<()> {
    let (module, stream) = (unsafe { rig.device.load(KERNELS) }?, rig.device.stream());
    let out = rig.device.alloc::<u32>(1)?;
    unsafe { stream.launch(&module.kernel("count")?, single(), (&out,)) }?;
    assert_eq!(stream.download(&out)?, [42]);
    Ok(())
}

/// Scratch that the queue keeps, then scratch for one launch.
pub fn scratch(rig: &Rig) -> Result<()> {
    let (stream, out) = (rig.device.stream(), rig.device.alloc::<u32>(1)?);
    for (threshold, depth) in [(140 << 20, 3u32), (0, 4)] {
        rig.device.set_scratch_threshold(threshold)?;
        unsafe { stream.launch(&rig.module.kernel("recurse")?, single(), (&out, depth)) }?;
        assert_eq!(stream.download(&out)?, [depth * (depth + 1) / 2]);
    }
    Ok(())
}

pub fn hostcalls(rig: &Rig) -> Result<()> {
    let kernel = unsafe { rig.device.load(FIBONACCI) }?.kernel("fibonacci")?;
    let (stream, out) = (rig.device.stream(), rig.device.alloc::<u32>(1)?);
    unsafe { stream.launch(&kernel, single(), (&out, 6u32)) }?;
    assert_eq!(stream.download(&out)?, [8]);
    Ok(())
}

pub fn streams(rig: &Rig) -> Result<()> {
    let cu_mask = Some(CuMask::new(&rig.device, |unit| unit < 16)?);
    let options = StreamOptions { blocking: true, priority: Priority::High, cu_mask };
    let (masked, null) = (rig.device.stream_with(options), rig.device.null_stream());
    let word = rig.device.alloc_pinned::<u32>(1)?;
    let start = null.record()?;
    unsafe { masked.write_value(word.address(), 5u32) }?;
    null.wait_value(word.address(), Condition::Equal, 5, u32::MAX)?;
    let end = null.record()?;
    end.synchronize()?;
    assert!(end.seconds_since(&start)? > 0.0 && *word == [5]);
    Ok(())
}

pub fn callbacks(rig: &Rig) -> Result<()> {
    let (stream, (sender, statuses)) = (rig.device.stream(), std::sync::mpsc::channel());
    stream.call(move |status| _ = sender.send(status))?;
    poll(&stream)?;
    statuses.try_recv().unwrap()
}

pub fn cooperation(rig: &Rig) -> Result<()> {
    let peer = rig.runtime.device(1)?;
    let kernels = [rig.module.kernel("answer")?, unsafe { peer.load(KERNELS) }?.kernel("answer")?];
    let (streams, words) =
        ([rig.device.stream(), peer.stream()], rig.device.alloc_pinned::<u32>(32)?);
    let arguments = [0, 64].map(|offset| (words.address() + offset).get().to_le_bytes());
    let grids = [0, 1].map(|nth| Grid {
        stream: &streams[nth],
        kernel: &kernels[nth],
        shape: single(),
        arguments: RawArguments::Packed(&arguments[nth]),
    });
    unsafe { Grid::launch_together(&grids) }?;
    streams.iter().try_for_each(Stream::synchronize)?;
    assert_eq!([words[0], words[16]], [0x5eed_c0de; 2]);
    Ok(())
}

pub fn allocations(rig: &Rig) -> Result<()> {
    use Backing::*;
    let stream = rig.device.stream();
    let sizes = [100, 1 << 19, 2 << 30].map(|bytes| (Device, bytes));
    let backings = [FineGrained, Uncached, Contiguous, Pinned].map(|backing| (backing, 100));
    sizes.into_iter().chain(backings).try_for_each(|(backing, bytes)| {
        store(rig, &stream, Owned(rig, rig.device.allocate_in(backing, 0, bytes)?).1)
    })
}

pub fn managed(rig: &Rig) -> Result<()> {
    let (stream, memory) = (rig.device.stream(), Owned(rig, rig.device.allocate_managed(0, 5000)?));
    rig.runtime.advise(memory.1, 5000, Advice::InPlace(Home::Device(0), true))?;
    stream.prefetch(memory.1, 5000, Home::Device(0))?;
    poll(&stream)?;
    assert_eq!(rig.runtime.advice(memory.1, 5000)?.in_place, [0]);
    store(rig, &stream, memory.1)
}

pub fn pinning(rig: &Rig) -> Result<()> {
    // The driver may be left with these pages, so they are never freed.
    static mut WORD: u32 = 0;
    let start = NonNull::new(&raw mut WORD).unwrap().cast();
    let pinned = unsafe { rig.device.pin(start, 4, 0) }?;
    let stored = store(rig, &rig.device.stream(), pinned);
    rig.runtime.unpin(start).and(stored)
}

/// Staged both ways, by an engine from pinned memory, and a fill.
pub fn copies(rig: &Rig) -> Result<()> {
    let stream = rig.device.stream();
    let (mut buffer, mut pinned) = (rig.device.alloc::<u8>(LONG)?, rig.device.alloc_pinned(LONG)?);
    round_trip(&stream, buffer.address(), LONG)?;
    stream.fill(&mut buffer, 3)?;
    stream.read(&buffer, &mut pinned)?;
    assert!(*pinned == [3; LONG]);
    Ok(())
}

/// Directly if the GPUs have a link, and otherwise through staging.
pub fn peers(rig: &Rig) -> Result<()> {
    let (stream, peer) = (rig.device.stream(), rig.runtime.device(1)?);
    let (ours, mut theirs) = (stream.upload(&[5u8; LONG])?, peer.alloc(LONG)?);
    if peer.try_link_to(&rig.device)?.is_some() {
        peer.enable_peer_access(&rig.device)?;
        rig.device.alloc::<u8>(4 << 20)?;
    }
    stream.copy(&mut theirs, &ours)?;
    assert!(stream.download(&theirs)? == [5; LONG]);
    Ok(())
}

pub fn pools(rig: &Rig) -> Result<()> {
    let (stream, peer) = (rig.device.stream(), rig.runtime.device(1)?);
    let pool = rig.device.pool()?;
    let first = Owned(rig, pool.allocate(&stream, 100)?);
    pool.set_access(&[(&peer, Access::ReadWrite)])?;
    let second = pool.allocate(&stream, 40 << 20)?;
    let stored = store(rig, &stream, second + (39 << 20));
    unsafe { stream.free(second) }.unwrap();
    stored.and_then(|()| pool.set_access(&[(&peer, Access::None)]))?;
    store(rig, &stream, first.1)
}

pub fn virtual_memory(rig: &Rig) -> Result<()> {
    let (range, made) =
        (rig.runtime.reserve(1 << 30, 0)?, rig.device.create_physical(GRANULARITY, 0)?);
    range.map(0, &rig.runtime.import_physical(made.export()?.as_raw(), 0)?)?;
    let grants = [Accessor::from(&rig.device), Accessor::Host].map(|who| (who, Access::ReadWrite));
    rig.runtime.set_access(range.address(), GRANULARITY, &grants)?;
    store(rig, &rig.device.stream(), range.address())?;
    rig.runtime.set_access(range.address(), GRANULARITY, &[(&rig.device, Access::Read)])
}

pub fn shared_memory(rig: &Rig) -> Result<()> {
    let (stream, buffer) = (rig.device.stream(), rig.device.alloc::<u8>(100)?);
    let export = rig.runtime.export(buffer.address())?;
    let import = rig.runtime.device(1)?.import(export.dmabuf.as_raw(), export.extent)?;
    store(rig, &stream, import.address())?;

    let pool = rig.device.pool_with(PoolOptions { exportable: true, ..Default::default() })?;
    let block = Owned(rig, pool.allocate(&stream, 100)?);
    let (export, imported) = (rig.runtime.export(block.1)?, rig.device.import_pool(1)?);
    store(rig, &stream, Owned(rig, imported.import(export.dmabuf.as_raw(), export.extent)?).1)
}

pub fn shared_events(rig: &Rig) -> Result<()> {
    let ([ours, theirs], stream) = (views().0, rig.device.stream());
    let (ours, theirs) = (rig.device.event_page(ours)?, rig.device.event_page(theirs)?);
    ours.event(0)?.record(&stream)?;
    let (record, waiter) = (theirs.event(0)?.latest().unwrap(), rig.device.stream());
    record.hold(&waiter)?;
    waiter.synchronize()?;
    assert!(record.is_complete()?);
    Ok(())
}

pub fn textures(rig: &Rig) -> Result<()> {
    let kernel = unsafe { rig.device.load(crate::textures::KERNELS) }?.kernel("sample")?;
    let (stream, extent) = (rig.device.stream(), Extent::D2 { width: 2, height: 2 });
    let array = rig.device.array(f32::FORMAT, extent)?;
    stream.write_array(&array, &[0.0f32, 1.0, 2.0, 3.0])?;
    let (texture, _surface) = (rig.device.texture(&array, &Sampling::default())?, array.surface()?);
    let mut point = stream.upload(&[1.5f32, 1.5, 0.0, 0.0])?;
    unsafe { stream.launch(&kernel, single(), (&texture, &mut point)) }?;
    assert_eq!(stream.download(&point)?[0], 3.0);
    Ok(())
}

/// A kernel with scratch and a copy, launched again after an update while the first is in flight.
fn graph(rig: &Rig, backend: Backend) -> Result<()> {
    let (stream, words) = (rig.device.stream(), rig.device.alloc::<u32>(2)?);
    let (kernel, first) = (rig.module.kernel("recurse")?, words.address());
    let recurse = |depth: u32| unsafe { Operation::kernel(&kernel, single(), (first, depth)) };
    let mut graph = Graph::new();
    let node = graph.add(recurse(3)?, &[])?;
    graph.add(
        unsafe { Operation::transfer(&rig.device, Transfer::copy(first + 4, first, 4)) }?,
        &[node],
    )?;
    let mut executable = graph.compile_for(backend)?;
    executable.launch(&stream)?;
    executable.update(node, recurse(4)?)?;
    executable.launch(&stream)?;
    assert_eq!(stream.download(&words)?, [10, 10]);
    Ok(())
}

pub fn aql_graphs(rig: &Rig) -> Result<()> {
    graph(rig, Backend::Aql)
}

pub fn pm4_graphs(rig: &Rig) -> Result<()> {
    graph(rig, Backend::Pm4)
}

/// Makes every change that a policy can to each queue that has work.
struct Meddler;

impl Policy for Meddler {
    fn decide(&mut self, gpu: &mut dyn Gpu) {
        for work in gpu.ready() {
            gpu.set_suspended(work.queue, true);
            gpu.set_priority(work.queue, Priority::High);
            gpu.set_cu_mask(work.queue, &[0xffff]);
            gpu.release(work.id);
            gpu.set_suspended(work.queue, false);
        }
    }
}

pub fn meddler() -> Scheduler {
    Scheduler::new("meddler", "", |_| Ok(Meddler)).unwrap()
}

fn run_raw<K: Kind>(device: &Device, fill: impl Fn(&mut Queue<K>) -> Result<()>) -> Result<()>
where
    Acquire: Packet<K>,
    for<'a> Release<'a>: Packet<K>,
{
    let (done, mut queue) = (raw::Signal::new(device)?, Queue::new(device)?);
    queue.suspend().and_then(|()| queue.set_priority(Priority::Low))?;
    fill(queue.push(Acquire)?)?;
    unsafe { queue.push(Release(&done))?.publish() }?;
    queue.resume().and_then(|()| queue.wait(&done))
}

pub fn raw_queues(rig: &Rig) -> Result<()> {
    let (words, store) = (rig.device.alloc_pinned::<u32>(48)?, rig.module.kernel("store")?);
    let launch =
        |offset, value: u32| Launch::new(&store, single(), (words.address() + offset, value));
    let (first, second) = (launch(0, 1)?, launch(64, 2)?);
    let copy = raw::sdma::CopyLinear { dst: words.address() + 128, src: words.address(), bytes: 4 };
    run_raw::<Aql>(&rig.device, |queue| queue.push(&first).map(drop))?;
    run_raw::<Pm4>(&rig.device, |queue| queue.push(&second).map(drop))?;
    run_raw::<Sdma>(&rig.device, |queue| queue.push(copy).map(drop))?;
    assert_eq!([words[0], words[16], words[32]], [1, 2, 1]);
    Ok(())
}
