//! Kernels that need more than their arguments, and nodes that are not kernels.

use super::*;
use rt_core::{Cause, Condition, CuMask, StreamOptions, copy::Transfer};
use std::sync::{Arc, Mutex};

#[test]
fn every_hidden_argument_is_that_of_a_launch() {
    on_both_backends(&GENERATIONS, |rig, backend| {
        let (stream, geometry) = (rig.device.stream(), rig.kernel("geometry"));
        for shape in [
            Shape::new([2, 1, 3], [4, 3, 2]).with_shared_memory(700),
            Shape::exactly([7, 5, 3], [4, 3, 2]),
        ] {
            let [launched, replayed] = [(); 2].map(|()| stream.upload(&[0u32; 144 * 20]).unwrap());
            unsafe { stream.launch(&geometry, shape, (&launched,)) }.unwrap();
            chain([unsafe { Operation::kernel(&geometry, shape, (&replayed,)) }.unwrap()], backend)
                .launch(&stream)
                .unwrap();
            assert_eq!(stream.download(&replayed).unwrap(), stream.download(&launched).unwrap());
        }
    });
}

#[test]
fn scratch_grows_and_alternates_between_kept_and_one_off() {
    on_both_backends(&["gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"], |rig, backend| {
        let stream = rig.device.stream();
        for limits in [&[128, 256, 128][..], &[384], &[128, 64 << 10, 192, 16 << 10, 16 << 10]] {
            let outs = Vec::from_iter(limits.iter().map(|_| rig.device.alloc::<u32>(64).unwrap()));
            let (mut graph, depth) = (Graph::new(), |limit: u32| (limit / 32 - 2).min(20));
            for (&limit, out) in limits.iter().zip(&outs) {
                rig.device.set_stack_limit(limit).unwrap();
                let operation = unsafe {
                    Operation::kernel(
                        &rig.kernel("recurse"),
                        Shape::new(1, 64),
                        (out, depth(limit)),
                    )
                };
                graph.add(operation.unwrap(), &[]).unwrap();
            }
            let mut executable = graph.compile_for(backend).unwrap();
            (0..2).for_each(|_| executable.launch(&stream).unwrap());
            for (&limit, out) in limits.iter().zip(&outs) {
                let sum = depth(limit) * (depth(limit) + 1) / 2;
                assert_eq!(stream.download(out).unwrap(), Vec::from_iter(sum..sum + 64));
            }
        }
    });
}

#[test]
fn a_kernel_calls_the_host_through_whichever_queue_it_is_on() {
    for (gpu, backend) in GENERATIONS.into_iter().zip(BACKENDS.into_iter().cycle()) {
        let (host, printed) =
            (SimHost::new(config(gpu, Some(1))), Arc::new(Mutex::new(Vec::new())));
        let sink = printed.clone();
        let print = Box::new(move |_, text: &[u8]| sink.lock().unwrap().extend(text));
        let runtime = runtime_with(&host, Options { print: Some(print), ..Options::default() });
        let rig = Rig::with(runtime.unwrap(), host);
        let module = unsafe {
            rig.device.load(include_bytes!("../../../../examples/kernels/fibonacci.hipfb"))
        };
        let (fibonacci, out) =
            (module.unwrap().kernel("fibonacci").unwrap(), rig.device.alloc::<u32>(1).unwrap());
        let term =
            |n: u32| unsafe { Operation::kernel(&fibonacci, Shape::new(1, 1), (&out, n)) }.unwrap();
        let mut executable = chain([term(5), term(6)], backend);
        let streams = [rig.device.stream(), rig.device.stream()];
        let gates = streams.each_ref().map(|stream| rig.gate(stream));
        [0, 1, 0].into_iter().for_each(|index| executable.launch(&streams[index]).unwrap());
        gates.iter().for_each(Gate::open);
        assert_eq!(streams[0].download(&out).unwrap(), [8]);
        let expected = "the GPU says: F(5) is 5\nthe GPU says: F(6) is 8\n".repeat(3);
        assert_eq!(str::from_utf8(&printed.lock().unwrap()), Ok(&*expected));
    }
}

#[test]
fn what_pm4_cannot_run_stays_on_aql() {
    let on_pm4 = |gpu, name, shape, masked: bool| {
        let rig = traced(gpu);
        let cu_mask = masked.then(|| CuMask::new(&rig.device, |unit| unit < 8).unwrap());
        let stream = rig.device.stream_with(StreamOptions { cu_mask, ..StreamOptions::default() });
        let out = rig.device.alloc::<u32>(8).unwrap();
        let operation = unsafe { Operation::kernel(&rig.kernel(name), shape, (&out, 1u32)) };
        chain([operation.unwrap()], Backend::Pm4).launch(&stream).unwrap();
        assert_eq!(stream.download(&out).unwrap()[0], 1);
        pm4_dispatches(&rig) == 1
    };
    let one = Shape::new(1, 1);
    let takers =
        |name| Vec::from_iter(GENERATIONS.into_iter().filter(|gpu| on_pm4(gpu, name, one, false)));
    assert_eq!(takers("store"), ["gfx90a", "gfx1030", "gfx1100", "gfx1151", "gfx1201"]);
    assert_eq!(takers("recurse"), ["gfx1100", "gfx1151", "gfx1201"]);
    assert!(!on_pm4("gfx1100", "store", one, true));
    assert!(!on_pm4("gfx1100", "store", Shape::exactly(3, 2), false));
}

#[test]
fn a_fault_in_a_replay_is_an_error() {
    on_both_backends(&["gfx90a", "gfx1100", "gfx1201"], |rig, backend| {
        let stream = rig.device.stream();
        let trap = unsafe { Operation::kernel(&rig.kernel("trap"), Shape::new(1, 64), ()) };
        let mut executable = chain([trap.unwrap()], backend);
        executable.launch(&stream).unwrap();
        let Err(Error::Failed(failure)) = stream.synchronize() else { panic!() };
        assert!(matches!(failure.cause, Cause::Trap | Cause::Abort), "{failure}");
        assert_eq!(executable.launch(&stream), Err(Error::Failed(failure)));
    });
}

#[test]
fn a_wait_comes_after_all_that_need_not_follow_it() {
    on_both_backends(&["gfx1100"], |rig, backend| {
        let (stream, words) = (rig.device.stream(), rig.device.alloc_pinned::<u32>(2).unwrap());
        let (flag, mut graph) = (words.address(), Graph::new());
        let wait =
            move |stream: &rt_core::Stream| stream.wait_value(flag, Condition::Equal, 9, u32::MAX);
        let write = move |stream: &rt_core::Stream| unsafe { stream.write_value(flag, 9u32) };
        let waited = graph.add(Operation::waiting_on_stream(None, wait), &[]).unwrap();
        graph.add(relay(rig, flag + 4, flag), &[waited]).unwrap();
        graph.add(Operation::on_stream(None, write), &[]).unwrap();
        graph.compile_for(backend).unwrap().launch(&stream).unwrap();
        stream.synchronize().unwrap();
        assert_eq!(*words, [9, 9]);
    });
}

/// Under AQL the plain simulator runs one packet at a time.
#[test]
fn independent_kernels_run_at_once() {
    for backend in BACKENDS {
        let rig = Rig::new(config("gfx1100", Some(0)));
        let (stream, words) = (rig.device.stream(), rig.device.alloc_pinned::<u32>(3).unwrap());
        let (mut graph, word) = (Graph::new(), |index: u64| words.address() + 4 * index);
        for (flag, seen) in [(1, 2), (0, 1)] {
            let spin = unsafe {
                Operation::kernel(&rig.kernel("spin"), Shape::new(1, 1), (word(flag), word(seen)))
            };
            graph.add(spin.unwrap(), &[]).unwrap();
        }
        rig.store(&stream, word(0), 5);
        graph.compile_for(backend).unwrap().launch(&stream).unwrap();
        stream.synchronize().unwrap();
        assert_eq!(*words, [5, 5, 5]);
    }
}

/// Small copies are packets, and large ones go to SDMA.
#[test]
fn each_replay_copies_what_memory_holds_when_the_node_runs() {
    on_both_backends(&["gfx1100", "gfx942", "gfx1201"], |rig, backend| {
        for bytes in [0, 100, 100_000] {
            let (stream, mut pinned) =
                (rig.device.stream(), rig.device.alloc_pinned::<u8>(100_000).unwrap());
            let [first, second] = [(); 2].map(|()| rig.device.alloc::<u8>(100_000).unwrap());
            let (mut between, mut out) = (vec![0u8; 100_000], vec![0u8; 100_000]);
            let ordinary = |memory: &mut Vec<u8>| GpuAddress::new(memory.as_mut_ptr() as u64);
            let stops = [
                pinned.address(),
                first.address(),
                ordinary(&mut between),
                second.address(),
                ordinary(&mut out),
            ];
            let copy = |ends: &[GpuAddress]| {
                unsafe { Operation::transfer(&rig.device, Transfer::copy(ends[1], ends[0], bytes)) }
                    .unwrap()
            };
            let mut executable = chain(stops.windows(2).map(copy), backend);
            for seed in 0..2 {
                pinned.copy_from_slice(&noise(seed, 100_000));
                executable.launch(&stream).unwrap();
                stream.synchronize().unwrap();
                assert!(
                    out[..bytes] == pinned[..bytes] && out[bytes..].iter().all(|&byte| byte == 0)
                );
            }
        }
    });
}
