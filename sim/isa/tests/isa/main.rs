//! The decoder against LLVM's disassembler, and the interpreter against the CPU.

mod agreement;
mod assembly;
mod coverage;
mod disassembler;
mod gpu;
mod images;
mod kernels;
mod matrices;
mod noise;
mod opcode_table;
mod oracle;
mod runtime_code;
mod shortcuts;
