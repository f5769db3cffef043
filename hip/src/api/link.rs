//! Linking SPIR-V into a code object, which comgr does.

use super::module::read_file;
use crate::{
    Out, Result,
    boundary::Text,
    comgr::Comgr,
    fallible,
    handles::{Kind, Table, lock},
    process::current_device,
    types::*,
};
use core::{
    ffi::{c_uint, c_void},
    slice,
};
use rt_core::code::{self, Bundle, EntryKind};
use std::{
    ffi::CString,
    sync::{Arc, Mutex},
};

/// The first word of a SPIR-V module (its specification, section 3.1).
const SPIRV_MAGIC: [u8; 4] = 0x0723_0203_u32.to_le_bytes();

struct Link {
    /// For the code generator.
    options: Vec<CString>,
    inputs: Mutex<Vec<Arc<Vec<u8>>>>,
    /// The program may hold a pointer to each, until it destroys the link.
    outputs: Mutex<Vec<Vec<u8>>>,
}

static LINKS: Table<Link> = Table::new(Kind::Link);

/// The compiler's options among `count` options and their values.
///
/// # Safety
///
/// Each list is null or has that length, and each value is what its option says.
unsafe fn compiler_options(
    count: c_uint,
    options: *const hipJitOption,
    values: *const *const c_void,
) -> Result<Vec<CString>> {
    require!(count == 0 || !(options.is_null() || values.is_null()), "the options are null");
    let (mut words, mut len) = (core::ptr::null::<Text>(), 0);
    // SAFETY: passed on to the caller.
    unsafe {
        for index in 0..count as usize {
            match (*options.add(index), *values.add(index)) {
                (hipJitOptionIRtoISAOptExt, value) => words = value.cast(),
                (hipJitOptionIRtoISAOptCountExt, value) => len = value.addr(),
                (hipJitOption(other), _) => require!(false, "option {other} is only CUDA's"),
            }
        }
        require!(len == 0 || !words.is_null(), "the list of {len} compiler options is null");
        let word = |index| (*words.add(index)).bytes("a compiler option");
        fallible::collect(
            (0..len).map(|index| Ok(CString::new(word(index)?).expect("it holds no NUL"))),
        )
    }
}

fn unlinkable(cause: impl core::fmt::Display) -> crate::Error {
    hipErrorInvalidConfiguration.because(cause)
}

fn check_type(kind: hipJitInputType) -> Result {
    require!(kind == hipJitInputSpirv, "input type {} is not SPIR-V: see hiprtcLinkCreate", kind.0);
    Ok(())
}

impl Link {
    fn find(handle: hipLinkState_t) -> Result<Arc<Self>> {
        LINKS.get(handle.0).map_err(|error| error.with_code(hipErrorInvalidValue))
    }

    /// Takes SPIR-V, or a bundle that holds some.
    fn add(&self, image: &[u8]) -> Result {
        let spirv = if image.starts_with(&SPIRV_MAGIC) {
            fallible::to_vec(image)?
        } else {
            let bundle = Bundle::open(image).map_err(|error| match error {
                code::Error::OutOfMemory => rt_core::Error::from(error).into(),
                _ => unlinkable(format_args!("not SPIR-V, nor a bundle: {error}")),
            })?;
            let entry = bundle.entries().find(|entry| entry.kind() == EntryKind::Spirv);
            fallible::to_vec(entry.ok_or_else(|| unlinkable("the bundle holds no SPIR-V"))?.bytes)?
        };
        lock(&self.inputs).push(Arc::new(spirv));
        Ok(())
    }
}

// As in AMD's runtime, the name and the options of a single input are not read.
export!(
    /// Starts a link.
    fn hipLinkCreate(
        count: c_uint,
        options: *const hipJitOption,
        values: *const *const c_void,
        link: Out<hipLinkState_t>,
    ) -> Result {
        let link = link.required()?;
        // SAFETY: the caller vouches for the lists.
        let options = unsafe { compiler_options(count, options, values) }?;
        let (inputs, outputs) = Default::default();
        link.write(hipLinkState_t(LINKS.insert(Link { options, inputs, outputs })?));
        Ok(())
    }

    /// Adds a copy of some SPIR-V.
    fn hipLinkAddData(
        link: hipLinkState_t,
        kind: hipJitInputType,
        data: *const u8,
        bytes: usize,
    ) -> Result {
        if data.is_null() || bytes == 0 {
            return Err(hipErrorInvalidImage.because("the input is null or empty"));
        }
        check_type(kind)?;
        // SAFETY: the caller gave that many bytes.
        LINKS.get(link.0)?.add(unsafe { slice::from_raw_parts(data, bytes) })
    }

    /// Adds the SPIR-V in a file.
    fn hipLinkAddFile(link: hipLinkState_t, kind: hipJitInputType, path: Text) -> Result {
        let link = if link.0 == 0 { LINKS.get(link.0) } else { Link::find(link) }?;
        check_type(kind)?;
        link.add(
            read_file(path, &mut Vec::new())
                .map_err(|error| error.with_code(hipErrorInvalidConfiguration))?,
        )
    }

    /// Makes a code object for the current device, which lasts until the link is destroyed.
    fn hipLinkComplete(link: hipLinkState_t, code: Out<*const u8>, bytes: Out<usize>) -> Result {
        let (link, code, gpu) = (Link::find(link)?, code.required()?, current_device()?.target());
        let inputs = lock(&link.inputs).clone();
        if inputs.is_empty() {
            return Err(unlinkable("the link has no input"));
        }
        let object = Comgr::open()
            .and_then(|comgr| comgr.link(&inputs, gpu, &link.options))
            .map_err(|cause| unlinkable(format_args!("cannot link SPIR-V for {gpu}: {cause}")))??;
        code.write(object.as_ptr());
        bytes.set_if_wanted(object.len());
        lock(&link.outputs).push(object);
        Ok(())
    }

    /// Destroys a link, and the code that it made.
    fn hipLinkDestroy(link: hipLinkState_t) -> Result {
        LINKS.remove(link.0).map(drop).map_err(|error| error.with_code(hipErrorInvalidValue))
    }
);
