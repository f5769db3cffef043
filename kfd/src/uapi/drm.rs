//! What all DRM render nodes take (linux: include/uapi/drm/drm.h).

declare! {
    const DRM_CLOEXEC: u32 = 0o200_0000;
    const DRM_RDWR: u32 = 2;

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
}
