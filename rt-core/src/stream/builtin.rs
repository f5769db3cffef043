//! Making the GPU see code that has just been loaded.

use crate::{Result, Stream, queue::Need};
use amdgpu_pm4::{
    GpuAddress,
    aql::{Fences, Pm4Indirect},
    pm4::AcquireMem,
};

impl Stream {
    /// Drops whatever the GPU has cached of code that was once at these addresses (C3).
    pub(crate) fn invalidate_code(&self, base: GpuAddress, bytes: usize) -> Result<()> {
        let words =
            AcquireMem::invalidate_code(self.device.generation().family, base, bytes as u64)
                .encode()?;
        // The invalidation writes nothing back, so a marker does that for the upload first.
        self.tail()?;
        let need = Need::with_arguments(size_of_val(&*words) as u32, 4).expect("a few words fit");
        self.submit(need, |turn| {
            let state = &mut *turn.state;
            let (to, address) = state.ring.arguments();
            // On an idle queue it needs no fences, as in ROCr, and its own signal ends the work.
            let is_idle = state.ring.is_idle();
            let marker = is_idle.then(|| state.ring.prepare_marker(&self.device)).transpose()?;
            let (fences, signal) = match &marker {
                Some(marker) => (Fences::NONE, marker.signal.handle()),
                None => (Fences::SYSTEM, GpuAddress::NULL),
            };
            let packet = Pm4Indirect::new(fences, address, words.len() as u32, signal)?;
            // SAFETY: the ring has room for the words, and keeps them until the packet completes.
            unsafe {
                to.cast::<u32>().as_ptr().copy_from_nonoverlapping(words.as_ptr(), words.len());
                state.ring.push_with_arguments(need, packet, None);
            }
            marker.inspect(|marker| state.ring.note_marker(marker));
            Ok(())
        })
    }
}
