//! The driver as a program under `bellpull sim` meets it, through real system calls.

use crate::{Expect, as_guest, guest_passes, this_test};
use kfd::{Errno, uapi::*};
use std::fs::{self, File};
use std::os::{fd::AsRawFd, unix::process::CommandExt};
use std::process::Command;
use std::{io, thread, time::Duration};

/// No GPU signals these tests' events, so they need no page for it.
const WITHOUT_EVENT_PAGE: &[&str] = &["sim", "--waive=K9"];

fn ioctl<T: Ioctl>(file: &File, mut argument: T) -> Result<T, Errno> {
    // SAFETY: the request is the argument's, and the tests put only valid addresses in it.
    match unsafe { libc::ioctl(file.as_raw_fd(), T::REQUEST.into(), &mut argument) } {
        0 => Ok(argument),
        _ => Err(Errno(io::Error::last_os_error().raw_os_error().unwrap())),
    }
}

fn open(path: &str) -> File {
    File::options().read(true).write(true).open(path).unwrap()
}

struct Driver {
    kfd: File,
    render: File,
    gpu_id: u32,
}

impl Driver {
    fn open() -> Self {
        let id =
            fs::read_to_string("/sys/devices/virtual/kfd/kfd/topology/nodes/1/gpu_id").unwrap();
        let (kfd, render) = (open("/dev/kfd"), open("/dev/dri/renderD128"));
        let driver = Self { kfd, render, gpu_id: id.trim().parse().unwrap() };
        driver.acquire(&driver.render).unwrap();
        driver
    }

    fn acquire(&self, render: &File) -> Result<AcquireVmArgs, Errno> {
        ioctl(&self.kfd, AcquireVmArgs { drm_fd: render.as_raw_fd() as u32, gpu_id: self.gpu_id })
    }

    fn allocate_vram(&self, size: u64) -> u64 {
        let (flags, gpu_id) = (KFD_IOC_ALLOC_MEM_FLAGS_VRAM, self.gpu_id);
        let request = AllocMemoryOfGpuArgs { size, gpu_id, flags, ..Default::default() };
        ioctl(&self.kfd, request).unwrap().handle
    }

    fn create_event(&self) -> u32 {
        ioctl(&self.kfd, CreateEventArgs::default()).unwrap().event_id
    }

    fn wait(&self, event_id: u32, milliseconds: u32) -> Result<u32, Errno> {
        let mut event = EventData { event_id, ..Default::default() };
        let events_ptr = &raw mut event as u64;
        let wait = WaitEventsArgs {
            events_ptr,
            num_events: 1,
            timeout: milliseconds,
            ..Default::default()
        };
        ioctl(&self.kfd, wait).map(|wait| wait.wait_result)
    }
}

#[test]
fn a_duplicate_descriptor_is_the_same_device() {
    let body = || {
        let copy = open("/dev/kfd").try_clone().unwrap();
        assert_eq!(ioctl(&copy, GetVersionArgs::default()).unwrap().minor_version, 14);
    };
    as_guest(&["sim", "--driver", "1.14"], body, guest_passes);
}

#[test]
fn other_files_get_the_kernels_answer() {
    let body =
        || assert_eq!(ioctl(&open("/dev/null"), GetVersionArgs::default()), Err(Errno::ENOTTY));
    as_guest(&["sim"], body, guest_passes);
}

#[test]
fn a_sleeping_thread_delays_nobody_and_is_woken() {
    let body = || {
        let driver = Driver::open();
        let event_id = driver.create_event();
        thread::scope(|scope| {
            let sleeper = scope.spawn(|| driver.wait(event_id, 60_000));
            assert_eq!(driver.wait(event_id, 30), Ok(KFD_IOC_WAIT_RESULT_TIMEOUT));
            ioctl(&driver.kfd, SetEventArgs { event_id, pad: 0 }).unwrap();
            assert_eq!(sleeper.join().unwrap(), Ok(KFD_IOC_WAIT_RESULT_COMPLETE));
        });
    };
    as_guest(WITHOUT_EVENT_PAGE, body, guest_passes);
}

#[test]
fn a_signal_interrupts_a_sleep() {
    extern "C" fn ignore(_: i32) {}
    let body = || {
        let driver = Driver::open();
        let event_id = driver.create_event();
        // SAFETY: the handler does nothing.
        let sleeper = unsafe {
            libc::signal(libc::SIGUSR1, ignore as *const () as usize);
            libc::pthread_self()
        };
        thread::spawn(move || {
            loop {
                thread::sleep(Duration::from_millis(50));
                // SAFETY: the thread has either not ended or not been joined, or the process ends.
                unsafe { libc::pthread_kill(sleeper, libc::SIGUSR1) };
            }
        });
        assert_eq!(driver.wait(event_id, 60_000), Err(Errno::EINTR));
    };
    as_guest(WITHOUT_EVENT_PAGE, body, guest_passes);
}

#[test]
fn a_forked_child_cannot_use_its_parents_descriptor() {
    let body = || {
        let Driver { kfd, .. } = Driver::open();
        let mut child = Command::new("true");
        let use_it = move || match ioctl(&kfd, GetVersionArgs::default()) {
            Ok(_) => Ok(()),
            Err(errno) => Err(io::Error::from_raw_os_error(errno.0)),
        };
        // SAFETY: the closure makes one system call.
        let error = unsafe { child.pre_exec(use_it) }.status().unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::EBADF));
    };
    as_guest(&["sim", "--waive=K3"], body, guest_passes);
}

#[test]
fn an_exec_frees_memory_and_starts_afresh() {
    let body = || {
        let driver = Driver::open();
        driver.allocate_vram(700 << 20);
        if std::env::var_os("SECOND_LIFE").is_none() {
            let [program, arguments @ ..] = this_test();
            panic!("{}", Command::new(program).args(arguments).env("SECOND_LIFE", "1").exec());
        }
    };
    as_guest(&["sim", "--gpu=gfx1100:vram=1G"], body, guest_passes);
}

#[test]
fn a_dma_buf_does_not_reopen_through_proc() {
    let body = || {
        let driver = Driver::open();
        let export = ExportDmabufArgs { handle: driver.allocate_vram(4096), ..Default::default() };
        let fd = ioctl(&driver.kfd, export).unwrap().dmabuf_fd;
        for process in ["self".into(), std::process::id().to_string()] {
            let error = File::open(format!("/proc/{process}/fd/{fd}")).unwrap_err();
            assert_eq!(error.raw_os_error(), Some(libc::ENXIO));
        }
    };
    as_guest(&["sim"], body, guest_passes);
}

#[test]
fn munmap_ends_an_svm_range() {
    #[repr(C)]
    struct Request(SvmArgs, SvmAttribute);
    let body = || {
        let driver = Driver::open();
        let map = |at, place| {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | place;
            // SAFETY: it replaces no mapping.
            unsafe { libc::mmap(at, 4096, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) }
        };
        let page = map(std::ptr::null_mut(), 0);
        let granularity = |op, value| {
            let mut request = Request(
                SvmArgs { start_addr: page as u64, size: 4096, op, nattr: 1 },
                SvmAttribute { kind: KFD_IOCTL_SVM_ATTR_GRANULARITY, value },
            );
            let number = SvmArgs::REQUEST + ((size_of::<SvmAttribute>() as u32) << 16);
            // SAFETY: the request's size is the argument's.
            let result =
                unsafe { libc::ioctl(driver.kfd.as_raw_fd(), number.into(), &mut request) };
            assert_eq!(result, 0);
            request.1.value
        };
        granularity(KFD_IOCTL_SVM_OP_SET_ATTR, 3);
        assert_eq!(granularity(KFD_IOCTL_SVM_OP_GET_ATTR, 0), 3);
        // SAFETY: the page is this test's.
        assert_eq!(unsafe { libc::munmap(page, 1) }, 0);
        assert_eq!(map(page, libc::MAP_FIXED_NOREPLACE), page);
        assert_eq!(granularity(KFD_IOCTL_SVM_OP_GET_ATTR, 0), 9);
    };
    as_guest(&["sim"], body, guest_passes);
}

fn acquire_twice() {
    assert_eq!(Driver::open().acquire(&open("/dev/dri/renderD128")), Err(Errno::EBUSY));
}

#[test]
fn a_broken_rule_fails_a_program_that_succeeds() {
    as_guest(&["sim"], acquire_twice, |command| command.fails_with(123, "rule K2 broken: "));
}

#[test]
fn a_waived_rule_is_still_reported() {
    let check = |command: &mut Command| command.fails_with(0, "rule K2 broken (waived)");
    as_guest(&["sim", "--waive", "q18,k2"], acquire_twice, check);
}

#[test]
fn ioctls_are_recorded() {
    let record = tempfile::NamedTempFile::new().unwrap();
    let check = |command: &mut Command| {
        guest_passes(command);
        assert!(fs::read_to_string(&record).unwrap().contains("ACQUIRE_VM"));
    };
    as_guest(&["sim", "--record", record.path().to_str().unwrap()], || drop(Driver::open()), check);
}
