//! Copy and fill nodes.

use super::{
    block::Block,
    editing::{Handles, Site, add, set},
    executable::patch,
    work::{Parameters, Work},
};
use crate::{
    Out, Result,
    api::transfer::{self, Request, driver_form},
    boundary::given,
    types::*,
};
use core::ffi::c_void;
use rt_core::{
    Device, GpuAddress,
    copy::{Ends, Residence, Transfer},
    graph::Operation,
};

/// Where one end of a transfer lies, if it is a graph's allocation, which may have no memory yet.
fn in_block(address: GpuAddress, bytes: usize) -> Result<Option<Residence>> {
    let Some(block) = Block::containing(address) else { return Ok(None) };
    let available = block.bytes() - (address - block.address()) as usize;
    if bytes > available {
        return Err(rt_core::Error::Overrun { address, bytes, available }.into());
    }
    Ok(Some(Residence::Device(block.placement.device)))
}

/// The ends of a transfer that uses a graph's allocation. Gaps between rows are checked at launch.
fn ends_in_blocks(device: &Device, transfer: &Transfer) -> Result<Option<Ends>> {
    let (bytes, to, from) = (transfer.bytes(), transfer.destination(), transfer.source());
    if ![Some(to), from].into_iter().flatten().any(super::has_address) {
        return Ok(None);
    }
    let residence = |address| -> Result<_> {
        if let Some(residence) = in_block(address, bytes)? {
            return Ok(residence);
        }
        let ends = device.check_transfer(&Transfer::copy(address, address, bytes))?;
        Ok(ends.map_or(Residence::Pageable, |ends| ends.dst))
    };
    Ok(Some(Ends { dst: residence(to)?, src: from.map(residence).transpose()? }))
}

/// The work for a transfer that `device` is to do, unless the memory is another's.
pub fn prepare(device: &Device, request: Request) -> Result<Work> {
    let transfer = request.transfer;
    let deferred = ends_in_blocks(device, &transfer)?;
    let ends = if deferred.is_some() { deferred } else { request.check(device)? };
    let sides = ends.into_iter().flat_map(|ends| [Some(ends.dst), ends.src]).flatten();
    let owners = sides.filter_map(|side| match side {
        Residence::Device(index) => Some(index),
        _ => None,
    });
    let owner = owners.min_by_key(|&index| index != device.index());
    let device = device.runtime().device(owner.unwrap_or(device.index()))?;
    // SAFETY: the program vouches for its own memory, at each launch.
    let operation = unsafe {
        match deferred {
            Some(_) => Operation::transfer_at_launch(&device, transfer),
            None => Operation::transfer(&device, transfer)?,
        }
    };
    let parameters = match request.parameters {
        transfer::Parameters::Copy(copy) => Parameters::Copy(Box::new(copy), ends),
        transfer::Parameters::Fill(fill) => Parameters::Fill(fill),
    };
    Ok(Work { parameters, operation, device: Some(device) })
}

/// A capture takes an empty range, as a stream does. A node that is asked for must copy something.
fn range(site: Site, request: Request) -> Result<Work> {
    let transfer = &request.transfer;
    require!(transfer.bytes() > 0, "the copy is empty");
    require!(
        site.replaces.is_none() || transfer.source() != Some(transfer.destination()),
        "the source is the destination"
    );
    prepare(site.device, request)
}

pub fn copy(site: Site, parameters: &hipMemcpy3DParms) -> Result<Work> {
    prepare(site.device, Request::of_parms(parameters)?)
}

pub fn fill(site: Site, parameters: &hipMemsetParams) -> Result<Work> {
    prepare(site.device, Request::of_memset(parameters)?)
}

fn driver_copy(site: Site, parameters: Option<&HIP_MEMCPY3D>) -> Result<Work> {
    prepare(site.device, Request::of_driver(given(parameters, "the parameters")?)?)
}

/// HIP 6's `HIP_MEMSET_NODE_PARAMS`, for which HIP 7 has `hipMemsetParams` (B50).
#[repr(C)]
struct OldFill {
    dst: *mut c_void,
    pitch: usize,
    value: u32,
    elementSize: u32,
    width: usize,
    height: usize,
}

/// # Safety
///
/// `parameters` is null, or points at what this version of HIP takes.
unsafe fn driver_fill(site: Site, parameters: *const c_void) -> Result<Work> {
    // SAFETY: passed on to the caller.
    unsafe {
        if !crate::abi::Abi::current().has_driver_fill_type {
            return fill(
                site,
                given(parameters.cast::<hipMemsetParams>().as_ref(), "the parameters")?,
            );
        }
        let OldFill { dst, pitch, value, elementSize, width, height } =
            *given(parameters.cast::<OldFill>().as_ref(), "the parameters")?;
        fill(site, &hipMemsetParams { dst, elementSize, height, pitch, value, width })
    }
}

node_calls! {
    /// Adds a copy of a box.
    fn hipGraphAddMemcpyNode / hipGraphMemcpyNodeSetParams / hipGraphExecMemcpyNodeSetParams(parameters: Option<&hipMemcpy3DParms>) at site {
        copy(site, given(parameters, "the parameters")?)
    }

    /// Adds a copy of a range.
    fn hipGraphAddMemcpyNode1D / hipGraphMemcpyNodeSetParams1D / hipGraphExecMemcpyNodeSetParams1D(dst: *mut c_void, src: *const c_void, bytes: usize, kind: hipMemcpyKind) at site {
        range(site, Request::linear(dst, src, bytes, kind)?)
    }

    /// Adds a copy to a variable of the current device.
    fn hipGraphAddMemcpyNodeToSymbol / hipGraphMemcpyNodeSetParamsToSymbol / hipGraphExecMemcpyNodeSetParamsToSymbol(symbol: *const c_void, src: *const c_void, bytes: usize, offset: usize, kind: hipMemcpyKind) at site {
        range(site, Request::to_symbol(site.device, symbol, src, bytes, offset, kind)?)
    }

    /// Adds a copy from a variable of the current device.
    fn hipGraphAddMemcpyNodeFromSymbol / hipGraphMemcpyNodeSetParamsFromSymbol / hipGraphExecMemcpyNodeSetParamsFromSymbol(dst: *mut c_void, symbol: *const c_void, bytes: usize, offset: usize, kind: hipMemcpyKind) at site {
        range(site, Request::from_symbol(site.device, dst, symbol, bytes, offset, kind)?)
    }

    /// Adds a fill of a rectangle.
    fn hipGraphAddMemsetNode / hipGraphMemsetNodeSetParams / hipGraphExecMemsetNodeSetParams(parameters: Option<&hipMemsetParams>) at site {
        fill(site, given(parameters, "the parameters")?)
    }
}

export!(
    /// A copy node's parameters, as a box whichever call added it.
    fn hipGraphMemcpyNodeGetParams(node: hipGraphNode_t, out: Out<hipMemcpy3DParms>) -> Result {
        out.set(read_node!(node, Parameters::Copy(copy, _) => **copy))
    }

    /// A fill node's parameters.
    fn hipGraphMemsetNodeGetParams(node: hipGraphNode_t, out: Out<hipMemsetParams>) -> Result {
        out.set(read_node!(node, Parameters::Fill(fill) => *fill))
    }

    /// [`hipGraphAddMemcpyNode`], in the driver's form. The addresses say which device copies.
    fn hipDrvGraphAddMemcpyNode(
        node: Out<hipGraphNode_t>,
        graph: hipGraph_t,
        after: Handles,
        count: usize,
        parameters: Option<&HIP_MEMCPY3D>,
        context: hipCtx_t,
    ) -> Result {
        require!(context.0 != 0, "the context is null");
        add(node, graph, after.first(count)?, |site| driver_copy(site, parameters))
    }

    /// [`hipGraphMemcpyNodeGetParams`], in the driver's form.
    fn hipDrvGraphMemcpyNodeGetParams(node: hipGraphNode_t, out: Out<HIP_MEMCPY3D>) -> Result {
        out.set(read_node!(node, Parameters::Copy(copy, _) => driver_form(copy)?))
    }

    /// [`hipGraphMemcpyNodeSetParams`], in the driver's form.
    fn hipDrvGraphMemcpyNodeSetParams(
        node: hipGraphNode_t,
        parameters: Option<&HIP_MEMCPY3D>,
    ) -> Result {
        set(node, |site| driver_copy(site, parameters))
    }

    /// [`hipGraphExecMemcpyNodeSetParams`], in the driver's form. A context follows, and is unused.
    fn hipDrvGraphExecMemcpyNodeSetParams(
        executable: hipGraphExec_t,
        node: hipGraphNode_t,
        parameters: Option<&HIP_MEMCPY3D>,
    ) -> Result {
        patch(executable, node, |site| driver_copy(site, parameters))
    }

    /// [`hipGraphAddMemsetNode`], in the driver's form. A context follows, and is unused.
    fn hipDrvGraphAddMemsetNode(
        node: Out<hipGraphNode_t>,
        graph: hipGraph_t,
        after: Handles,
        count: usize,
        parameters: *const c_void,
    ) -> Result {
        // SAFETY: the caller was compiled for this version.
        add(node, graph, after.first(count)?, |site| unsafe { driver_fill(site, parameters) })
    }

    /// [`hipGraphExecMemsetNodeSetParams`], in the driver's form. A context follows, and is unused.
    fn hipDrvGraphExecMemsetNodeSetParams(
        executable: hipGraphExec_t,
        node: hipGraphNode_t,
        parameters: *const c_void,
    ) -> Result {
        // SAFETY: the caller was compiled for this version.
        patch(executable, node, |site| unsafe { driver_fill(site, parameters) })
    }
);
