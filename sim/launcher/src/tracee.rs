//! Borrows a thread that is in a system call, and has it make other calls first.

use crate::caller::Caller;
use kfd::Errno;
use libc::{c_uint, user_regs_struct};
use std::time::Duration;
use std::{io, mem, ptr, thread};

/// The length of the `syscall` instruction.
const SYSCALL_BYTES: u64 = 2;
/// As `orig_rax`, it keeps the kernel from restarting a call.
const NO_CALL: u64 = u64::MAX;
/// What a stop at a system call reports, given PTRACE_O_TRACESYSGOOD.
const SYSCALL_STOP: i32 = libc::SIGTRAP | 0x80;
/// The results with which the kernel asks for a call again (linux: include/linux/errno.h).
const RESTARTS: std::ops::RangeInclusive<i64> = -516..=-512;

/// A stopped thread, with its signals blocked. When this is dropped, it makes its own call anew.
pub struct Tracee {
    thread: Thread,
    registers: user_regs_struct,
    blocked: u64,
}

/// A thread that we trace.
struct Thread(Caller);

impl Tracee {
    /// `end_call` gives any answer to the call that the thread waits in. It is not called if the
    /// thread cannot be traced.
    pub fn borrow(caller: Caller, end_call: impl FnOnce()) -> Result<Self, Errno> {
        // SAFETY: each request takes the type that it is given, and the registers are integers.
        unsafe {
            ptrace(libc::PTRACE_SEIZE, caller, 0, libc::PTRACE_O_TRACESYSGOOD as usize)?;
            let thread = Thread(caller);
            ptrace(libc::PTRACE_INTERRUPT, caller, 0, 0)?;
            end_call();
            thread.next_stop()?;
            let (mut registers, mut blocked): (user_regs_struct, u64) = (mem::zeroed(), 0);
            ptrace(libc::PTRACE_GETREGS, caller, 0, &raw mut registers as usize)?;
            ptrace(libc::PTRACE_GETSIGMASK, caller, size_of::<u64>(), &raw mut blocked as usize)?;
            registers.rip -= SYSCALL_BYTES;
            registers.rax = mem::replace(&mut registers.orig_rax, NO_CALL);
            let tracee = Self { thread, registers, blocked };
            tracee.thread.block(u64::MAX)?;
            Ok(tracee)
        }
    }

    pub fn call(&self, number: i64, arguments: &[u64]) -> Result<u64, Errno> {
        self.call_at(self.registers.rip, number, arguments)
    }

    /// Makes a call with the `syscall` instruction at `address`.
    pub fn call_at(&self, address: u64, number: i64, arguments: &[u64]) -> Result<u64, Errno> {
        let mut with = user_regs_struct { rip: address, rax: number as u64, ..self.registers };
        [with.rdi, with.rsi, with.rdx, with.r10, with.r8, with.r9] =
            std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        loop {
            self.thread.set_registers(&with)?;
            // It stops on the way in, and on the way out.
            self.thread.run_to_syscall()?;
            self.thread.run_to_syscall()?;
            let mut after = with;
            // SAFETY: the request takes this type.
            unsafe { ptrace(libc::PTRACE_GETREGS, self.thread.0, 0, &raw mut after as usize) }?;
            match after.rax as i64 {
                result if RESTARTS.contains(&result) => {}
                error @ -4095..0 => return Err(Errno(-error as i32)),
                _ => return Ok(after.rax),
            }
        }
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        // These fail only if the thread has been killed.
        _ = self.thread.set_registers(&self.registers);
        _ = self.thread.block(self.blocked);
    }
}

impl Thread {
    fn set_registers(&self, registers: &user_regs_struct) -> Result<(), Errno> {
        // SAFETY: the request takes this type.
        unsafe { ptrace(libc::PTRACE_SETREGS, self.0, 0, ptr::from_ref(registers) as usize) }
    }

    fn block(&self, signals: u64) -> Result<(), Errno> {
        let set = &raw const signals as usize;
        // SAFETY: the request takes the kernel's signal set.
        unsafe { ptrace(libc::PTRACE_SETSIGMASK, self.0, size_of::<u64>(), set) }
    }

    fn run_to_syscall(&self) -> Result<(), Errno> {
        let mut signal = 0;
        loop {
            // SAFETY: the request takes a number.
            unsafe { ptrace(libc::PTRACE_SYSCALL, self.0, 0, signal as usize) }?;
            let stop = self.next_stop()?;
            // SIGSTOP cannot be blocked. Passed on, it holds the thread once we have left.
            signal = match stop.si_code {
                SYSCALL_STOP => return Ok(()),
                code if code >> 8 == libc::PTRACE_EVENT_STOP => 0,
                _ => stop.si_signo,
            };
        }
    }

    /// Polls, since the supervisor's `wait` may be the one that hears of a stop.
    fn next_stop(&self) -> Result<libc::siginfo_t, Errno> {
        loop {
            // SAFETY: the struct is plain data, and the request takes it.
            unsafe {
                let mut stop: libc::siginfo_t = mem::zeroed();
                if ptrace(libc::PTRACE_GETSIGINFO, self.0, 0, &raw mut stop as usize).is_ok() {
                    return Ok(stop);
                }
            }
            if !self.0.is_traced() {
                return Err(Errno::ESRCH);
            }
            thread::sleep(Duration::from_micros(10));
        }
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        // SAFETY: the request takes a signal's number.
        _ = unsafe { ptrace(libc::PTRACE_DETACH, self.0, 0, 0) };
    }
}

/// # Safety
///
/// `address` and `data` are what `request` takes.
unsafe fn ptrace(request: c_uint, of: Caller, address: usize, data: usize) -> Result<(), Errno> {
    // SAFETY: passed on to the caller.
    match unsafe { libc::syscall(libc::SYS_ptrace, request, of.0, address, data) } {
        -1 => Err(crate::errno(io::Error::last_os_error())),
        _ => Ok(()),
    }
}
