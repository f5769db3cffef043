//! A host that has a topology and nothing else, so that starting a runtime takes microseconds.

use kfd::{Errno, Fd, Host, PAGE_SIZE};
use std::collections::BTreeMap;
use std::{ptr::NonNull, sync::atomic::AtomicU32, time::Duration};

/// Two GPUs. Each file starts with `@` and its path below the folder of nodes.
pub const TOPOLOGY: &str = include_str!("topology.txt");

/// The contents of files. One of `!` is denied, and `*` stands for any path that is not listed.
pub struct Machine(BTreeMap<Vec<u8>, Vec<u8>>);

impl Machine {
    pub fn new(topology: &[u8]) -> Self {
        let files = topology.split(|&byte| byte == b'@').filter_map(|file| {
            let (path, contents) = file.split_at(file.iter().position(|&byte| byte == b'\n')?);
            Some((path.into(), contents[1..contents.len().min(PAGE_SIZE + 1)].into()))
        });
        Self(files.collect())
    }
}

// SAFETY: it returns no pointer, and each ioctl leaves its argument as it was.
unsafe impl Host for Machine {
    fn open(&self, _: &str) -> Result<Fd, Errno> {
        Ok(Fd(3))
    }

    unsafe fn close(&self, _: Fd) {}

    fn read_file(&self, path: &str, contents: &mut [u8; PAGE_SIZE]) -> Result<usize, Errno> {
        let (_, path) = path.split_once("/nodes/").ok_or(Errno::ENOENT)?;
        let is_denied = |file: &&Vec<u8>| file.starts_with(b"!");
        let file = self.0.get(path.as_bytes()).or(self.0.get(&b"*"[..]).filter(is_denied));
        let file = Some(file.ok_or(Errno::ENOENT)?).filter(|file| !is_denied(file));
        let file = file.ok_or(Errno::EPERM)?;
        contents[..file.len()].copy_from_slice(file);
        Ok(file.len())
    }

    unsafe fn ioctl(&self, _: Fd, _: u32, _: *mut u8) -> Result<(), Errno> {
        Ok(())
    }

    fn reserve(&self, _: usize) -> Result<NonNull<u8>, Errno> {
        Err(Errno::ENOMEM)
    }

    unsafe fn map(&self, _: NonNull<u8>, _: usize, _: Fd, _: u64) -> Result<(), Errno> {
        Err(Errno::ENOMEM)
    }

    unsafe fn unmap(&self, _: NonNull<u8>, _: usize) -> Result<(), Errno> {
        Err(Errno::EINVAL)
    }

    unsafe fn release(&self, _: NonNull<u8>, _: usize) {}

    fn wait(&self, _: &AtomicU32, _: u32, _: Option<Duration>) {}

    fn wake(&self, _: &AtomicU32, _: u32) {}

    fn now(&self) -> Duration {
        Duration::ZERO
    }
}
