//! Runs `arithmetic.hip` on the interpreter, and compares it with the same source on the CPU.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use sim_isa::Arch;
use toolchain::{Hip, HipSource, Llvm, Opt, Run};
use zerocopy::IntoBytes;

use crate::gpu::Gpu;

pub const SOURCE: &str = "sim/isa/tests/kernels/arithmetic.hip";

/// The source's workgroup size, and the triples between those that its scalar runs take.
const GROUP: usize = 64;
const SCALAR_STRIDE: usize = 65;
const GROUPS: usize = 64;
const TRIPLES: usize = GROUP * GROUPS;

/// The bits in the exponent and in the mantissa of a half, a single and a double.
const FORMATS: [(u32, u32); 3] = [(5, 10), (8, 23), (11, 52)];

fn float(random: &mut fastrand::Rng, (exponent_bits, mantissa_bits): (u32, u32)) -> u64 {
    let (top, one) = ((1 << exponent_bits) - 1, (1 << (exponent_bits - 1)) - 1);
    let exponent = match random.u8(..4) {
        0 => random.choice([0, 0, 1, top - 1, top, top]).unwrap(),
        1 => random.u64(..=top),
        _ => one - 8 + random.u64(..20),
    };
    let all = (1 << mantissa_bits) - 1;
    let mantissa = match random.u8(..4) {
        0 => random.choice([0, 0, 0, 1, all, all / 2 + 1]).unwrap(),
        1 => random.u64(..) << random.u32(..mantissa_bits) & all,
        _ => random.u64(..=all),
    };
    (random.u64(..2) << exponent_bits | exponent) << mantissa_bits | mantissa
}

fn integer(random: &mut fastrand::Rng) -> u64 {
    let near_power =
        (1u64 << random.choice([0, 7, 15, 16, 23, 31, 32, 63]).unwrap()) - random.u64(..2);
    let magnitude = if random.bool() { near_power } else { random.u64(..) >> random.u32(..64) };
    if random.bool() { magnitude } else { magnitude.wrapping_neg() }
}

/// Operands that suit each type in turn, some equal or opposite to their neighbours.
fn triples() -> Vec<[u64; 3]> {
    let mut random = fastrand::Rng::with_seed(1);
    let triple = |_| {
        let kind = random.usize(..4);
        let mut operand = || match FORMATS.get(kind) {
            Some(&format) => (0..4 >> kind).fold(0, |bits: u64, _| {
                bits.unbounded_shl(16 << kind) | float(&mut random, format)
            }),
            None => integer(&mut random),
        };
        let [a, b, c] = [operand(), operand(), operand()];
        let sign = 1 << ((16 << kind.min(2)) - 1);
        random
            .choice([
                [a, b, c],
                [a, b, c],
                [a, b, c],
                [a, b, c],
                [a, a, c],
                [a, b, b],
                [a, a ^ sign, c],
            ])
            .unwrap()
    };
    (0..TRIPLES + GROUPS).map(triple).collect()
}

/// What the CPU makes of an operation.
struct Expected {
    kernel: String,
    result_type: String,
    ulps: u64,
    results: Vec<u64>,
}

impl Expected {
    /// Any NaN stands for any other: hardware and the CPU pass on different payloads.
    fn accepts(&self, index: usize, found: u64) -> bool {
        let expected = self.results[index];
        let Some(kind) = ["f16", "f32", "f64"].iter().position(|t| self.result_type.starts_with(t))
        else {
            return found == expected;
        };
        let (width, (exponent_bits, mantissa_bits)) = (16 << kind, FORMATS[kind]);
        let is_nan =
            |bits: u64| bits % (1 << (width - 1)) > ((1 << exponent_bits) - 1) << mantissa_bits;
        (0..64).step_by(width).all(|at| {
            let [found, expected] =
                [found, expected].map(|bits| bits >> at & u64::MAX >> (64 - width));
            if is_nan(expected) {
                is_nan(found)
            } else {
                !is_nan(found) && found.abs_diff(expected) <= self.ulps
            }
        })
    }
}

static ON_THE_CPU: LazyLock<Vec<Expected>> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let (program, input) = (folder.path().join("arithmetic"), folder.path().join("triples"));
    let mut clang = Llvm::V22.tool("clang++").unwrap();
    clang
        .args(["-x", "c++", "-O0", "-w", "-Xclang", "-ffloat16-excess-precision=none", "-o"])
        .arg(&program);
    clang.arg(toolchain::workspace().join(SOURCE)).run().unwrap();
    fs::write(&input, triples().as_bytes()).unwrap();
    let output = Command::new(program).stdin(fs::File::open(input).unwrap()).output().unwrap();
    assert!(output.status.success());
    let parse = |line: &str| {
        let mut words = line.split(' ');
        let mut next = || words.next().unwrap().to_owned();
        let (kernel, result_type, ulps) = (next(), next(), next().parse().unwrap());
        let results = words.map(|word| u64::from_str_radix(word, 16).unwrap()).collect();
        Expected { kernel, result_type, ulps, results }
    };
    String::from_utf8(output.stdout).unwrap().lines().map(parse).collect()
});

/// Each release of clang gets headers that it can read.
pub fn source(path: &str, llvm: Llvm) -> HipSource {
    HipSource::new(path).llvm(llvm).hip(if llvm == Llvm::V19 { Hip::V6 } else { Hip::V7 })
}

fn check(arch: Arch, source: HipSource) {
    let object = source.targets(&[arch.name()]).args(["-w"]).code_object().unwrap();
    let (mut gpu, triples) = (Gpu::new(arch), triples());
    let module = gpu.load(&fs::read(&object).unwrap());
    let arguments = [gpu.upload(&triples), gpu.allocate(8 * TRIPLES), gpu.allocate(8 * GROUPS)];
    let mut wrong = Vec::new();
    for expected in ON_THE_CPU.iter() {
        let kernel = &expected.kernel;
        let dispatch =
            gpu.dispatch(&module, kernel, [TRIPLES as u32, 1, 1], [GROUP as u32, 1, 1], &arguments);
        if let Err(error) = gpu.run(&dispatch) {
            wrong.push(format!("{kernel}: {error}"));
            continue;
        }
        let of_lanes = (0..).zip(gpu.download::<u64>(arguments[1], TRIPLES));
        let of_groups = (0..).step_by(SCALAR_STRIDE).zip(gpu.download(arguments[2], GROUPS));
        let mut failures =
            of_lanes.chain(of_groups).filter(|&(i, found)| !expected.accepts(i, found));
        if let Some((i, found)) = failures.next() {
            let (operands, right, more) = (triples[i], expected.results[i], failures.count());
            wrong.push(format!(
                "{kernel}{operands:x?} is {found:x}, not {right:x} (and {more} more)"
            ));
        }
    }
    assert!(ON_THE_CPU.len() > 300);
    assert!(wrong.is_empty(), "in {}:\n{}", object.display(), wrong.join("\n"));
    crate::agreement::check_file(&object, arch);
}

macro_rules! builds {
    ($($name:ident: $arch:ident $llvm:ident $opt:ident $($flag:literal)*;)*) => {$(
        #[test]
        #[ignore = "needs clang"]
        fn $name() {
            let flags: &[&str] = &[$($flag),*];
            check(Arch::$arch, source(SOURCE, Llvm::$llvm).opt(Opt::$opt).args(flags));
        }
    )*};
}

builds! {
    gfx1100_o0: Gfx1100 V19 O0;
    gfx1100_o2: Gfx1100 V19 O2;
    gfx1100_o3_with_register_halves: Gfx1100 V22 O3;
    gfx1100_o1_wave64: Gfx1100 V19 O1 "-mwavefrontsize64";
    // Clang 22 miscompiles a 64-bit byte swap for gfx11 at -O0.
    gfx1151_o0: Gfx1151 V19 O0;
    gfx1151_o2: Gfx1151 V19 O2;
    gfx90a_o0: Gfx90a V19 O0;
    gfx90a_o2: Gfx90a V19 O2;
    gfx942_o0: Gfx942 V19 O0;
    gfx942_o3: Gfx942 V22 O3;
    gfx950_o2: Gfx950 V22 O2;
    gfx1030_o2: Gfx1030 V19 O2;
    gfx1201_o2: Gfx1201 V22 O2;
}
