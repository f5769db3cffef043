//! AMD's code object manager, which we open only to compile and link SPIR-V. Names and numbers are
//! those of amd_comgr.h.

use core::{
    error::Error,
    ffi::{CStr, c_char, c_int},
};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use rt_core::code::Target;
use std::{ffi::CString, ptr};

/// AMD's own packages leave their folder out of the loader's path.
const PATHS: [&str; 2] = ["libamd_comgr.so.3", "/opt/rocm/lib/libamd_comgr.so.3"];
const MAX_LOG_CHARS: usize = 1000;
use std::sync::Arc;

/// A failure is its description.
type Result<T> = core::result::Result<T, String>;
/// What comgr made, if there was memory for a copy.
pub type Output = core::result::Result<Vec<u8>, std::collections::TryReserveError>;

#[derive(Clone, Copy)]
#[repr(u32)]
enum Kind {
    Log = 0x5,
    Executable = 0x8,
    Spirv = 0x15,
}

#[derive(Clone, Copy)]
#[repr(u32)]
enum Action {
    LinkBitcode = 0x3,
    BitcodeToRelocatable = 0x4,
    LinkRelocatableToExecutable = 0x7,
    CompileSpirvToRelocatable = 0x10,
    SpirvToBitcode = 0x13,
}

/// An action, and its options.
type Step<'a> = (Action, &'a [&'a CStr]);

/// A piece of data, a set of them, or an action's options.
#[derive(Clone, Copy)]
#[repr(C)]
struct Handle(u64);

type Destroy = unsafe extern "C" fn(Handle) -> c_int;

struct Owned(Handle, Destroy);

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and came with the function for its type.
        unsafe { self.1(self.0) };
    }
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        pub struct Comgr {
            $($name: unsafe extern "C" fn($($argument),*) -> c_int,)*
        }

        impl Comgr {
            fn bind(library: &Library) -> core::result::Result<Self, libloading::Error> {
                // SAFETY: the types are the header's, and the library is never unloaded.
                unsafe {
                    Ok(Self {
                        $($name: *library.get(concat!("amd_comgr_", stringify!($name)))?,)*
                    })
                }
            }
        }
    };
}

functions! {
    create_data(Kind, *mut Handle);
    release_data(Handle);
    set_data(Handle, usize, *const u8);
    set_data_name(Handle, *const c_char);
    get_data(Handle, *mut usize, *mut u8);
    create_data_set(*mut Handle);
    destroy_data_set(Handle);
    data_set_add(Handle, Handle);
    action_data_get_data(Handle, Kind, usize, *mut Handle);
    create_action_info(*mut Handle);
    destroy_action_info(Handle);
    action_info_set_isa_name(Handle, *const c_char);
    action_info_set_option_list(Handle, *const *const c_char, usize);
    action_info_set_logging(Handle, bool);
    action_info_set_device_lib_linking(Handle, bool);
    do_action(Action, Handle, Handle, Handle);
}

/// Calls one of those functions, and fails unless its status is success.
macro_rules! call {
    ($comgr:ident.$name:ident($($argument:expr),*)) => {
        match ($comgr.$name)($($argument),*) {
            0 => Ok(()),
            status => Err(format!("amd_comgr_{} gave status {status}", stringify!($name))),
        }
    };
}

impl Comgr {
    pub fn open() -> Result<Self> {
        // SAFETY: the library is AMD's. It holds LLVM, which does not survive being unloaded.
        let open = |path| unsafe {
            Library::open(Some(path), RTLD_NOW | RTLD_LOCAL | libc::RTLD_NODELETE)
        };
        let library = open(PATHS[0]).or_else(|error| open(PATHS[1]).map_err(|_| error));
        library.and_then(|library| Self::bind(&library)).map_err(|error| {
            let cause = error.source().unwrap_or(&error);
            format!("{cause}: install comgr, from ROCm 7 or later, or put it on LD_LIBRARY_PATH")
        })
    }

    /// Returns a code object.
    pub fn compile(&self, spirv: &[u8], target: Target) -> Result<Output> {
        self.build(&[spirv], target, &[(Action::CompileSpirvToRelocatable, &[])])
    }

    /// Returns one code object for modules that may call each other. `options` are clang's.
    pub fn link(
        &self,
        spirv: &[Arc<Vec<u8>>],
        target: Target,
        options: &[CString],
    ) -> Result<Output> {
        let options = options.iter().map(CString::as_c_str);
        let options: Vec<_> = [c"-O3"].into_iter().chain(options).collect();
        let steps = [
            (Action::SpirvToBitcode, &[][..]),
            (Action::LinkBitcode, &[]),
            (Action::BitcodeToRelocatable, &options),
        ];
        self.build(&spirv.iter().map(|it| it.as_slice()).collect::<Vec<_>>(), target, &steps)
    }

    /// Takes SPIR-V through steps that end in relocatable code, and links that.
    fn build(&self, spirv: &[&[u8]], target: Target, steps: &[Step]) -> Result<Output> {
        let isa = CString::new(format!("amdgcn-amd-amdhsa--{target}")).expect("it holds no NUL");
        let mut data = self.set_of_spirv(spirv)?;
        for &step in steps.iter().chain(&[(Action::LinkRelocatableToExecutable, &[][..])]) {
            data = self.act(step, &isa, &data)?;
        }
        self.contents(&data, Kind::Executable)
    }

    fn new_set(&self) -> Result<Owned> {
        // SAFETY: the pointer is to a handle.
        own(self.destroy_data_set, |out| unsafe { call!(self.create_data_set(out)) })
    }

    fn set_of_spirv(&self, modules: &[&[u8]]) -> Result<Owned> {
        let set = self.new_set()?;
        for (index, spirv) in modules.iter().enumerate() {
            // comgr names its temporary files after them.
            let name = format!("image{index}.spv\0");
            // SAFETY: the handles are live. The bytes and the name are copied.
            unsafe {
                let data = own(self.release_data, |out| call!(self.create_data(Kind::Spirv, out)))?;
                call!(self.set_data(data.0, spirv.len(), spirv.as_ptr()))?;
                call!(self.set_data_name(data.0, name.as_ptr().cast()))?;
                call!(self.data_set_add(set.0, data.0))?;
            }
        }
        Ok(set)
    }

    /// Returns the set of the action's outputs.
    fn act(&self, (action, options): Step, isa: &CStr, inputs: &Owned) -> Result<Owned> {
        let outputs = self.new_set()?;
        let options = Vec::from_iter(options.iter().map(|option| option.as_ptr()));
        let links_device_libraries =
            matches!(action, Action::CompileSpirvToRelocatable | Action::BitcodeToRelocatable);
        // SAFETY: the handles are live, and the name and the options are copied.
        let outcome = unsafe {
            let info = own(self.destroy_action_info, |out| call!(self.create_action_info(out)))?;
            call!(self.action_info_set_isa_name(info.0, isa.as_ptr()))?;
            call!(self.action_info_set_option_list(info.0, options.as_ptr(), options.len()))?;
            call!(self.action_info_set_logging(info.0, true))?;
            call!(self.action_info_set_device_lib_linking(info.0, links_device_libraries))?;
            call!(self.do_action(action, info.0, inputs.0, outputs.0))
        };
        outcome.map_err(|failure| {
            let log =
                self.contents(&outputs, Kind::Log).ok().and_then(Output::ok).unwrap_or_default();
            if log.is_empty() { failure } else { format!("comgr says \"{}\"", one_line(&log)) }
        })?;
        Ok(outputs)
    }

    /// The bytes of the first piece of data of this kind.
    fn contents(&self, set: &Owned, kind: Kind) -> Result<Output> {
        // SAFETY: the handles are live, and the buffer has the length that is passed with it.
        unsafe {
            let first = |out| call!(self.action_data_get_data(set.0, kind, 0, out));
            let (data, mut len) = (own(self.release_data, first)?, 0);
            call!(self.get_data(data.0, &mut len, ptr::null_mut()))?;
            let mut bytes = crate::fallible::with_capacity(len);
            if let Ok(bytes) = &mut bytes {
                bytes.resize(len, 0);
                call!(self.get_data(data.0, &mut len, bytes.as_mut_ptr()))?;
            }
            Ok(bytes)
        }
    }
}

fn own(destroy: Destroy, create: impl FnOnce(*mut Handle) -> Result<()>) -> Result<Owned> {
    let mut handle = Handle(0);
    create(&mut handle).map(|()| Owned(handle, destroy))
}

/// The start of a log, which can quote the image's names, fit to stand in a message.
fn one_line(log: &[u8]) -> String {
    let log = String::from_utf8_lossy(log);
    let words = log.split(|c: char| c.is_whitespace() || c.is_control());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    words.join(" ").chars().take(MAX_LOG_CHARS).collect()
}
