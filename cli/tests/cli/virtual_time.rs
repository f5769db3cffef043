//! `bellpull sim --virtual-time`, with programs that use clocks, threads and processes.

use crate::{Expect, as_guest, bellpull, guest_passes};
use rt_core::{Linux, Runtime, Shape};
use std::io::{Read, Write};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant, SystemTime};
use std::{io, thread};

const VIRTUAL: &[&str] = &["sim", "--virtual-time"];
const KERNELS: &[u8] = include_bytes!("../../../rt-core/tests/kernels/tests.hipfb");
const HOUR: Duration = Duration::from_secs(3600);

#[track_caller]
fn assert_takes(time: Duration, work: impl FnOnce()) {
    let (start, date) = (Instant::now(), SystemTime::now());
    work();
    for took in [start.elapsed(), date.elapsed().unwrap()] {
        assert!(took >= time && took < time + Duration::from_micros(200), "{took:?}");
    }
}

#[test]
fn sleeps_and_timeouts_take_virtual_time_alone() {
    let guest = || {
        assert_takes(HOUR, || thread::sleep(HOUR));
        let (lock, never) = (Mutex::new(()), Condvar::new());
        assert_takes(HOUR, || {
            assert!(never.wait_timeout(lock.lock().unwrap(), HOUR).unwrap().1.timed_out());
        });
        assert_takes(2 * HOUR, || {
            let sleepers = [1, 2].map(|hours| thread::spawn(move || thread::sleep(hours * HOUR)));
            sleepers.into_iter().for_each(|sleeper| sleeper.join().unwrap());
        });
    };
    as_guest(VIRTUAL, guest, guest_passes);
}

#[test]
fn processes_share_the_clock_through_forks_execs_and_pipes() {
    let script =
        "date -u +%F.%R; sleep 7200 & sleep 3600; echo $(date -u +%R | cat); wait; date -u +%R";
    let printed = bellpull(VIRTUAL).args(["--", "sh", "-c", script]).prints();
    assert_eq!(printed, "2026-01-01.00:00\n01:00\n02:00\n");
}

#[test]
fn a_thread_may_wait_in_the_kernel_for_another_or_for_a_child() {
    let guest = || {
        let (mut reader, mut writer) = io::pipe().unwrap();
        let delay = Duration::from_millis(30);
        assert_takes(delay, || {
            thread::spawn(move || {
                thread::sleep(delay);
                writer.write_all(b"!").unwrap();
            });
            reader.read_exact(&mut [0]).unwrap();
        });
        let start = Instant::now();
        assert!(Command::new("/bin/sleep").arg("3600").status().unwrap().success());
        assert_eq!(start.elapsed().as_secs(), 3600);
    };
    as_guest(VIRTUAL, guest, guest_passes);
}

#[test]
fn a_signal_ends_a_sleep_at_once() {
    extern "C" fn ignore(_: i32) {}
    let guest = || {
        // SAFETY: the handler does nothing, and the thread outlives the signal.
        unsafe {
            libc::signal(libc::SIGUSR1, ignore as *const () as usize);
            let sleeper = libc::pthread_self();
            thread::spawn(move || {
                thread::sleep(HOUR);
                libc::pthread_kill(sleeper, libc::SIGUSR1);
            });
            assert_takes(HOUR - Duration::from_micros(50), || {
                assert_eq!(libc::sleep(3 * 3600), 7199)
            });
        }
    };
    as_guest(VIRTUAL, guest, guest_passes);
}

#[test]
fn racing_threads_and_their_kernels_repeat_exactly() {
    let guest = || {
        let runtime = Runtime::new(Linux).unwrap();
        let device = runtime.device(0).unwrap();
        // SAFETY: the kernels are the tests' own.
        let kernel = unsafe { device.load(KERNELS) }.unwrap().kernel("contend").unwrap();
        let (log, start) = (Mutex::new(Vec::new()), Instant::now());
        let words = device.alloc::<u64>(5).unwrap();
        let client = |number: u32| {
            let stream = device.stream();
            for round in 0..10 {
                let arguments = (words.address(), 300 * (1 + (number + round) % 3));
                // SAFETY: the kernel touches only the words.
                unsafe { stream.launch(&kernel, Shape::new(1, 1), arguments) }.unwrap();
                stream.synchronize().unwrap();
                log.lock().unwrap().push((number, start.elapsed()));
            }
        };
        thread::scope(|scope| (0..3).for_each(|number| drop(scope.spawn(move || client(number)))));
        let log = log.into_inner().unwrap();
        assert!(!log.is_sorted_by_key(|(number, _)| number), "the threads did not overlap");
        writeln!(io::stderr(), "{log:?}").unwrap();
    };
    as_guest(&["sim", "--virtual-time", "--gpu=gfx1100,mhz=100"], guest, |command| {
        let [first, second, third] = [(); 3].map(|()| command.ends_with(0).1);
        assert_eq!(first.matches("ms").count() + first.matches("µs").count(), 30, "{first}");
        assert_eq!([&first, &first], [&second, &third]);
    });
}

#[test]
fn a_thread_that_spins_is_named_and_does_not_stop_the_others() {
    let guest = || {
        static SET: AtomicBool = AtomicBool::new(false);
        thread::spawn(|| {
            thread::sleep(Duration::from_millis(1));
            SET.store(true, SeqCst);
        });
        while !SET.load(SeqCst) {
            std::hint::spin_loop();
        }
    };
    as_guest(VIRTUAL, guest, |command| command.fails_with(0, "this run's times may not repeat"));
}

#[test]
fn harsh_mode_is_refused() {
    bellpull(VIRTUAL).args(["--harsh=1", "--", "true"]).fails_with(2, "cannot be used with");
}
