//! Arrays (B52).

use crate::{
    Out, Result,
    api::graph::capture,
    boundary::given,
    handles::{Kind, Table},
    process::{current_device, process},
    types::*,
};
use core::ffi::c_uint;
use rt_core::texture::{self, CUBE_FACES, Extent, Format};

pub(crate) use texture::Layout as ArrayLayout;

pub(super) struct Array {
    pub array: texture::Array,
    pub flags: c_uint,
}

pub(super) static ARRAYS: Table<Array> = Table::new(Kind::Array);

/// Where an array's elements are, for a copy. A bad handle is `hipErrorInvalidValue`.
pub(crate) fn layout(array: hipArray_t) -> Result<ArrayLayout> {
    Ok(resource(array)?.array.layout())
}

/// An array that is named as a call's source or destination, rather than as its subject.
pub(super) fn resource(array: hipArray_t) -> Result<std::sync::Arc<Array>> {
    ARRAYS.find(array.0).ok_or_else(|| ARRAYS.refuse(hipErrorInvalidValue, array.0))
}

impl HIP_ARRAY3D_DESCRIPTOR {
    pub(super) fn new(format: Format, extent: hipExtent, Flags: c_uint) -> Self {
        let DriverFormat(Format, NumChannels) = format.into();
        let hipExtent { width: Width, height: Height, depth: Depth } = extent;
        Self { Width, Height, Depth, Format, NumChannels, Flags }
    }

    pub(super) fn parse(self) -> Result<(Format, Extent)> {
        const SHAPE: c_uint = hipArrayLayered | hipArrayCubemap;
        const KNOWN: c_uint = SHAPE | hipArraySurfaceLoadStore | hipArrayTextureGather;
        let Self { Width: width, Height: height, Depth: depth, Flags: flags, .. } = self;
        let format = DriverFormat(self.Format, self.NumChannels).parse()?;
        require!(flags & !KNOWN == 0, "{flags:#x} is not a set of array flags");
        require!(
            flags & hipArrayCubemap == 0 || width == height,
            "a cubemap's faces are square, not {width} by {height}"
        );
        let extent = match (flags & SHAPE, height, depth) {
            (hipArrayDefault, 0, 0) => Extent::D1 { width },
            (hipArrayDefault, _, 0) => Extent::D2 { width, height },
            (hipArrayDefault, ..) => Extent::D3 { width, height, depth },
            (hipArrayLayered, 0, layers) => Extent::Layered1D { width, layers },
            (hipArrayLayered, _, layers) => Extent::Layered2D { width, height, layers },
            (hipArrayCubemap, ..) => {
                require!(depth == CUBE_FACES, "a cubemap's depth is 6, not {depth}");
                Extent::Cubemap { side: width }
            }
            _ => {
                require!(
                    depth.is_multiple_of(CUBE_FACES),
                    "a layered cubemap's depth is a multiple of 6, not {depth}"
                );
                Extent::LayeredCubemap { side: width, layers: depth / CUBE_FACES }
            }
        };
        require!(
            flags & hipArrayTextureGather == 0 || matches!(extent, Extent::D2 { .. }),
            "hipArrayTextureGather is only for 2D arrays"
        );
        Ok((format, extent))
    }
}

impl Array {
    /// A dimension that it lacks is zero.
    pub fn extent(&self) -> hipExtent {
        let [width, height, depth] = self.array.extent().sizes();
        match self.array.extent() {
            Extent::D1 { .. } => hipExtent { width, height: 0, depth: 0 },
            Extent::D2 { .. } => hipExtent { width, height, depth: 0 },
            Extent::Layered1D { .. } => hipExtent { width, height: 0, depth },
            _ => hipExtent { width, height, depth },
        }
    }
}

fn create(out: Out<hipArray_t>, descriptor: HIP_ARRAY3D_DESCRIPTOR) -> Result {
    capture::forbid()?;
    let (device, out) = (current_device()?, out.required()?);
    let (format, extent) = descriptor.parse()?;
    let array = Array { array: device.array(format, extent)?, flags: descriptor.Flags };
    out.write(hipArray_t(ARRAYS.insert(array)?));
    Ok(())
}

fn create_from_channels(
    out: Out<hipArray_t>,
    channels: Option<&hipChannelFormatDesc>,
    extent: hipExtent,
    flags: c_uint,
) -> Result {
    create(
        out,
        HIP_ARRAY3D_DESCRIPTOR::new(
            given(channels.copied(), "the format")?.parse()?,
            extent,
            flags,
        ),
    )
}

/// AMD's codes for freeing what is not there.
pub(super) fn code_for_freeing(handle: usize) -> hipError_t {
    if handle == 0 { hipErrorInvalidValue } else { hipErrorContextIsDestroyed }
}

fn free(handle: hipArray_t) -> Result {
    capture::forbid()?;
    process()?;
    let refuse = |_| ARRAYS.refuse(code_for_freeing(handle.0), handle.0);
    // A texture may keep the memory, but the call waits all the same (B60).
    Ok(ARRAYS.remove(handle.0).map_err(refuse)?.array.device().synchronize()?)
}

fn describe(handle: hipArray_t) -> Result<HIP_ARRAY3D_DESCRIPTOR> {
    process()?;
    let array = ARRAYS.get(handle.0)?;
    Ok(HIP_ARRAY3D_DESCRIPTOR::new(array.array.format(), array.extent(), array.flags))
}

export!(
    /// Allocates a 2D array on the current device, or a 1D one if the height is zero.
    fn hipMallocArray(
        array: Out<hipArray_t>,
        channels: Option<&hipChannelFormatDesc>,
        width: usize,
        height: usize,
        flags: c_uint,
    ) -> Result {
        create_from_channels(array, channels, hipExtent { width, height, depth: 0 }, flags)
    }

    /// Allocates an array of any shape. The depth counts layers and faces, where it has them.
    fn hipMalloc3DArray(
        array: Out<hipArray_t>,
        channels: Option<&hipChannelFormatDesc>,
        extent: hipExtent,
        flags: c_uint,
    ) -> Result {
        create_from_channels(array, channels, extent, flags)
    }

    /// [`hipMallocArray`].
    fn hipArrayCreate(array: Out<hipArray_t>, descriptor: Option<&HIP_ARRAY_DESCRIPTOR>) -> Result {
        let HIP_ARRAY_DESCRIPTOR { Width, Height, Format, NumChannels } =
            given(descriptor.copied(), "the descriptor")?;
        let (Depth, Flags) = (0, hipArrayDefault);
        create(array, HIP_ARRAY3D_DESCRIPTOR { Width, Height, Depth, Format, NumChannels, Flags })
    }

    /// [`hipMalloc3DArray`].
    fn hipArray3DCreate(
        array: Out<hipArray_t>,
        descriptor: Option<&HIP_ARRAY3D_DESCRIPTOR>,
    ) -> Result {
        create(array, given(descriptor.copied(), "the descriptor")?)
    }

    /// Frees an array, after its device's work so far.
    fn hipFreeArray(array: hipArray_t) -> Result {
        free(array)
    }

    /// [`hipFreeArray`].
    fn hipArrayDestroy(array: hipArray_t) -> Result {
        free(array)
    }

    /// An array's format, shape and flags.
    fn hipArrayGetInfo(
        channels: Out<hipChannelFormatDesc>,
        extent: Out<hipExtent>,
        flags: Out<c_uint>,
        array: hipArray_t,
    ) -> Result {
        process()?;
        let array = ARRAYS.get(array.0)?;
        channels.set_if_wanted(array.array.format().into());
        extent.set_if_wanted(array.extent());
        flags.set_if_wanted(array.flags);
        Ok(())
    }

    /// An array's format.
    fn hipGetChannelDesc(channels: Out<hipChannelFormatDesc>, array: hipArray_t) -> Result {
        process()?;
        channels.required()?.write(ARRAYS.get(array.0)?.array.format().into());
        Ok(())
    }

    /// An array's format, width and height.
    fn hipArrayGetDescriptor(descriptor: Out<HIP_ARRAY_DESCRIPTOR>, array: hipArray_t) -> Result {
        let HIP_ARRAY3D_DESCRIPTOR { Width, Height, Format, NumChannels, .. } = describe(array)?;
        descriptor.set(HIP_ARRAY_DESCRIPTOR { Width, Height, Format, NumChannels })
    }

    /// [`hipArrayGetInfo`].
    fn hipArray3DGetDescriptor(
        descriptor: Out<HIP_ARRAY3D_DESCRIPTOR>,
        array: hipArray_t,
    ) -> Result {
        descriptor.set(describe(array)?)
    }
);
