//! Reserved addresses, and memory that is mapped into them.

pub(crate) mod access;
mod physical;

pub use {access::*, physical::*};

use super::memory::{address_of, pointer_to};
use crate::{Out, Result, handles::lock, process::process, types::*};
use allocator::OrderedMap;
use core::ffi::{c_ulonglong, c_void};
use rt_core::{GpuAddress, vmm::AddressRange};
use std::sync::{Arc, Mutex};

/// By their first address.
static RANGES: Mutex<OrderedMap<Arc<AddressRange>>> = Mutex::new(OrderedMap::new());

fn check_flags(flags: c_ulonglong) -> Result {
    require!(flags == 0, "the flags must be zero");
    Ok(())
}

/// The range that holds an address, and the address's offset in it.
fn range_at(address: GpuAddress) -> Result<(Arc<AddressRange>, usize)> {
    let ranges = lock(&RANGES);
    let below = ranges.at_or_below(address.get());
    let found = below.map(|(start, range)| (range.clone(), (address.get() - start) as usize));
    found.filter(|(range, offset)| *offset < range.bytes()).ok_or_else(|| {
        hipErrorInvalidValue.because(format_args!("{address} is in no reserved range"))
    })
}

export!(
    /// Reserves addresses that have no memory behind them, at `hint` if that can be done.
    fn hipMemAddressReserve(
        pointer: Out<*mut c_void>,
        bytes: usize,
        alignment: usize,
        hint: *mut c_void,
        flags: c_ulonglong,
    ) -> Result {
        let (runtime, pointer) = (&process()?.runtime, pointer.required()?);
        check_flags(flags)?;
        let range = runtime.reserve_near(address_of(hint), bytes, alignment)?;
        pointer.write(pointer_to(range.address()));
        lock(&RANGES).insert(range.address().get(), Arc::new(range));
        Ok(())
    }

    /// Gives back one whole reservation, in which nothing is mapped.
    fn hipMemAddressFree(pointer: *mut c_void, bytes: usize) -> Result {
        process()?;
        let address = address_of(pointer);
        let (range, offset) = range_at(address)?;
        let (start, reserved) = (range.address(), range.bytes());
        require!(
            (offset, bytes) == (0, reserved),
            "the reservation is {reserved} bytes at {start}"
        );
        require!(range.is_vacant(), "memory is still mapped in the reservation at {start}");
        require!(lock(&RANGES).remove(address.get()).is_some(), "{address} has been freed already");
        Ok(())
    }

    /// Maps the first `bytes` of physical memory. Nothing can use them before [`hipMemSetAccess`].
    fn hipMemMap(
        pointer: *mut c_void,
        bytes: usize,
        offset: usize,
        handle: hipMemGenericAllocationHandle_t,
        flags: c_ulonglong,
    ) -> Result {
        let memory = physical::find(handle)?;
        check_flags(flags)?;
        require!(offset == 0, "the offset must be zero");
        let (range, into_range) = range_at(address_of(pointer))?;
        Ok(range.map_part(into_range, &memory, 0..bytes)?)
    }

    /// Removes whole mappings, after the work that may be using them.
    fn hipMemUnmap(pointer: *mut c_void, bytes: usize) -> Result {
        let (runtime, address) = (&process()?.runtime, address_of(pointer));
        // Graphs map memory too, in ranges that are not the program's to change.
        range_at(address)?;
        // SAFETY: the caller gives the mappings up.
        Ok(unsafe { runtime.unmap(address, bytes) }?)
    }
);
