//! `printf` by hostcall: a lane sends its message in pieces of up to seven words (H4).

use super::format::{Printf, Values};
use alloc::{collections::BTreeMap, vec::Vec};
use zerocopy::IntoBytes;

/// What one lane sends.
pub(super) type Request = [u64; 8];

// The first word of a piece (clr: devhcmessages.cpp).
const BEGIN: u64 = 1;
const END: u64 = 2;
const LENGTH_SHIFT: u32 = 5;
const ID_SHIFT: u32 = 8;

// The first word of a message (clr: devhcprintf.cpp).
const TO_STDOUT: u64 = 0;
const TO_STDERR: u64 = 1;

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
        [mut first, words @ ..]: Request,
        print: impl FnOnce(Printf) -> i64,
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
        let mut values = Values(&message);
        let (control, format) = (values.word()?, values.string()?);
        let result = match control {
            TO_STDOUT | TO_STDERR => {
                print(Printf { to_stderr: control == TO_STDERR, format, values })
            }
            _ => -1,
        };
        Some([result as u64, 0])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_two_streams_are_printed_to() {
        for (control, result) in [(TO_STDOUT, 10), (TO_STDERR, 11), (2, -1), (1 << 8 | 1, -1)] {
            let request = [BEGIN | END | 2 << LENGTH_SHIFT, control, b'x'.into(), 0, 0, 0, 0, 0];
            let reply = Messages::default().receive(request, |call| 10 + i64::from(call.to_stderr));
            assert_eq!(reply, Some([result as u64, 0]));
        }
    }
}
