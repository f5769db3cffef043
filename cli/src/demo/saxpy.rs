//! An ordinary HIP program, which knows the library only by its C interface.

use anyhow::{Context, Result, bail, ensure};
use libloading::Library;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;

static KERNELS: &[u8] = include_bytes!("saxpy.hipfb");

const ELEMENTS: u32 = 100_000;
const BLOCK: u32 = 256;

type Pointer = *mut c_void;

/// Declares HIP functions as methods that turn their status into a `Result`.
macro_rules! hip_functions {
    ($(fn $name:ident($($argument:ident: $type:ty),* $(,)?);)*) => {
        #[expect(non_snake_case, clippy::too_many_arguments, reason = "they are HIP's")]
        impl Hip {$(
            unsafe fn $name(&self, $($argument: $type),*) -> Result<()> {
                type Function = unsafe extern "C" fn($($type),*) -> c_int;
                // SAFETY: the type is that of hip_runtime_api.h, and the caller vouches for the rest.
                let status = unsafe { self.0.get::<Function>(stringify!($name))?($($argument),*) };
                self.check(status).context(stringify!($name))
            }
        )*}
    };
}

struct Hip(Library);

hip_functions! {
    fn hipDeviceGetName(name: *mut c_char, len: c_int, device: c_int);
    fn hipModuleLoadData(module: *mut Pointer, image: *const u8);
    fn hipModuleGetFunction(function: *mut Pointer, module: Pointer, name: *const c_char);
    fn hipMalloc(memory: *mut Pointer, bytes: usize);
    fn hipMemcpyHtoD(to: Pointer, from: *const f32, bytes: usize);
    fn hipMemcpyDtoH(to: *mut f32, from: Pointer, bytes: usize);
    fn hipModuleLaunchKernel(
        function: Pointer,
        grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint,
        shared_bytes: c_uint, stream: Pointer, arguments: *const *const c_void, extra: Pointer,
    );
}

impl Hip {
    fn check(&self, status: c_int) -> Result<()> {
        type GetName = unsafe extern "C" fn(c_int) -> *const c_char;
        if status == 0 {
            return Ok(());
        }
        // SAFETY: the function takes any number, and returns a C string that lives for ever.
        let name = unsafe { CStr::from_ptr(self.0.get::<GetName>("hipGetErrorName")?(status)) };
        bail!("{}", name.to_string_lossy())
    }

    fn device_name(&self) -> Result<String> {
        let mut name = [0u8; 256];
        // SAFETY: the length is the buffer's.
        unsafe { self.hipDeviceGetName(name.as_mut_ptr().cast(), name.len() as c_int, 0)? };
        Ok(CStr::from_bytes_until_nul(&name)?.to_string_lossy().into())
    }

    fn upload(&self, values: &[f32]) -> Result<Pointer> {
        let mut memory = null_mut();
        // SAFETY: both buffers have the size of `values`.
        unsafe {
            self.hipMalloc(&mut memory, size_of_val(values))?;
            self.hipMemcpyHtoD(memory, values.as_ptr(), size_of_val(values))?;
        }
        Ok(memory)
    }

    fn saxpy(&self, a: f32, x: &[f32], y: &mut [f32]) -> Result<()> {
        let (n, device_x, device_y) =
            (x.len().min(y.len()) as u32, self.upload(x)?, self.upload(y)?);
        let arguments: [*const c_void; _] = [
            (&raw const n).cast(),
            (&raw const a).cast(),
            (&raw const device_x).cast(),
            (&raw const device_y).cast(),
        ];
        let [mut module, mut kernel, none] = [null_mut(); _];
        let blocks = n.div_ceil(BLOCK);
        // SAFETY: the arguments are those of examples/kernels/saxpy.hip, and both buffers hold `n`.
        unsafe {
            self.hipModuleLoadData(&mut module, KERNELS.as_ptr())?;
            self.hipModuleGetFunction(&mut kernel, module, c"saxpy".as_ptr())?;
            self.hipModuleLaunchKernel(
                kernel,
                blocks,
                1,
                1,
                BLOCK,
                1,
                1,
                0,
                none,
                arguments.as_ptr(),
                none,
            )?;
            self.hipMemcpyDtoH(y.as_mut_ptr(), device_y, size_of_val(y))
        }
    }
}

/// Computes y = 3x + y on the first GPU, checks it, and says so.
pub fn run() -> Result<String> {
    // SAFETY: loading the library runs nothing.
    let hip = Hip(unsafe { Library::new("libamdhip64.so.7") }?);
    let x: Vec<f32> = (0..ELEMENTS).map(|i| i as f32).collect();
    let mut y: Vec<f32> = (0..ELEMENTS).map(|i| (ELEMENTS - i) as f32).collect();
    hip.saxpy(3.0, &x, &mut y)?;
    for (i, actual) in (0..).zip(y) {
        let expected = (ELEMENTS + 2 * i) as f32;
        ensure!(actual == expected, "y[{i}] is {actual}, not {expected}");
    }
    let name = hip.device_name()?;
    Ok(format!("Ran saxpy through libamdhip64 on {name}: all {ELEMENTS} results are right.\n"))
}
