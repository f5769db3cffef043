//! SOP1, SOP2, SOPC, SOPK and SOPP.

use super::reader::{LITERAL, Reader};
use super::{Encoding, Opcode, Result};
use crate::instruction::Scalar;
use crate::operand::{Operand, Type};
use crate::semantics::{Control, ScalarAction, ScalarOp};

impl Reader {
    pub fn scalar(&mut self, opcode: &Opcode, op: &'static ScalarOp) -> Result<Scalar> {
        let register = self.sgpr(self.field(22, 16));
        let dst = if op.result.is_some() { register } else { Operand::Null };
        let mut immediate = self.field(15, 0) as u16;
        let mut sources = [Operand::Null; 2];
        match opcode.encoding {
            Encoding::Sopp => {}
            Encoding::Sopk => {
                let unsigned = opcode.mnemonic.ends_with("_u32");
                let extended = if unsigned { immediate.into() } else { immediate as i16 as u64 };
                sources = match op.action {
                    _ if opcode.mnemonic.contains("imm32") => {
                        [self.source(LITERAL, Type::B32, 1)?, Operand::Null]
                    }
                    ScalarAction::Compute(..) if op.sources.len() == 1 => {
                        [Operand::Constant(extended), Operand::Null]
                    }
                    _ => [register, Operand::Constant(extended)],
                };
            }
            _ => {
                let codes = [self.field(7, 0), self.field(15, 8)];
                for ((source, &of), code) in sources.iter_mut().zip(&op.sources).zip(codes) {
                    *source = self.source(code, of, 0)?;
                }
                // These keep a number where others have an operand code.
                let indexes = matches!(op.action, ScalarAction::Control(Control::IndexVgprs));
                immediate = codes[usize::from(indexes)] as u16;
            }
        }
        Ok(Scalar { op, dst, sources, immediate })
    }
}
