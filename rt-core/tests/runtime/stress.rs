//! Many threads at once, on two GPUs.

use crate::rig::*;
use rt_core::{Device, Event, Module, Options, Shape, Stream, StreamOptions};
use sim_device::{Config, SimHost};

const THREADS: u32 = 16;
const STEPS: u32 = 24;
/// What the kernel `count` draws first.
const FIRST_TICKET: u32 = 42;

/// A GPU, and a stream on it that every thread uses.
struct Gpu {
    device: Device,
    module: Module,
    common: Stream,
}

/// One thread's work. Step n copies link n of a chain to link n + 1, on whichever stream chance
/// picks, so the value reaches the end only if no step is lost and none overtakes another. Each
/// step also draws a ticket on a common stream. Returns the tickets drawn on each GPU.
fn work(gpus: &[Gpu; 2], seed: u64) -> [Vec<u32>; 2] {
    let mut chance = fastrand::Rng::with_seed(seed);
    let value = chance.u32(1..);
    let mut chain = gpus[0].device.alloc_pinned::<u32>(STEPS as usize + 1).unwrap();
    chain.fill(0);
    chain[0] = value;
    let tickets = gpus.each_ref().map(|gpu| gpu.device.alloc::<u32>(STEPS as usize).unwrap());
    let mut drawn = [0; 2];
    let mut previous: Option<Event> = None;

    for step in 0..u64::from(STEPS) {
        let index = chance.usize(..2);
        let Gpu { device, module, common } = &gpus[index];
        let (relay, count) = (module.kernel("relay").unwrap(), module.kernel("count").unwrap());

        let ticket = tickets[index].address() + 4 * drawn[index] as u64;
        unsafe { common.launch(&count, Shape::new(1, 1), (ticket,)) }.unwrap();
        drawn[index] += 1;

        // A new stream is dropped with its work still queued.
        let stream = match chance.u8(..8) {
            0 => &device.null_stream(),
            1 => common,
            2 | 3 => &device.stream_with(StreamOptions { blocking: true, ..Default::default() }),
            _ => &device.stream(),
        };
        match (&previous, chance.u8(..6)) {
            (None, _) => {}
            (Some(event), 0) => event.synchronize().unwrap(),
            (Some(event), _) => stream.wait(event).unwrap(),
        }
        let link = chain.address() + 4 * step;
        unsafe { stream.launch(&relay, Shape::new(1, 1), (link + 4, link)) }.unwrap();
        previous = Some(stream.record().unwrap());
    }

    previous.unwrap().synchronize().unwrap();
    assert_eq!(*chain, [value; STEPS as usize + 1]);
    [0, 1].map(|index| gpus[index].common.download(&tickets[index]).unwrap()[..drawn[index]].into())
}

#[test]
fn sixteen_threads_on_two_gpus_lose_and_reorder_nothing() {
    for seed in seeds() {
        let machine = ["gfx1100+gfx942", "gfx942+gfx942", "gfx1100+gfx1100"][seed as usize % 3];
        // With few queues, streams share them.
        let queues = ["2", "16"][seed as usize % 2];
        println!("on {machine} with {queues} queues, harsh {seed}");
        let host = SimHost::new(Config { deterministic: false, ..config(machine, Some(seed)) });
        let variables = &|name: &str| (name == "GPU_MAX_HW_QUEUES").then(|| queues.into());
        let runtime = runtime_with(&host, Options { variables, ..Options::default() });
        let runtime = runtime.unwrap();
        let gpus = &[0, 1].map(|index| {
            let device = runtime.device(index).unwrap();
            Gpu {
                module: unsafe { device.load(KERNELS) }.unwrap(),
                common: device.stream(),
                device,
            }
        });

        let tickets = std::thread::scope(|scope| {
            let start = |thread| scope.spawn(move || work(gpus, seed << 8 | u64::from(thread)));
            let threads = Vec::from_iter((0..THREADS).map(start));
            Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap()))
        });
        for index in 0..2 {
            assert!(tickets.iter().all(|drawn| drawn[index].is_sorted()));
            let mut all = Vec::from_iter(tickets.iter().flat_map(|drawn| drawn[index].clone()));
            all.sort();
            assert_eq!(all, Vec::from_iter((FIRST_TICKET..).take(all.len())));
        }
    }
}
