//! What libc and std would otherwise provide: an entry point, a heap, output and an exit.

use core::{
    arch::{asm, global_asm, naked_asm},
    fmt::{self, Write},
};

#[global_allocator]
// SAFETY: a static never moves.
static HEAP: allocator::StaticHeap<{ 4 << 20 }> = unsafe { allocator::StaticHeap::new() };

// linux: arch/x86/entry/syscalls/syscall_64.tbl
const WRITE: usize = 1;
const EXIT_GROUP: usize = 231;

/// Makes a system call, and returns its result or a negated error number. Missing arguments are 0.
///
/// # Safety
///
/// The call is safe with these arguments.
pub unsafe fn syscall<const N: usize>(number: usize, arguments: [usize; N]) -> isize {
    let [a, b, c, d, e, f] = core::array::from_fn(|i| arguments.get(i).copied().unwrap_or(0));
    let result;
    // SAFETY: the caller's promise. The kernel changes only these registers.
    unsafe {
        asm!(
            "syscall", inlateout("rax") number => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") f,
            lateout("rcx") _, lateout("r11") _, options(nostack),
        )
    };
    result
}

/// Standard output.
pub struct Console;

impl Write for Console {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            // SAFETY: the length is the text's.
            let written = unsafe { syscall(WRITE, [1, rest.as_ptr() as usize, rest.len()]) };
            rest = &rest[usize::try_from(written).map_err(|_| fmt::Error)?..];
        }
        Ok(())
    }
}

macro_rules! println {
    ($($text:tt)*) => {
        _ = core::fmt::Write::write_fmt(&mut $crate::platform::Console, format_args!("{}\n", format_args!($($text)*)))
    };
}
pub(crate) use println;

fn exit(status: i32) -> ! {
    // SAFETY: the call ends the process.
    unsafe { asm!("syscall", in("rax") EXIT_GROUP, in("edi") status, options(noreturn)) }
}

/// The kernel enters with the stack aligned for a call.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn _start() -> ! {
    naked_asm!("xor ebp, ebp", "call {}", sym start)
}

extern "C" fn start() -> ! {
    let is_right = crate::run().unwrap_or_else(|error| {
        println!("{error}");
        false
    });
    exit(i32::from(!is_right))
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    println!("{info}");
    exit(101)
}

// The compiler calls these, so they cannot be Rust: it would turn their loops into calls to
// themselves. The last two are named by the precompiled `alloc`, and never run without unwinding.
global_asm!(
    ".globl memcpy, memmove, memset, memcmp, bcmp, strlen, rust_eh_personality, _Unwind_Resume",
    "memmove: mov rax, rdi; sub rax, rsi; cmp rax, rdx; jae memcpy",
    "    mov rax, rdi; mov rcx, rdx; lea rdi, [rdi + rdx - 1]; lea rsi, [rsi + rdx - 1]",
    "    std; rep movsb; cld; ret",
    "memcpy: mov rax, rdi; mov rcx, rdx; rep movsb; ret",
    "memset: mov r8, rdi; mov eax, esi; mov rcx, rdx; rep stosb; mov rax, r8; ret",
    "bcmp: memcmp: mov rcx, rdx; xor eax, eax; repe cmpsb; seta al; sbb eax, 0; ret",
    "strlen: mov rcx, -1; xor eax, eax; repne scasb; not rcx; lea rax, [rcx - 1]; ret",
    "rust_eh_personality: _Unwind_Resume: ud2",
);
