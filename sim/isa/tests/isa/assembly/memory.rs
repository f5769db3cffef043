//! Bounds, address spaces, atomics and caches.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use sim_isa::{Access, Arch, CacheOp, ErrorKind, Path, Scope};

use super::{Program, cdna, rdna};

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
    let counter = program.gpu.pointer(program.data, 4).unwrap().cast();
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
