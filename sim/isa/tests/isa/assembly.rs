//! What compilers seldom emit, or what has no counterpart on a CPU, in a few lines of assembly each.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use object::{Object, ObjectSection};
use sim_isa::{
    Access, Arch, CacheOp, CodeCache, Dispatch, ErrorKind, Path, Scope, Scratch, Status,
    TrapHandler, WaveSize, Workgroup,
};

use crate::disassembler::{assemble, native_wave_size};
use crate::gpu::Gpu;

/// One wave, which starts with its lane number in v0 and the address of `DATA_BYTES` in s[0:1].
pub struct Program {
    pub gpu: Gpu,
    pub dispatch: Dispatch,
    pub data: u64,
}

const DATA_BYTES: usize = 1 << 16;

fn place(gpu: &mut Gpu, wave_size: WaveSize, source: &str) -> u64 {
    let object = std::fs::read(assemble(gpu.arch, wave_size, &source.replace(';', "\n"))).unwrap();
    let object = object::File::parse(&*object).unwrap();
    gpu.upload(object.section_by_name(".text").unwrap().data().unwrap())
}

impl Program {
    /// Semicolons part the lines of `source`. At its end, each lane stores v1 in the data.
    pub fn new(arch: Arch, wave_size: WaveSize, source: &str) -> Self {
        let mut gpu = Gpu::new(arch);
        let all_lanes = format!(
            "s_mov_b{} exec{}, -1",
            wave_size.lanes(),
            if wave_size == WaveSize::Wave32 { "_lo" } else { "" }
        );
        let store = "v_lshlrev_b32 v0, 2, v0; global_store_dword v0, v1, s[0:1] offset:-256";
        let entry =
            place(&mut gpu, wave_size, &format!("{source}; {all_lanes}; {store}; s_endpgm"));
        let scratch = Scratch { base: gpu.allocate(4096), wave_bytes: 4096 };
        let data = gpu.allocate(256 + DATA_BYTES) + 256;
        let mut dispatch =
            Dispatch { rsrc2: 2 << 1 | 1, scratch, ..gpu.bare_dispatch(entry, wave_size) };
        dispatch.user_sgprs[..2].copy_from_slice(&[data as u32, (data >> 32) as u32]);
        Self { gpu, dispatch, data }
    }

    pub fn native(arch: Arch, source: &str) -> Self {
        Self::new(arch, native_wave_size(arch), source)
    }

    pub fn run(&mut self) -> Result<Vec<u32>, ErrorKind> {
        self.gpu.run(&self.dispatch).map_err(|error| error.kind)?;
        Ok(self.gpu.download(self.data - 256, self.dispatch.wave_size.lanes()))
    }

    #[track_caller]
    pub fn gives(mut self, expected: impl Fn(u32) -> u32) {
        let lanes = 0..self.dispatch.wave_size.lanes() as u32;
        assert_eq!(self.run(), Ok(lanes.map(expected).collect()));
    }
}

#[track_caller]
pub fn rdna(source: &str, expected: impl Fn(u32) -> u32) {
    for wave_size in [WaveSize::Wave32, WaveSize::Wave64] {
        Program::new(Arch::Gfx1100, wave_size, source).gives(&expected);
    }
}

#[track_caller]
pub fn cdna(source: &str, expected: impl Fn(u32) -> u32) {
    Program::native(Arch::Gfx942, source).gives(expected);
}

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

#[test]
#[ignore = "needs LLVM 22"]
fn out_of_range_lanes_read_zero() {
    let fill = "v_lshlrev_b32 v2, 2, v0; v_add_nc_u32 v3, 1, v0; global_store_b32 v2, v3, s[0:1]";
    let resource = "s_mov_b64 s[4:5], s[0:1]; s_mov_b32 s6, 40; s_mov_b32 s7, 0x31004000";
    let second_dword = "buffer_load_b64 v[4:5], v2, s[4:7], 0 offen; v_mov_b32 v1, v5";
    rdna(&format!("{fill}; {resource}; {second_dword}"), |l| if l < 9 { l + 2 } else { 0 });
    rdna(
        &format!(
            "{fill}; {resource}; s_buffer_load_b64 s[8:9], s[4:7], 36; v_add_nc_u32 v1, s8, s9"
        ),
        |_| 10,
    );
    let lds =
        "v_lshlrev_b32 v2, 2, v0; ds_store_b32 v2, v0 offset:4080; ds_load_b32 v1, v2 offset:4080";
    rdna(lds, |l| if l < 4 { l } else { 0 });
}

#[test]
#[ignore = "needs LLVM 22"]
fn scratch_may_be_misaligned_but_not_overrun() {
    let fill = "v_mov_b32 v2, 0x33221100; v_mov_b32 v3, v0; scratch_store_b64 off, v[2:3], off";
    rdna(&format!("{fill}; scratch_load_b32 v1, off, off offset:1"), |l| l << 24 | 0x33_2211);
    let overrun = Program::native(Arch::Gfx1100, "scratch_load_b32 v1, off, off offset:128").run();
    assert!(matches!(overrun, Err(ErrorKind::MemoryViolation { address: 128, .. })));
}

#[test]
#[ignore = "needs LLVM 22"]
fn one_flat_instruction_reaches_all_three_spaces() {
    let source = "v_lshlrev_b32 v4, 2, v0; v_add_co_u32 v2, vcc, s0, v4; v_mov_b32 v3, s1
        s_mov_b64 s[4:5], src_shared_base; s_mov_b64 s[6:7], src_private_base
        v_cmpx_gt_u32 vcc, 40, v0; v_mov_b32 v2, v4; v_mov_b32 v3, s5
        v_cmpx_gt_u32 vcc, 20, v0; v_mov_b32 v2, 8; v_mov_b32 v3, s7; s_mov_b64 exec, -1
        flat_store_dword v[2:3], v0
        global_load_dword v1, v4, s[0:1]
        v_cmpx_gt_u32 vcc, 40, v0; ds_read_b32 v1, v4
        v_cmpx_gt_u32 vcc, 20, v0; scratch_load_dword v1, off, off offset:8";
    cdna(source, |l| l);
}

#[test]
#[ignore = "needs LLVM 22"]
fn atomics_apply_lane_after_lane() {
    let zero = "v_mov_b32 v2, 0; ds_store_b32 v2, v2; v_mov_b32 v3, 4";
    rdna(&format!("{zero}; ds_inc_rtn_u32 v1, v2, v3"), |l| l % 5);
    rdna(&format!("{zero}; global_atomic_add_u32 v1, v2, v3, s[0:1] glc"), |l| 4 * l);
    rdna(&format!("{zero}; global_atomic_dec_u32 v1, v2, v3, s[0:1] glc"), |l| (5 - l % 5) % 5);
    rdna(&format!("{zero}; v_not_b32 v3, v0; global_atomic_min_i32 v1, v2, v3, s[0:1] glc"), |l| {
        l.wrapping_neg()
    });
    // The two generations order a compare-and-swap's operands differently.
    rdna(&format!("{zero}; v_add_nc_u32 v3, 1, v0; ds_cmpstore_rtn_b32 v1, v2, v3, v0"), |l| l);
    cdna(
        "v_mov_b32 v2, 0; ds_write_b32 v2, v2; v_add_u32 v3, 1, v0; ds_cmpst_rtn_b32 v1, v2, v0, v3",
        |l| l,
    );
    cdna("v_mov_b32 v2, 0; v_mov_b32 v3, 0.5; global_atomic_add_f32 v1, v2, v3, s[0:1] sc0", |l| {
        (l as f32 / 2.0).to_bits()
    });
    let misaligned = Program::native(Arch::Gfx1100, "global_atomic_add_u32 v0, v0, s[0:1]").run();
    assert!(matches!(misaligned, Err(ErrorKind::MemoryViolation { .. })));
}

#[test]
#[ignore = "needs LLVM 22"]
fn atomics_lose_nothing_to_the_cpu() {
    let source = "v_mov_b32 v2, 0; v_mov_b32 v3, 1; s_mov_b32 s4, 20000
        again: global_atomic_add_u32 v2, v3, s[0:1]; s_sub_u32 s4, s4, 1; s_cmp_lg_u32 s4, 0; s_cbranch_scc1 again";
    let mut program = Program::native(Arch::Gfx1100, source);
    let counter = program.gpu.bytes(program.data, 4).unwrap().as_mut_ptr().cast();
    // SAFETY: the word is aligned, outlives the threads, and is touched only by atomics.
    let (counter, done) = (unsafe { AtomicU32::from_ptr(counter) }, AtomicBool::new(false));
    let by_cpu = std::thread::scope(|scope| {
        let cpu = scope.spawn(|| {
            let mut added = 0;
            while !done.load(SeqCst) {
                counter.fetch_add(1, SeqCst);
                added += 1;
            }
            added
        });
        let result = program.run();
        done.store(true, SeqCst);
        result.unwrap();
        cpu.join().unwrap()
    });
    assert_eq!(counter.load(SeqCst), 20000 * 32 + by_cpu);
}

#[test]
#[ignore = "needs LLVM 22"]
fn the_device_sees_scopes_and_cache_instructions() {
    use {CacheOp::*, Scope::*};
    let load = |policy| format!("v_mov_b32 v2, 0; global_load_dword v1, v2, s[0:1] {policy}");
    for (arch, policy, scope, instruction, op) in [
        (Arch::Gfx1100, "", Workgroup, "buffer_gl0_inv", InvalidateVector(Workgroup)),
        (Arch::Gfx1100, "glc", Device, "buffer_gl1_inv", InvalidateVector(Device)),
        (Arch::Gfx1030, "glc dlc", Device, "s_dcache_inv", InvalidateScalar),
        (Arch::Gfx90a, "glc", Device, "buffer_wbl2", WriteBack(System)),
        (Arch::Gfx942, "sc0", Workgroup, "buffer_wbl2 sc1", WriteBack(Device)),
        (Arch::Gfx942, "sc0 sc1", System, "buffer_inv sc0 sc1", InvalidateVector(System)),
        (Arch::Gfx1201, "scope:SCOPE_DEV", Device, "s_icache_inv", InvalidateInstructions),
    ] {
        let mut program = Program::native(arch, &format!("{}; {instruction}", load(policy)));
        program.gpu.opens_windows = false;
        program.run().unwrap();
        assert_eq!(program.gpu.accesses[0], Access { path: Path::Vector, scope });
        assert_eq!(program.gpu.cache_ops, [op]);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn what_cannot_run_is_named() {
    let error = |source| Program::native(Arch::Gfx1100, source).run().unwrap_err().to_string();
    assert_eq!(error("s_trap 2"), "s_trap 2");
    assert_eq!(error("s_sethalt 1"), "the wave halted");
    assert_eq!(error("s_setkill 1"), "the simulator does not implement s_setkill");
    assert_eq!(
        error(".long 0xffffffff"),
        "illegal instruction: 0xffffffff starts no gfx1100 instruction"
    );
    assert!(error("v_mov_b32 v200, 0").contains("beyond the 144"));
    assert!(error("s_mov_b64 s[4:5], 0; s_setpc_b64 s[4:5]").contains("instruction fetch at 0x0"));
    rdna("v_mov_b32 v1, 1; s_branch 1; .long 0xffffffff", |_| 1);
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_trap_enters_its_handler_and_returns() {
    let mut program = Program::native(Arch::Gfx1100, "s_trap 5; v_mov_b32 v1, s4");
    let handler =
        "s_sendmsg_rtn_b32 ttmp2, sendmsg(MSG_RTN_GET_DOORBELL); s_add_u32 s4, ttmp2, ttmp14
        s_lshr_b32 m0, ttmp1, 16; s_sendmsg sendmsg(MSG_INTERRUPT)
        s_add_u32 ttmp0, ttmp0, 4; s_rfe_b64 ttmp[0:1]";
    let code = place(&mut program.gpu, WaveSize::Wave32, handler);
    program.dispatch.trap_handler = Some(TrapHandler { code, memory: 0x700 });
    program.dispatch.doorbell_id = 9;
    let (mut workgroup, mut code) =
        (Workgroup::new(&program.dispatch).unwrap(), CodeCache::default());
    workgroup.start([0; 3], 0);
    assert_eq!(workgroup.run(&mut code, &mut program.gpu, 100), Ok(Status::Interrupt { data: 5 }));
    assert_eq!(workgroup.run(&mut code, &mut program.gpu, 100), Ok(Status::Finished));
    assert_eq!(program.gpu.download::<u32>(program.data - 256, 1), [0x709]);
}

/// AMD's handlers halt at `llvm.debugtrap` unless this bit is clear.
#[test]
#[ignore = "needs LLVM 22"]
fn a_handler_is_told_that_no_debugger_is_attached() {
    for (arch, register) in
        [(Arch::Gfx942, "ttmp13"), (Arch::Gfx90a, "ttmp11"), (Arch::Gfx1100, "ttmp11")]
    {
        let mut program = Program::native(arch, "s_trap 3; v_mov_b32 v1, s4");
        let handler = format!(
            "s_bfe_u32 s4, {register}, 0x10017; s_add_u32 ttmp0, ttmp0, 4; s_rfe_b64 ttmp[0:1]"
        );
        let code = place(&mut program.gpu, native_wave_size(arch), &handler);
        program.dispatch.trap_handler = Some(TrapHandler { code, memory: 0 });
        program.gives(|_| 0);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn gws_holds_workgroups_until_the_last_arrives() {
    use Status::{Finished, Sleeping};
    for arch in [Arch::Gfx90a, Arch::Gfx1030] {
        let mut program =
            Program::native(arch, "s_mov_b32 m0, 0x30000; v_mov_b32 v2, 2; ds_gws_init v2 gds");
        assert!(program.run().unwrap_err().to_string().contains("the queue has no GWS"));
        program.gpu.gws = Some(Default::default());
        program.run().unwrap();
        let barrier = "ds_gws_barrier v2 offset:3 gds";
        let source = format!("s_mov_b32 m0, 0; v_mov_b32 v2, 2; {barrier}; {barrier}; s_endpgm");
        program.dispatch.entry = place(&mut program.gpu, native_wave_size(arch), &source);
        let mut groups = [(); 3].map(|()| Workgroup::new(&program.dispatch).unwrap());
        groups.iter_mut().for_each(|group| group.start([0; 3], 0));
        let mut code = CodeCache::default();
        let statuses = [0, 0, 1, 2, 0, 1, 2, 0]
            .map(|i| groups[i].run(&mut code, &mut program.gpu, 100).unwrap());
        assert_eq!(
            statuses,
            [Sleeping, Sleeping, Sleeping, Sleeping, Sleeping, Finished, Finished, Finished]
        );
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn overwritten_code_runs_stale_until_invalidated() {
    let mut program = Program::native(Arch::Gfx1100, "v_mov_b32 v1, 0x1111");
    let (mut workgroup, mut code) =
        (Workgroup::new(&program.dispatch).unwrap(), CodeCache::default());
    let mut run = |code: &mut CodeCache, low_byte| {
        program.gpu.bytes(program.dispatch.entry + 4, 1).unwrap()[0] = low_byte;
        workgroup.start([0; 3], 0);
        workgroup.run(code, &mut program.gpu, 100).unwrap();
        program.gpu.download::<u32>(program.data - 256, 1)[0]
    };
    assert_eq!([run(&mut code, 0x11), run(&mut code, 0x22)], [0x1111; 2]);
    code.invalidate();
    assert_eq!(run(&mut code, 0x22), 0x1122);
}

#[test]
#[ignore = "needs LLVM 22"]
fn shader_cycles_are_counted_apart_from_real_time() {
    let low_word = |read: &str| format!("{read}; s_waitcnt lgkmcnt(0); v_mov_b32 v1, s2");
    cdna(&low_word("s_memrealtime s[2:3]"), |_| 0x5678_9abc);
    cdna(&low_word("s_memtime s[2:3]"), |_| 0x3210_fedc);
    rdna(&low_word("s_sendmsg_rtn_b64 s[2:3], sendmsg(MSG_RTN_GET_REALTIME)"), |_| 0x5678_9abc);
    rdna(&low_word("s_getreg_b32 s2, hwreg(HW_REG_SHADER_CYCLES, 0, 20)"), |_| 0x0_fedc);
}
