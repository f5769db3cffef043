//! What is in the 64 bytes of a handle.

use crate::Result;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// It changes with the layout of handles or of the messages about them.
const FORMAT: [u8; 4] = *b"bpl1";

/// What a handle stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Memory = 1,
    Event,
    /// Its `id` is the driver's for the GPU.
    Pool,
    /// An allocation from a pool.
    Block,
}

#[derive(
    Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, FromBytes, IntoBytes, Immutable,
)]
#[repr(C)]
pub struct Handle {
    format: [u8; 4],
    subject: u32,
    /// The random name of the exporter's socket.
    pub exporter: u64,
    /// The exporter's number for the subject, which it never gives to another.
    pub id: u64,
    /// The exporter's pointer, for memory.
    pub address: u64,
    /// The exporter's number for the pool, for memory of a pool.
    pub pool: u64,
    unused: [u64; 2],
    /// All the rest, hashed with a random key that only the exporter has.
    pub token: u64,
}

impl Handle {
    /// One that is yet to be [signed](super::exporter::sign).
    pub fn new(subject: Subject, id: u64, address: u64, pool: u64) -> Self {
        Self { format: FORMAT, subject: subject as u32, id, address, pool, ..Self::default() }
    }

    /// Reads what C gave. Only the exporter can tell whether the rest is intact.
    pub fn parse(bytes: [u8; 64], subject: Subject) -> Result<Self> {
        let handle: Self = zerocopy::transmute!(bytes);
        require!(
            handle.format == FORMAT,
            "the handle is damaged, or was not made by this version of bellpull"
        );
        require!(handle.is(subject), "the handle is damaged, or is for another kind of thing");
        Ok(handle)
    }

    pub fn is(&self, subject: Subject) -> bool {
        self.subject == subject as u32
    }

    pub fn with_token(self, token: u64) -> Self {
        Self { token, ..self }
    }

    pub fn bytes(self) -> [u8; 64] {
        zerocopy::transmute!(self)
    }
}
