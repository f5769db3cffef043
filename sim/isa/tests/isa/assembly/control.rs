//! Errors, traps, global wave sync, the code cache and the clocks.

use sim_isa::{Arch, CodeCache, Status, TrapHandler, WaveSize, Workgroup};

use super::{Program, cdna, place, rdna};
use crate::disassembler::native_wave_size;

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
