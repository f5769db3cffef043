//! A GPU's atomics on a program's own memory, while its threads change the same words.

use crate::{Expect, as_guest, this_test};
use rt_core::{GpuAddress, Linux, Runtime, Shape};
use sim_device::SimHost;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::{fs, ptr::NonNull, thread};

const KERNELS: &[u8] = include_bytes!("../../../rt-core/tests/kernels/tests.hipfb");
const GPU_ROUNDS: u32 = 1000;

/// As the kernel `contend` has them.
#[derive(Default)]
#[repr(C, align(4096))]
struct Words {
    narrow: AtomicU32,
    wide: AtomicU64,
    swapped_if_equal: AtomicU64,
    emptied: AtomicU64,
    collected: AtomicU64,
}

fn pin(runtime: &Runtime) -> (&'static Words, GpuAddress) {
    let (words, device) = (&*Box::leak(Box::<Words>::default()), runtime.device(0).unwrap());
    // SAFETY: the page is never freed.
    (words, unsafe { device.pin(NonNull::from(words).cast(), size_of::<Words>(), 0) }.unwrap())
}

/// Two threads keep adding for as long as the kernel runs.
fn race(runtime: &Runtime) {
    let (device, (words, address)) = (runtime.device(0).unwrap(), pin(runtime));
    // SAFETY: the kernels are the tests' own.
    let kernel = unsafe { device.load(KERNELS) }.unwrap().kernel("contend").unwrap();
    let (stream, finished) = (device.stream(), AtomicBool::new(false));
    let add = || {
        let (mut rounds, mut few) = (0u64, 0);
        while rounds == 0 || !finished.load(Relaxed) {
            words.narrow.fetch_add(1, Relaxed);
            words.wide.fetch_add(1, Relaxed);
            words.emptied.fetch_add(1, Relaxed);
            rounds += 1;
            // On any GPU, a loop of compare-and-swap needs some quiet to get through.
            if rounds % 4096 == 0 {
                words.swapped_if_equal.fetch_add(1, Relaxed);
                few += 1;
                thread::yield_now();
            }
        }
        [rounds, few]
    };
    let [[a, few_a], [b, few_b]] = thread::scope(|scope| {
        let threads = [scope.spawn(add), scope.spawn(add)];
        // SAFETY: the kernel touches only the words.
        let launched = unsafe { stream.launch(&kernel, Shape::new(1, 1), (address, GPU_ROUNDS)) };
        let ran = launched.and_then(|()| stream.synchronize());
        finished.store(true, Relaxed);
        ran.unwrap();
        threads.map(|thread| thread.join().unwrap())
    });
    let total = a + b + u64::from(GPU_ROUNDS);
    assert_eq!(words.narrow.load(Relaxed), total as u32);
    assert_eq!(words.wide.load(Relaxed), total);
    assert_eq!(words.swapped_if_equal.load(Relaxed), few_a + few_b + u64::from(GPU_ROUNDS));
    assert_eq!(words.emptied.load(Relaxed) + words.collected.load(Relaxed), a + b);
}

fn linux() -> Runtime {
    Runtime::new(Linux).unwrap()
}

fn passes_silently(command: &mut Command) {
    assert!(command.prints().contains("1 passed"));
}

#[test]
fn none_is_lost_in_process() {
    race(&Runtime::new(SimHost::of("gfx1100")).unwrap());
}

#[test]
fn none_is_lost_under_the_launcher() {
    as_guest(&["sim"], || race(&linux()), passes_silently);
}

#[test]
fn none_is_lost_in_harsh_mode() {
    as_guest(&["sim", "--gpu=gfx942", "--harsh=1"], || race(&linux()), passes_silently);
}

#[test]
fn the_program_sees_nothing_of_the_agent() {
    let body = || {
        let runtime = linux();
        runtime.device(0).unwrap().alloc::<u8>(1).unwrap();
        let look = || {
            let count = |kind| fs::read_dir(format!("/proc/self/{kind}")).unwrap().count();
            let status = fs::read_to_string("/proc/thread-self/status").unwrap();
            let wanted = |line: &&str| {
                ["SigBlk", "SigPnd", "ShdPnd", "TracerPid"]
                    .iter()
                    .any(|name| line.starts_with(name))
            };
            let children = fs::read_to_string("/proc/thread-self/children").unwrap();
            (
                count("fd"),
                count("task"),
                status.lines().filter(wanted).collect::<String>(),
                children,
            )
        };
        let before = look();
        pin(&runtime);
        assert_eq!(look(), before);
    };
    as_guest(&["sim"], body, passes_silently);
}

#[test]
fn an_exec_leaves_the_agent_and_the_memory_behind() {
    let body = || {
        let runtime = linux();
        let _most = runtime.device(0).unwrap().alloc::<u8>(700 << 20).unwrap();
        race(&runtime);
        if std::env::var_os("SECOND_LIFE").is_none() {
            let [program, arguments @ ..] = this_test();
            panic!("{}", Command::new(program).args(arguments).env("SECOND_LIFE", "1").exec());
        }
    };
    as_guest(&["sim", "--gpu=gfx1100:vram=1G"], body, passes_silently);
}
