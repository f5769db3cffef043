//! Allocation and free nodes, and the memory that they hold on each device.

use super::{
    block::{self, Block, Placement},
    editing::{Handles, add_with},
    model::{Body, Id},
    work::{Parameters, Work},
};
use crate::{
    Out, Result,
    api::{
        memory::{address_of, pointer_to},
        vmm::device_at,
    },
    boundary::given,
    process::{self, process},
    types::*,
};
use core::ffi::{c_int, c_void};
use rt_core::{GpuAddress, Stream};
use std::{collections::BTreeSet, sync::Arc};

/// What an allocation node was asked for, and the block that it has.
pub struct Allocation {
    pub block: Arc<Block>,
    pub request: Request,
}

pub struct Request {
    pub properties: hipMemPoolProps,
    pub access: Box<[hipMemAccessDesc]>,
    /// The program's own list, if it gave one. Programs expect to get that very pointer back.
    pub given_access: Option<*const hipMemAccessDesc>,
    pub bytes: usize,
}

impl Request {
    fn placement(&self) -> Result<Placement> {
        require!(self.bytes > 0, "the size is zero");
        require!(self.properties.allocType == hipMemAllocationTypePinned, "the type is not pinned");
        if self.properties.handleTypes != hipMemHandleTypeNone {
            return Err(hipErrorNotSupported.because("a graph's memory cannot be exported"));
        }
        let device = device_at(&self.properties.location, hipErrorInvalidValue)?.index();
        let mut peers = BTreeSet::new();
        for access in &self.access {
            let peer = device_at(&access.location, hipErrorInvalidValue)?.index();
            peers.extend(
                (access.flags != hipMemAccessFlagsProtNone && peer != device).then_some(peer),
            );
        }
        Ok(Placement { device, peers: peers.into_iter().collect() })
    }

    /// The work of a node that will follow these others, and its address.
    pub fn place(self, body: &Body, after: &BTreeSet<Id>) -> Result<(Work, GpuAddress)> {
        refuse_child(body)?;
        let block = body.ledger.block_for(&self.placement()?, self.bytes, after)?;
        let address = block.address();
        let allocation = Box::new(Allocation { block, request: self });
        Ok((Work::idle(Parameters::Allocate(allocation)), address))
    }
}

pub fn free(body: &Body, address: GpuAddress) -> Result<Work> {
    refuse_child(body)?;
    Ok(Work::idle(Parameters::Free(body.ledger.block_to_free(address)?)))
}

fn refuse_child(body: &Body) -> Result {
    match body.depth {
        0 => Ok(()),
        _ => Err(hipErrorNotSupported.because("a child graph cannot allocate or free memory")),
    }
}

/// # Safety
///
/// The list of access is null, or as long as its count says.
pub unsafe fn add_allocation(
    node: Out<hipGraphNode_t>,
    graph: hipGraph_t,
    after: impl Iterator<Item = hipGraphNode_t>,
    parameters: &mut hipMemAllocNodeParams,
) -> Result {
    let (count, devices) = (parameters.accessDescCount, process()?.device_count());
    require!(count <= devices, "access is given for {count} devices, of {devices}");
    require!(count == 0 || !parameters.accessDescs.is_null(), "the list of access is null");
    // SAFETY: passed on to the caller.
    let access = (0..count).map(|index| unsafe { parameters.accessDescs.add(index).read() });
    let (properties, bytes) = (parameters.poolProps, parameters.bytesize);
    let given_access = Some(parameters.accessDescs);
    let request = Request { properties, access: access.collect(), given_access, bytes };
    add_with(node, graph, after, |body, after| {
        let (work, address) = request.place(body, after)?;
        parameters.dptr = pointer_to(address);
        Ok(work)
    })
}

pub fn add_free(
    node: Out<hipGraphNode_t>,
    graph: hipGraph_t,
    after: impl Iterator<Item = hipGraphNode_t>,
    pointer: *mut c_void,
) -> Result {
    add_with(node, graph, after, |body, _| free(body, address_of(pointer)))
}

/// Whether an address lies in an allocation of a graph, which may have no memory yet.
pub(crate) fn has_address(address: GpuAddress) -> bool {
    Block::containing(address).is_some()
}

/// Frees what a graph's launch left allocated: after a stream's work so far, or else after all work.
/// Returns none if the address is not a graph's.
#[inline(always)]
pub(crate) fn free_allocation(address: GpuAddress, stream: Option<&Stream>) -> Option<Result> {
    Block::at(address).map(|block| free_block(&block, stream))
}

#[inline(never)]
fn free_block(block: &Block, stream: Option<&Stream>) -> Result {
    let end = stream.map(Stream::record).transpose()?.map(Arc::new);
    if stream.is_none() {
        let Placement { device, peers } = &block.placement;
        for &index in peers.iter().chain([device]) {
            process::device(index as c_int)?.synchronize()?;
        }
    }
    require!(block.free(end), "no launch of its graph has allocated {:#x}", block.address().get());
    if stream.is_none() {
        block.trim();
    }
    Ok(())
}

/// Tries an allocation once more, after giving back what graphs hold idle, if there is no memory.
#[inline(always)]
pub(crate) fn with_idle_memory<T>(allocate: impl Fn() -> rt_core::Result<T>) -> Result<T> {
    allocate().or_else(|error| try_again(error, allocate))
}

#[cold]
fn try_again<T>(error: rt_core::Error, allocate: impl Fn() -> rt_core::Result<T>) -> Result<T> {
    let rt_core::Error::OutOfMemory { .. } = error else { return Err(error.into()) };
    (0..process()?.device_count()).for_each(block::trim);
    Ok(allocate()?)
}

fn unknown(attribute: hipGraphMemAttributeType) -> crate::Error {
    hipErrorInvalidValue.because(format_args!("this call is not for {attribute:?}"))
}

export!(
    /// Adds an allocation. Its address is stored in the parameters, and is the same at each launch.
    fn hipGraphAddMemAllocNode(
        node: Out<hipGraphNode_t>,
        graph: hipGraph_t,
        after: Handles,
        count: usize,
        parameters: Option<&mut hipMemAllocNodeParams>,
    ) -> Result {
        // SAFETY: the caller vouches for the list of access.
        unsafe {
            add_allocation(node, graph, after.first(count)?, given(parameters, "the parameters")?)
        }
    }

    /// What an allocation node was given, and its address.
    fn hipGraphMemAllocNodeGetParams(
        node: hipGraphNode_t,
        parameters: Out<hipMemAllocNodeParams>,
    ) -> Result {
        parameters.set(read_node!(node, Parameters::Allocate(allocation) => {
            let Request { properties, access, given_access, bytes } = &allocation.request;
            hipMemAllocNodeParams {
                poolProps: *properties,
                accessDescs: given_access.or(access.first().map(core::ptr::from_ref)).unwrap_or_default(),
                accessDescCount: access.len(),
                bytesize: *bytes,
                dptr: pointer_to(allocation.block.address()),
            }
        }))
    }

    /// Adds a node that frees an allocation of this graph or of another.
    fn hipGraphAddMemFreeNode(
        node: Out<hipGraphNode_t>,
        graph: hipGraph_t,
        after: Handles,
        count: usize,
        pointer: *mut c_void,
    ) -> Result {
        add_free(node, graph, after.first(count)?, pointer)
    }

    /// [`hipGraphAddMemFreeNode`].
    fn hipDrvGraphAddMemFreeNode(
        node: Out<hipGraphNode_t>,
        graph: hipGraph_t,
        after: Handles,
        count: usize,
        pointer: *mut c_void,
    ) -> Result {
        add_free(node, graph, after.first(count)?, pointer)
    }

    /// The address that a node frees.
    fn hipGraphMemFreeNodeGetParams(node: hipGraphNode_t, pointer: Out<*mut c_void>) -> Result {
        pointer.set(read_node!(node, Parameters::Free(block) => pointer_to(block.address())))
    }

    /// How many bytes a device's graphs have allocated, or hold.
    fn hipDeviceGetGraphMemAttribute(
        device: c_int,
        attribute: hipGraphMemAttributeType,
        bytes: Out<usize>,
    ) -> Result {
        let device = process::device(device)?.index();
        // In AMD's runtime each wait gives idle memory back, and programs expect to see that.
        if attribute == hipGraphMemAttrReservedMemCurrent {
            block::trim(device);
        }
        block::with_usage(device, |usage| match attribute {
            hipGraphMemAttrUsedMemCurrent => bytes.set(usage.used.current),
            hipGraphMemAttrUsedMemHigh => bytes.set(usage.used.high),
            hipGraphMemAttrReservedMemCurrent => bytes.set(usage.reserved.current),
            hipGraphMemAttrReservedMemHigh => bytes.set(usage.reserved.high),
            _ => Err(unknown(attribute)),
        })
    }

    /// Starts a high-water mark again. The value must be zero.
    fn hipDeviceSetGraphMemAttribute(
        device: c_int,
        attribute: hipGraphMemAttributeType,
        bytes: *const usize,
    ) -> Result {
        block::with_usage(process::device(device)?.index(), |usage| {
            let gauge = match attribute {
                hipGraphMemAttrUsedMemHigh => &mut usage.used,
                hipGraphMemAttrReservedMemHigh => &mut usage.reserved,
                _ => return Err(unknown(attribute)),
            };
            // SAFETY: the caller gave a value, or null.
            let bytes = unsafe { bytes.as_ref() };
            require!(bytes == Some(&0), "a high-water mark can only be set to 0");
            gauge.high = gauge.current;
            Ok(())
        })
    }

    /// Gives back the memory that a device's graphs hold but are not using.
    fn hipDeviceGraphMemTrim(device: c_int) -> Result {
        block::trim(process::device(device)?.index());
        Ok(())
    }
);
