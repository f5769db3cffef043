//! The decoder against LLVM's disassembler, and the interpreter against the CPU.

mod agreement;
mod coverage;
mod disassembler;
mod gpu;
mod kernels;
mod opcode_table;
mod runtime_code;
