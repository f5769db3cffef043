//! Sync objects whose fences the CPU signals (linux: drm_syncobj.c). No GPU job makes a fence here.

use super::{Answer, Call, file::File, unsupported};
use crate::{FileId, OpenFile, memory::SparseFile};
use kfd::{Errno, uapi::*};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The last point that has a fence, if any has. A fence that is on no timeline is at point 0.
#[derive(Clone, Default)]
pub(super) struct SyncObject(Arc<Mutex<Option<u64>>>);

impl SyncObject {
    fn point(&self) -> MutexGuard<'_, Option<u64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Call<'_> {
    fn add_handle(&mut self, file: FileId, object: SyncObject) -> Answer<u32> {
        let objects = &mut self.common.render(file)?.sync_objects;
        let handle = objects.last_key_value().map_or(1, |(handle, _)| handle + 1);
        objects.insert(handle, object);
        Ok(handle)
    }

    /// The objects in an array of handles, each with its point from another, which may be null.
    fn points(
        &mut self,
        file: FileId,
        [handles, points]: [u64; 2],
        count: u32,
    ) -> Answer<Vec<(SyncObject, u64)>> {
        if count == 0 {
            return Err(Errno::EINVAL.into());
        }
        let handles: Vec<u32> = self.client().get_array(handles, count)?;
        let points = match points {
            0 => vec![0; handles.len()],
            _ => self.client().get_array(points, count)?,
        };
        let objects = &self.common.render(file)?.sync_objects;
        let find = |(handle, point)| Ok((objects.get(handle).ok_or(Errno::ENOENT)?.clone(), point));
        handles.iter().zip(points).map(find).collect()
    }

    pub(super) fn sync_create(&mut self, file: FileId, args: &mut DrmSyncobjCreate) -> Answer {
        if args.flags & !DRM_SYNCOBJ_CREATE_SIGNALED != 0 {
            return Err(Errno::EINVAL.into());
        }
        let object = SyncObject::default();
        *object.point() = (args.flags != 0).then_some(0);
        args.handle = self.add_handle(file, object)?;
        Ok(())
    }

    pub(super) fn sync_destroy(&mut self, file: FileId, args: &mut DrmSyncobjDestroy) -> Answer {
        self.common.render(file)?.sync_objects.remove(&args.handle).ok_or(Errno::EINVAL)?;
        Ok(())
    }

    pub(super) fn sync_export(&mut self, file: FileId, args: &mut DrmSyncobjHandleToFd) -> Answer {
        if args.flags != 0 {
            return unsupported("sync files");
        }
        let objects = &self.common.render(file)?.sync_objects;
        let object = objects.get(&args.handle).ok_or(Errno::EINVAL)?.clone();
        let memfd = SparseFile::new("syncobj", 0)?;
        let theirs = memfd.fd.try_clone().map_err(|_| Errno::EMFILE)?;
        args.fd = self.client().install(OpenFile { id: memfd.id, memfd: theirs })?;
        self.common.files.insert(memfd.id, File::SyncObject { object, _memfd: memfd });
        Ok(())
    }

    /// Unlike a buffer, an object gets a new handle each time.
    pub(super) fn sync_import(&mut self, file: FileId, args: &mut DrmSyncobjFdToHandle) -> Answer {
        if args.flags != 0 {
            return unsupported("sync files");
        }
        let found = self.client().file(args.fd).and_then(|file| self.common.files.get(&file));
        let Some(File::SyncObject { object, .. }) = found else { return Err(Errno::EINVAL.into()) };
        args.handle = self.add_handle(file, object.clone())?;
        Ok(())
    }

    /// Gives each object this one fence, or none.
    pub(super) fn sync_replace(
        &mut self,
        file: FileId,
        handles: u64,
        count: u32,
        point: Option<u64>,
    ) -> Answer {
        for (object, _) in self.points(file, [handles, 0], count)? {
            *object.point() = point;
        }
        Ok(())
    }

    /// A timeline never goes back (linux: dma_fence_chain_init).
    pub(super) fn sync_add_points(
        &mut self,
        file: FileId,
        args: &mut DrmSyncobjTimelineSignal,
    ) -> Answer {
        for (object, point) in self.points(file, [args.handles, args.points], args.count_handles)? {
            let mut last = object.point();
            *last = last.max(Some(point));
        }
        Ok(())
    }

    pub(super) fn sync_wait(&mut self, file: FileId, args: &mut DrmSyncobjTimelineWait) -> Answer {
        let points = self.points(file, [args.handles, args.points], args.count_handles)?;
        let reached: Vec<_> =
            points.iter().map(|(object, point)| *object.point() >= Some(*point)).collect();
        let has = |flag| args.flags & flag != 0;
        if reached.contains(&false) && !has(DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT) {
            return Err(Errno::EINVAL.into());
        }
        let lacks_one = reached.contains(&false) && has(DRM_SYNCOBJ_WAIT_FLAGS_WAIT_ALL);
        match reached.iter().position(|&is_reached| is_reached) {
            Some(first) if !lacks_one => args.first_signaled = first as u32,
            _ if args.timeout_nsec == 0 => return Err(Errno::ETIME.into()),
            _ => return unsupported("sleeping on a sync object"),
        }
        Ok(())
    }
}
