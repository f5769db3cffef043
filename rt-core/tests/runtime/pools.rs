//! Stream-ordered allocation.

use crate::{
    rig::*,
    vmm::{holdings, read, write},
};
use kfd::Errno;
use rt_core::{
    Error, GpuAddress, MemoryKind, Stream,
    pool::{CHUNK_BYTES as CHUNK, Policy, Pool, PoolOptions},
    vmm::Access,
};
use sim_device::{Config, Record};

const MIB: usize = 1 << 20;

fn free(stream: &Stream, address: GpuAddress) {
    unsafe { stream.free(address) }.unwrap();
}

fn word_at(stream: &Stream, address: GpuAddress) -> u32 {
    u32::from_le_bytes(read(stream, address, 4).unwrap().try_into().unwrap())
}

/// Streams that have each had work of every kind that the tests give them, so that the runtime has
/// all that it needs for that.
fn warm_streams<const N: usize>(rig: &Rig) -> [Stream; N] {
    let (streams, word) =
        ([(); N].map(|()| rig.device.stream()), rig.device.alloc::<u32>(1).unwrap());
    let gates = streams.each_ref().map(|stream| rig.gate(stream));
    gates.iter().for_each(Gate::open);
    for stream in &streams {
        unsafe { stream.fill_raw(word.address(), 0u32, 1) }.unwrap();
        word_at(stream, word.address());
    }
    drop((gates, word));
    rig.runtime.trim();
    streams
}

fn pool_with(rig: &Rig, change: impl Fn(&mut Policy)) -> Pool {
    let pool = rig.device.pool().unwrap();
    pool.update_policy(change);
    pool
}

#[test]
fn a_thousand_idle_pools_reserve_no_addresses() {
    let rig = Rig::of("gfx1100");
    let [stream] = warm_streams(&rig);
    let (before, calls) = (holdings(&rig.host), rig.host.calls());
    let pools: Vec<_> = (0..1000).map(|_| rig.device.pool().unwrap()).collect();
    assert_eq!(rig.host.calls(), calls);

    // Nor do those that have been used.
    let blocks: Vec<_> =
        pools[..20].iter().map(|pool| pool.allocate(&stream, 1).unwrap()).collect();
    blocks.into_iter().for_each(|block| free(&stream, block));
    stream.synchronize().unwrap();
    assert_eq!(holdings(&rig.host), before);
}

#[test]
fn a_steady_allocation_and_free_make_no_system_call_and_send_no_packet() {
    let rig = Rig::new(Config { trace: true, ..config("gfx1100", None) });
    let ([stream], pool) = (warm_streams(&rig), rig.device.pool().unwrap());
    let pair = |bytes| {
        let block = pool.allocate(&stream, bytes).unwrap();
        rig.store(&stream, block, 1);
        free(&stream, block);
    };
    let sizes = [100, 5000, 40 * MIB];
    sizes.into_iter().for_each(pair);
    rig.host.settle();
    rig.host.take_trace();
    let calls = rig.host.calls();
    sizes.into_iter().cycle().take(90).for_each(pair);
    assert_eq!(rig.host.calls(), calls);
    rig.host.settle();
    let trace = rig.host.take_trace();
    assert_eq!(trace.iter().filter(|record| matches!(record, Record::Aql { .. })).count(), 90);
}

#[test]
fn a_wait_leaves_a_pool_within_its_threshold_alone() {
    let rig = Rig::of("gfx1100");
    let ([stream], pool) = (warm_streams(&rig), pool_with(&rig, |it| it.release_threshold = CHUNK));
    free(&stream, pool.allocate(&stream, 1).unwrap());
    let calls = rig.host.calls();
    for _ in 0..3 {
        stream.synchronize().unwrap();
        free(&stream, pool.allocate(&stream, 1).unwrap());
    }
    assert_eq!((rig.host.calls(), pool.usage().reserved), (calls, CHUNK));
    pool.update_policy(|policy| policy.release_threshold = CHUNK - 1);
    stream.synchronize().unwrap();
    assert_eq!(pool.usage().reserved, 0);
}

#[test]
fn a_block_that_earlier_work_may_use_is_neither_shared_nor_trimmed() {
    on_every_generation(|rig| {
        let ([busy, other], pool) = (warm_streams(rig), rig.device.pool().unwrap());
        let (block, gate) = (pool.allocate(&busy, 256).unwrap(), rig.gate(&busy));
        rig.store(&busy, block, 1);
        free(&busy, block);
        let second = pool.allocate(&other, 256).unwrap();
        assert_ne!(second, block);
        free(&other, second);
        other.synchronize().unwrap();
        pool.trim_to(0);
        assert_eq!(pool.usage().reserved, CHUNK);
        gate.open();
        busy.synchronize().unwrap();
        assert_eq!(pool.usage().reserved, 0);
    });
}

#[test]
fn a_free_on_the_null_stream_follows_the_blocking_streams() {
    let rig = Rig::of("gfx1100");
    let blocking =
        rig.device.stream_with(rt_core::StreamOptions { blocking: true, ..Default::default() });
    let (pool, other) = (rig.device.pool().unwrap(), rig.device.stream());
    let (block, gate) = (pool.allocate(&blocking, 256).unwrap(), rig.gate(&blocking));
    free(&rig.device.null_stream(), block);
    assert_ne!(pool.allocate(&other, 256).unwrap(), block);
    gate.open();
}

#[test]
fn an_event_before_the_free_does_not_pass_the_block_on() {
    on(&["gfx1100"], |rig| {
        let ([first, second], pool) =
            (warm_streams(rig), pool_with(rig, |it| it.opportunistic = false));
        let (block, gate) = (pool.allocate(&first, 256).unwrap(), rig.gate(&first));
        second.wait(&first.record().unwrap()).unwrap();
        rig.store(&first, block, 1);
        free(&first, block);
        assert_ne!(pool.allocate(&second, 256).unwrap(), block);

        second.wait(&first.record().unwrap()).unwrap();
        assert_eq!(pool.allocate(&second, 256).unwrap(), block);
        rig.store(&second, block, 2);
        gate.open();
        assert_eq!(word_at(&second, block), 2);
    });
}

#[test]
fn a_full_pool_makes_the_stream_wait_for_a_block_or_else_waits_itself() {
    on(&["gfx1100", "gfx942"], |rig| {
        let options = PoolOptions { max_bytes: Some(MIB as u64), ..Default::default() };
        let ([first, second], pool) = (warm_streams(rig), rig.device.pool_with(options).unwrap());
        let (block, gate) = (pool.allocate(&first, MIB).unwrap(), rig.gate(&first));
        rig.store(&first, block, 1);
        free(&first, block);
        assert_eq!(pool.allocate(&second, MIB).unwrap(), block);
        rig.store(&second, block, 2);
        assert!(!second.is_idle().unwrap());
        gate.open();
        assert_eq!(word_at(&second, block), 2);

        rig.store(&second, block, 3);
        free(&second, block);
        let halves = [(); 2].map(|()| pool.allocate(&first, MIB / 2).unwrap());
        assert_eq!(pool.allocate(&first, 1), Err(Error::OutOfMemory { bytes: 1 }));
        assert_eq!(pool.usage().reserved_high, MIB as u64);
        halves.into_iter().for_each(|half| free(&first, half));
    });
}

#[test]
fn idle_memory_goes_to_whoever_needs_it_whatever_the_threshold() {
    let rig = Rig::of("gfx1100,vram=256m");
    let [stream] = warm_streams(&rig);
    let pools = [(); 2].map(|()| pool_with(&rig, |it| it.release_threshold = u64::MAX));
    for pool in pools.iter().cycle().take(3) {
        let block = pool.allocate(&stream, 200 * MIB).unwrap();
        rig.store(&stream, block, 1);
        free(&stream, block);
    }
    rig.device.create_physical(200 * MIB, 0).unwrap();
    let block = pools[0].allocate(&stream, 200 * MIB).unwrap();
    rig.store(&stream, block, 1);
    free(&stream, block);
    rig.device.allocate(MemoryKind::Device, 0, 200 * MIB).unwrap();
    assert_eq!(pools.map(|pool| pool.usage().reserved), [0, 0]);
}

#[test]
fn u10_any_one_ioctl_of_an_allocation_may_fail() {
    for (errno, exportable) in [(Errno::EIO, false), (Errno::ENOMEM, false), (Errno::EIO, true)] {
        let rig = Rig::of("gfx942+gfx942");
        let ([stream], peer) = (warm_streams(&rig), rig.runtime.device(1).unwrap());
        let pool = rig.device.pool_with(PoolOptions { exportable, ..Default::default() }).unwrap();
        pool.set_access(&[(&peer, Access::ReadWrite)]).unwrap();
        let (before, bytes) = (holdings(&rig.host), 2 * CHUNK as usize + 4);
        // An allocation and two mappings for each buffer.
        for nth in 0..if exportable { 3 } else { 9 } {
            rig.host.fail_ioctl(nth, errno);
            let block = pool.allocate(&stream, bytes).or_else(|error| {
                assert!(error.to_string().contains("EIO"), "{error}");
                assert_eq!((pool.usage().reserved, pool.usage().used), (0, 0));
                assert_eq!(holdings(&rig.host), before, "ioctl {nth}");
                pool.allocate(&stream, bytes)
            });
            let last_word = block.clone().unwrap() + 2 * CHUNK;
            rig.store(&stream, last_word, nth as u32);
            assert_eq!(word_at(&stream, last_word), nth as u32);
            unsafe { rig.runtime.free(block.unwrap()) }.unwrap();
            rig.runtime.trim();
            assert_eq!(holdings(&rig.host), before, "ioctl {nth}");
        }
    }
}

#[test]
fn a_chunk_that_the_driver_fails_to_unmap_is_not_used_again() {
    let rig = Rig::of("gfx1100");
    let ([stream], pool) = (warm_streams(&rig), rig.device.pool().unwrap());
    let [_kept, block] = [(); 2].map(|()| pool.allocate(&stream, CHUNK as usize).unwrap());
    free(&stream, block);
    rig.host.fail_ioctl(0, Errno::EIO);
    pool.trim_to(0);
    let again = pool.allocate(&stream, CHUNK as usize).unwrap();
    assert_ne!(again, block);
    write(&stream, again, &[1]).unwrap();
}

/// A block of the model, which holds one word throughout.
struct Live {
    address: GpuAddress,
    words: usize,
    value: u32,
    stream: usize,
}

/// Blocks move between streams by events alone, and are read into `seen` just before they are freed,
/// so a block that is reused or unmapped too early shows.
#[test]
fn u9_random_sequences_across_streams_lose_no_data_and_give_everything_back() {
    const STEPS: usize = 250;
    let seed = std::cell::Cell::new(0);
    on(&["gfx1100", "gfx942", "gfx1151"], |rig| {
        let (streams, seen) =
            (warm_streams::<3>(rig), rig.device.alloc_pinned::<u32>(STEPS).unwrap());
        let (before, mut rng) =
            (holdings(&rig.host), fastrand::Rng::with_seed(seed.replace(seed.get() + 1)));
        let options = [(false, None), (true, None), (false, Some(64 << 10))];
        let pools = options.map(|(exportable, max_bytes)| {
            rig.device.pool_with(PoolOptions { exportable, max_bytes, imported: false }).unwrap()
        });
        let (mut live, mut expected) = (Vec::<Live>::new(), vec![0; STEPS]);
        for (step, expected) in expected.iter_mut().enumerate() {
            let (index, pool) = (rng.usize(..3), rng.choice(&pools).unwrap());
            let stream = &streams[index];
            match rng.u32(..16) {
                0 => stream.synchronize().unwrap(),
                1 => pool.trim_to(0),
                2 => {
                    let [follow_events, opportunistic, internal_dependencies] =
                        [(); 3].map(|()| rng.bool());
                    let release_threshold = CHUNK * rng.u64(..2);
                    let policy = Policy {
                        follow_events,
                        opportunistic,
                        internal_dependencies,
                        release_threshold,
                    };
                    pool.update_policy(|old| *old = policy);
                }
                3..=9 if live.len() < 7 => {
                    let (words, value) = (*rng.choice(&[60, 64, 1900, 2048]).unwrap(), rng.u32(..));
                    let address = pool.allocate(stream, 4 * words).unwrap();
                    let end = |block: &Live| block.address + 4 * block.words as u64;
                    let new = Live { address, words, value, stream: index };
                    assert!(live.iter().all(|old| end(old) <= address || end(&new) <= old.address));
                    unsafe { stream.fill_raw(address, value, words) }.unwrap();
                    live.push(new);
                }
                _ if !live.is_empty() => {
                    let block = live.swap_remove(rng.usize(..live.len()));
                    stream.wait(&streams[block.stream].record().unwrap()).unwrap();
                    let word = block.address + 4 * rng.u64(..block.words as u64);
                    let copy = pointer(seen.address() + 4 * step as u64);
                    unsafe { stream.copy_raw(copy, pointer(word), 4) }.unwrap();
                    free(stream, block.address);
                    *expected = block.value;
                }
                _ => {}
            }
            let used: u64 = pools.iter().map(|pool| pool.usage().used).sum();
            assert_eq!(used, live.iter().map(|block| 4 * block.words as u64).sum::<u64>());
        }
        drop(pools);
        live.iter().for_each(|block| free(&streams[block.stream], block.address));
        rig.device.synchronize().unwrap();
        assert_eq!(*seen, expected);
        assert_eq!(holdings(&rig.host), before);
    });
}

#[test]
fn a_recycled_block_is_found_by_its_new_size_and_only_while_it_is_live() {
    let rig = Rig::of("gfx1100");
    let (stream, pool) = (rig.device.stream(), rig.device.pool().unwrap());
    let size_at = |address| rig.runtime.find(address).map(|found| found.bytes);
    let block = pool.allocate(&stream, 8192).unwrap();
    // The first has the same rounded size, and the others are a search away.
    for bytes in [8000, 7500, 8192] {
        free(&stream, block);
        assert_eq!([block, block + 1].map(size_at), [None; 2]);
        assert_eq!(unsafe { stream.free(block) }, Err(Error::NotAllocated(block)));
        assert_eq!(pool.allocate(&stream, bytes), Ok(block));
        let end = block + bytes as u64;
        assert_eq!(
            [block, block + (bytes as u64 - 1), end].map(size_at),
            [Some(bytes), Some(bytes), None]
        );
        assert_eq!(pool.usage().used, bytes as u64);
    }
}
