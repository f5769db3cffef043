//! Typed memory that frees itself.

use crate::{Device, Error, MemoryKind, Result, Stream, copy::Transfer};
use amdgpu_pm4::GpuAddress;
use core::{
    marker::PhantomData,
    ops::{Deref, DerefMut},
    ptr,
};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A type that is nothing but its bytes, so a GPU may hold it and write anything to it. Derive
/// zerocopy's `FromBytes`, `IntoBytes` and `Immutable` to get it.
pub trait Plain: FromBytes + IntoBytes + Immutable + Copy {}

impl<T: FromBytes + IntoBytes + Immutable + Copy> Plain for T {}

struct Owned<T> {
    device: Device,
    address: GpuAddress,
    len: usize,
    _elements: PhantomData<T>,
}

impl<T> Owned<T> {
    fn new(device: &Device, kind: MemoryKind, len: usize) -> Result<Self> {
        const { assert!(align_of::<T>() <= 256, "allocations are aligned to 256 bytes") };
        let address = device.allocate(kind, 0, len.saturating_mul(size_of::<T>()))?;
        Ok(Self { device: device.clone(), address, len, _elements: PhantomData })
    }

    fn as_ptr(&self) -> *mut T {
        ptr::with_exposed_provenance_mut(self.address.get() as usize)
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: its owner is going. After a failure the memory stays until the runtime goes.
        _ = unsafe { self.device.runtime().free(self.address) };
    }
}

/// An array in a GPU's own memory. Dropping it waits for the device's work so far.
///
/// ```
/// # let runtime = rt_core::Runtime::new(sim_device::SimHost::default())?;
/// let device = runtime.device(0)?;
/// let stream = device.stream();
/// let primes = stream.upload(&[2u16, 3, 5, 7])?;
/// let mut copy = device.alloc(primes.len())?;
/// stream.copy(&mut copy, &primes)?;
/// assert_eq!(stream.download(&copy)?, [2, 3, 5, 7]);
/// # Ok::<(), rt_core::Error>(())
/// ```
pub struct Buffer<T>(Owned<T>);

impl<T> Buffer<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.0.len == 0
    }

    /// The address of the first element.
    pub fn address(&self) -> GpuAddress {
        self.0.address
    }

    /// The device whose memory it is.
    pub fn device(&self) -> &Device {
        &self.0.device
    }
}

/// An array in host memory that GPUs can reach, so [`Stream::write`] and [`Stream::read_pinned`]
/// need no staging. It derefs to a slice. Dropping it waits for every device's work so far.
pub struct PinnedBuffer<T>(Owned<T>);

impl<T> PinnedBuffer<T> {
    /// The address of the first element.
    pub fn address(&self) -> GpuAddress {
        self.0.address
    }
}

impl<T> Deref for PinnedBuffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the elements were initialised, and only unsafe calls let a GPU write to them
        // while they can be borrowed.
        unsafe { core::slice::from_raw_parts(self.0.as_ptr(), self.0.len) }
    }
}

impl<T> DerefMut for PinnedBuffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`.
        unsafe { core::slice::from_raw_parts_mut(self.0.as_ptr(), self.0.len) }
    }
}

impl Device {
    /// Allocates `len` elements on the device. Their values are unspecified.
    pub fn alloc<T: Plain>(&self, len: usize) -> Result<Buffer<T>> {
        Owned::new(self, MemoryKind::Device, len).map(Buffer)
    }

    /// Allocates `len` zeroed elements of pinned host memory.
    pub fn alloc_pinned<T: Plain>(&self, len: usize) -> Result<PinnedBuffer<T>> {
        let owned = Owned::<T>::new(self, MemoryKind::Pinned, len)?;
        // SAFETY: the memory is mapped, and nothing else has it.
        unsafe { owned.as_ptr().write_bytes(0, len) };
        Ok(PinnedBuffer(owned))
    }
}

impl Stream {
    /// Makes a buffer that holds `values`.
    pub fn upload<T: Plain>(&self, values: &[T]) -> Result<Buffer<T>> {
        let mut buffer = self.device().alloc(values.len())?;
        self.write(&mut buffer, values)?;
        Ok(buffer)
    }

    /// Waits for the stream, and returns the contents of `buffer`.
    pub fn download<T: Plain>(&self, buffer: &Buffer<T>) -> Result<alloc::vec::Vec<T>> {
        let too_big = |_| Error::OutOfMemory { bytes: buffer.len() * size_of::<T>() };
        let mut values = T::new_vec_zeroed(buffer.len()).map_err(too_big)?;
        self.read(buffer, &mut values)?;
        Ok(values)
    }

    /// Copies `values` over a buffer of the same length, and waits for the stream.
    pub fn write<T: Plain>(&self, buffer: &mut Buffer<T>, values: &[T]) -> Result<()> {
        self.check_copy(buffer, values.len())?;
        // SAFETY: the slice stays borrowed until the copy is over.
        unsafe {
            self.copy_and_wait(
                buffer.0.as_ptr().cast(),
                values.as_ptr().cast(),
                size_of_val(values),
            )
        }
    }

    /// Copies a buffer over a slice of the same length, and waits for the stream.
    pub fn read<T: Plain>(&self, buffer: &Buffer<T>, values: &mut [T]) -> Result<()> {
        self.check_copy(buffer, values.len())?;
        let dst = GpuAddress::new(values.as_mut_ptr().expose_provenance() as u64);
        // SAFETY: the slice is borrowed, and any bytes are a `T`.
        unsafe { self.read_to_borrowed(Transfer::copy(dst, buffer.address(), size_of_val(values))) }
    }

    /// [`read`](Self::read), with no staging. It takes the pinned buffer and gives it back, because
    /// after an error a GPU may still be writing there.
    pub fn read_pinned<T: Plain>(
        &self,
        buffer: &Buffer<T>,
        pinned: PinnedBuffer<T>,
    ) -> Result<PinnedBuffer<T>> {
        self.check_copy(buffer, pinned.len())?;
        self.device().same_runtime(&pinned.0.device)?;
        let (dst, src) = (pinned.0.as_ptr().cast(), buffer.0.as_ptr().cast());
        // SAFETY: nothing can borrow the elements before the copy is over, and any bytes are a `T`.
        unsafe { self.copy_and_wait(dst, src, size_of_val(&*pinned)) }?;
        Ok(pinned)
    }

    /// Copies a buffer over another of the same length, on any device.
    pub fn copy<T: Plain>(&self, dst: &mut Buffer<T>, src: &Buffer<T>) -> Result<()> {
        self.check_copy(dst, src.len())?;
        self.check_copy(src, dst.len())?;
        // SAFETY: neither buffer is freed before the device's work is over.
        unsafe {
            self.copy_raw(dst.0.as_ptr().cast(), src.0.as_ptr().cast(), src.len() * size_of::<T>())
        }
    }

    /// Sets every element of a buffer. An element is 1, 2 or 4 bytes.
    pub fn fill<T: Plain>(&self, buffer: &mut Buffer<T>, value: T) -> Result<()> {
        self.device().same_runtime(buffer.device())?;
        // SAFETY: the buffer is not freed before the device's work is over.
        unsafe { self.fill_raw(buffer.address(), value, buffer.len()) }
    }

    fn check_copy<T>(&self, buffer: &Buffer<T>, len: usize) -> Result<()> {
        self.device().same_runtime(buffer.device())?;
        if buffer.len() == len { Ok(()) } else { Err(Error::Lengths(buffer.len(), len)) }
    }
}
