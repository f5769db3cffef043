//! The edges of the interpreter's fast paths, where it must leave them or take care.

use sim_isa::Arch;

use crate::assembly::{Program, cdna, rdna};

#[test]
#[ignore = "needs LLVM 22"]
fn a_buffer_offset_of_minus_one_drops_the_lane() {
    // As Tensile's kernels do. Lane 0 is partly in range, which takes the slow path.
    let resource = "s_mov_b64 s[4:5], s[0:1]; s_mov_b32 s7, 0x31004000";
    let fill =
        "v_mov_b32 v2, 0; v_mov_b32 v4, 7; v_mov_b32 v5, 7; global_store_b64 v2, v[4:5], s[0:1]";
    for (records, first_lane) in [("0xfffff000", "-1"), ("64", "63")] {
        let start = format!(
            "{resource}; s_mov_b32 s6, {records}; {fill}; v_mov_b32 v3, -1
            v_writelane_b32 v3, {first_lane}, 0; v_mov_b32 v4, -1; v_mov_b32 v5, -1"
        );
        for (size, data) in [("b16", "v4"), ("b32", "v4"), ("b64", "v[4:5]")] {
            let store = format!("buffer_store_{size} {data}, v3, s[4:7], 0 offen");
            let sum = "global_load_b64 v[4:5], v2, s[0:1]; v_add_nc_u32 v1, v4, v5";
            rdna(&format!("{start}; {store}; {sum}"), |_| 14);
        }
        let load = "buffer_load_b64 v[4:5], v3, s[4:7], 0 offen; v_or_b32 v1, v4, v5";
        rdna(&format!("{start}; {load}"), |_| 0);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn both_passes_of_a_pair_read_before_either_writes() {
    let halves = "v_lshl_or_b32 v1, v0, 16, 5";
    let add = |selection: &str| format!("{halves}; v_pk_add_u16 v1, v1, v1 {selection}");
    rdna(&add(""), |l| l << 17 | 10);
    rdna(&add("op_sel_hi:[0,1]"), |l| (l + 5) << 16 | 10);
    rdna(&add("op_sel:[1,1] op_sel_hi:[0,0]"), |l| 10 << 16 | (2 * l));

    let dual = "v_mov_b32 v2, v0; v_dual_mov_b32 v2, 9 :: v_dual_mov_b32 v1, v2";
    Program::native(Arch::Gfx1100, dual).gives(|l| l);
    let swap =
        "v_mov_b32 v2, v0; v_mov_b32 v3, 9; v_pk_mov_b32 v[2:3], v[2:3], v[2:3] op_sel:[1,0]";
    cdna(&format!("{swap}; v_lshl_or_b32 v1, v2, 8, v3"), |l| 9 << 8 | l);
}

#[test]
#[ignore = "needs LLVM 22"]
fn one_block_follows_each_mode_that_it_runs_in() {
    let twice = "v_mov_b32 v1, 0; v_mov_b32 v2, 3; s_mov_b32 s4, 0; s_branch again
        again: v_mul_f32 v3, 1.0, v2; v_add_nc_u32 v1, v1, v3; s_denorm_mode 0
        s_xor_b32 s4, s4, 1; s_cbranch_scc1 again";
    rdna(twice, |_| 3);
}

#[test]
#[ignore = "needs LLVM 22"]
fn packing_toward_zero_never_rounds_outward() {
    for (single, half) in [
        (0x3f80_1fff_u32, 0x3c00),
        (0xbf80_3000, 0xbc01),
        (0x7f00_0000, 0x7bff),
        (0xff80_0000, 0xfc00),
        (0x337f_ffff, 0),
    ] {
        rdna(&format!("v_mov_b32 v2, {single:#x}; v_cvt_pk_rtz_f16_f32 v1, v2, v2"), |_| {
            half << 16 | half
        });
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn neighbouring_lanes_make_one_request() {
    let load = "v_lshlrev_b32 v2, 4, v0; global_load_b128 v[4:7], v2, s[0:1]; v_mov_b32 v1, v7";
    let mut program = Program::native(Arch::Gfx1100, load);
    program.gpu.opens_windows = false;
    assert_eq!(program.run(), Ok(vec![0; 32]));
    // The load, and the store with which every program ends.
    assert_eq!(program.gpu.accesses.len(), 2);
}
