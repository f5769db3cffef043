//! What a shader needs from the device: its address space, its caches and its clock.

use std::fmt;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use crate::GlobalWaveSync;

/// A process's GPU address space, as one compute unit sees it.
///
/// LDS never comes here. Scratch does, at the swizzled addresses that hardware uses.
pub trait Memory {
    /// The fast path: host memory behind a mapping that holds `address`.
    ///
    /// The interpreter keeps the window until [`Workgroup::run`](crate::Workgroup::run) returns,
    /// and uses it for loads, stores and atomics of any scope. `None` sends the access to
    /// [`read`](Self::read), [`write`](Self::write) or [`atomic`](Self::atomic): the answer for
    /// unmapped addresses, for another process's memory, and whenever caches are modelled.
    fn window(&mut self, address: u64) -> Option<Window>;

    /// Loads `bytes.len()` bytes, at any alignment.
    fn read(&mut self, address: u64, bytes: &mut [u8], access: Access) -> Result<(), FaultCause>;

    /// Stores `bytes`, at any alignment.
    fn write(&mut self, address: u64, bytes: &[u8], access: Access) -> Result<(), FaultCause>;

    /// Atomically replaces the naturally aligned value at `address` with `update(old)`, and
    /// returns `old`. `update` is pure, so a compare-and-swap loop may call it again.
    fn atomic(
        &mut self,
        address: u64,
        width: AtomicWidth,
        access: Access,
        update: &dyn Fn(u64) -> u64,
    ) -> Result<u64, FaultCause>;

    /// Fetches machine code that the [`CodeCache`](crate::CodeCache) lacks. A fetch never crosses
    /// a 64-byte line.
    fn fetch(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), FaultCause>;

    /// Carries out a shader's cache instruction.
    fn cache_op(&mut self, op: CacheOp);

    /// The count that `clock` has reached.
    fn clock(&mut self, clock: Clock) -> u64;

    /// The process's GWS resources, if the driver has given them to this queue.
    fn global_wave_sync(&mut self) -> Option<&mut GlobalWaveSync>;
}

/// A range of GPU addresses that is contiguous in this process's memory.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    start: u64,
    len: u64,
    host: NonNull<u8>,
    writable: bool,
}

impl Window {
    /// GPU addresses `start..start + len` are at `host`.
    ///
    /// # Safety
    /// Those bytes must stay mapped, and writable if `writable`, until the call of
    /// [`Workgroup::run`](crate::Workgroup::run) that receives the window returns. No Rust
    /// reference may cover them meanwhile. `host` and `start` must be congruent modulo 8.
    pub const unsafe fn new(start: u64, len: u64, host: NonNull<u8>, writable: bool) -> Self {
        Self { start, len, host, writable }
    }

    /// Where `address..address + len` is, if the window holds all of it and allows the access.
    pub(crate) fn locate(&self, address: u64, len: u64, write: bool) -> Option<*mut u8> {
        self.allows(address, len, write).then(|| self.pointer(address))
    }

    #[inline(always)]
    pub(crate) fn allows(&self, address: u64, len: u64, write: bool) -> bool {
        let starts = (self.len + 1).saturating_sub(len);
        (address.wrapping_sub(self.start) < starts) & (self.writable | !write)
    }

    #[inline(always)]
    pub(crate) fn pointer(&self, address: u64) -> *mut u8 {
        self.host.as_ptr().wrapping_add(address.wrapping_sub(self.start) as usize)
    }
}

/// How an instruction reaches memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// Which first-level cache it goes through.
    pub path: Path,
    /// What its cache-policy bits (glc, dlc, sc0, sc1, scope) make it coherent with.
    pub scope: Scope,
}

/// The two data paths, whose first-level caches know nothing of each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    /// `s_load` and its kin, through the scalar ("K") cache.
    Scalar,
    /// Global, flat, scratch and buffer instructions.
    Vector,
}

/// The observers with which an access is coherent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// A load may hit in any cache.
    Workgroup,
    /// The access goes to L2. Every atomic has at least this scope, and it is the widest that
    /// gfx90a, gfx10 and gfx11 can encode: there the page's memory type decides the rest.
    Device,
    /// The access is coherent with the host and other GPUs (gfx942, gfx950 and gfx12).
    System,
}

/// The size of an atomic's operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AtomicWidth {
    /// Four bytes, zero-extended.
    U32,
    /// Eight bytes.
    U64,
}

impl AtomicWidth {
    /// 4 or 8.
    pub const fn bytes(self) -> usize {
        match self {
            Self::U32 => 4,
            Self::U64 => 8,
        }
    }

    /// Atomically replaces the value at `cell` with `update(old)`, and returns `old`.
    ///
    /// # Safety
    /// `cell` must be aligned and writable for this width.
    #[inline]
    pub unsafe fn update(self, cell: *mut u8, update: &dyn Fn(u64) -> u64) -> u64 {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::U32 => AtomicU32::from_ptr(cell.cast())
                    .update(SeqCst, SeqCst, |old| update(old.into()) as u32)
                    .into(),
                Self::U64 => AtomicU64::from_ptr(cell.cast()).update(SeqCst, SeqCst, update),
            }
        }
    }
}

/// A shader's cache instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheOp {
    /// Later vector loads see what is visible at this scope: `buffer_gl0_inv` (workgroup),
    /// `buffer_gl1_inv` and `buffer_wbinvl1` (device), `buffer_invl2` (system), `buffer_inv` and
    /// `global_inv` (as encoded).
    InvalidateVector(Scope),
    /// Earlier stores become visible at this scope: `buffer_wbl2`, `global_wb`.
    WriteBack(Scope),
    /// `s_dcache_inv`.
    InvalidateScalar,
    /// `s_dcache_wb`.
    WriteBackScalar,
    /// `s_icache_inv`. The interpreter empties its own [`CodeCache`](crate::CodeCache).
    InvalidateInstructions,
}

/// What a faulting instruction tried to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    /// A load.
    Read,
    /// A store.
    Write,
    /// A read-modify-write.
    Atomic,
    /// An instruction fetch.
    Fetch,
}

/// Why the device refused an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FaultCause {
    /// No page is mapped there.
    #[error("no page is mapped")]
    NotMapped,
    /// The page cannot be written.
    #[error("the page is read-only")]
    ReadOnly,
    /// The page cannot be executed.
    #[error("the page is not executable")]
    NotExecutable,
}

/// A page fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind} at {address:#x}: {cause}")]
pub struct Fault {
    /// The first byte of the access.
    pub address: u64,
    /// What was tried.
    pub kind: AccessKind,
    /// Why it failed.
    pub cause: FaultCause,
}

impl fmt::Display for AccessKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Atomic => "atomic",
            Self::Fetch => "instruction fetch",
        })
    }
}

/// The two clocks that a shader can read.
#[derive(Clone, Copy)]
pub enum Clock {
    /// Runs at a constant rate; `s_memrealtime` and `wall_clock64` read it.
    RealTime,
    /// Runs with the shader engines; `s_memtime`, SHADER_CYCLES and `clock64` read it.
    ShaderCycles,
}
