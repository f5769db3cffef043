//! Raw AQL, PM4 and SDMA queues.

use crate::rig::{Rig, config, on, on_every_generation, runtime_on};
use rt_core::raw::aql::{Barrier, Fences, KernelDispatch};
use rt_core::raw::*;
use rt_core::{Cause, CuMask, Device, Error, GpuAddress, Host, Priority, Shape};
use sim_device::{Config, SimHost};

fn run<K: Kind>(queue: &mut Queue<K>) -> rt_core::Result<()>
where
    for<'a> Release<'a>: Packet<K>,
{
    let done = Signal::new(queue.device())?;
    unsafe { queue.push(Release(&done))?.publish() }?;
    queue.wait(&done)
}

/// Each launch copies the word before its own, so the last is right only if all ran in order.
fn chain(rig: &Rig, words: GpuAddress, len: u64) -> Vec<Launch> {
    let relay = rig.kernel("relay");
    let link =
        |nth| Launch::new(&relay, Shape::new(1, 1), (words + 4 * (nth + 1), words + 4 * nth));
    (0..len).map(|nth| link(nth).unwrap()).collect()
}

#[test]
fn aql_runs_a_batch_in_order() {
    on_every_generation(|rig| {
        let mut words = rig.device.alloc_pinned::<u32>(9).unwrap();
        let (launches, mut queue) =
            (chain(rig, words.address(), 8), Queue::<Aql>::new(&rig.device).unwrap());
        for value in [7, 8] {
            words[0] = value;
            queue.push(Acquire).unwrap();
            launches.iter().for_each(|launch| _ = queue.push(launch).unwrap());
            run(&mut queue).unwrap();
            assert_eq!(*words, [value; 9]);
        }
    });
}

#[test]
fn pm4_runs_kernels_with_the_waits_that_it_is_given() {
    on(&["gfx90a", "gfx1030", "gfx1100", "gfx1151", "gfx1201"], |rig| {
        let words = rig.device.alloc_pinned::<u32>(9).unwrap();
        let (launches, mut queue) =
            (chain(rig, words.address(), 8), Queue::<Pm4>::new(&rig.device).unwrap());
        for value in [7, 8] {
            queue.push(pm4::WriteData::new(words.address(), &[value])).unwrap();
            for launch in &launches {
                queue.push(pm4::Event::CS_PARTIAL_FLUSH).unwrap().push(Acquire).unwrap();
                queue.push(launch).unwrap();
            }
            run(&mut queue).unwrap();
            assert_eq!(*words, [value; 9]);
        }
    });
}

#[test]
fn the_kinds_wait_for_each_other_through_signals() {
    on_every_generation(|rig| {
        let device = &rig.device;
        let (mut source, result) =
            (device.alloc_pinned::<u32>(1).unwrap(), device.alloc_pinned::<u32>(1).unwrap());
        let staged = device.alloc::<u32>(1).unwrap();
        let relay =
            Launch::new(&rig.kernel("relay"), Shape::new(1, 1), (&result, &staged)).unwrap();
        let [go, written, copied, done] = [(); 4].map(|()| Signal::new(device).unwrap());
        source[0] = 1;

        // In the reverse of the order in which they must run.
        let mut aql = Queue::<Aql>::new(device).unwrap();
        let mut awaited = [GpuAddress::NULL; 5];
        awaited[0] = copied.handle();
        aql.push(Barrier::and(Fences::NONE, awaited, GpuAddress::NULL)).unwrap();
        let last =
            KernelDispatch { completion_signal: done.handle(), ..relay.packet(Fences::SYSTEM) };
        unsafe { aql.push(last).unwrap().publish() }.unwrap();

        let mut sdma = Queue::<Sdma>::new(device).unwrap();
        sdma.push(sdma::Poll::new(written.value_address(), Compare::Equal, 0)).unwrap();
        let copy = sdma::CopyLinear { dst: staged.address(), src: source.address(), bytes: 4 };
        sdma.push(Acquire).unwrap().push(copy).unwrap().push(Release(&copied)).unwrap();
        unsafe { sdma.publish() }.unwrap();

        let mut pm4 = Queue::<Pm4>::new(device).unwrap();
        let wait = pm4::WaitRegMem {
            target: pm4::WaitTarget::Memory(go.value_address()),
            compare: Compare::Equal,
            reference: 0,
            mask: u32::MAX,
            poll_interval: 4,
            yields: true,
        };
        pm4.push(wait).unwrap().push(pm4::WriteData::new(source.address(), &[42])).unwrap();
        unsafe { pm4.push(Release(&written)).unwrap().publish() }.unwrap();

        rig.host.settle();
        assert!(!written.is_done() && !copied.is_done() && !done.is_done());
        go.complete();
        aql.wait(&done).unwrap();
        assert_eq!(result[0], 42);
    });
}

/// Suspends a queue, fills its ring, and then goes round that ring three times.
fn suspends_and_wraps<K: Kind, P: Packet<K> + Copy>(rig: &Rig, filler: P)
where
    for<'a> Release<'a>: Packet<K>,
{
    let mut queue = Queue::<K>::new(&rig.device).unwrap();
    let mut done = Signal::new(&rig.device).unwrap();
    let publish = |queue: &mut Queue<K>| {
        (0..333).for_each(|_| _ = queue.push(filler).unwrap());
        unsafe { queue.publish() }
    };
    queue.suspend().unwrap();
    queue.set_priority(Priority::High).unwrap();
    unsafe { queue.push(Release(&done)).unwrap().publish() }.unwrap();
    let batches = (0..).take_while(|_| publish(&mut queue).is_ok()).count();
    assert!(batches > 4, "only {batches} batches fit");
    rig.host.settle();
    assert!(queue.wait(&done).unwrap_err().to_string().contains("suspended"));

    queue.resume().unwrap();
    queue.wait(&done).unwrap();
    unsafe { queue.publish() }.expect("the refused batch is kept");
    (0..3 * batches).for_each(|_| publish(&mut queue).unwrap());
    done.rearm();
    assert!(!done.is_done());
    unsafe { queue.push(Release(&done)).unwrap().publish() }.unwrap();
    queue.wait(&done).unwrap();
}

#[test]
fn each_kind_suspends_resumes_and_wraps() {
    on(&["gfx942", "gfx1100"], |rig| {
        suspends_and_wraps::<Aql, _>(rig, Barrier::marker(Fences::NONE, GpuAddress::NULL));
        suspends_and_wraps::<Pm4, _>(rig, pm4::Nop { dwords: 17 });
        suspends_and_wraps::<Sdma, _>(rig, sdma::Nop { dwords: 17 });
    });
}

#[test]
fn a_running_kernel_is_suspended_and_goes_on() {
    on(&["gfx942", "gfx1100"], |rig| {
        let mut words = rig.device.alloc_pinned::<u32>(32).unwrap();
        let arguments = (words.address(), words.address() + 64);
        let spin = Launch::new(&rig.kernel("spin"), Shape::new(1, 1), arguments).unwrap();
        let done = Signal::new(&rig.device).unwrap();
        let mut queue = Queue::<Aql>::new(&rig.device).unwrap();
        queue.set_cu_mask(&CuMask::new(&rig.device, |unit| unit < 16).unwrap()).unwrap();
        unsafe { queue.push(&spin).unwrap().push(Release(&done)).unwrap().publish() }.unwrap();
        let run_a_while = || (0..200).for_each(|_| rig.runtime.poll().unwrap());

        run_a_while();
        queue.suspend().unwrap();
        words[0] = 5;
        run_a_while();
        assert!(!done.is_done());
        queue.resume().unwrap();
        queue.wait(&done).unwrap();
        assert_eq!(words[16], 5);
    });
}

#[test]
fn a_stopped_queue_ends_its_own_waits_and_no_others() {
    let cause = |result| match result {
        Err(Error::Failed(failure)) => failure.cause,
        other => panic!("{other:?}"),
    };
    let host = SimHost::new(config("gfx1100", None)).tolerant();
    let rig = Rig::with(runtime_on(&host).unwrap(), host);
    let trap = Launch::new(&rig.kernel("trap"), Shape::new(1, 1), ()).unwrap();

    let mut aql = Queue::<Aql>::new(&rig.device).unwrap();
    assert_eq!(cause(run(aql.push(&trap).unwrap())), Cause::Abort);
    assert_eq!(cause(run(&mut aql)), Cause::Abort);
    let mut pm4 = Queue::<Pm4>::new(&rig.device).unwrap();
    assert_eq!(cause(run(pm4.push(Acquire).unwrap().push(&trap).unwrap())), Cause::Abort);

    let mut aql = Queue::<Aql>::new(&rig.device).unwrap();
    aql.push(KernelDispatch { private_segment_size: 64, ..trap.packet(Fences::AGENT) }).unwrap();
    assert!(matches!(cause(run(&mut aql)), Cause::Packet(what) if what.contains("scratch")));

    let stream = rig.device.stream();
    assert_eq!(stream.download(&stream.upload(&[1u8]).unwrap()).unwrap(), [1]);
}

#[test]
fn a_page_fault_gives_its_address() {
    let host = SimHost::new(config("gfx1100", None)).tolerant();
    let rig = Rig::with(runtime_on(&host).unwrap(), host);
    let nowhere = GpuAddress::new(0x1234_5000);
    let store = Launch::new(&rig.kernel("store"), Shape::new(1, 1), (nowhere, 1u32)).unwrap();
    let mut queue = Queue::<Aql>::new(&rig.device).unwrap();
    let error = run(queue.push(&store).unwrap()).unwrap_err().to_string();
    assert!(error.contains(&nowhere.to_string()), "{error}");
}

#[test]
fn what_cannot_run_is_refused_and_leaves_the_batch_whole() {
    struct Short;
    impl Packet<Aql> for Short {
        fn encode_to(self, _: &Device, words: &mut Vec<u32>) -> rt_core::Result<()> {
            words.push(0);
            Ok(())
        }
    }
    fn says<T>(result: rt_core::Result<T>, text: &str) {
        let error = result.err().expect("it is refused").to_string();
        assert!(error.contains(text), "{error}");
    }
    let rig = Rig::of("gfx942+gfx942");
    let word = rig.device.alloc_pinned::<u32>(1).unwrap();
    says(Launch::new(&rig.kernel("private_array"), Shape::new(1, 1), (&word, 1u32)), "scratch");
    says(Launch::new(&rig.kernel("store"), Shape::new(1, 1), (&word,)), "2 arguments");
    let store = Launch::new(&rig.kernel("store"), Shape::new(1, 1), (&word, 9u32)).unwrap();
    says(Queue::<Pm4>::new(&rig.device).unwrap().push(&store), "several XCCs");
    says(
        Queue::<Aql>::new(&rig.runtime.device(1).unwrap()).unwrap().push(&store),
        "another device",
    );
    let misaligned = sdma::Poll::new(word.address() + 1, Compare::Equal, 0);
    says(Queue::<Sdma>::new(&rig.device).unwrap().push(misaligned), "could not be built");

    let mut queue = Queue::<Aql>::new(&rig.device).unwrap();
    says(unsafe { queue.publish() }, "no packets");
    says(queue.push(&store).unwrap().push(Short), "64 bytes");
    (1..2048).for_each(|_| _ = queue.push(Acquire).unwrap());
    says(queue.push(Acquire), "the limit is 131072");
    unsafe { queue.publish() }.unwrap();
    run(&mut queue).unwrap();
    assert_eq!(word[0], 9);
}

#[test]
fn dropping_a_queue_gives_all_back() {
    let rig = Rig::of("gfx1100");
    let before = rig.host.usage();
    let device = &rig.device;
    let all = (Queue::<Aql>::new(device), Queue::<Pm4>::new(device), Queue::<Sdma>::new(device));
    assert_eq!(rig.host.usage().queues, before.queues + 3);
    drop(all);
    assert_eq!(rig.host.usage(), before);
}

#[test]
fn a_short_wait_with_no_interrupt_ends_within_a_millisecond() {
    let rig = Rig::new(Config { virtual_time: true, ..config("gfx1100", None) });
    let [from, to] = [(); 2].map(|()| rig.device.alloc_pinned::<u8>(4 << 20).unwrap());
    let mut queue = Queue::<Sdma>::new(&rig.device).unwrap();
    let mut time_a_copy = || {
        queue.push(Acquire).unwrap();
        for copy in sdma::CopyLinear::split(to.address(), from.address(), 4 << 20) {
            queue.push(copy).unwrap();
        }
        let start = rig.host.now();
        run(&mut queue).unwrap();
        (rig.host.now() - start).as_micros()
    };
    // By the simulator's clock. It outlasts the spin, and the driver cannot sleep for under 1 ms.
    let times = [(); 4].map(|()| time_a_copy());
    assert!(times.iter().all(|micros| (101..1000).contains(micros)), "{times:?}");
}
