//! Spares a workgroup a system call for each load from the client's ordinary memory.

use super::{PAGE, Place};
use crate::Client;
use kfd::Errno;

const PAGES: usize = 16;

/// Copies of the pages that a workgroup has loaded from in one turn. Like a first-level cache, they
/// serve only loads that ask for no coherence, and go at each fence, atomic or coherent load.
#[derive(Default)]
pub(crate) struct ReadAhead {
    pages: Vec<(u64, Box<[u8; PAGE as usize]>)>,
    oldest: usize,
}

impl ReadAhead {
    pub fn clear(&mut self) {
        self.pages.clear();
    }

    pub fn read(
        &mut self,
        client: &dyn Client,
        place: Place,
        bytes: &mut [u8],
    ) -> Result<(), Errno> {
        let (offset, len) = ((place.address() % PAGE) as usize, bytes.len());
        if place.pointer().is_some() || offset + len > PAGE as usize {
            return place.read(client, bytes);
        }
        let start = place.align_down(PAGE).address();
        let index = match self.pages.iter().position(|(address, _)| *address == start) {
            Some(index) => index,
            None => self.fetch(client, start)?,
        };
        bytes.copy_from_slice(&self.pages[index].1[offset..][..len]);
        Ok(())
    }

    fn fetch(&mut self, client: &dyn Client, start: u64) -> Result<usize, Errno> {
        let index = if self.pages.len() < PAGES {
            self.pages.push((start, Box::new([0; _])));
            self.pages.len() - 1
        } else {
            self.oldest = (self.oldest + 1) % PAGES;
            self.oldest
        };
        self.pages[index].0 = start;
        client.read(start, &mut *self.pages[index].1).inspect_err(|_| self.clear())?;
        Ok(index)
    }

    /// Stores to memory at once, and to the copies.
    pub fn write(&mut self, client: &dyn Client, place: Place, bytes: &[u8]) -> Result<(), Errno> {
        place.write(client, bytes)?;
        let Place::User(address) = place else { return Ok(()) };
        for (start, copy) in &mut self.pages {
            let (from, to) =
                (address.max(*start), (address + bytes.len() as u64).min(*start + PAGE));
            if from < to {
                copy[(from - *start) as usize..(to - *start) as usize]
                    .copy_from_slice(&bytes[(from - address) as usize..(to - address) as usize]);
            }
        }
        Ok(())
    }
}
