//! Each thing that a policy can do.

use super::*;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

fn release_all(gpu: &mut dyn Gpu) {
    gpu.ready().iter().for_each(|work| assert!(gpu.release(work.id)));
}

#[test]
fn held_work_holds_its_dependants_and_no_other() {
    static IS_OPEN: AtomicBool = AtomicBool::new(false);
    let hold_the_first_stream = deciding("", |gpu| {
        for work in gpu.ready() {
            if work.stream.number != 1 || IS_OPEN.load(Relaxed) {
                gpu.release(work.id);
            } else {
                assert!(!gpu.release(work.id + 1), "only the next of a queue is ready");
                gpu.wake_at(gpu.now() + Duration::from_micros(100));
            }
        }
    });
    let (rig, log) = under(hold_the_first_stream, config("gfx1100", Some(1)));
    let [held, dependant, free] = [(); 3].map(|()| rig.device.stream());
    let out = rig.device.alloc_pinned::<u32>(1).unwrap();
    rig.store(&held, out.address(), 1);
    rig.store(&held, out.address(), 2);
    let event = held.record().unwrap();
    dependant.wait(&event).unwrap();
    rig.store(&dependant, out.address(), 3);
    rig.store(&free, out.address(), 4);
    free.synchronize().unwrap();
    rig.host.settle();
    assert_eq!((out[0], log.order()), (4, vec![3]));
    assert!(
        !(held.is_idle().unwrap() || dependant.is_idle().unwrap() || event.is_complete().unwrap())
    );

    IS_OPEN.store(true, Relaxed);
    rig.device.synchronize().unwrap();
    assert_eq!((out[0], log.order()), (3, vec![3, 1, 1, 2]));
}

#[test]
fn a_timer_comes_on_time() {
    for delay in [300, 30_000].map(Duration::from_micros) {
        let waited = Arc::new(Mutex::new(Duration::ZERO));
        let noted = waited.clone();
        let delayed = deciding("", move |gpu| match gpu.ready().first() {
            Some(work) if gpu.now() < work.submitted + delay => gpu.wake_at(work.submitted + delay),
            Some(work) => {
                *noted.lock().unwrap() = gpu.now() - work.submitted;
                gpu.release(work.id);
            }
            None => {}
        });
        let (rig, _) = under(delayed, config("gfx1100", None));
        let stream = rig.device.stream();
        stream.fill(&mut rig.device.alloc::<u32>(1).unwrap(), 1).unwrap();
        stream.synchronize().unwrap();
        let waited = *waited.lock().unwrap();
        assert!((delay..delay + Duration::from_micros(50)).contains(&waited), "{waited:?}");
    }
}

#[test]
fn a_policy_chooses_the_queue() {
    /// The first piece stays, the second goes to an idle queue, and the rest join the first.
    struct Placing(Vec<QueueId>);
    impl Policy for Placing {
        fn place(&mut self, _: &Work, _: &mut dyn Gpu) -> Place {
            match self.0[..] {
                [] => Place::Stay,
                [_] => Place::Idle,
                [first, ..] => Place::On(first),
            }
        }
        fn submitted(&mut self, work: &Work, _: &mut dyn Gpu) {
            self.0.push(work.queue);
        }
        fn decide(&mut self, gpu: &mut dyn Gpu) {
            release_all(gpu);
        }
    }
    let placing = Scheduler::new("placing", "", |_| Ok(Placing(Vec::new()))).unwrap();
    let (rig, log) = under(placing, config("gfx1100", Some(1)));
    let (moving, other) = (rig.device.stream(), rig.device.stream());
    let out = rig.device.alloc_pinned::<u32>(64).unwrap();
    rig.host.take_trace();
    let gate = rig.gate(&moving);
    rig.store(&moving, out.address(), 1);
    rig.store(&moving, out.address(), 2);
    rig.store(&other, out.address() + 128, 3);
    gate.open();
    rig.device.synchronize().unwrap();
    assert_eq!([out[0], out[32]], [2, 3]);

    let told: Vec<_> = log.0.lock().unwrap().submitted.iter().map(|work| work.queue).collect();
    assert_eq!(
        told.iter().map(|queue| *queue == told[0]).collect::<Vec<_>>(),
        [true, false, true, true]
    );
    let queue_of =
        |record| if let Record::Dispatch(dispatch) = record { Some(dispatch.queue) } else { None };
    let ran: Vec<_> = rig.host.take_trace().into_iter().filter_map(queue_of).collect();
    assert_eq!(
        ran.iter().map(|queue| *queue == ran[0]).collect::<Vec<_>>(),
        [true, false, true, true]
    );
}

#[test]
fn a_suspended_queue_runs_nothing_until_it_is_resumed() {
    // A kernel, a copy engine's copy, and both kinds of graph.
    for way in [0, 2, 3, 4] {
        let is_open = Arc::new(AtomicBool::new(false));
        let (opened, mut queue) = (is_open.clone(), None);
        let suspending = deciding("", move |gpu| {
            for work in gpu.ready() {
                assert!(gpu.set_suspended(*queue.insert(work.queue), true) && gpu.release(work.id));
            }
            match queue {
                Some(queue) if opened.load(Relaxed) => assert!(gpu.set_suspended(queue, false)),
                _ => gpu.wake_at(gpu.now() + Duration::from_micros(100)),
            }
        });
        let (rig, log) = under(suspending, config("gfx1100", None));
        let (stream, mut words) = (rig.device.stream(), rig.device.alloc_pinned::<u32>(2).unwrap());
        words.copy_from_slice(&[0, 7]);
        unsafe { relay(way, &stream, &rig.module, [words.address(), words.address() + 4]) };
        assert!(!stream.is_idle().unwrap());
        rig.host.settle();
        assert_eq!((words[0], log.order()), (0, vec![1]));
        is_open.store(true, Relaxed);
        stream.synchronize().unwrap();
        assert_eq!(words[0], 7);
    }
}

#[test]
fn a_queue_with_no_work_is_never_left_suspended() {
    struct Late;
    impl Policy for Late {
        fn completed(&mut self, work: &Work, _: Ran, gpu: &mut dyn Gpu) {
            assert!(!gpu.set_suspended(work.queue, true));
        }
        fn decide(&mut self, gpu: &mut dyn Gpu) {
            release_all(gpu);
        }
    }
    let late = Scheduler::new("late", "", |_| Ok(Late)).unwrap();
    let (rig, _) = under(late, config("gfx1100", None));
    let (stream, out) = (rig.device.stream(), rig.device.alloc_pinned::<u32>(1).unwrap());
    rig.store(&stream, out.address(), 1);
    rig.host.settle();
    stream.synchronize().unwrap();
}
