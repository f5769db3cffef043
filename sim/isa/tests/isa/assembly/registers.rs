//! Moves between lanes and parts of registers, and arithmetic in each mode.

use sim_isa::{Arch, WaveSize};

use super::{Program, cdna, rdna};

#[test]
#[ignore = "needs LLVM 22"]
fn dpp_takes_the_lanes_that_it_names() {
    let moved = |control: &str| format!("v_mov_b32 v1, 99; v_mov_b32_dpp v1, v0 {control}");
    rdna(&moved("row_shr:3"), |l| if l % 16 < 3 { 99 } else { l - 3 });
    rdna(&moved("row_shl:3 bound_ctrl:1"), |l| if l % 16 > 12 { 0 } else { l + 3 });
    rdna(&moved("row_ror:1"), |l| if l % 16 == 0 { l + 15 } else { l - 1 });
    rdna(&moved("row_mirror bank_mask:0x1"), |l| {
        if l % 16 < 4 { l / 16 * 16 + 15 - l % 16 } else { 99 }
    });
    rdna(&moved("row_share:5 row_mask:0x2"), |l| if l / 16 == 1 { 21 } else { 99 });
    rdna(&moved("quad_perm:[1,0,3,3]"), |l| l / 4 * 4 + [1, 0, 3, 3][l as usize % 4]);
    rdna(&moved("dpp8:[7,6,5,4,3,2,1,0]"), |l| l / 8 * 8 + 7 - l % 8);
    cdna(&moved("wave_shr:1"), |l| l.checked_sub(1).unwrap_or(99));
    cdna(&moved("wave_rol:1"), |l| (l + 1) % 64);
}

/// The scan that LLVM's atomic optimiser builds.
#[test]
#[ignore = "needs LLVM 22"]
fn dpp_scans_a_wave64() {
    let steps = [
        "row_shr:1",
        "row_shr:2",
        "row_shr:4",
        "row_shr:8",
        "row_bcast:15 row_mask:0xa",
        "row_bcast:31 row_mask:0xc",
    ];
    let scan = steps.map(|control| format!("v_add_u32_dpp v1, v1, v1 {control}")).join(";");
    cdna(&format!("v_mov_b32 v1, v0; {scan}"), |l| l * (l + 1) / 2);
}

#[test]
#[ignore = "needs LLVM 22"]
fn permutes_and_swizzles() {
    let reversed = "v_sub_nc_u32 v2, 63, v0; v_lshlrev_b32 v2, 2, v2; ds_bpermute_b32 v1, v2, v0";
    rdna(reversed, |l| l / 32 * 32 + 31 - l % 32);
    cdna(&reversed.replace("_nc", ""), |l| 63 - l);
    cdna("v_lshlrev_b32 v2, 2, v0; ds_permute_b32 v1, v2, v0 offset:4", |l| (l + 63) % 64);
    rdna("ds_swizzle_b32 v1, v0 offset:swizzle(SWAP,4)", |l| l ^ 4);
    rdna("ds_swizzle_b32 v1, v0 offset:swizzle(BROADCAST,8,3)", |l| l / 8 * 8 + 3);
    rdna("s_mov_b32 s4, 0x76543210; v_permlanex16_b32 v1, v0, s4, 0xfedcba98", |l| l ^ 16);
    rdna("v_readlane_b32 s4, v0, 17; v_mov_b32 v1, 0; v_writelane_b32 v1, s4, 3", |l| {
        if l == 3 { 17 } else { 0 }
    });
    rdna(
        "v_cmpx_lt_u32 9, v0; v_readfirstlane_b32 s4, v0; s_mov_b64 exec, -1; v_mov_b32 v1, s4",
        |_| 10,
    );
    rdna("v_mbcnt_lo_u32_b32 v1, -1, 0; v_mbcnt_hi_u32_b32 v1, -1, v1", |l| l);
    Program::new(Arch::Gfx1100, WaveSize::Wave64, "v_permlane64_b32 v1, v0").gives(|l| l ^ 32);
}

#[test]
#[ignore = "needs LLVM 22"]
fn parts_of_registers() {
    let filled = |rest: &str| format!("v_mov_b32 v1, 0xaabbccdd; {rest}");
    rdna(&filled("v_add_nc_u16 v1.h, v0.l, v1.l"), |l| (0xccdd + l) << 16 | 0xccdd);
    rdna(&filled("v_mov_b16 v1.l, v1.h"), |_| 0xaabb_aabb);
    rdna(&filled("v_swap_b16 v1.l, v1.h"), |_| 0xccdd_aabb);
    let load = filled("v_mov_b32 v2, 0; ds_write_b8 v2, v1; ds_read_i8_d16 v1, v2");
    rdna(&load, |_| 0xaabb_ffdd);
    cdna(&load, |_| 0xffdd);
    cdna(&filled("v_add_u16 v1, v0, v1"), |l| 0xccdd + l);
    cdna(&filled("v_mad_u16 v1, v0, 2, 1"), |l| 0xaabb_0001 + 2 * l);
    let sdwa = |unused| {
        filled(&format!(
            "v_add_u32_sdwa v1, sext(v1), v0 dst_sel:BYTE_1 dst_unused:UNUSED_{unused} src0_sel:BYTE_3"
        ))
    };
    cdna(&sdwa("PAD"), |l| (0xaa + l) << 8);
    cdna(&sdwa("SEXT"), |l| 0xffff_0000 | (0xaa + l) << 8);
    cdna(&sdwa("PRESERVE"), |l| 0xaabb_00dd | (0xaa + l) << 8);
}

#[test]
#[ignore = "needs LLVM 22"]
fn dual_issue_reads_before_it_writes() {
    let source =
        "v_mov_b32 v1, 5; v_mov_b32 v2, v0; v_dual_mov_b32 v2, v1 :: v_dual_mov_b32 v1, v2";
    Program::native(Arch::Gfx1100, source).gives(|l| l);
}

#[test]
#[ignore = "needs LLVM 22"]
fn registers_can_be_indexed() {
    rdna(
        "v_mov_b32 v7, v0; s_mov_b32 m0, 3; v_movrels_b32 v2, v4; s_mov_b32 m0, 1; v_movreld_b32 v0, v2",
        |l| l,
    );
    cdna(
        "v_mov_b32 v7, v0; s_set_gpr_idx_on 3, gpr_idx(SRC0); v_mov_b32 v1, v4; s_set_gpr_idx_off",
        |l| l,
    );
    cdna("v_accvgpr_write_b32 a3, v0; v_accvgpr_mov_b32 a9, a3; v_accvgpr_read_b32 v1, a9", |l| l);
}

#[test]
#[ignore = "needs LLVM 22"]
fn denormal_modes_and_output_modifiers() {
    let doubled =
        |mode| format!("s_denorm_mode {mode}; v_mov_b32 v2, 0x600000; v_add_f32 v1, v2, v2");
    let halved =
        |mode| format!("s_denorm_mode {mode}; v_mov_b32 v2, 0x80800000; v_mul_f32 v1, 0.5, v2");
    rdna(&doubled(1), |_| 0xc0_0000);
    rdna(&doubled(2), |_| 0);
    rdna(&halved(2), |_| 0x8040_0000);
    rdna(&halved(1), |_| 0x8000_0000);
    rdna("s_denorm_mode 0; v_add_f32 v1, 1.0, 2.0 mul:4", |_| 12f32.to_bits());
    rdna("v_add_f32 v1, 1.0, 2.0 mul:4", |_| 3f32.to_bits());
    rdna("v_add_f32 v1, 0x7fc00000, 2.0 clamp", |_| 0);
}

#[test]
#[ignore = "needs LLVM 22"]
fn eight_bit_floats_follow_the_architecture() {
    let source = "v_mov_b32 v1, 0; v_cvt_pk_fp8_f32 v1, 1.0, -2.0";
    cdna(source, |_| 0xc840);
    Program::native(Arch::Gfx950, source).gives(|_| 0xc038);
    cdna("v_mov_b32 v2, 0x4400; v_cvt_f32_bf8_sdwa v1, v2 src0_sel:BYTE_1", |_| 2f32.to_bits());
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_product_for_lighting_is_the_least_float_where_there_is_no_light() {
    for (sources, product) in [
        ("2.0, -4.0, 1.0", -8.0),
        ("0x7f800000, 0, 1.0", 0.0),
        ("2.0, 0xff7fffff, 1.0", f32::MIN),
        ("2.0, 0x7fc00000, 1.0", f32::MIN),
        ("2.0, 4.0, 0", f32::MIN),
        ("2.0, 4.0, 0x7fc00000", f32::MIN),
    ] {
        rdna(&format!("v_mullit_f32 v1, {sources}"), |_| product.to_bits());
    }
}
