//! Reads MessagePack in place, with no allocation and no recursion.

use super::{Error, Result};
use rmp::Marker;

const INVALID: Error = Error::Malformed("its metadata is not valid MessagePack");
const WRONG_TYPE: Error = Error::Malformed("a value in its metadata has the wrong type or range");

enum Token<'a> {
    Unsigned(u64),
    Bool(bool),
    Str(&'a [u8]),
    Array(u64),
    Map(u64),
    /// A value that the metadata has no use for, already stepped over.
    Other,
}

pub(super) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    fn take(&mut self, len: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(len).ok()?)
    }

    fn big_endian(&mut self, len: u64) -> Option<u64> {
        Some(self.take(len)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// The bytes after a length that is `width` bytes wide.
    fn counted(&mut self, width: u64) -> Option<&'a [u8]> {
        let len = self.big_endian(width)?;
        self.take(len)
    }

    /// Nearly all of the metadata is short strings and small numbers.
    #[inline(always)]
    fn token(&mut self) -> Option<Token<'a>> {
        match Marker::from_u8(*self.0.split_off_first()?) {
            Marker::FixStr(len) => self.take(len.into()).map(Token::Str),
            Marker::FixPos(value) => Some(Token::Unsigned(value.into())),
            marker => self.rare_token(marker),
        }
    }

    #[inline(never)]
    fn rare_token(&mut self, marker: Marker) -> Option<Token<'a>> {
        use Marker::*;
        // Markers of one kind are consecutive, and each has twice the width of the one before.
        let width = |narrowest: Marker| 1 << (marker.to_u8() - narrowest.to_u8());
        Some(match marker {
            U8 | U16 | U32 | U64 => Token::Unsigned(self.big_endian(width(U8))?),
            I8 | I16 | I32 | I64 => match self.big_endian(width(I8))? {
                value if value >> (8 * width(I8) - 1) == 0 => Token::Unsigned(value),
                _ => Token::Other,
            },
            True | False => Token::Bool(marker == True),
            Str8 | Str16 | Str32 => Token::Str(self.counted(width(Str8))?),
            FixArray(len) => Token::Array(len.into()),
            Array16 | Array32 => Token::Array(self.big_endian(2 * width(Array16))?),
            FixMap(len) => Token::Map(len.into()),
            Map16 | Map32 => Token::Map(self.big_endian(2 * width(Map16))?),
            Null | FixNeg(_) => Token::Other,
            F32 | F64 => self.take(4 * width(F32)).map(|_| Token::Other)?,
            Bin8 | Bin16 | Bin32 => self.counted(width(Bin8)).map(|_| Token::Other)?,
            // LLVM's metadata has no extension types.
            _ => return None,
        })
    }

    /// An error that is made in advance would have to be dropped for each token.
    #[inline(always)]
    fn next(&mut self) -> Result<Token<'a>> {
        match self.token() {
            Some(token) => Ok(token),
            None => Err(INVALID),
        }
    }

    pub fn number(&mut self) -> Result<u32> {
        match self.next()? {
            Token::Unsigned(value) => value.try_into().map_err(|_| WRONG_TYPE),
            _ => Err(WRONG_TYPE),
        }
    }

    /// LLVM writes some flags as booleans, and others as numbers.
    pub fn flag(&mut self) -> Result<bool> {
        match self.next()? {
            Token::Bool(value) => Ok(value),
            Token::Unsigned(value) => Ok(value != 0),
            _ => Err(WRONG_TYPE),
        }
    }

    #[inline]
    pub fn string(&mut self) -> Result<&'a [u8]> {
        match self.next()? {
            Token::Str(text) => Ok(text),
            _ => Err(WRONG_TYPE),
        }
    }

    /// Calls `element`, which must read one value, for each element of an array.
    pub fn array(&mut self, mut element: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let Token::Array(len) = self.next()? else { return Err(WRONG_TYPE) };
        (0..len).try_for_each(|_| element(self))
    }

    /// Calls `value`, which must read one value, with each key of a map.
    pub fn map(&mut self, mut value: impl FnMut(&mut Self, &[u8]) -> Result<()>) -> Result<()> {
        let Token::Map(len) = self.next()? else { return Err(WRONG_TYPE) };
        for _ in 0..len {
            let key = self.string()?;
            value(self, key)?;
        }
        Ok(())
    }

    /// Steps over one value, however deeply it nests.
    pub fn skip(&mut self) -> Result<()> {
        let mut pending = 1u64;
        while pending > 0 {
            let children = match self.next()? {
                Token::Array(len) => len,
                Token::Map(len) => 2 * len,
                _ => 0,
            };
            pending = (pending - 1).saturating_add(children);
        }
        Ok(())
    }
}
