//! Managed memory, and advice on it.

use super::{address_of, pointer_to, prefetch};
use crate::api::graph;
use crate::{
    Out, Result,
    api::stream::resolve,
    fallible,
    process::{current_device, device, process},
    types::*,
};
use core::{
    ffi::{c_int, c_uint, c_void},
    ptr,
};
use rt_core::{Advice, Home, MemoryKind, Origin};

fn home_of(ordinal: c_int) -> Result<Home> {
    if ordinal == hipCpuDeviceId {
        Ok(Home::Host)
    } else {
        Ok(Home::Device(device(ordinal)?.index()))
    }
}

/// The driver has one location for all of the host's NUMA nodes.
fn home_at(location: hipMemLocation) -> Result<Home> {
    match location.r#type {
        hipMemLocationTypeDevice => Ok(Home::Device(device(location.id)?.index())),
        hipMemLocationTypeHost | hipMemLocationTypeHostNumaCurrent => Ok(Home::Host),
        hipMemLocationTypeHostNuma if location.id >= 0 => Ok(Home::Host),
        _ => Err(hipErrorInvalidValue.because(format_args!("{location:?} is not a location"))),
    }
}

fn ordinal_of(home: Option<Home>) -> c_int {
    match home {
        None => hipInvalidDeviceId,
        Some(Home::Host) => hipCpuDeviceId,
        Some(Home::Device(index)) => index as c_int,
    }
}

/// Only advice that concerns a processor has its `home` checked.
fn advise(
    pointer: *const c_void,
    bytes: usize,
    advice: hipMemoryAdvise,
    home: Result<Home>,
) -> Result {
    let advice = match advice {
        hipMemAdviseSetReadMostly => Advice::ReadMostly(true),
        hipMemAdviseUnsetReadMostly => Advice::ReadMostly(false),
        hipMemAdviseSetPreferredLocation => Advice::Prefer(Some(home?)),
        hipMemAdviseUnsetPreferredLocation => home.map(|_| Advice::Prefer(None))?,
        hipMemAdviseSetAccessedBy => Advice::InPlace(home?, true),
        hipMemAdviseUnsetAccessedBy => Advice::InPlace(home?, false),
        hipMemAdviseSetCoarseGrain => home.map(|_| Advice::CoarseGrained(true))?,
        hipMemAdviseUnsetCoarseGrain => home.map(|_| Advice::CoarseGrained(false))?,
        _ => return Err(hipErrorInvalidValue.because(format_args!("{advice:?} is not advice"))),
    };
    Ok(process()?.runtime.advise(address_of(pointer), bytes, advice)?)
}

fn coherency(pointer: *const c_void, bytes: usize) -> Result<hipMemRangeCoherencyMode> {
    let (runtime, address) = (&process()?.runtime, address_of(pointer));
    let can_move = |origin| origin == Origin::Managed && runtime.can_move_memory();
    let is_coarse = match runtime.find(address).filter(|found| !can_move(found.origin)) {
        Some(found) => {
            found.check_extent(address, bytes)?;
            let is_fine =
                [hipDeviceMallocFinegrained, hipDeviceMallocUncached].contains(&found.class.tag);
            Some(match found.class.kind {
                MemoryKind::Device => !is_fine,
                // What the program may rely on. The memory is coherent all the same.
                _ if found.origin == Origin::Registered => {
                    found.class.tag & hipExtHostRegisterCoarseGrained != 0
                }
                _ => found.class.tag & hipHostMallocNonCoherent != 0,
            })
        }
        None => runtime.advice(address, bytes)?.coarse_grained,
    };
    Ok(match is_coarse {
        Some(true) => hipMemRangeCoherencyModeCoarseGrain,
        Some(false) => hipMemRangeCoherencyModeFineGrain,
        None => hipMemRangeCoherencyModeIndeterminate,
    })
}

/// One attribute of a range, and where it is to go.
struct Answer {
    values: Vec<c_int>,
    data: *mut c_int,
    len: usize,
}

impl Answer {
    fn new(
        data: *mut c_int,
        size: usize,
        attribute: hipMemRangeAttribute,
        pointer: *const c_void,
        bytes: usize,
    ) -> Result<Self> {
        let len = size / size_of::<c_int>();
        let fits = len == 1 || len > 1 && attribute == hipMemRangeAttributeAccessedBy;
        require!(!data.is_null(), "the pointer for a result is null");
        require!(
            fits && size.is_multiple_of(size_of::<c_int>()),
            "{attribute:?} does not have {size} bytes"
        );
        require!(bytes != 0, "the range is empty");
        let advised =
            || Ok::<_, crate::Error>(process()?.runtime.advice(address_of(pointer), bytes)?);
        let values = match attribute {
            hipMemRangeAttributeReadMostly => vec![advised()?.read_mostly.into()],
            hipMemRangeAttributePreferredLocation => vec![ordinal_of(advised()?.preferred)],
            hipMemRangeAttributeLastPrefetchLocation => {
                vec![ordinal_of(prefetch::last(pointer, bytes)?)]
            }
            hipMemRangeAttributeAccessedBy => {
                advised()?.in_place.into_iter().map(|index| index as c_int).collect()
            }
            hipMemRangeAttributeCoherencyMode => vec![coherency(pointer, bytes)?.0 as c_int],
            _ => {
                return Err(
                    hipErrorInvalidValue.because(format_args!("{attribute:?} is not an attribute"))
                );
            }
        };
        Ok(Self { values, data, len })
    }

    /// # Safety
    ///
    /// The place has the size that the program gave.
    unsafe fn store(self) {
        for index in 0..self.len {
            let value = self.values.get(index).copied().unwrap_or(hipInvalidDeviceId);
            // SAFETY: passed on to the caller.
            unsafe { self.data.add(index).write_unaligned(value) };
        }
    }
}

export!(
    /// Allocates memory that the host and every device share.
    fn hipMallocManaged(pointer: Out<*mut c_void>, bytes: usize, flags: c_uint) -> Result {
        graph::capture::forbid()?;
        let (device, pointer) = (current_device()?, pointer.required()?.write(ptr::null_mut()));
        require!(
            [hipMemAttachGlobal, hipMemAttachHost].contains(&flags),
            "{flags:#x} is neither hipMemAttachGlobal nor hipMemAttachHost"
        );
        require!(bytes != 0, "the size is zero");
        *pointer = pointer_to(device.allocate_managed(0, bytes)?);
        Ok(())
    }

    /// Tells the driver how a range is going to be used.
    fn hipMemAdvise(
        pointer: *const c_void,
        bytes: usize,
        advice: hipMemoryAdvise,
        ordinal: c_int,
    ) -> Result {
        advise(pointer, bytes, advice, home_of(ordinal))
    }

    /// [`hipMemAdvise`], by location.
    fn hipMemAdvise_v2(
        pointer: *const c_void,
        bytes: usize,
        advice: hipMemoryAdvise,
        location: hipMemLocation,
    ) -> Result {
        advise(pointer, bytes, advice, home_at(location))
    }

    /// Moves a range to a device or the host, in stream order.
    fn hipMemPrefetchAsync(
        pointer: *const c_void,
        bytes: usize,
        ordinal: c_int,
        stream: hipStream_t,
    ) -> Result {
        prefetch::start(pointer, bytes, home_of(ordinal), stream)
    }

    /// [`hipMemPrefetchAsync`], by location.
    fn hipMemPrefetchAsync_v2(
        pointer: *const c_void,
        bytes: usize,
        location: hipMemLocation,
        flags: c_uint,
        stream: hipStream_t,
    ) -> Result {
        require!(flags == 0, "the flags must be zero");
        prefetch::start(pointer, bytes, home_at(location), stream)
    }

    /// What all the pages of a range have in common.
    fn hipMemRangeGetAttribute(
        data: *mut c_int,
        size: usize,
        attribute: hipMemRangeAttribute,
        pointer: *const c_void,
        bytes: usize,
    ) -> Result {
        // SAFETY: the caller gave a place of that size.
        Answer::new(data, size, attribute, pointer, bytes).map(|answer| unsafe { answer.store() })
    }

    /// [`hipMemRangeGetAttribute`] for several attributes of managed memory. All are stored, or none.
    fn hipMemRangeGetAttributes(
        data: *const *mut c_int,
        sizes: *const usize,
        attributes: *const hipMemRangeAttribute,
        count: usize,
        pointer: *const c_void,
        bytes: usize,
    ) -> Result {
        let found = process()?.runtime.find(address_of(pointer));
        require!(
            count != 0 && !(data.is_null() || sizes.is_null() || attributes.is_null()),
            "a list is null or empty"
        );
        require!(
            found.is_some_and(|found| found.origin == Origin::Managed),
            "{pointer:p} is not in managed memory"
        );
        // SAFETY: the caller gave lists of that length, and places of those sizes.
        unsafe {
            let answer = |at| {
                Answer::new(*data.add(at), *sizes.add(at), *attributes.add(at), pointer, bytes)
            };
            fallible::collect((0..count).map(answer))?
                .into_iter()
                .for_each(|answer| answer.store());
        }
        Ok(())
    }

    /// Takes the program's word on who will use managed memory. Everyone can, at any time, which is
    /// the most that the flags ask for.
    fn hipStreamAttachMemAsync(
        stream: hipStream_t,
        pointer: *mut c_void,
        bytes: usize,
        flags: c_uint,
    ) -> Result {
        let runtime = resolve(stream)?.device().runtime().clone();
        require!(
            [hipMemAttachGlobal, hipMemAttachHost, hipMemAttachSingle].contains(&flags),
            "{flags:#x} is not a way to attach memory"
        );
        require!(
            flags != hipMemAttachSingle || stream != hipStream_t::NULL,
            "memory cannot be attached to the null stream alone"
        );
        match runtime.find(address_of(pointer)) {
            Some(found) if found.origin == Origin::Managed => require!(
                [0, found.bytes].contains(&bytes),
                "the length is neither zero nor the allocation's"
            ),
            _ => require!(
                !pointer.is_null() && bytes != 0 && runtime.reaches_pageable_memory(),
                "{pointer:p} is not in managed memory"
            ),
        }
        Ok(())
    }
);
