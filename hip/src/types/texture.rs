//! Arrays, textures and surfaces.
//!
//! The driver API repeats several enums under other names, with the same values. Its structs use
//! the runtime API's here.

use super::hipChannelFormatDesc;
use core::ffi::{c_int, c_uint};
use zerocopy::FromZeros;

/// A `float` that is compared by its bits.
#[derive(Clone, Copy, Debug, FromZeros)]
#[repr(transparent)]
pub struct Float(pub f32);

impl PartialEq for Float {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Float {}

/// The union in a resource's description. Each of its members is a prefix of the pitched one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromZeros)]
#[repr(C)]
pub struct Resource<F> {
    /// An array, a mipmapped array or an address.
    pub handle: usize,
    pub format: F,
    /// In bytes for linear memory, and in elements for pitched.
    pub width: usize,
    pub height: usize,
    pub pitch: usize,
}

/// How the driver API gives a format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromZeros)]
#[repr(C)]
pub struct DriverFormat(pub hipArray_Format, pub c_uint);

/// The driver API's union, which is padded to 128 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromZeros)]
#[repr(C)]
pub struct DriverResource(pub Resource<DriverFormat>, pub [c_int; 22]);

c_types! {
    /// An array, or one level of a mipmapped array.
    handle hipArray_t {}

    /// The address of a [`hipMipmappedArray`].
    handle hipMipmappedArray_t {}

    /// The address of a texture's descriptors.
    handle hipTextureObject_t {}

    /// The address of a surface's descriptor.
    handle hipSurfaceObject_t {}

    /// The number in each channel of an element.
    enum hipArray_Format {
        HIP_AD_FORMAT_UNSIGNED_INT8 = 0x01,
        HIP_AD_FORMAT_UNSIGNED_INT16 = 0x02,
        HIP_AD_FORMAT_UNSIGNED_INT32 = 0x03,
        HIP_AD_FORMAT_SIGNED_INT8 = 0x08,
        HIP_AD_FORMAT_SIGNED_INT16 = 0x09,
        HIP_AD_FORMAT_SIGNED_INT32 = 0x0a,
        HIP_AD_FORMAT_HALF = 0x10,
        HIP_AD_FORMAT_FLOAT = 0x20,
    }

    // hipMalloc3DArray
    flags c_uint {
        hipArrayDefault = 0x0,
        hipArrayLayered = 0x1,
        hipArraySurfaceLoadStore = 0x2,
        hipArrayCubemap = 0x4,
        hipArrayTextureGather = 0x8,
    }

    /// An array of one or two dimensions.
    struct HIP_ARRAY_DESCRIPTOR {
        Width: usize,
        Height: usize,
        Format: hipArray_Format,
        NumChannels: c_uint,
    }

    /// Any array. A dimension that it lacks is zero.
    struct HIP_ARRAY3D_DESCRIPTOR {
        Width: usize,
        Height: usize,
        Depth: usize,
        Format: hipArray_Format,
        NumChannels: c_uint,
        Flags: c_uint,
    }

    /// What a program can read through a [`hipMipmappedArray_t`].
    struct hipMipmappedArray {
        data: usize,
        desc: hipChannelFormatDesc,
        r#type: c_uint,
        width: c_uint,
        height: c_uint,
        depth: c_uint,
        min_mipmap_level: c_uint,
        max_mipmap_level: c_uint,
        flags: c_uint,
        format: hipArray_Format,
        num_channels: c_uint,
    }

    /// What a texture reads.
    enum hipResourceType {
        hipResourceTypeArray = 0,
        hipResourceTypeMipmappedArray = 1,
        hipResourceTypeLinear = 2,
        hipResourceTypePitch2D = 3,
    }

    /// The memory behind a texture or a surface.
    struct hipResourceDesc {
        resType: hipResourceType,
        res: Resource<hipChannelFormatDesc>,
    }

    /// The driver API's [`hipResourceDesc`].
    struct HIP_RESOURCE_DESC {
        resType: hipResourceType,
        res: DriverResource,
        flags: c_uint,
    }

    /// What lies beyond a texture's edge.
    enum hipTextureAddressMode {
        hipAddressModeWrap = 0,
        hipAddressModeClamp = 1,
        hipAddressModeMirror = 2,
        hipAddressModeBorder = 3,
    }

    /// What lies between two elements, or two levels.
    enum hipTextureFilterMode {
        hipFilterModePoint = 0,
        hipFilterModeLinear = 1,
    }

    /// Whether small integers are read as fractions.
    enum hipTextureReadMode {
        hipReadModeElementType = 0,
        hipReadModeNormalizedFloat = 1,
    }

    /// How a texture is sampled.
    struct hipTextureDesc {
        addressMode: [hipTextureAddressMode; 3],
        filterMode: hipTextureFilterMode,
        readMode: hipTextureReadMode,
        sRGB: c_int,
        borderColor: [Float; 4],
        normalizedCoords: c_int,
        maxAnisotropy: c_uint,
        mipmapFilterMode: hipTextureFilterMode,
        mipmapLevelBias: Float,
        minMipmapLevelClamp: Float,
        maxMipmapLevelClamp: Float,
    }

    /// The driver API's [`hipTextureDesc`].
    struct HIP_TEXTURE_DESC {
        addressMode: [hipTextureAddressMode; 3],
        filterMode: hipTextureFilterMode,
        flags: c_uint,
        maxAnisotropy: c_uint,
        mipmapFilterMode: hipTextureFilterMode,
        mipmapLevelBias: Float,
        minMipmapLevelClamp: Float,
        maxMipmapLevelClamp: Float,
        borderColor: [Float; 4],
        reserved: [c_int; 12],
    }

    // HIP_TEXTURE_DESC and hipTexRefSetFlags
    flags c_uint {
        HIP_TRSF_READ_AS_INTEGER = 0x01,
        HIP_TRSF_NORMALIZED_COORDINATES = 0x02,
        HIP_TRSF_SRGB = 0x10,
    }

    // hipTexRefSetArray
    flags c_uint {
        HIP_TRSA_OVERRIDE_FORMAT = 0x01,
    }

    /// The format that a view gives an array. Each kind of number has three: of one, two and four
    /// channels.
    enum hipResourceViewFormat {
        hipResViewFormatNone = 0x00,
        hipResViewFormatUnsignedChar1 = 0x01,
        hipResViewFormatFloat4 = 0x18,
        hipResViewFormatUnsignedBlockCompressed7 = 0x22,
    }

    /// A part of an array, or another format for it.
    struct hipResourceViewDesc {
        format: hipResourceViewFormat,
        width: usize,
        height: usize,
        depth: usize,
        firstMipmapLevel: c_uint,
        lastMipmapLevel: c_uint,
        firstLayer: c_uint,
        lastLayer: c_uint,
    }

    /// A `texture<>` variable. Kernels read their device's copy of it.
    struct textureReference {
        normalized: c_int,
        readMode: hipTextureReadMode,
        filterMode: hipTextureFilterMode,
        addressMode: [hipTextureAddressMode; 3],
        channelDesc: hipChannelFormatDesc,
        sRGB: c_int,
        maxAnisotropy: c_uint,
        mipmapFilterMode: hipTextureFilterMode,
        mipmapLevelBias: Float,
        minMipmapLevelClamp: Float,
        maxMipmapLevelClamp: Float,
        textureObject: hipTextureObject_t,
        numChannels: c_int,
        format: hipArray_Format,
    }
}

/// The driver API's [`hipResourceViewDesc`], which only adds reserved words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromZeros)]
#[repr(C)]
pub struct HIP_RESOURCE_VIEW_DESC(pub hipResourceViewDesc, pub [c_uint; 16]);
