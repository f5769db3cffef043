//! The two hosts that these tests run on: the simulator's own, and examples/guest in front of it.

use crate::heap::IS_IN_GUEST;
use guest::{Backing, Guest, Hypervisor, Topology};
use kfd::{Errno, Fd, Host, PAGE_SIZE};
use rt_core::{Options, Runtime};
use sim_device::SimHost;
use std::{env, ops::Range, process::Command, ptr::NonNull, time::Duration};
use toolchain::Run;

const VARIABLE: &str = "BELLPULL_TEST_ON_GUEST";
const SEEDS: &str = "BELLPULL_TEST_SEEDS";

/// The tests, and modules of them, that use a runtime from several threads. A guest has one.
const NOT_FOR_GUESTS: &[&str] = &[
    "faults::a_fault_wakes_every_waiter_on_every_gpu",
    "faults::waits::",
    "graphs::lifetime::a_thread_releases_where_the_host_has_threads",
    "services::a_cooperative_launch_that_waits_for_room_keeps_no_other_gpus_back",
    "streams::threads_share_streams_and_queues_without_losing_work",
    "stress::",
];

#[test]
#[ignore = "runs the core's tests again, on a second host"]
fn the_other_tests_pass_on_a_guest() {
    let mut tests = Command::new(env::current_exe().unwrap());
    tests.env(VARIABLE, "1").arg("--test-threads=1");
    tests.args(NOT_FOR_GUESTS.iter().flat_map(|name| ["--skip", name]));
    tests.env(SEEDS, env::var_os(SEEDS).unwrap_or("1".into()));
    let report = tests.read().unwrap();
    println!("{}", report.trim_end().lines().last().unwrap());
    assert!(report.matches("... ok").count() > 200, "{report}");
}

/// Starts a runtime on `host`, or on a guest of it if this run is the guest's.
pub fn runtime_on(host: &SimHost) -> rt_core::Result<Runtime> {
    // Some tests reserve a tebibyte.
    Boot::with_window(host, 2 << 40)
        .guest()
        .map_or_else(|| Runtime::new(host.clone()), Runtime::new)
}

pub fn runtime_with(host: &SimHost, options: Options) -> rt_core::Result<Runtime> {
    Boot::on(host).start(options)
}

/// Whether this thread has started a runtime on the host that this run is for.
pub fn is_on_the_chosen_host() -> bool {
    IS_IN_GUEST.get() == env::var_os(VARIABLE).is_some()
}

/// What a guest is given before it starts, if this run is the guest's. It serves one runtime at a time.
pub struct Boot {
    pub host: SimHost,
    for_guest: Option<(Topology, Range<u64>)>,
}

impl Boot {
    /// A runtime that leaks on purpose keeps its window for good, so this one is small.
    pub fn on(host: &SimHost) -> Self {
        Self::with_window(host, 64 << 30)
    }

    fn with_window(host: &SimHost, bytes: usize) -> Self {
        let for_guest = env::var_os(VARIABLE).map(|_| {
            let window = host.reserve(bytes).unwrap().as_ptr() as u64;
            (topology_of(host), window..window + bytes as u64)
        });
        Self { host: host.clone(), for_guest }
    }

    pub fn start(&self, options: Options) -> rt_core::Result<Runtime> {
        match self.guest() {
            Some(guest) => Runtime::with_options(guest, options),
            None => Runtime::with_options(self.host.clone(), options),
        }
    }

    fn guest(&self) -> Option<Guest<Simulated>> {
        let (topology, window) = self.for_guest.clone()?;
        IS_IN_GUEST.set(true);
        Some(unsafe { Guest::new(Simulated(self.host.clone()), topology, window) })
    }
}

fn topology_of(host: &SimHost) -> Topology {
    let mut topology = Topology::default();
    let mut copy = |path: String| {
        let mut page = [0; PAGE_SIZE];
        let len = host.read_file(&path, &mut page);
        len.map(|len| topology.append(&path, str::from_utf8(&page[..len]).unwrap()))
    };
    for node in (0..).map(|node| format!("/sys/devices/virtual/kfd/kfd/topology/nodes/{node}")) {
        match copy(format!("{node}/gpu_id")).and_then(|()| copy(format!("{node}/properties"))) {
            Err(Errno::ENOENT) => break,
            Err(_) => continue,
            Ok(()) => {}
        }
        for folder in ["mem_banks", "caches", "io_links", "p2p_links"] {
            _ = (0..).find(|entry| copy(format!("{node}/{folder}/{entry}/properties")).is_err());
        }
    }
    topology
}

struct Simulated(SimHost);

impl Simulated {
    /// What the simulator allocates is not the guest's.
    fn call<T>(&self, call: impl FnOnce(&SimHost) -> T) -> T {
        let was_in_guest = IS_IN_GUEST.replace(false);
        let result = call(&self.0);
        IS_IN_GUEST.set(was_in_guest);
        result
    }
}

unsafe impl Hypervisor for Simulated {
    fn open(&self, path: &str) -> Result<Fd, Errno> {
        self.call(|host| host.open(path))
    }

    unsafe fn close(&self, fd: Fd) {
        self.call(|host| unsafe { host.close(fd) })
    }

    unsafe fn ioctl(&self, fd: Fd, request: u32, argument: *mut u8) -> Result<(), Errno> {
        self.call(|host| unsafe { host.ioctl(fd, request, argument) })
    }

    unsafe fn map(&self, at: NonNull<u8>, len: usize, backing: Backing) -> Result<(), Errno> {
        self.call(|host| match backing {
            Backing::Nothing => unsafe { host.unmap(at, len) },
            Backing::Pages => unsafe { host.map_pages(at, len, None) },
            Backing::File(fd, offset) => unsafe { host.map(at, len, fd, offset) },
        })
    }

    fn pause(&self, time: Duration) {
        self.call(|host| match time {
            Duration::ZERO => host.relax(),
            _ => host.wait(&0.into(), 0, Some(time)),
        })
    }

    fn now(&self) -> Duration {
        self.call(SimHost::now)
    }
}
