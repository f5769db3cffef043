//! What is known of each function: its name, number and parameters.
//!
//! It is text in the library, parsed when it is first needed.

use super::{COMPILER_SLOTS, Index, bellpull_hip_catalogue, bellpull_hip_entries, call};
use crate::abi::Abi;
use core::ffi::{CStr, c_void};
use std::{ffi::CString, sync::LazyLock};

/// How a version of HIP differs from `functions.s`.
#[derive(Debug)]
pub struct Version {
    /// How many of `HipDispatchTable`'s slots it has.
    pub slots: usize,
    /// Lines that replace those of the same name. One that ends after the number changes only that.
    changes: &'static str,
}

/// Step 10 of the table.
pub const HIP_6: Version = Version {
    slots: 474,
    changes: "\
hipGetErrorString 83
hipLinkAddData 413
hipLinkAddFile 414
hipLinkComplete 415
hipLinkCreate 416
hipLinkDestroy 417
hipEventRecordWithFlags 418
hipDrvGraphAddMemsetNode 367 phGraphNode:>ptr hGraph:ptr dependencies:*8 numDependencies:u64 memsetParams:*40 ctx:ptr
hipDrvGraphExecMemsetNodeSetParams 388 hGraphExec:ptr hNode:ptr memsetParams:*40 ctx:ptr",
};

/// Step 18 of the table.
pub const HIP_7: Version = Version { slots: 506, changes: "" };

/// What a parameter or a result is. Each comment starts with its spelling in `functions.s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `void`.
    Void,
    /// `u8`, `u16`, `u32` and `u64`, by their bytes. Enums and flags are among them.
    Unsigned(u8),
    /// `i32`.
    Int,
    /// `f32`.
    Float,
    /// `ptr`: a pointer or a handle.
    Pointer,
    /// `str`: a C string, or null.
    Text,
    /// `func`: a `hipFunction_t`.
    Function,
    /// `stub`: the host function that stands for a kernel.
    Stub,
    /// `kind`: a `hipMemcpyKind`.
    Direction,
    /// `dim3`.
    Dim3,
    /// `place`: a `hipMemLocation`.
    Location,
    /// `extent`, `pitched`, `ipc` and `channels`: structs that are passed in memory, by their bytes.
    Large(u8),
    /// A `hipError_t`.
    Error,
}

impl Kind {
    fn parse(text: &str) -> Self {
        match text {
            "void" => Self::Void,
            "u8" => Self::Unsigned(1),
            "u16" => Self::Unsigned(2),
            "u32" => Self::Unsigned(4),
            "u64" => Self::Unsigned(8),
            "i32" => Self::Int,
            "f32" => Self::Float,
            "ptr" => Self::Pointer,
            "str" => Self::Text,
            "func" => Self::Function,
            "stub" => Self::Stub,
            "kind" => Self::Direction,
            "dim3" => Self::Dim3,
            "place" => Self::Location,
            "channels" => Self::Large(20),
            "extent" => Self::Large(24),
            "pitched" => Self::Large(32),
            "ipc" => Self::Large(64),
            _ => panic!("functions.s names the kind {text:?}"),
        }
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::Void => 0,
            Self::Unsigned(bytes) | Self::Large(bytes) => bytes.into(),
            Self::Int | Self::Float | Self::Direction | Self::Error => 4,
            Self::Pointer | Self::Text | Self::Function | Self::Stub | Self::Location => 8,
            Self::Dim3 => 12,
        }
    }
}

pub struct Parameter {
    pub name: &'static str,
    pub kind: Kind,
    /// The size of what it points at, if tracers keep a copy of that: `*BYTES`.
    pub pointee_bytes: usize,
    /// What a successful call has stored through it: `>KIND`.
    pub output: Option<Kind>,
    /// Its first word in a [`Call`](super::Call).
    pub(super) word: usize,
}

impl Parameter {
    fn parse(name: &'static str, text: &str, words: &mut call::Assigner) -> Self {
        let output = text.strip_prefix('>').map(Kind::parse);
        let pointee = text.strip_prefix('*').and_then(|bytes| bytes.parse().ok());
        let pointee = pointee.or(output.map(Kind::bytes));
        let kind = if pointee.is_some() { Kind::Pointer } else { Kind::parse(text) };
        // Tracers keep a string's first character.
        let pointee_bytes = pointee.unwrap_or(usize::from(kind == Kind::Text));
        Self { name, kind, pointee_bytes, output, word: words.assign(kind) }
    }
}

/// A function that has a slot.
pub struct Function {
    /// As it is exported.
    pub name: &'static str,
    pub c_name: CString,
    /// What tracers know it by, or zero.
    pub number: u32,
    pub parameters: Vec<Parameter>,
    pub result: Kind,
    pub is_launch: bool,
    pub index: Index,
    pub(super) stack_words: usize,
}

/// A line's name, number and signature.
fn fields(line: &'static str) -> [&'static str; 3] {
    let mut fields = line.splitn(3, ' ');
    [(); 3].map(|()| fields.next().unwrap_or_default())
}

impl Version {
    /// Every function that has a slot in any version.
    pub(super) fn functions(&self) -> Vec<Function> {
        // SAFETY: `end` in entries.s puts a NUL after the text.
        let text = unsafe { CStr::from_ptr(&raw const bellpull_hip_catalogue) };
        let mut lines = Vec::from_iter(text.to_str().unwrap_or_default().lines().map(fields));
        for [name, number, signature] in self.changes.lines().map(fields) {
            if let Some(line) = lines.iter_mut().find(|line| line[0] == name) {
                *line = [name, number, if signature.is_empty() { line[2] } else { signature }];
            }
        }
        let describe = |(index, &line): (usize, &[&'static str; 3])| {
            let plain = line[0].strip_suffix("_spt");
            let plain = plain.and_then(|name| lines.iter().find(|line| line[0] == name));
            let [_, number, signature] = *plain.unwrap_or(&line);
            Function::parse(Index(index), line[0], number, signature)
        };
        lines.iter().enumerate().map(describe).collect()
    }
}

static ALL: LazyLock<Vec<Function>> = LazyLock::new(|| Abi::current().dispatch.functions());

impl Function {
    fn parse(index: Index, name: &'static str, number: &str, signature: &'static str) -> Self {
        let (parameters, result) = match signature.split_once('=') {
            Some((parameters, result)) => (parameters, Kind::parse(result)),
            None => (signature, Kind::Error),
        };
        let mut words = call::Assigner::new(result);
        let parameters = parameters.split(' ').filter_map(|word| word.split_once(':'));
        Self {
            name,
            c_name: CString::new(name).unwrap_or_default(),
            number: number.parse().unwrap_or_default(),
            parameters: parameters
                .map(|(name, kind)| Parameter::parse(name, kind, &mut words))
                .collect(),
            result,
            is_launch: name.contains("Launch"),
            index,
            stack_words: words.stack_words(),
        }
    }

    pub(super) fn at(index: Index) -> &'static Self {
        &ALL[index.0]
    }

    /// Those that this version of HIP has.
    fn current() -> impl Iterator<Item = &'static Self> {
        ALL.iter().take(COMPILER_SLOTS + Abi::current().dispatch.slots)
    }

    /// The function that is exported by this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::current().find(|function| function.name == name)
    }

    /// The function that tracers know by this number.
    pub fn numbered(number: u32) -> Option<&'static Self> {
        let mut plain = Self::current().filter(|function| !function.name.ends_with("_spt"));
        plain.find(|function| function.number == number && number != 0)
    }

    /// Its exported address.
    pub fn entry(&self) -> *const c_void {
        bellpull_hip_entries[self.index.0].jump.as_ptr().cast()
    }
}
