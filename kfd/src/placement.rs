//! The kinds of memory that the driver has, and the flags that ask for each.

use crate::uapi;

/// Where a buffer lives, and who caches it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// The GPU's own memory, which the CPU cannot touch.
    Vram,
    /// The GPU's own memory, mapped for the CPU too. It needs a large BAR (M5).
    VisibleVram,
    /// [`VisibleVram`](Self::VisibleVram) that the GPU keeps coherent while a kernel runs.
    FineGrainedVram,
    /// [`FineGrainedVram`](Self::FineGrainedVram) that the GPU does not cache.
    UncachedVram,
    /// [`FineGrainedVram`](Self::FineGrainedVram) that the CPU cannot touch, so any BAR will do.
    PrivateFineGrainedVram,
    /// The same for [`UncachedVram`](Self::UncachedVram).
    PrivateUncachedVram,
    /// Host memory that the GPU keeps coherent while a kernel runs (M9).
    Host,
    /// Host memory that the GPU does not cache: for what firmware reads and writes (M9).
    UncachedHost,
    /// The process's own pages, from [`Buffer::register`] or [`Buffer::alias`].
    User,
}

/// What a buffer is to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BufferKind {
    /// Where it lives.
    pub placement: Placement,
    /// Whether the GPU may fetch instructions or packets from it.
    pub executable: bool,
    /// Whether the driver is asked for one physical piece.
    pub contiguous: bool,
}

impl Placement {
    /// Whether it is out of the CPU's reach.
    pub const fn is_private(self) -> bool {
        matches!(self, Self::Vram | Self::PrivateFineGrainedVram | Self::PrivateUncachedVram)
    }

    /// A buffer of data.
    pub const fn data(self) -> BufferKind {
        BufferKind { placement: self, executable: false, contiguous: false }
    }

    /// A buffer of data, in one physical piece.
    pub const fn contiguous(self) -> BufferKind {
        BufferKind { contiguous: true, ..self.data() }
    }

    /// A buffer of instructions or packets.
    pub const fn executable(self) -> BufferKind {
        BufferKind { executable: true, ..self.data() }
    }
}

impl BufferKind {
    /// The flags that ROCr uses for each kind (libhsakmt: fmm.c).
    pub(crate) fn flags(self) -> u32 {
        use uapi::*;
        let host = KFD_IOC_ALLOC_MEM_FLAGS_GTT | KFD_IOC_ALLOC_MEM_FLAGS_COHERENT;
        let vram = KFD_IOC_ALLOC_MEM_FLAGS_VRAM;
        let (public, fine_grained) =
            (KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC, vram | KFD_IOC_ALLOC_MEM_FLAGS_COHERENT);
        let uncached = fine_grained | KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED;
        let placement = match self.placement {
            Placement::Vram => vram,
            Placement::VisibleVram => vram | public,
            Placement::FineGrainedVram => fine_grained | public,
            Placement::UncachedVram => uncached | public,
            Placement::PrivateFineGrainedVram => fine_grained,
            Placement::PrivateUncachedVram => uncached,
            Placement::Host => host,
            Placement::User => KFD_IOC_ALLOC_MEM_FLAGS_USERPTR | KFD_IOC_ALLOC_MEM_FLAGS_COHERENT,
            Placement::UncachedHost => host | KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED,
        };
        let executable = if self.executable { KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE } else { 0 };
        let contiguous = if self.contiguous { KFD_IOC_ALLOC_MEM_FLAGS_CONTIGUOUS } else { 0 };
        placement
            | executable
            | contiguous
            | KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE
            | KFD_IOC_ALLOC_MEM_FLAGS_NO_SUBSTITUTE
    }
}
