// The trap handler (K13, K14). `cargo xtask kernels` assembles it into trap-TARGET.bin.
//
// Copy one to the start of an executable page and pass that to SET_TRAP_HANDLER, with no TMA. It
// needs RUNTIME_ENABLE: without that the driver drops its report, and the wave halts in silence.
//
// The driver's own handler (linux: cwsr_trap_handler_gfx*.asm) calls this one for all but context
// saves. This resumes after a debug trap. For anything else it sends the cause to the driver, which
// puts it in the queue's error word (Q6), and halts the wave for good.
//
// Register numbers and bits are those of the driver's handler and of ROCr's trap_handler*.s.

.set GFX, .amdgcn.gfx_generation_number

// What the driver's handler passes. A wave that resumes needs every other register as it was.
#define PC_LO ttmp0
#define PC_HI ttmp1
#define SAVED_STATUS ttmp12
// Free to use. The last two would hold the TMA.
#define TEMP ttmp2
#define REPORT ttmp3
#define SCHED_MODE ttmp4
#define TRAP_ID ttmp14
#define FLAGS ttmp15

.set TRAP_ID_ABORT, 2
.set TRAP_ID_DEBUG, 3

// A report is a queue's doorbell and, above that, a bit for each cause.
.set DOORBELL_MASK, 0x3ff
.set CAUSE_ABORT, 1 << 10
.set CAUSE_TRAP, 1 << 11
.set CAUSE_MATH, 1 << 12
.set CAUSE_ILLEGAL_INSTRUCTION, 1 << 13
.set CAUSE_MEMORY, 1 << 14
.set CAUSE_APERTURE, 1 << 15

.if GFX < 12
    .set TRAP_ID_FIELD, (8 << 16) | 16
    .set FLAG_MEMORY_VIOLATION, 8
    .set FLAG_ILLEGAL_INSTRUCTION, 11
    .set FLAG_XNACK_ERROR, 28
    .set STATUS_HALT, 13
.else
    .set TRAP_ID_FIELD, (4 << 16) | 28
    .set SCHED_MODE_FIELD, (2 << 16) | 26
    .set FLAG_MEMORY_VIOLATION, 4
    .set FLAG_ILLEGAL_INSTRUCTION, 6
    .set FLAG_XNACK_ERROR, 12
    .set STATUS_HALT, 14
.endif

.macro report_if_scc cause
    s_cselect_b32 REPORT, \cause, 0
    s_cbranch_scc1 report
.endm

.macro await_message
  .if GFX < 12
    s_waitcnt lgkmcnt(0)
  .else
    s_wait_kmcnt 0
  .endif
.endm

.text
    s_bfe_u32 TRAP_ID, PC_HI, TRAP_ID_FIELD
.if GFX >= 12
    // Later drivers turn a kernel's own scheduling mode off, and leave it here to be put back.
    s_bfe_u32 SCHED_MODE, PC_HI, SCHED_MODE_FIELD
.endif
    s_and_b32 PC_HI, PC_HI, 0xffff
.if GFX < 12
    s_getreg_b32 FLAGS, hwreg(HW_REG_TRAPSTS)
.else
    s_getreg_b32 FLAGS, hwreg(HW_REG_EXCP_FLAG_PRIV)
.endif

    // A page fault sets both of these flags, and an address in no aperture only the second.
    s_bitcmp1_b32 FLAGS, FLAG_XNACK_ERROR
    report_if_scc CAUSE_MEMORY
    s_bitcmp1_b32 FLAGS, FLAG_MEMORY_VIOLATION
    report_if_scc CAUSE_APERTURE
    s_bitcmp1_b32 FLAGS, FLAG_ILLEGAL_INSTRUCTION
    report_if_scc CAUSE_ILLEGAL_INSTRUCTION
    s_cmp_eq_u32 TRAP_ID, TRAP_ID_ABORT
    report_if_scc CAUSE_ABORT

    // Arithmetic raises its flags whether or not the kernel has asked to trap on them.
.if GFX < 12
    s_getreg_b32 TEMP, hwreg(HW_REG_MODE, 12, 7)
.else
    s_getreg_b32 FLAGS, hwreg(HW_REG_EXCP_FLAG_USER)
    s_getreg_b32 TEMP, hwreg(HW_REG_TRAP_CTRL, 0, 7)
.endif
    s_and_b32 TEMP, TEMP, FLAGS
    report_if_scc CAUSE_MATH

.if GFX >= 12
    // Here the driver's handler can be entered with no cause at all.
    s_cmp_eq_u32 TRAP_ID, 0
    s_cbranch_scc1 leave
.endif
    s_cmp_lg_u32 TRAP_ID, TRAP_ID_DEBUG
    report_if_scc CAUSE_TRAP
    s_add_u32 PC_LO, PC_LO, 4
    s_addc_u32 PC_HI, PC_HI, 0
    s_branch leave

report:
.if GFX < 11
    // The answer arrives in EXEC, and clears its top bit.
    s_mov_b32 exec_lo, 1 << 31
    s_sendmsg sendmsg(MSG_GET_DOORBELL)
await_doorbell:
    s_nop 7
    s_bitcmp1_b32 exec_lo, 31
    s_cbranch_scc1 await_doorbell
    s_and_b32 TEMP, exec_lo, DOORBELL_MASK
.else
    s_sendmsg_rtn_b32 TEMP, sendmsg(MSG_RTN_GET_DOORBELL)
    await_message
    s_and_b32 TEMP, TEMP, DOORBELL_MASK
.endif
    s_or_b32 m0, REPORT, TEMP
    // gfx9 needs a wait state between writing M0 and sending it.
    s_nop 0
    s_sendmsg sendmsg(MSG_INTERRUPT)
    await_message

    // The wave halts as it leaves, so that it can still be preempted. Some chips cannot save one
    // that has halted at an s_endpgm, so it is sent to a place that is known to be safe.
    s_getpc_b64 ttmp[0:1]
here:
    s_add_u32 PC_LO, PC_LO, parked - here
    s_addc_u32 PC_HI, PC_HI, 0
    s_bitset1_b32 SAVED_STATUS, STATUS_HALT

leave:
.if GFX == 9
    // The driver's handler moved the replay state, IB_STS[20:15], to the top of a register.
  .if .amdgcn.gfx_generation_minor < 4
    s_lshr_b32 TEMP, ttmp11, 26 - 15
  .else
    s_lshr_b32 TEMP, ttmp13, 26 - 15
  .endif
    s_and_b32 TEMP, TEMP, 0x3f << 15
    s_setreg_b32 hwreg(HW_REG_IB_STS), TEMP
.endif
    // EXECZ and VCCZ cannot be written, only worked out again.
    s_and_b64 exec, exec, exec
    s_and_b64 vcc, vcc, vcc
.if GFX < 12
    s_setreg_b32 hwreg(HW_REG_STATUS), SAVED_STATUS
.else
    // Only SCC to POISON_ERR: a barrier may have completed since the rest was read.
    s_lshr_b32 TEMP, SAVED_STATUS, 9
    s_setreg_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), SCHED_MODE
    s_setreg_b32 hwreg(HW_REG_STATE_PRIV, 9, 7), TEMP
.endif
    s_rfe_b64 ttmp[0:1]

parked:
    s_trap TRAP_ID_ABORT
    s_branch parked
