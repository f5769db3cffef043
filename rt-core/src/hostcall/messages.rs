//! `printf` by hostcall: a lane sends its message in pieces of up to seven words (H4).

use super::{Request, format};
use crate::Runtime;
use alloc::{collections::BTreeMap, vec::Vec};
use zerocopy::IntoBytes;

// The first word of a piece (clr: devhcmessages.cpp).
const BEGIN: u64 = 1;
const END: u64 = 2;
const LENGTH_SHIFT: u32 = 5;
const ID_SHIFT: u32 = 8;

/// The messages that have begun and not ended.
#[derive(Default)]
pub(super) struct Messages {
    open: BTreeMap<u64, Vec<u8>>,
    last_id: u64,
}

impl Messages {
    /// The reply is the next piece's first word, or at the end what `printf` returns.
    pub fn receive(
        &mut self,
        runtime: &Runtime,
        [mut first, words @ ..]: Request,
    ) -> Option<[u64; 2]> {
        if first & BEGIN != 0 {
            self.last_id += 1;
            self.open.insert(self.last_id, Vec::new());
            first = first & !BEGIN & ((1 << ID_SHIFT) - 1) | self.last_id << ID_SHIFT;
        }
        let (id, piece) =
            (first >> ID_SHIFT, words[..(first >> LENGTH_SHIFT & 7) as usize].as_bytes());
        let message = self.open.get_mut(&id)?;
        message.try_reserve(piece.len()).ok()?;
        message.extend(piece);
        if first & END == 0 {
            return Some([first, 0]);
        }
        let message = self.open.remove(&id)?;
        let (control, rest) = message.split_first_chunk::<8>()?;
        let mut values = format::Values(rest);
        let text = values.string()?;
        Some([format::print(runtime, control[0] & 1 != 0, text, values) as u64, 0])
    }
}
