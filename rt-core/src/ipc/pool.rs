//! Pools that hold the blocks of another process's pool.

use super::Extent;
use crate::pool::{Pool, PoolOptions};
use crate::{Device, Error, Result};
use alloc::sync::Arc;
use amdgpu_pm4::GpuAddress;
use kfd::Fd;

impl Device {
    /// A pool that allocates nothing, and [imports](Pool::import) blocks instead. `source` is the
    /// caller's name for the pool that they come from.
    pub fn import_pool(&self, source: u128) -> Result<Pool> {
        self.open_pool(PoolOptions { imported: true, ..Default::default() }, Some(source))
    }
}

impl Pool {
    /// Makes the [export](crate::Runtime::export) of a pool's block one of this imported pool's,
    /// until it is freed like any other. The descriptor stays the caller's.
    pub fn import(&self, dmabuf: Fd, extent: Extent) -> Result<GpuAddress> {
        if !self.options().imported || extent.offset != 0 {
            return Err(Error::Invalid("only an imported pool takes blocks, and only a pool's"));
        }
        if self.device().owner_of(dmabuf, extent)? != *self.device() {
            return Err(Error::Invalid("the block is not of the pool's device"));
        }
        self.adopt(Arc::new(kfd::Buffer::import(self.device().gpu()?, dmabuf)?), extent.bytes)
    }
}
