# The macros of functions.s, and the code that a hooked call goes through. x86-64, System V.
#
# They build four arrays in step: entries, slots, the bodies' places, and lines of text.

.macro start section, flags, symbol
    .pushsection \section, "\flags"
    .balign 16
    .globl \symbol
    .hidden \symbol
\symbol:
    .popsection
.endm

start .text.bellpull_hip_entries, ax, bellpull_hip_entries
start .data.bellpull_hip_tables, aw, bellpull_hip_tables
start .rodata.bellpull_hip_bodies, a, bellpull_hip_bodies
start .rodata.bellpull_hip_catalogue, a, bellpull_hip_catalogue
.set .Lfunctions, 0

# A table starts with its size, which depends on the version of HIP.
.macro table
    .pushsection .data.bellpull_hip_tables
    .quad 0
    .popsection
.endm

.macro exported name
    .globl \name
    .type \name, @function
.endm

# An entry is 16 bytes: a jump through its slot, and then the hook, at which the slot first points.
.macro function name, number=0, signature=""
    .hidden bellpull_\name
    .pushsection .text.bellpull_hip_entries
    exported \name
\name:
    jmp *.Lslot_\name(%rip)
.Lhook_\name:
    mov $.Lfunctions, %eax
    jmp bellpull_hip_intercept
    .size \name, . - \name
    .section .data.bellpull_hip_tables
.Lslot_\name:
    .quad .Lhook_\name
    .section .rodata.bellpull_hip_bodies
    .long bellpull_\name - .
    .section .rodata.bellpull_hip_catalogue
    .ascii "\name \number \signature\n"
    .popsection
    .set .Lfunctions, .Lfunctions + 1
.endm

.macro alias name, other
    exported \name
    .set \name, \other
.endm

.macro direct name
    .hidden bellpull_\name
    .pushsection .text.\name, "ax"
    exported \name
\name:
    jmp bellpull_\name
    .size \name, . - \name
    .popsection
.endm

.macro end count
    .if .Lfunctions != \count
    .error "FUNCTIONS in dispatch/mod.rs is not the number of functions"
    .endif
    .pushsection .rodata.bellpull_hip_catalogue
    .byte 0
    .popsection
.endm

# Calls `on_call` with the function's index, the argument registers, and the arguments on the stack.
# Then returns or jumps, as its `Outcome` says.
.pushsection .text.bellpull_hip_intercept, "ax"
.type bellpull_hip_intercept, @function
bellpull_hip_intercept:
    .cfi_startproc
    sub $72, %rsp
    .cfi_adjust_cfa_offset 72
    mov %rdi, 0(%rsp)
    mov %rsi, 8(%rsp)
    mov %rdx, 16(%rsp)
    mov %rcx, 24(%rsp)
    mov %r8, 32(%rsp)
    mov %r9, 40(%rsp)
    movq %xmm0, 48(%rsp)
    movq %xmm1, 56(%rsp)
    mov %eax, %edi
    mov %rsp, %rsi
    lea 80(%rsp), %rdx
    call {on_call}
    mov %rdx, %r11
    mov 0(%rsp), %rdi
    mov 8(%rsp), %rsi
    mov 16(%rsp), %rdx
    mov 24(%rsp), %rcx
    mov 32(%rsp), %r8
    mov 40(%rsp), %r9
    movq 48(%rsp), %xmm0
    movq 56(%rsp), %xmm1
    add $72, %rsp
    .cfi_adjust_cfa_offset -72
    test %r11, %r11
    jz .Lreturn
    jmp *%r11
.Lreturn:
    ret
    .cfi_endproc
.size bellpull_hip_intercept, . - bellpull_hip_intercept
.popsection
