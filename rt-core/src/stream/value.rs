//! Waiting for a word of memory, and writing one. Kernels do both, as in AMD's runtime, so they work
//! on any memory and every generation.

use crate::{Argument, Arguments, Error, GpuAddress, RawArguments, Result, Shape, Stream};

/// What a masked word must be for a wait to end. The numbers are those of `kernels/builtin.hip`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// At least the value, both being unsigned.
    AtLeast,
    /// The value.
    Equal,
    /// One of the value's set bits is set.
    AnySet,
    /// One of the value's clear bits, within the mask, is clear.
    AnyClear,
}

/// `u32` or `u64`.
#[expect(
    private_bounds,
    reason = "the kernels touch four or eight bytes, whatever the type's size"
)]
pub trait Word: Argument + Into<u64> + Copy + Sealed {}

trait Sealed {}

impl Sealed for u32 {}
impl Sealed for u64 {}
impl Word for u32 {}
impl Word for u64 {}

impl Stream {
    /// Holds the stream's later work until a word of device or pinned memory meets a condition.
    /// The host and other GPUs can end the wait only through pinned memory.
    pub fn wait_value<T: Word>(
        &self,
        address: GpuAddress,
        condition: Condition,
        value: T,
        mask: T,
    ) -> Result<()> {
        // SAFETY: allocations wait for the device before they go.
        unsafe { self.wait_mapped(self.word::<T>(address)?, condition, value, mask) }
    }

    /// # Safety
    ///
    /// The word is aligned, and this GPU maps it until the wait is over.
    pub(crate) unsafe fn wait_mapped<T: Word>(
        &self,
        word: GpuAddress,
        condition: Condition,
        value: T,
        mask: T,
    ) -> Result<()> {
        let plan = &self.device.builtins()?.wait_value;
        let arguments = (word, value.into(), mask.into(), size_of::<T>() as u32, condition as u32);
        // SAFETY: the kernel only reads the word.
        arguments.with_bytes(|values| unsafe {
            self.dispatch_plain(plan, &Shape::new(1, 1), RawArguments::Values(values))
        })
    }

    /// Writes a word of device or pinned memory, once the earlier work's writes are visible to all.
    ///
    /// # Safety
    ///
    /// If the memory is pinned, the host reaches the word only through atomics meanwhile.
    pub unsafe fn write_value<T: Word>(&self, address: GpuAddress, value: T) -> Result<()> {
        // SAFETY: allocations wait for the device before they go, and the caller vouches for the rest.
        unsafe { self.write_mapped(self.word::<T>(address)?, value) }
    }

    /// # Safety
    ///
    /// As for [`write_value`](Self::write_value) and [`wait_mapped`](Self::wait_mapped).
    pub(crate) unsafe fn write_mapped<T: Word>(&self, word: GpuAddress, value: T) -> Result<()> {
        let plan = &self.device.builtins()?.write_value;
        let arguments = (word, value.into(), size_of::<T>() as u32);
        self.tail()?;
        // SAFETY: the kernel touches only the word.
        arguments.with_bytes(|values| unsafe {
            self.dispatch_plain(plan, &Shape::new(1, 1), RawArguments::Values(values))
        })
    }

    /// The GPU's address for a word.
    fn word<T>(&self, address: GpuAddress) -> Result<GpuAddress> {
        let address = self.mapped(address, size_of::<T>())?;
        let is_aligned = address.is_aligned(size_of::<T>() as u64);
        is_aligned.then_some(address).ok_or(Error::Invalid("the word is not aligned to its size"))
    }
}
