//! What all DRM render nodes take (linux: include/uapi/drm/drm.h).

declare! {
    const DRM_CLOEXEC: u32 = 0o200_0000;
    const DRM_SYNCOBJ_CREATE_SIGNALED: u32 = 1;
    const DRM_SYNCOBJ_WAIT_FLAGS_WAIT_ALL: u32 = 1;
    const DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT: u32 = 2;

    struct DrmVersion = "struct drm_version", DRM_IOCTL_VERSION = WR(DRM, 0x00) {
        version_major: i32,
        version_minor: i32,
        version_patchlevel: i32,
        pad as "": u32,
        name_len: u64,
        name: u64,
        date_len: u64,
        date: u64,
        desc_len: u64,
        desc: u64,
    }

    struct DrmClient = "struct drm_client", DRM_IOCTL_GET_CLIENT = WR(DRM, 0x05) {
        idx: i32,
        auth: i32,
        pid: u64,
        uid: u64,
        magic: u64,
        iocs: u64,
    }

    struct DrmGemClose = "struct drm_gem_close", DRM_IOCTL_GEM_CLOSE = W(DRM, 0x09) {
        handle: u32,
        pad: u32,
    }

    struct DrmGetCap = "struct drm_get_cap", DRM_IOCTL_GET_CAP = WR(DRM, 0x0c) {
        capability: u64,
        value: u64,
    }

    struct DrmPrimeHandleToFd = "struct drm_prime_handle", DRM_IOCTL_PRIME_HANDLE_TO_FD = WR(DRM, 0x2d) {
        handle: u32,
        flags: u32,
        fd: i32,
    }

    struct DrmPrimeFdToHandle = "struct drm_prime_handle", DRM_IOCTL_PRIME_FD_TO_HANDLE = WR(DRM, 0x2e) {
        handle: u32,
        flags: u32,
        fd: i32,
    }

    struct DrmSyncobjCreate = "struct drm_syncobj_create", DRM_IOCTL_SYNCOBJ_CREATE = WR(DRM, 0xbf) {
        handle: u32,
        flags: u32,
    }

    struct DrmSyncobjDestroy = "struct drm_syncobj_destroy", DRM_IOCTL_SYNCOBJ_DESTROY = WR(DRM, 0xc0) {
        handle: u32,
        pad: u32,
    }

    struct DrmSyncobjHandleToFd = "struct drm_syncobj_handle", DRM_IOCTL_SYNCOBJ_HANDLE_TO_FD = WR(DRM, 0xc1) {
        handle: u32,
        flags: u32,
        fd: i32,
        pad: u32,
    }

    struct DrmSyncobjFdToHandle = "struct drm_syncobj_handle", DRM_IOCTL_SYNCOBJ_FD_TO_HANDLE = WR(DRM, 0xc2) {
        handle: u32,
        flags: u32,
        fd: i32,
        pad: u32,
    }

    struct DrmSyncobjReset = "struct drm_syncobj_array", DRM_IOCTL_SYNCOBJ_RESET = WR(DRM, 0xc4) {
        handles: u64,
        count_handles: u32,
        pad: u32,
    }

    struct DrmSyncobjSignal = "struct drm_syncobj_array", DRM_IOCTL_SYNCOBJ_SIGNAL = WR(DRM, 0xc5) {
        handles: u64,
        count_handles: u32,
        pad: u32,
    }

    struct DrmSyncobjTimelineWait = "struct drm_syncobj_timeline_wait", DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT = WR(DRM, 0xca) {
        handles: u64,
        points: u64,
        timeout_nsec: i64,
        count_handles: u32,
        flags: u32,
        first_signaled: u32,
        pad: u32,
        deadline_nsec: u64,
    }

    struct DrmSyncobjTimelineSignal = "struct drm_syncobj_timeline_array", DRM_IOCTL_SYNCOBJ_TIMELINE_SIGNAL = WR(DRM, 0xcd) {
        handles: u64,
        points: u64,
        count_handles: u32,
        flags: u32,
    }
}
