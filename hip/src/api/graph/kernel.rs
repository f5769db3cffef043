//! Kernel nodes.

use super::{
    editing::{Handles, Site, set, wrong_kind},
    model::Graph,
    work::{Parameters, Work},
};
use crate::{
    Out, Result,
    api::{
        launch::{either, function_of, stub_launch_error},
        module::{FUNCTIONS, Function},
    },
    boundary::given,
    types::*,
};
use core::{
    ffi::{c_int, c_void},
    ptr,
};
use rt_core::{Dim3, RawArguments, Shape, graph::Operation};
use std::sync::Arc;
use zerocopy::{FromZeros, IntoBytes};

/// A launch, but for its arguments.
#[derive(Clone)]
pub struct Launch {
    /// The stub or the handle by which the program named the kernel.
    pub name: *const c_void,
    pub function: Arc<Function>,
    pub shape: Shape,
    pub attributes: Attributes,
}

/// Only `cooperative` has an effect. The others are hints, which can be read back.
#[derive(Clone, Copy, FromZeros)]
pub struct Attributes {
    pub window: hipAccessPolicyWindow,
    pub cooperative: c_int,
    pub priority: c_int,
}

impl Launch {
    pub fn new(name: *const c_void, function: Arc<Function>, shape: Shape) -> Self {
        Self { name, function, shape, attributes: Attributes::new_zeroed() }
    }

    pub fn of_function(handle: hipFunction_t, shape: Shape) -> Result<Self> {
        Ok(Self::new(ptr::without_provenance(handle.0), FUNCTIONS.get(handle.0)?, shape))
    }

    /// # Safety
    ///
    /// As for [`rt_core::Stream::launch_raw`], at each launch of the graph.
    pub unsafe fn prepare(self, arguments: RawArguments) -> rt_core::Result<Work> {
        let kernel = &self.function.kernel;
        // SAFETY: passed on to the caller.
        let operation = unsafe {
            match self.attributes.cooperative {
                0 => Operation::kernel_raw(kernel, &self.shape, arguments),
                _ => Operation::cooperative_raw(kernel, &self.shape, arguments),
            }
        }?;
        let device = Some(kernel.module().device().clone());
        Ok(Work { parameters: Parameters::Kernel(self), operation, device })
    }
}

fn launch_of(work: &Work) -> Result<&Launch> {
    match &work.parameters {
        Parameters::Kernel(launch) => Ok(launch),
        _ => Err(wrong_kind(work)),
    }
}

/// # Safety
///
/// As for [`Launch::prepare`].
pub unsafe fn make(site: Site, parameters: &hipKernelNodeParams) -> Result<Work> {
    let hipKernelNodeParams { func, gridDim, blockDim, sharedMemBytes, .. } = *parameters;
    require!(!func.is_null(), "the kernel is null");
    let function = function_of(func, site.device)?;
    let replaced = site.replaces.map(launch_of).transpose()?;
    let attributes = replaced.map_or_else(Attributes::new_zeroed, |launch| launch.attributes);
    let shape = Shape::new(gridDim, blockDim).with_shared_memory(sharedMemBytes);
    // SAFETY: passed on to the caller.
    unsafe {
        let arguments = either(parameters.kernelParams, parameters.extra, &function.kernel)?;
        let launch = Launch { name: func, function, shape, attributes };
        launch.prepare(arguments).map_err(stub_launch_error)
    }
}

fn change_attributes(
    node: hipGraphNode_t,
    change: impl FnOnce(&mut Attributes) -> Result,
) -> Result {
    set(node, |site| {
        let old = given(site.replaces, "the node")?;
        let mut launch = launch_of(old)?.clone();
        change(&mut launch.attributes)?;
        // SAFETY: the program vouched for this kernel and these arguments.
        Ok(unsafe { launch.prepare(RawArguments::Packed(old.operation.arguments())) }?)
    })
}

fn check_window(window: &hipAccessPolicyWindow) -> Result {
    let ratio = f32::from_bits(window.hitRatio);
    require!((0.0..=1.0).contains(&ratio), "the window's hit ratio is {ratio}");
    require!(window.missProp != hipAccessPropertyPersisting, "a miss cannot persist");
    require!(window.num_bytes == 0, "the window is larger than accessPolicyMaxWindowSize, 0");
    Ok(())
}

fn unknown(attribute: hipLaunchAttributeID) -> crate::Error {
    hipErrorInvalidValue.because(format_args!("a kernel node has no attribute {}", attribute.0))
}

/// A node's arguments as the program is shown them. Programs change these in place and give them
/// back, again and again, so they are a copy, and stay where they are while the kernel does.
pub struct LentArguments {
    function: Arc<Function>,
    /// Aligned for any argument.
    bytes: Box<[u128]>,
    pointers: Box<[usize]>,
}

impl LentArguments {
    fn new(function: &Arc<Function>, bytes: usize) -> Self {
        Self {
            function: function.clone(),
            bytes: vec![0; bytes.div_ceil(size_of::<u128>())].into(),
            pointers: vec![0; function.kernel.metadata().arguments.len()].into(),
        }
    }

    fn show(&mut self, packed: &[u8]) -> *const *const c_void {
        self.bytes.as_mut_bytes()[..packed.len()].copy_from_slice(packed);
        let start = self.bytes.as_mut_ptr().expose_provenance();
        let arguments = &self.function.kernel.metadata().arguments;
        for (pointer, argument) in self.pointers.iter_mut().zip(arguments) {
            *pointer = start + argument.offset as usize;
        }
        if self.pointers.is_empty() { ptr::null() } else { self.pointers.as_mut_ptr().cast() }
    }
}

node_calls! {
    /// Adds a kernel, with a copy of its arguments. It runs on the current device.
    fn hipGraphAddKernelNode / hipGraphKernelNodeSetParams / hipGraphExecKernelNodeSetParams(parameters: Option<&hipKernelNodeParams>) at site {
        // SAFETY: the caller vouches for the kernel and its arguments.
        unsafe { make(site, given(parameters, "the parameters")?) }
    }
}

export!(
    /// A kernel node's launch. The pointers last until the node has another kernel or is destroyed.
    fn hipGraphKernelNodeGetParams(
        node: hipGraphNode_t,
        parameters: Out<hipKernelNodeParams>,
    ) -> Result {
        let (graph, id) = Graph::of_node(node)?;
        let mut body = graph.lock();
        let node = body.node(id)?;
        let (Launch { name, function, shape, .. }, packed) =
            (launch_of(&node.work)?, node.work.operation.arguments());
        node.lent.take_if(|lent| !Arc::ptr_eq(&lent.function, function));
        let lent =
            node.lent.get_or_insert_with(|| LentArguments::new(function, packed.len()).into());
        let (Dim3([x, y, z]), Dim3(block), sharedMemBytes) = shape.dimensions();
        parameters.set(hipKernelNodeParams {
            func: *name,
            gridDim: dim3 { x, y, z },
            blockDim: dim3 { x: block[0], y: block[1], z: block[2] },
            sharedMemBytes,
            kernelParams: lent.show(packed),
            extra: ptr::null(),
        })
    }

    /// Sets one of a kernel node's attributes.
    fn hipGraphKernelNodeSetAttribute(
        node: hipGraphNode_t,
        attribute: hipLaunchAttributeID,
        value: Option<&hipKernelNodeAttrValue>,
    ) -> Result {
        let value = given(value, "the value")?;
        change_attributes(node, |attributes| {
            // SAFETY: the attribute says which member is set.
            unsafe {
                match attribute {
                    hipLaunchAttributeAccessPolicyWindow => {
                        attributes.window = value.accessPolicyWindow;
                    }
                    hipLaunchAttributeCooperative => attributes.cooperative = value.number,
                    hipLaunchAttributePriority => attributes.priority = value.number,
                    _ => return Err(unknown(attribute)),
                }
            }
            let priority = attributes.priority;
            require!((-1..=1).contains(&priority), "{priority} is not a priority");
            check_window(&attributes.window)
        })
    }

    /// Reads one of a kernel node's attributes.
    fn hipGraphKernelNodeGetAttribute(
        node: hipGraphNode_t,
        attribute: hipLaunchAttributeID,
        value: Out<hipKernelNodeAttrValue>,
    ) -> Result {
        let Attributes { window, cooperative, priority } =
            read_node!(node, Parameters::Kernel(launch) => launch.attributes);
        value.set(match attribute {
            hipLaunchAttributeAccessPolicyWindow => {
                hipKernelNodeAttrValue { accessPolicyWindow: window }
            }
            hipLaunchAttributeCooperative => hipKernelNodeAttrValue { number: cooperative },
            hipLaunchAttributePriority => hipKernelNodeAttrValue { number: priority },
            _ => return Err(unknown(attribute)),
        })
    }

    /// Gives a kernel node all of another's attributes.
    fn hipGraphKernelNodeCopyAttributes(from: hipGraphNode_t, to: hipGraphNode_t) -> Result {
        let copied = read_node!(from, Parameters::Kernel(launch) => launch.attributes);
        change_attributes(to, |attributes| {
            *attributes = copied;
            Ok(())
        })
    }
);
