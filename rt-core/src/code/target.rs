//! What a GPU is, what code was compiled for, and when the one runs on the other (C1).

use super::{Error, Result, error::excerpt};
use core::{fmt, str::FromStr};

/// A GPU such as gfx1100, or a generic family such as gfx11-generic.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Processor(u8);

struct Row {
    name: &'static str,
    /// `EF_AMDGPU_MACH`.
    machine: u8,
    /// The machine number of the generic family whose code it runs, or 0.
    family: u8,
    /// The features that it has.
    features: u8,
}

const XNACK: u8 = 1;
const SRAMECC: u8 = 2;

const GFX9: u8 = 0x51;
const GFX9_4: u8 = 0x5F;
const GFX10_1: u8 = 0x52;
const GFX10_3: u8 = 0x53;
const GFX11: u8 = 0x54;
const GFX12: u8 = 0x59;

const fn row(name: &'static str, machine: u8, family: u8, features: u8) -> Row {
    Row { name, machine, family, features }
}

/// From LLVM's `ELF.h` and ROCr's `isa.cpp`. It goes beyond the GPUs that the runtime drives, so
/// that the other entries of a library can be named.
static PROCESSORS: [Row; 46] = [
    row("gfx801", 0x28, 0, XNACK),
    row("gfx802", 0x29, 0, 0),
    row("gfx803", 0x2A, 0, 0),
    row("gfx805", 0x3C, 0, 0),
    row("gfx810", 0x2B, 0, XNACK),
    row("gfx900", 0x2C, GFX9, XNACK),
    row("gfx902", 0x2D, GFX9, XNACK),
    row("gfx904", 0x2E, GFX9, XNACK),
    row("gfx906", 0x2F, GFX9, XNACK | SRAMECC),
    row("gfx908", 0x30, 0, XNACK | SRAMECC),
    row("gfx909", 0x31, GFX9, XNACK),
    row("gfx90a", 0x3F, 0, XNACK | SRAMECC),
    row("gfx90c", 0x32, GFX9, XNACK),
    row("gfx940", 0x40, 0, XNACK | SRAMECC),
    row("gfx941", 0x4B, 0, XNACK | SRAMECC),
    row("gfx942", 0x4C, GFX9_4, XNACK | SRAMECC),
    row("gfx950", 0x4F, GFX9_4, XNACK | SRAMECC),
    row("gfx1010", 0x33, GFX10_1, XNACK),
    row("gfx1011", 0x34, GFX10_1, XNACK),
    row("gfx1012", 0x35, GFX10_1, XNACK),
    row("gfx1013", 0x42, GFX10_1, XNACK),
    row("gfx1030", 0x36, GFX10_3, 0),
    row("gfx1031", 0x37, GFX10_3, 0),
    row("gfx1032", 0x38, GFX10_3, 0),
    row("gfx1033", 0x39, GFX10_3, 0),
    row("gfx1034", 0x3E, GFX10_3, 0),
    row("gfx1035", 0x3D, GFX10_3, 0),
    row("gfx1036", 0x45, GFX10_3, 0),
    row("gfx1100", 0x41, GFX11, 0),
    row("gfx1101", 0x46, GFX11, 0),
    row("gfx1102", 0x47, GFX11, 0),
    row("gfx1103", 0x44, GFX11, 0),
    row("gfx1150", 0x43, GFX11, 0),
    row("gfx1151", 0x4A, GFX11, 0),
    row("gfx1152", 0x55, GFX11, 0),
    row("gfx1153", 0x58, GFX11, 0),
    row("gfx1200", 0x48, GFX12, 0),
    row("gfx1201", 0x4E, GFX12, 0),
    row("gfx1250", 0x49, 0, 0),
    row("gfx1251", 0x5A, 0, 0),
    row("gfx9-generic", GFX9, 0, XNACK),
    row("gfx9-4-generic", GFX9_4, 0, XNACK | SRAMECC),
    row("gfx10-1-generic", GFX10_1, 0, XNACK),
    row("gfx10-3-generic", GFX10_3, 0, 0),
    row("gfx11-generic", GFX11, 0, 0),
    row("gfx12-generic", GFX12, 0, 0),
];

impl Processor {
    /// Every processor that is known by name.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..PROCESSORS.len() as u8).map(Self)
    }

    /// The GPU with this `gfx_target_version`, which is decimal: 90010 is gfx90a (K4).
    pub fn from_kfd_version(version: u32) -> Option<Self> {
        let wanted = Some([version / 10_000, version / 100 % 100, version % 100]);
        Self::all().find(|processor| processor.version() == wanted)
    }

    fn row(self) -> &'static Row {
        &PROCESSORS[usize::from(self.0)]
    }

    /// The name that compilers know it by.
    pub fn name(self) -> &'static str {
        self.row().name
    }

    /// The major version, minor version and stepping, which a generic family lacks.
    pub fn version(self) -> Option<[u32; 3]> {
        let digits = u32::from_str_radix(&self.name()["gfx".len()..], 16).ok()?;
        Some([(digits >> 12) * 10 + (digits >> 8 & 0xF), digits >> 4 & 0xF, digits & 0xF])
    }

    /// Whether this is a family, whose code runs on several GPUs.
    pub fn is_generic(self) -> bool {
        self.name().ends_with("-generic")
    }

    /// Whether it can be set to retry page faults.
    pub fn has_xnack(self) -> bool {
        self.row().features & XNACK != 0
    }

    /// Whether its registers and caches can have ECC.
    pub fn has_sramecc(self) -> bool {
        self.row().features & SRAMECC != 0
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The setting of xnack or sramecc.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Feature {
    /// The code runs either way, or the processor lacks the feature.
    Any,
    /// Off.
    Off,
    /// On.
    On,
}

/// A processor and its features: a target id such as `gfx90a:sramecc+:xnack-`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// The GPU or family.
    pub processor: Processor,
    /// Whether registers and caches have ECC.
    pub sramecc: Feature,
    /// Whether page faults are retried.
    pub xnack: Feature,
}

impl Target {
    /// The target of a real GPU, with each feature that its processor has either on or off.
    pub fn of_gpu(processor: Processor, sramecc: bool, xnack: bool) -> Self {
        let feature = |present, on| match (present, on) {
            (false, _) => Feature::Any,
            (true, false) => Feature::Off,
            (true, true) => Feature::On,
        };
        Self {
            processor,
            sramecc: feature(processor.has_sramecc(), sramecc),
            xnack: feature(processor.has_xnack(), xnack),
        }
    }

    /// Reads a code object's `e_flags`.
    pub(super) fn from_elf_flags(flags: u32) -> Result<Self> {
        let machine = flags as u8;
        let processor = Processor::all().find(|processor| processor.row().machine == machine);
        let processor = processor.ok_or(Error::UnknownMachine(machine))?;
        // A family's version rises when older code would not run on a new member. All are at 1.
        if processor.is_generic() && flags >> 24 == 0 {
            return Err(Error::Malformed("its generic target has no version"));
        }
        let settings = [Feature::Any, Feature::Any, Feature::Off, Feature::On];
        let [xnack, sramecc] = [8, 10].map(|shift| settings[(flags >> shift & 3) as usize]);
        Ok(Self { processor, sramecc, xnack })
    }

    /// Whether code for this target runs on `gpu`.
    pub fn runs_on(self, gpu: Self) -> bool {
        let suits = |code, gpu| code == Feature::Any || code == gpu;
        let in_family = gpu.processor.row().family == self.processor.row().machine;
        (self.processor == gpu.processor || in_family)
            && suits(self.sramecc, gpu.sramecc)
            && suits(self.xnack, gpu.xnack)
    }

    /// Of the targets that run on a GPU, the one with the greatest rank suits it best: an exact
    /// processor before a family (B9), and then the more features fixed the better.
    pub(super) fn rank(self) -> impl Ord {
        let fixed = u8::from(self.sramecc != Feature::Any) + u8::from(self.xnack != Feature::Any);
        (!self.processor.is_generic(), fixed)
    }

    pub(super) fn parse(id: &[u8]) -> Option<Self> {
        let mut parts = id.split(|&byte| byte == b':');
        let name = parts.next()?;
        let processor = Processor::all().find(|processor| processor.name().as_bytes() == name)?;
        let mut target = Self { processor, sramecc: Feature::Any, xnack: Feature::Any };
        for part in parts {
            let (sign, name) = part.split_last()?;
            let feature = match name {
                b"sramecc" if processor.has_sramecc() => &mut target.sramecc,
                b"xnack" if processor.has_xnack() => &mut target.xnack,
                _ => return None,
            };
            *feature = match (*feature, sign) {
                (Feature::Any, b'+') => Feature::On,
                (Feature::Any, b'-') => Feature::Off,
                _ => return None,
            };
        }
        Some(target)
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(id: &str) -> Result<Self> {
        let parsed = Self::parse(&id.as_bytes().trim_ascii().to_ascii_lowercase());
        parsed.ok_or_else(|| Error::BadTarget(excerpt(id.as_bytes())))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.processor.name())?;
        for (name, feature) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            match feature {
                Feature::Any => {}
                Feature::Off => write!(f, ":{name}-")?,
                Feature::On => write!(f, ":{name}+")?,
            }
        }
        Ok(())
    }
}
