//! Launches that take their configuration apart from their kernel: HIP 7's with attributes, and the
//! oldest, which pass one argument a call.

use super::{
    cooperative::Part,
    graph::Launch,
    launch::{
        Pointers, either, function_of, launch_function, launch_stub, stub_launch_error, submit,
        with_shared,
    },
    module::FUNCTIONS,
    stream::resolve,
};
use crate::{
    Error, Result,
    boundary::Returned,
    thread::{self, CallConfiguration},
    types::*,
};
use core::{
    cell::RefCell,
    ffi::{c_int, c_uint, c_void},
};
use rt_core::{RawArguments, Shape};

/// `hipLaunchConfig_t`
#[repr(C)]
pub struct LaunchConfig {
    grid: dim3,
    block: dim3,
    shared_bytes: usize,
    stream: hipStream_t,
    attributes: Attributes,
}

/// `HIP_LAUNCH_CONFIG`
#[repr(C)]
pub struct DriverLaunchConfig {
    grid: dim3,
    block: dim3,
    shared_bytes: c_uint,
    stream: hipStream_t,
    attributes: Attributes,
}

#[repr(C)]
struct Attributes {
    list: *const Attribute,
    count: c_uint,
}

/// `hipLaunchAttribute`, whose value is a union.
#[repr(C, align(8))]
struct Attribute {
    id: c_uint,
    padding: c_uint,
    number: c_int,
    rest: [core::mem::MaybeUninit<u8>; 60],
}

impl Attributes {
    /// # Safety
    ///
    /// The list is null, or as long as the count says.
    unsafe fn ask_to_cooperate(&self) -> Result<bool> {
        const COOPERATIVE: c_uint = 2;
        /// The cache window, the way to wait, the priority and the memory domains are only hints.
        const HINTS: [c_uint; 5] = [1, 3, 8, 9, 10];
        require!(self.count == 0 || !self.list.is_null(), "the list of attributes is null");
        let mut cooperative = false;
        for index in 0..self.count as usize {
            // SAFETY: passed on to the caller.
            let attribute = unsafe { &*self.list.add(index) };
            require!(
                attribute.id == COOPERATIVE || HINTS.contains(&attribute.id),
                "{} is not a launch attribute",
                attribute.id
            );
            cooperative |= attribute.id == COOPERATIVE && attribute.number != 0;
        }
        Ok(cooperative)
    }
}

/// Far more than a kernel can take.
const MAX_ARGUMENT_BYTES: usize = 1 << 20;

thread_local!(static ARGUMENTS: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });

export!(
    /// Launches the kernel that a host stub stands for.
    fn hipLaunchKernelExC(
        config: Option<&LaunchConfig>,
        stub: *const c_void,
        arguments: Pointers,
    ) -> Result {
        let config = config
            .ok_or_else(|| hipErrorInvalidConfiguration.because("the configuration is null"))?;
        let shape = with_shared(Shape::new(config.grid, config.block), config.shared_bytes);
        // SAFETY: the caller vouches for the configuration, the kernel and its arguments.
        unsafe {
            if config.attributes.ask_to_cooperate()? {
                return Part::of_stub(stub, shape, arguments, config.stream)?
                    .launch_cooperatively(stub_launch_error);
            }
            launch_stub(stub, &shape, arguments, config.stream)
        }
    }

    /// Launches a module's kernel.
    fn hipDrvLaunchKernelEx(
        config: Option<&DriverLaunchConfig>,
        function: hipFunction_t,
        arguments: Pointers,
        extra: Pointers,
    ) -> Result {
        let config =
            config.ok_or_else(|| hipErrorInvalidValue.because("the configuration is null"))?;
        let shape = Shape::new(config.grid, config.block).with_shared_memory(config.shared_bytes);
        // SAFETY: the caller vouches for the configuration, the kernel and its arguments.
        unsafe {
            if config.attributes.ask_to_cooperate()? {
                let arguments = either(arguments, extra, &FUNCTIONS.get(function.0)?.kernel)?;
                return Part::of_function(function, shape, arguments, config.stream)?
                    .launch_cooperatively(Error::from);
            }
            launch_function(function, &shape, config.stream, arguments, extra)
        }
    }

    /// Keeps a configuration for [`hipLaunchByPtr`].
    fn hipConfigureCall(
        grid: dim3,
        block: dim3,
        shared_bytes: usize,
        stream: hipStream_t,
    ) -> hipError_t {
        thread::push_call(CallConfiguration { grid, block, shared_bytes, stream })
    }

    /// Keeps an argument for [`hipLaunchByPtr`].
    fn hipSetupArgument(value: *const u8, bytes: usize, offset: usize) -> Result {
        require!(!value.is_null(), "the argument is null");
        let end = offset.saturating_add(bytes);
        require!(
            end <= MAX_ARGUMENT_BYTES,
            "{bytes} bytes at offset {offset} are past the end of any kernel's arguments"
        );
        ARGUMENTS.with_borrow_mut(|arguments| {
            arguments.try_reserve(end.saturating_sub(arguments.len()))?;
            arguments.resize(arguments.len().max(end), 0);
            // SAFETY: the caller gave a value of that size.
            arguments[offset..end]
                .copy_from_slice(unsafe { core::slice::from_raw_parts(value, bytes) });
            Ok(())
        })
    }

    /// Launches a kernel with the configuration and the arguments that have been kept.
    fn hipLaunchByPtr(stub: *const c_void) -> hipError_t {
        let arguments = ARGUMENTS.take();
        thread::pop_call(|call| {
            // SAFETY: the caller vouches for the kernel and its arguments.
            unsafe { launch_call(call, stub, &arguments) }.into_c("hipLaunchByPtr")
        })
    }
);

/// # Safety
///
/// As for [`rt_core::Stream::launch_raw`].
unsafe fn launch_call(call: CallConfiguration, stub: *const c_void, arguments: &[u8]) -> Result {
    let (stream, shape) =
        (resolve(call.stream)?, with_shared(Shape::new(call.grid, call.block), call.shared_bytes));
    let launch = Launch::new(stub, function_of(stub, stream.device())?, shape);
    // SAFETY: passed on to the caller.
    unsafe { submit(&stream, launch, RawArguments::Packed(arguments), stub_launch_error) }
}
