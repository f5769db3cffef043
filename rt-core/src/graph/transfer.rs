//! Copies and fills as operations.

use super::{Operation, dispatch::Dispatch, operation::Work};
use crate::{
    Device, RawArguments, Result,
    copy::{Residence, Transfer},
};

impl Operation {
    /// Copies or fills as [`Stream::transfer`](crate::Stream::transfer) would on `device`. Where that
    /// takes one kernel, this is a prebuilt packet; otherwise it is
    /// [`transfer_at_launch`](Self::transfer_at_launch).
    ///
    /// # Safety
    ///
    /// At every replay its memory is still allocated, and the host leaves it alone while the node runs.
    pub unsafe fn transfer(device: &Device, transfer: Transfer) -> Result<Self> {
        // SAFETY: passed on to the caller. The arguments are a slice.
        unsafe {
            let Some(launch) = device.lower(&transfer)? else {
                return Ok(Self::transfer_at_launch(device, transfer));
            };
            let arguments = RawArguments::Packed(launch.arguments());
            let mut dispatch = Dispatch::new(device, launch.plan, &launch.shape, arguments)?;
            dispatch.transfer = Some(transfer.into());
            Ok(Self::new(Work::Dispatch(dispatch), Some(device), None))
        }
    }

    /// A transfer that each launch checks and gives to the stream, so its memory need not exist yet.
    /// If an end is ordinary host memory, the launch waits for the nodes before this one.
    ///
    /// # Safety
    ///
    /// At every replay its host memory is valid, and the host leaves that alone while the node runs.
    pub unsafe fn transfer_at_launch(device: &Device, transfer: Transfer) -> Self {
        Self::on_stream(Some(device), move |stream| {
            let prepared = stream.prepare(&transfer)?;
            // A stream would read such memory at once, and an earlier node may write it.
            if prepared.ends().is_some_and(|ends| ends.src == Some(Residence::Pageable)) {
                stream.synchronize()?;
            }
            // SAFETY: whoever made the operation vouches for the memory.
            unsafe { prepared.start() }
        })
    }
}
