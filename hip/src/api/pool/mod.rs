//! Stream-ordered allocation.

mod settings;

pub use settings::*;

use super::{
    graph::{self, capture},
    memory::{address_of, pointer_to},
    stream::resolve,
    vmm::{device_at, is_exportable},
};
use crate::{
    Out, Result,
    boundary::given,
    handles::{Kind, Table, lock},
    process::{device, process, running},
    types::*,
};
use allocator::OrderedMap;
use core::{
    ffi::{c_int, c_void},
    ptr,
};
use rt_core::{
    Device, GpuAddress, Stream,
    pool::{Pool, PoolOptions},
    vmm::Access,
};
use std::sync::Mutex;

static POOLS: Table<Pool> = Table::new(Kind::Pool);
/// The handle of each pool, by its id.
static HANDLES: Mutex<OrderedMap<hipMemPool_t>> = Mutex::new(OrderedMap::new());
/// By the device's index, once either is asked for.
static DEVICE_POOLS: Mutex<Vec<Option<DevicePools>>> = Mutex::new(Vec::new());

#[derive(Clone, Copy)]
struct DevicePools {
    default: hipMemPool_t,
    /// What `hipMallocAsync` uses.
    current: hipMemPool_t,
}

pub(crate) fn register(pool: Pool) -> Result<hipMemPool_t> {
    let id = pool.id();
    let handle = hipMemPool_t(POOLS.insert(pool)?);
    lock(&HANDLES).insert(id, handle);
    Ok(handle)
}

pub(crate) fn find(handle: hipMemPool_t) -> Result<Pool> {
    process()?;
    let pool = POOLS.find(handle.0).ok_or_else(|| POOLS.refuse(hipErrorInvalidValue, handle.0))?;
    Ok(Pool::clone(&pool))
}

/// The pool that an allocation came from, unless that has been destroyed.
pub(crate) fn handle_of(address: GpuAddress) -> Option<hipMemPool_t> {
    let pool = running()?.runtime.pool_of(address)?;
    lock(&HANDLES).get(pool.id()).copied()
}

/// How an allocation can be exported, if it is a pool's or is mapped.
pub(crate) fn handle_types_of(address: GpuAddress) -> Option<u32> {
    let runtime = &running()?.runtime;
    let exportable = match runtime.pool_of(address) {
        Some(pool) => pool.options().exportable,
        None => is_exportable(runtime.physical_at(address).ok()?.class().tag),
    };
    Some(hipMemAllocationHandleType::of(exportable).0)
}

/// Destroys the device's pools, but for its default one, which gets its first settings back.
pub(crate) fn reset(device: &Device) -> Result {
    let mut by_device = lock(&DEVICE_POOLS);
    let pools = by_device.get_mut(device.index()).and_then(Option::as_mut);
    let default = pools.as_ref().map(|pools| find(pools.default)).transpose()?;
    let kept = default.as_ref().map(Pool::id);
    POOLS.remove_all(|pool| pool.device() == device && Some(pool.id()) != kept);
    lock(&HANDLES).remove_where(|handle| POOLS.find(handle.0).is_none());
    pools.into_iter().for_each(|pools| pools.current = pools.default);
    drop(by_device);
    default.as_ref().map_or(Ok(()), restore_defaults)
}

fn with_pools<R>(
    device: &Device,
    use_them: impl FnOnce(&mut DevicePools) -> Result<R>,
) -> Result<R> {
    let mut by_device = lock(&DEVICE_POOLS);
    if let Some(Some(pools)) = by_device.get_mut(device.index()) {
        return use_them(pools);
    }
    let default = register(device.pool()?)?;
    by_device.resize(process()?.device_count(), None);
    use_them(by_device[device.index()].insert(DevicePools { default, current: default }))
}

#[inline(always)]
fn allocate(out: Out<*mut c_void>, bytes: usize, pool: &Pool, stream: &Stream) -> Result {
    let out = out.required()?.write(ptr::null_mut());
    *out = pointer_to(match bytes {
        0 => return Ok(()),
        _ if stream.is_capturing() => record_allocation(bytes, pool, stream)?,
        _ => graph::with_idle_memory(|| pool.allocate(stream, bytes))?,
    });
    Ok(())
}

/// A graph has memory of its own, and takes only the device and the access list from the pool.
#[cold]
fn record_allocation(bytes: usize, pool: &Pool, stream: &Stream) -> Result<GpuAddress> {
    require!(!pool.options().imported, "an imported pool cannot allocate");
    let is_peer = |peer: &Device| peer != pool.device() && pool.access(peer) != Access::None;
    let peers: Vec<_> = process()?.runtime.devices().filter(is_peer).collect();
    capture::allocate(stream, pool.device(), &peers, bytes)
}

export!(
    /// Allocates from the current pool of the stream's device, for the stream's later work.
    fn hipMallocAsync(pointer: Out<*mut c_void>, bytes: usize, stream: hipStream_t) -> Result {
        let stream = resolve(stream)?;
        let pool = with_pools(stream.device(), |pools| find(pools.current))?;
        allocate(pointer, bytes, &pool, &stream)
    }

    /// [`hipMallocAsync`] from a pool of any device.
    fn hipMallocFromPoolAsync(
        pointer: Out<*mut c_void>,
        bytes: usize,
        pool: hipMemPool_t,
        stream: hipStream_t,
    ) -> Result {
        allocate(pointer, bytes, &find(pool)?, &*resolve(stream)?)
    }

    /// Frees a pool's memory after the stream's work so far. For any other memory it waits, as
    /// [`hipFree`](super::hipFree) does.
    fn hipFreeAsync(pointer: *mut c_void, stream: hipStream_t) -> Result {
        let (stream, address) = (resolve(stream)?, address_of(pointer));
        if pointer.is_null() {
            return Ok(());
        }
        if stream.is_capturing() {
            return capture::free(&stream, address);
        }
        graph::free_allocation(address, Some(&stream)).unwrap_or_else(|| {
            // SAFETY: no Rust value owns what C allocated, and the caller gives it up.
            Ok(unsafe { stream.free(address) }?)
        })
    }

    /// Creates a pool, which has no addresses or memory until it is used.
    fn hipMemPoolCreate(pool: Out<hipMemPool_t>, properties: Option<&hipMemPoolProps>) -> Result {
        let (pool, properties) = (pool.required()?, given(properties, "the properties")?);
        let hipMemPoolProps { allocType, handleTypes, maxSize, .. } = *properties;
        require!(allocType == hipMemAllocationTypePinned, "a pool cannot hold {allocType:?}");
        let device = device_at(&properties.location, hipErrorInvalidValue)?;
        let exportable = handleTypes == hipMemHandleTypePosixFileDescriptor;
        require!(
            exportable || handleTypes == hipMemHandleTypeNone,
            "a pool cannot be exported as {handleTypes:?}"
        );
        let max_bytes = (maxSize != 0).then_some(maxSize as u64);
        let options = PoolOptions { exportable, max_bytes, imported: false };
        pool.write(register(device.pool_with(options)?)?);
        Ok(())
    }

    /// Destroys a pool. Its allocations stay until they are freed.
    fn hipMemPoolDestroy(handle: hipMemPool_t) -> Result {
        let pool = find(handle)?;
        with_pools(pool.device(), |pools| {
            require!(handle != pools.default, "a device's default pool cannot be destroyed");
            POOLS.remove(handle.0).map_err(|error| error.with_code(hipErrorInvalidValue))?;
            if pools.current == handle {
                pools.current = pools.default;
            }
            Ok(())
        })?;
        lock(&HANDLES).remove(pool.id());
        Ok(())
    }

    /// The pool that a device starts with.
    fn hipDeviceGetDefaultMemPool(pool: Out<hipMemPool_t>, ordinal: c_int) -> Result {
        let pool = pool.required()?;
        pool.write(with_pools(device(ordinal)?, |pools| Ok(pools.default))?);
        Ok(())
    }

    /// The pool that [`hipMallocAsync`] uses on a device.
    fn hipDeviceGetMemPool(pool: Out<hipMemPool_t>, ordinal: c_int) -> Result {
        pool.set(with_pools(device_or_invalid(ordinal)?, |pools| Ok(pools.current))?)
    }

    /// Has [`hipMallocAsync`] use one of a device's pools.
    fn hipDeviceSetMemPool(ordinal: c_int, handle: hipMemPool_t) -> Result {
        let device = device_or_invalid(ordinal)?;
        with_pools(device, |pools| {
            let pool = find(handle)?;
            if pool.device() != device {
                let cause = format_args!("the pool is of device {}", pool.device().index());
                return Err(hipErrorInvalidDevice.because(cause));
            }
            require!(!pool.options().imported, "an imported pool cannot allocate");
            pools.current = handle;
            Ok(())
        })
    }
);

/// As in AMD's runtime, two of the calls take a bad ordinal for a bad value.
fn device_or_invalid(ordinal: c_int) -> Result<&'static Device> {
    process()?.device(ordinal).map_err(|error| error.with_code(hipErrorInvalidValue))
}
