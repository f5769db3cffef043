//! Matrix instructions against a plain product. Each layout below says where an element lives, the
//! way round that AMD's guides give it and the opposite way to the interpreter's.

use half::f16;
use sim_isa::{Arch, WaveSize};

use crate::assembly::Program;

/// An element's index among its lane's, and that lane.
type Place = (usize, usize);

struct Case {
    arch: Arch,
    wave_size: WaveSize,
    /// With A in v8, B in v16, and C and D in v32.
    instruction: &'static str,
    /// Blocks, rows (and columns), depth.
    shape: [usize; 3],
    encode_factor: fn(i32) -> Vec<u8>,
    encode_sum: fn(i32) -> Vec<u8>,
    /// From the block, A's row or B's column, and k.
    factor: fn(usize, usize, usize) -> Place,
    /// From the block, row and column.
    sum: fn(usize, usize, usize) -> Place,
}

const HALF: fn(i32) -> Vec<u8> = |v| f16::from_f32(v as f32).to_le_bytes().into();
const SINGLE: fn(i32) -> Vec<u8> = |v| (v as f32).to_le_bytes().into();
const DOUBLE: fn(i32) -> Vec<u8> = |v| f64::from(v).to_le_bytes().into();
const BYTE: fn(i32) -> Vec<u8> = |v| vec![v as u8];
const INTEGER: fn(i32) -> Vec<u8> = |v| v.to_le_bytes().into();

/// Each lane's 64 registers are at this stride in the data.
const LANE_BYTES: usize = 256;

fn check(case: Case) {
    let [blocks, size, depth] = case.shape;
    let each_quad =
        |line: &dyn Fn(usize) -> String| Vec::from_iter((8..64).step_by(4).map(line)).join(";");
    let load = each_quad(&|r| {
        format!("global_load_dwordx4 v[{r}:{}], v2, s[0:1] offset:{}", r + 3, 4 * r)
    });
    let store = each_quad(&|r| {
        format!("global_store_dwordx4 v2, v[{r}:{}], s[0:1] offset:{}", r + 3, 4 * r)
    });
    let source = format!("v_lshlrev_b32 v2, 8, v0; {load}; {}; {store}", case.instruction);
    let mut program = Program::new(case.arch, case.wave_size, &source);
    let data = program.data;
    let address = |register: usize, (index, lane): Place, bytes: usize| {
        data + (lane * LANE_BYTES + 4 * register + index * bytes) as u64
    };
    let mut random = fastrand::Rng::with_seed(1);
    let mut put = |register, place, encode: fn(i32) -> Vec<u8>| {
        let value = random.i32(-7..8);
        let bytes = encode(value);
        program
            .gpu
            .bytes(address(register, place, bytes.len()), bytes.len())
            .unwrap()
            .copy_from_slice(&bytes);
        value
    };
    let mut expected = Vec::new();
    for block in 0..blocks {
        let [a, b] = [8, 16].map(|register| {
            let line = |i| {
                Vec::from_iter(
                    (0..depth)
                        .map(|k| put(register, (case.factor)(block, i, k), case.encode_factor)),
                )
            };
            Vec::from_iter((0..size).map(line))
        });
        for (row, column) in (0..size * size).map(|cell| (cell / size, cell % size)) {
            let place = (case.sum)(block, row, column);
            let product: i32 = a[row].iter().zip(&b[column]).map(|(a, b)| a * b).sum();
            expected.push((place, (case.encode_sum)(product + put(32, place, case.encode_sum))));
        }
    }
    program.run().unwrap();
    for (place, bytes) in expected {
        let found = program.gpu.bytes(address(32, place, bytes.len()), bytes.len()).unwrap();
        assert_eq!(found, bytes, "{} at {place:?}", case.instruction);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn wmma() {
    let gfx11 = || Case {
        arch: Arch::Gfx1100,
        wave_size: WaveSize::Wave32,
        instruction: "v_wmma_f32_16x16x16_f16 v[32:39], v[8:15], v[16:23], v[32:39]",
        shape: [1, 16, 16],
        encode_factor: HALF,
        encode_sum: SINGLE,
        factor: |_, i, k| (k, i),
        sum: |_, i, j| (i / 2, i % 2 * 16 + j),
    };
    check(gfx11());
    check(Case {
        wave_size: WaveSize::Wave64,
        instruction: "v_wmma_i32_16x16x16_iu8 v[32:35], v[8:11], v[16:19], v[32:35] neg_lo:[1,1,0]",
        encode_factor: BYTE,
        encode_sum: INTEGER,
        sum: |_, i, j| (i / 4, i % 4 * 16 + j),
        ..gfx11()
    });
    check(Case {
        instruction: "v_wmma_f16_16x16x16_f16 v[32:39], v[8:15], v[16:23], v[32:39] op_sel:[0,0,1]",
        encode_sum: HALF,
        sum: |_, i, j| (i / 2 * 2 + 1, i % 2 * 16 + j),
        ..gfx11()
    });
    check(Case {
        arch: Arch::Gfx1201,
        instruction: "v_wmma_f32_16x16x16_f16 v[32:39], v[8:11], v[16:19], v[32:39]",
        factor: |_, i, k| (k / 8 * 4 + k % 4, k / 4 % 2 * 16 + i),
        sum: |_, i, j| (i % 8, i / 8 * 16 + j),
        ..gfx11()
    });
}

#[test]
#[ignore = "needs LLVM 22"]
fn mfma() {
    let gfx942 = || Case {
        arch: Arch::Gfx942,
        wave_size: WaveSize::Wave64,
        instruction: "v_mfma_f32_32x32x8_f16 v[32:47], v[8:9], v[16:17], v[32:47]",
        shape: [1, 32, 8],
        encode_factor: HALF,
        encode_sum: SINGLE,
        factor: |_, i, k| (k % 4, k / 4 * 32 + i),
        sum: |_, i, j| (i / 8 * 4 + i % 4, i / 4 % 2 * 32 + j),
    };
    check(gfx942());
    check(Case {
        instruction: "v_mfma_i32_16x16x32_i8 v[32:35], v[8:9], v[16:17], v[32:35]",
        shape: [1, 16, 32],
        encode_factor: BYTE,
        encode_sum: INTEGER,
        factor: |_, i, k| (k % 8, k / 8 * 16 + i),
        sum: |_, i, j| (i % 4, i / 4 * 16 + j),
        ..gfx942()
    });
    check(Case {
        arch: Arch::Gfx90a,
        instruction: "v_mfma_f32_16x16x1f32 v[32:47], v8, v16, v[32:47]",
        shape: [4, 16, 1],
        encode_factor: SINGLE,
        factor: |block, i, _| (0, block * 16 + i),
        sum: |block, i, j| (block * 4 + i % 4, i / 4 * 16 + j),
        ..gfx942()
    });
    check(Case {
        instruction: "v_mfma_f32_4x4x4_16b_f16 v[32:35], v[8:9], v[16:17], v[32:35]",
        shape: [16, 4, 4],
        factor: |block, i, k| (k, block * 4 + i),
        sum: |block, i, j| (i, block * 4 + j),
        ..gfx942()
    });
    check(Case {
        instruction: "v_mfma_f64_16x16x4_f64 v[32:39], v[8:9], v[16:17], v[32:39]",
        shape: [1, 16, 4],
        encode_factor: DOUBLE,
        encode_sum: DOUBLE,
        factor: |_, i, k| (0, k * 16 + i),
        sum: |_, i, j| (i / 4, i % 4 * 16 + j),
        ..gfx942()
    });
}
