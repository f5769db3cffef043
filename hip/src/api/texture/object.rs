//! Texture and surface objects (B54).

use super::{ByAddress, array, image_device, since_7};
use crate::{
    Out, Result,
    abi::Abi,
    boundary::given,
    process::{self, process},
    types::*,
};
use core::{ffi::c_int, mem::MaybeUninit};
use rt_core::{
    Device,
    texture::{Source, Surface, Texture},
};
use std::sync::Arc;
use zerocopy::FromZeros;

/// A texture, with what it was made from, which the program can ask for.
pub(super) struct TextureObject {
    pub texture: Texture,
    pub resource: hipResourceDesc,
    description: hipTextureDesc,
    view: hipResourceViewDesc,
}

pub(super) static TEXTURES: ByAddress<TextureObject> = ByAddress::new("texture object");
pub(super) static SURFACES: ByAddress<Surface> = ByAddress::new("surface object");

impl TextureObject {
    /// `source` is what the resource and the view come to.
    pub fn create(
        device: &Device,
        source: Source,
        resource: hipResourceDesc,
        description: hipTextureDesc,
        view: Option<hipResourceViewDesc>,
    ) -> Result<Arc<Self>> {
        require!(Abi::current().textures_follow_cuda || !source.is_empty(), "the texture is empty");
        let sampling = description.parse(&source)?;
        let code = match source {
            Source::Linear { .. } if description.sRGB == 0 => hipErrorInvalidChannelDescriptor,
            _ => hipErrorInvalidValue,
        };
        let texture =
            device.texture(source, &sampling).map_err(|error| since_7(code)(error.into()))?;
        let view = view.unwrap_or_else(FromZeros::new_zeroed);
        let object = Arc::new(Self { texture, resource, description, view });
        TEXTURES.insert(object.handle().0, object.clone());
        Ok(object)
    }

    /// Whether it holds memory of a device. Its array may be a peer's.
    pub fn holds_memory_of(&self, device: &Device) -> bool {
        self.texture.device() == device
            || matches!(self.texture.source(), Source::Array(array) if array.device() == device)
    }

    pub fn handle(&self) -> hipTextureObject_t {
        hipTextureObject_t(self.texture.address().get() as usize)
    }
}

fn create(
    out: &mut MaybeUninit<hipTextureObject_t>,
    resource: hipResourceDesc,
    description: hipTextureDesc,
    view: Option<hipResourceViewDesc>,
) -> Result {
    let device = image_device()?;
    let source = match (resource.parse()?, view) {
        (source, None) => source,
        (Source::Array(array), Some(view)) => view.apply(array)?.into(),
        _ => {
            let error = hipErrorInvalidValue.because("only an array can have a view");
            return Err(since_7(hipErrorUnknown)(error));
        }
    };
    out.write(TextureObject::create(device, source, resource, description, view)?.handle());
    Ok(())
}

fn destroy<T>(objects: &ByAddress<T>, address: usize) -> Result {
    process()?;
    if address != 0 {
        objects.remove(address, hipErrorInvalidValue)?;
    }
    Ok(())
}

fn find(texture: hipTextureObject_t) -> Result<Arc<TextureObject>> {
    process()?;
    TEXTURES.get(texture.0, hipErrorInvalidValue)
}

export!(
    /// Makes a texture over an array, or over linear or pitched memory.
    fn hipCreateTextureObject(
        texture: Out<hipTextureObject_t>,
        resource: Option<&hipResourceDesc>,
        description: Option<&hipTextureDesc>,
        view: Option<&hipResourceViewDesc>,
    ) -> Result {
        let null = since_7(hipErrorInvalidChannelDescriptor);
        let resource = given(resource.copied(), "the resource").map_err(&null)?;
        let description = given(description.copied(), "the description").map_err(&null)?;
        create(texture.required().map_err(null)?, resource, description, view.copied())
    }

    /// [`hipCreateTextureObject`].
    fn hipTexObjectCreate(
        texture: Out<hipTextureObject_t>,
        resource: Option<&HIP_RESOURCE_DESC>,
        description: Option<&HIP_TEXTURE_DESC>,
        view: Option<&HIP_RESOURCE_VIEW_DESC>,
    ) -> Result {
        let resource = given(resource.copied(), "the resource")?.for_runtime()?;
        let description = given(description.copied(), "the description")?.for_runtime()?;
        create(texture.required()?, resource, description, view.map(|view| view.0))
    }

    /// Destroys a texture, after the work that may be using it.
    fn hipDestroyTextureObject(texture: hipTextureObject_t) -> Result {
        destroy(&TEXTURES, texture.0)
    }

    /// [`hipDestroyTextureObject`].
    fn hipTexObjectDestroy(texture: hipTextureObject_t) -> Result {
        destroy(&TEXTURES, texture.0)
    }

    /// The resource that a texture was made with.
    fn hipGetTextureObjectResourceDesc(
        resource: Out<hipResourceDesc>,
        texture: hipTextureObject_t,
    ) -> Result {
        resource.set(find(texture)?.resource)
    }

    /// [`hipGetTextureObjectResourceDesc`].
    fn hipTexObjectGetResourceDesc(
        resource: Out<HIP_RESOURCE_DESC>,
        texture: hipTextureObject_t,
    ) -> Result {
        resource.set(find(texture)?.resource.for_driver()?)
    }

    /// The description that a texture was made with.
    fn hipGetTextureObjectTextureDesc(
        description: Out<hipTextureDesc>,
        texture: hipTextureObject_t,
    ) -> Result {
        description.set(find(texture)?.description)
    }

    /// [`hipGetTextureObjectTextureDesc`].
    fn hipTexObjectGetTextureDesc(
        description: Out<HIP_TEXTURE_DESC>,
        texture: hipTextureObject_t,
    ) -> Result {
        description.set(find(texture)?.description.for_driver())
    }

    /// The view that a texture was made with, or zeros.
    fn hipGetTextureObjectResourceViewDesc(
        view: Out<hipResourceViewDesc>,
        texture: hipTextureObject_t,
    ) -> Result {
        view.set(find(texture)?.view)
    }

    /// [`hipGetTextureObjectResourceViewDesc`].
    fn hipTexObjectGetResourceViewDesc(
        view: Out<HIP_RESOURCE_VIEW_DESC>,
        texture: hipTextureObject_t,
    ) -> Result {
        view.set(HIP_RESOURCE_VIEW_DESC(find(texture)?.view, [0; 16]))
    }

    /// Makes a surface, through which kernels read and write an array's elements.
    fn hipCreateSurfaceObject(
        surface: Out<hipSurfaceObject_t>,
        resource: Option<&hipResourceDesc>,
    ) -> Result {
        image_device()?;
        let (out, resource) = (surface.required()?, given(resource.copied(), "the resource")?);
        require!(resource.resType == hipResourceTypeArray, "a surface needs an array");
        let array = array::resource(hipArray_t(resource.res.handle))?;
        // AMD's runtime also takes an array with no flags.
        require!(
            array.flags == hipArrayDefault || array.flags & hipArraySurfaceLoadStore != 0,
            "the array was not allocated with hipArraySurfaceLoadStore"
        );
        let surface = array.array.surface()?;
        let address = surface.address().get() as usize;
        SURFACES.insert(address, Arc::new(surface));
        out.write(hipSurfaceObject_t(address));
        Ok(())
    }

    /// Destroys a surface, after the work that may be using it.
    fn hipDestroySurfaceObject(surface: hipSurfaceObject_t) -> Result {
        destroy(&SURFACES, surface.0)
    }

    /// The most elements of a format that a texture over linear memory can have.
    fn hipDeviceGetTexture1DLinearMaxWidth(
        elements: Out<usize>,
        channels: Option<&hipChannelFormatDesc>,
        ordinal: c_int,
    ) -> Result {
        let (device, format) =
            (process::device(ordinal)?, given(channels.copied(), "the format")?.parse()?);
        let bytes = device.texture_limits().map_or(0, |limits| limits.linear_bytes);
        // It agrees with `maxTexture1DLinear`, which is an `int`.
        elements.set(bytes.min(c_int::MAX as usize) / format.bytes())
    }
);
