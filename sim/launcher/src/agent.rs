//! A GPU's atomics on a program's ordinary memory.
//!
//! Linux lets us read and write another address space, but not do both as one step. So a program
//! that lends such memory to a GPU gets an *agent*: a process that shares its address space and
//! nothing else, and runs the CPU's own atomic instructions when we ask. No atomic pauses the
//! program, which has no more threads, children or descriptors than before.

use crate::caller::Caller;
use crate::seccomp::{Answer, Listener, Notification};
use crate::tracee::Tracee;
use kfd::{Errno, PAGE_SIZE};
use sim_device::AtomicWidth;
use std::fs::File;
use std::io::{Read, Write};
use std::mem::offset_of;
use std::os::fd::AsFd;
use std::os::unix::{fs::FileExt, net::UnixStream};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// What `ps` shows. It also marks the address space that holds the agent's code.
const NAME: &[u8; 16] = b"bellpull-agent\0\0";
const NAME_OFFSET: usize = PAGE_SIZE - NAME.len();
const MESSAGE_OFFSET: usize = PAGE_SIZE;

/// PCIe's three atomic operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operation {
    Add,
    Swap,
    CompareAndSwap,
}

/// A request, which comes back with the value that was found. One more says that the agent is ready.
#[derive(Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Message {
    address: u64,
    /// What to add, to store or to compare with.
    value: u64,
    replacement: u64,
    operation: u32,
    bytes: u32,
    error: i64,
}

std::arch::global_asm!(
    include_str!("agent.s"),
    CLONE_VM = const libc::CLONE_VM,
    MADV_POPULATE_WRITE = const libc::MADV_POPULATE_WRITE,
    PR_SET_NAME = const libc::PR_SET_NAME,
    RLIMIT_CORE = const libc::RLIMIT_CORE,
    SYS_clone = const libc::SYS_clone,
    SYS_close_range = const libc::SYS_close_range,
    SYS_dup2 = const libc::SYS_dup2,
    SYS_exit = const libc::SYS_exit,
    SYS_madvise = const libc::SYS_madvise,
    SYS_prctl = const libc::SYS_prctl,
    SYS_read = const libc::SYS_read,
    SYS_setpgid = const libc::SYS_setpgid,
    SYS_setrlimit = const libc::SYS_setrlimit,
    SYS_write = const libc::SYS_write,
    PAGE_SIZE = const PAGE_SIZE,
    NAME_OFFSET = const NAME_OFFSET,
    MESSAGE_OFFSET = const MESSAGE_OFFSET,
    MESSAGE_BYTES = const size_of::<Message>(),
    SWAP = const Operation::Swap as u32,
    address = const offset_of!(Message, address),
    value = const offset_of!(Message, value),
    replacement = const offset_of!(Message, replacement),
    operation = const offset_of!(Message, operation),
    bytes = const offset_of!(Message, bytes),
    error = const offset_of!(Message, error),
);

fn code() -> &'static [u8] {
    unsafe extern "C" {
        static bellpull_agent_start: u8;
        static bellpull_agent_end: u8;
    }
    let (start, end) = (&raw const bellpull_agent_start, &raw const bellpull_agent_end);
    // SAFETY: the two labels enclose read-only data.
    unsafe { std::slice::from_raw_parts(start, end.addr() - start.addr()) }
}

/// The agent ends when this is dropped.
pub struct Agent {
    socket: UnixStream,
    /// Where its code is.
    pages: u64,
}

impl Agent {
    /// Has the thread that waits in `call` start an agent, and then make its call again. Unless it
    /// could be borrowed, it is still waiting.
    pub fn start(listener: &Listener, call: &Notification, memory: &File) -> Result<Self, Errno> {
        let (mut socket, theirs) = UnixStream::pair().map_err(crate::errno)?;
        let mut fd = Err(Errno::EBADF);
        let tracee = Tracee::borrow(Caller(call.thread), || {
            fd = listener.add_file(call, theirs.as_fd(), true);
            listener.answer(call, Answer::Return(Ok(0)));
        })?;
        drop(theirs);
        let fd = fd? as u64;
        let pages = spawn(&tracee, memory, fd);
        tracee.call(libc::SYS_close, &[fd])?;
        let pages = pages?;
        socket.read_exact(Message::default().as_mut_bytes()).map_err(crate::errno)?;
        Ok(Self { socket, pages })
    }

    /// Whether a thread is in the agent's address space, which outlasts the program's exit or exec.
    pub fn lives_with(&self, thread: Caller) -> bool {
        let mut name = [0; NAME.len()];
        thread.read(self.pages + NAME_OFFSET as u64, &mut name).is_ok() && name == *NAME
    }

    /// Replaces a value, which was `old` a moment ago, with what `update` makes of it. Returns the
    /// value that was replaced.
    pub fn update(
        &self,
        address: u64,
        width: AtomicWidth,
        mut old: u64,
        update: &dyn Fn(u64) -> u64,
    ) -> Result<u64, Errno> {
        let bytes = width.bytes() as u32;
        let mask = u64::MAX >> (64 - 8 * bytes);
        let update = |old| update(old) & mask;
        let ask = |operation: Operation, value, replacement| {
            let operation = operation as u32;
            self.ask(Message { address, value, replacement, operation, bytes, error: 0 })
        };
        while update(old) != old {
            let found = ask(Operation::CompareAndSwap, old, update(old))?;
            if found == old {
                break;
            }
            // A thread that keeps changing the word would win every round.
            if let Some((operation, value)) = as_one_operation(&update, old, mask) {
                return ask(operation, value, 0);
            }
            old = found;
        }
        Ok(old)
    }

    fn ask(&self, mut message: Message) -> Result<u64, Errno> {
        let mut socket = &self.socket;
        socket.write_all(message.as_bytes()).map_err(|_| Errno::ESRCH)?;
        socket.read_exact(message.as_mut_bytes()).map_err(|_| Errno::ESRCH)?;
        if message.error == 0 { Ok(message.value) } else { Err(Errno::EFAULT) }
    }
}

/// Starts an agent on the thread's socket `fd`, and returns where its code is.
fn spawn(tracee: &Tracee, memory: &File, fd: u64) -> Result<u64, Errno> {
    use libc::*;
    let (len, access) = (2 * PAGE_SIZE as u64, (PROT_READ | PROT_WRITE) as u64);
    let anonymous = (MAP_PRIVATE | MAP_ANONYMOUS) as u64;
    let pages = tracee.call(SYS_mmap, &[0, len, access, anonymous, u64::MAX])?;
    memory.write_all_at(code(), pages).map_err(crate::errno)?;
    memory.write_all_at(NAME, pages + NAME_OFFSET as u64).map_err(crate::errno)?;
    tracee.call(SYS_madvise, &[pages, len, MADV_DONTFORK as u64])?;
    tracee.call(SYS_mprotect, &[pages, PAGE_SIZE as u64, (PROT_READ | PROT_EXEC) as u64])?;
    // The flags name no signal, so the program hears nothing of this child's end.
    let child = tracee.call_at(pages, SYS_clone, &[CLONE_VM as u64, 0, 0, 0, fd])?;
    // Another of its threads may have been waiting for any child at all.
    _ = tracee.call(SYS_wait4, &[child, 0, __WALL as u64]);
    Ok(pages)
}

/// Recognises an addition or a swap. Each other atomic of a GPU's differs from both at `old`, which
/// it changes, or at an end of the unsigned or the signed numbers.
fn as_one_operation(update: &dyn Fn(u64) -> u64, old: u64, mask: u64) -> Option<(Operation, u64)> {
    let probes = [old, 1, mask / 2, mask / 2 + 1, mask - 1, mask];
    let value = update(0);
    if probes.iter().all(|&probe| update(probe) == probe.wrapping_add(value) & mask) {
        return Some((Operation::Add, value));
    }
    probes.iter().all(|&probe| update(probe) == value).then_some((Operation::Swap, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_additions_and_swaps_are_taken_for_those() {
        type Atomic = fn(u32, u32) -> u32;
        let atomics: [Atomic; 14] = [
            u32::wrapping_add,
            u32::wrapping_sub,
            u32::saturating_sub,
            |_, operand| operand,
            |old, operand| if old == operand { 7 } else { old },
            |old, operand| old & operand,
            |old, operand| old | operand,
            |old, operand| old ^ operand,
            u32::min,
            u32::max,
            |old, operand| (old as i32).max(operand as i32) as u32,
            |old, limit| if old >= limit { 0 } else { old + 1 },
            |old, limit| if old == 0 || old > limit { limit } else { old - 1 },
            |old, operand| (f32::from_bits(old) + f32::from_bits(operand)).to_bits(),
        ];
        let edges = [0u32, 0x100, 0x3f80_0000, 0x8000_0000];
        let values = edges.map(|edge| [-2, -1, 0, 1, 2].map(|by| edge.wrapping_add_signed(by)));
        let values = values.as_flattened();
        let mut recognised = [0; 2];
        for (index, atomic) in atomics.iter().enumerate() {
            for &operand in values.iter().filter(|&&v| index < 13 || !f32::from_bits(v).is_nan()) {
                let update = |old: u64| u64::from(atomic(old as u32, operand));
                for old in values.iter().map(|&old| old.into()).filter(|&old| update(old) != old) {
                    let found = as_one_operation(&update, old, u32::MAX.into());
                    assert!(found.is_some() || ![0, 1, 3].contains(&index));
                    let Some((operation, value)) = found else { continue };
                    recognised[operation as usize] += 1;
                    for &other in values {
                        let base = if operation == Operation::Add { other } else { 0 };
                        assert_eq!(atomic(other, operand), base.wrapping_add(value as u32));
                    }
                }
            }
        }
        assert!(recognised.iter().all(|&count| count > 0));
    }
}
