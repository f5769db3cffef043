//! Each place that waits, ended by each kind of failure once it is asleep.

use crate::{ipc::views, rig::*};
use rt_core::graph::{Backend, Executable, Graph, Node, Operation};
use rt_core::raw::{self, Acquire, Aql, Kind, Launch, Packet, Pm4, Queue, Sdma, aql};
use rt_core::vmm::{Access, GRANULARITY};
use rt_core::{Cause, Chore, Condition, Error, GpuAddress, MemoryKind, Result, Runtime};
use rt_core::{Stream, pool::PoolOptions, schedule::Scheduler};
use sim_device::{Config, SimHost};
use std::{ptr::NonNull, sync::mpsc, thread, time::Duration};

const NOWHERE: GpuAddress = GpuAddress::new(0x1234_5000);

/// It is given a function that makes a stream whose work never ends, and calls that once it has made
/// all that it needs.
type Wait = fn(&Rig, &dyn Fn() -> Stream) -> Result<()>;

#[derive(Clone, Copy, Debug)]
enum Blow {
    Reset,
    PageFault,
    Trap,
}

fn is_ended_by(blow: Blow, policy: &str, wait: Wait) {
    let host = SimHost::new(Config { deterministic: false, ..config("gfx1100,vram=1G", None) });
    let runtime = Runtime::new(host.clone()).unwrap();
    runtime.schedule(Scheduler::named(policy).unwrap()).unwrap();
    let rig = &Rig::with(runtime, host);
    let never = rig.device.alloc_pinned::<u32>(1).unwrap();
    // This loads the runtime's own kernels, which waits.
    rig.device.stream().wait_value(never.address(), Condition::Equal, 0, u32::MAX).unwrap();
    rig.device.synchronize().unwrap();

    let (stuck, is_stuck) = mpsc::channel();
    let block = || {
        let stream = rig.device.stream();
        stream.wait_value(never.address(), Condition::Equal, 1, u32::MAX).unwrap();
        stuck.send(()).unwrap();
        stream
    };
    let error = thread::scope(|scope| {
        let waiter = scope.spawn(|| wait(rig, &block));
        is_stuck.recv().unwrap();
        while rig.host.sleepers() == 0 {
            assert!(!waiter.is_finished(), "it did not wait: {:?}", waiter.join());
            thread::sleep(Duration::from_millis(1));
        }
        let wild = Launch::new(&rig.kernel("store"), single(), (NOWHERE, 0u32)).unwrap();
        let mut queue = Queue::<Aql>::new(&rig.device).unwrap();
        match blow {
            Blow::Reset => rig.host.reset(0),
            Blow::PageFault => unsafe { queue.push(&wild).unwrap().publish() }.unwrap(),
            Blow::Trap => {
                unsafe { rig.device.stream().launch(&rig.kernel("trap"), single(), ()) }.unwrap()
            }
        }
        waiter.join().unwrap()
    });
    let Err(Error::Failed(failure)) = error else { panic!("{error:?}") };
    let is_named = matches!(
        (blow, failure.cause),
        (Blow::Reset, Cause::Reset)
            | (Blow::PageFault, Cause::PageFault { .. })
            | (Blow::Trap, Cause::Trap | Cause::Abort)
    );
    assert!(is_named, "{failure}");
}

fn for_ever(mut step: impl FnMut() -> Result<()>) -> Result<()> {
    loop {
        step()?;
    }
}

/// For a wait in a drop, which has no result.
fn dropping<T>(rig: &Rig, value: T, block: &dyn Fn() -> Stream) -> Result<()> {
    block();
    drop(value);
    rig.runtime.check()
}

fn store(rig: &Rig, value: u32) -> Result<Operation> {
    unsafe { Operation::kernel(&rig.kernel("store"), single(), (NOWHERE, value)) }
}

fn graph(rig: &Rig, backend: Backend) -> Result<Executable> {
    let mut graph = Graph::new();
    graph.add(store(rig, 0)?, &[])?;
    graph.compile_for(backend)
}

fn replays(rig: &Rig, backend: Backend, block: &dyn Fn() -> Stream) -> Result<()> {
    let (mut executable, stream) = (graph(rig, backend)?, block());
    for_ever(|| executable.launch(&stream))
}

fn raw_signal<K: Kind>(rig: &Rig, block: &dyn Fn() -> Stream) -> Result<()> {
    let (signal, queue) = (raw::Signal::new(&rig.device)?, Queue::<K>::new(&rig.device)?);
    block();
    queue.wait(&signal)
}

/// Fills a ring whose first packet waits for a signal.
fn raw_ring<K: Kind, P: Packet<K>>(
    rig: &Rig,
    block: &dyn Fn() -> Stream,
    first: fn(&raw::Signal) -> P,
) -> Result<()>
where
    Acquire: Packet<K>,
{
    let (signal, mut queue) = (raw::Signal::new(&rig.device)?, Queue::<K>::new(&rig.device)?);
    queue.push(first(&signal))?;
    block();
    for_ever(|| {
        while queue.push(Acquire).is_ok() {}
        unsafe { queue.publish() }
    })
}

macro_rules! waits {
    ($($name:ident $(under $policy:literal)?: $wait:expr;)*) => {$(
        #[test]
        fn $name() {
            for blow in [Blow::Reset, Blow::PageFault, Blow::Trap] {
                let policy = [$($policy,)? "direct"][0];
                within_limit(&format!("{blow:?}"), move || is_ended_by(blow, policy, $wait));
            }
        }
    )*};
}

waits! {
    a_stream: |_, block| block().synchronize();
    an_event: |_, block| block().record()?.synchronize();
    a_device: |_, block| block().device().synchronize();
    a_full_packet_ring: |_, block| {
        let stream = block();
        for_ever(|| stream.record().map(drop))
    };
    a_full_argument_ring: |rig, block| {
        let (buffer, stream) = (rig.device.alloc::<u8>(16 << 10)?, block());
        for_ever(|| unsafe { stream.copy_raw(pointer(buffer.address()), [0; 16 << 10].as_ptr(), 16 << 10) })
    };
    staging_for_an_upload: |rig, block| block().write(&mut rig.device.alloc(8 << 20)?, &vec![0u8; 8 << 20]);
    staging_for_a_download: |rig, block| block().download(&rig.device.alloc::<u8>(3 << 20)?).map(drop);
    a_free: |rig, block| dropping(rig, rig.device.alloc::<u8>(1)?, block);
    an_unpinning: |rig, block| {
        let start = NonNull::from(Box::leak(Box::new(0u8)));
        unsafe { rig.device.pin(start, 1, 0) }?;
        block().device().runtime().unpin(start)
    };
    an_unloading: |rig, block| dropping(rig, unsafe { rig.device.load(KERNELS) }?, block);
    a_device_reset: |_, block| unsafe { block().device().free_all() };
    lowering_the_scratch_threshold: |_, block| block().device().set_scratch_threshold(0);
    memory_that_work_may_free: |_, block| block().device().allocate(MemoryKind::Device, 0, 1 << 30).map(drop);
    a_full_pool: |rig, block| {
        let pool = rig.device.pool_with(PoolOptions { max_bytes: Some(1 << 20), ..Default::default() })?;
        pool.update_policy(|policy| policy.internal_dependencies = false);
        let stream = block();
        unsafe { stream.free(pool.allocate(&stream, 1 << 20)?) }?;
        pool.allocate(&rig.device.stream(), 1 << 20).map(drop)
    };
    a_change_of_access: |rig, block| {
        let range = rig.runtime.reserve(GRANULARITY, 0)?;
        let set = |access| rig.runtime.set_access(range.address(), GRANULARITY, &[(&rig.device, access)]);
        range.map(0, &rig.device.create_physical(GRANULARITY, 0)?).and_then(|()| set(Access::Read))?;
        block();
        set(Access::None)
    };
    closing_an_import: |rig, block| {
        let buffer = rig.device.alloc::<u8>(1)?;
        let export = rig.runtime.export(buffer.address())?;
        dropping(rig, rig.device.import(export.dmabuf.as_raw(), export.extent)?, block)
    };
    a_shared_event: |rig, block| {
        let [ours, theirs] = views().0.map(|view| rig.device.event_page(view).unwrap());
        ours.event(0)?.record(&block())?;
        theirs.event(0)?.latest().unwrap().synchronize()
    };
    dropping_an_event_page: |rig, block| {
        let [view, _] = views().0;
        rig.device.event_page(view)?.event(0)?.record(&block())?;
        rig.runtime.check()
    };
    replays_on_aql: |rig, block| replays(rig, Backend::Aql, block);
    replays_on_pm4: |rig, block| replays(rig, Backend::Pm4, block);
    an_idle_image_of_a_graph: |rig, block| {
        let (mut executable, stream, mut values) = (graph(rig, Backend::Aql)?, block(), 1..);
        for_ever(|| {
            executable.update(Node::new(0), store(rig, values.next().unwrap())?)?;
            executable.launch(&stream)
        })
    };
    cooperative_launches: |rig, block| {
        let (kernel, stream) = (rig.kernel("answer"), block());
        for_ever(|| unsafe { stream.launch_cooperative(&kernel, single(), (NOWHERE,)) })
    };
    held_work under "priority:window=1,patience=1ms": |rig, block| {
        let stream = block();
        for_ever(|| unsafe { stream.launch(&rig.kernel("answer"), single(), (NOWHERE,)) })
    };
    the_thread_for_services: |_, block| Err(block().device().runtime().work(Chore::Service));
    the_thread_for_callbacks: |rig, block| {
        let (sender, statuses) = mpsc::channel();
        block().call(move |status| sender.send(status).unwrap())?;
        rig.runtime.work(Chore::Callbacks);
        statuses.try_recv().unwrap()
    };
    the_thread_for_releases: |rig, block| {
        let mut executable = graph(rig, Backend::Aql)?;
        // It is never dropped, so it must not keep the runtime.
        executable.keep(std::sync::Arc::new(()));
        executable.launch(&block())?;
        drop(executable);
        Err(rig.runtime.work(Chore::Release))
    };
    a_signal_of_raw_aql: raw_signal::<Aql>;
    a_signal_of_raw_pm4: raw_signal::<Pm4>;
    a_signal_of_raw_sdma: raw_signal::<Sdma>;
    a_full_raw_aql_ring: |rig, block| raw_ring::<Aql, _>(rig, block, |signal| {
        aql::Barrier::and(aql::Fences::SYSTEM, [signal.handle(); 5], GpuAddress::NULL)
    });
    a_full_raw_sdma_ring: |rig, block| raw_ring::<Sdma, _>(rig, block, |signal| {
        raw::sdma::Poll::new(signal.value_address(), raw::Compare::Equal, 0)
    });
}
