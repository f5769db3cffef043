//! Texture references: `texture<>` variables, and what each is bound to on each device.
//!
//! The program sets the fields of the host's variable. Binding makes a texture object from them,
//! and copies the variable, with the object's address, to the device.

use super::{
    image_device,
    object::{TEXTURES, TextureObject},
};
use crate::{
    Out, Result,
    api::{memory::pointer_to, module::MODULES},
    boundary::Text,
    boundary::given,
    handles::lock,
    process::process,
    registry,
    types::*,
};
use allocator::OrderedMap;
use core::{cell::Cell, ffi::c_void, ptr};
use rt_core::{Device, GpuAddress, Variable, texture::Source};
use std::sync::{Arc, Mutex};
use zerocopy::FromZeros;

/// The host's variable, as C passes it. HIP writes even to those that it declares `const`.
pub type Reference<'a> = Option<&'a Cell<textureReference>>;

#[derive(Clone)]
pub(super) struct Binding {
    pub object: Arc<TextureObject>,
    /// How far into the texture the program's pointer was.
    pub offset: usize,
    /// The device's variable.
    variable: GpuAddress,
}

/// The host's variable for a texture in a module that the program loaded.
struct OfModule {
    host: Box<Cell<textureReference>>,
    module: usize,
    device: usize,
}

/// What goes with a host variable.
#[derive(Default)]
struct Known {
    /// At most one on each device.
    bindings: Vec<Binding>,
    /// The variable has no field for one.
    border_color: Option<[Float; 4]>,
    place_in_module: Option<(Device, GpuAddress)>,
}

struct State {
    /// By the address of the host's variable.
    references: OrderedMap<Known>,
    /// By the address of the device's.
    of_modules: OrderedMap<OfModule>,
}

static STATE: Mutex<State> =
    Mutex::new(State { references: OrderedMap::new(), of_modules: OrderedMap::new() });

fn is_texture(variable: Variable) -> Result<GpuAddress> {
    match variable.bytes == size_of::<textureReference>() {
        true => Ok(variable.address),
        false => Err(hipErrorInvalidSymbol.because("the variable is not a texture")),
    }
}

/// A host variable that is not null, in a process whose current device has image hardware.
#[derive(Clone, Copy)]
pub(super) struct Host<'a>(pub &'a Cell<textureReference>);

impl<'a> Host<'a> {
    pub fn new(reference: Reference<'a>) -> Result<Self> {
        let host = given(reference.as_ref().copied(), "the texture reference")?;
        image_device()?;
        Ok(Self(host))
    }

    fn key(self) -> u64 {
        self.0.as_ptr().addr() as u64
    }

    /// Its device and its variable there, if it is a module's.
    fn place_in_module(self) -> Option<(Device, GpuAddress)> {
        lock(&STATE).references.get(self.key())?.place_in_module.clone()
    }

    fn update<R>(self, change: impl FnOnce(&mut Known) -> R) -> R {
        change(lock(&STATE).references.get_or_insert_with(self.key(), Known::default))
    }

    fn bindings(self) -> Vec<Binding> {
        lock(&STATE).references.get(self.key()).map_or(Vec::new(), |known| known.bindings.clone())
    }

    /// Ends its binding on a device, and puts any new one in its place.
    fn replace_binding(self, device: &Device, new: Option<Binding>) {
        let old = self.update(|Known { bindings, .. }| {
            let old = bindings.extract_if(.., |old| old.device() == device).next();
            bindings.extend(new);
            old
        });
        old.into_iter().for_each(Binding::release);
    }

    /// A module's texture is on the module's device, and the program's own on the current one.
    fn device(self) -> Result<Device> {
        self.place_in_module().map_or_else(|| image_device().cloned(), |(device, _)| Ok(device))
    }

    /// Its device, and its variable there. It fails with `hipErrorInvalidSymbol` if it has none.
    pub fn locate(self) -> Result<(Device, GpuAddress)> {
        if let Some(place) = self.place_in_module() {
            return Ok(place);
        }
        let device = image_device()?;
        Ok((device.clone(), is_texture(registry::variable(self.key() as usize, device)?)?))
    }

    pub fn binding(self) -> Result<Option<Binding>> {
        let device = self.device()?;
        Ok(self.bindings().into_iter().find(|binding| *binding.device() == device))
    }

    pub fn border_color(self) -> [Float; 4] {
        let color = lock(&STATE).references.get(self.key()).and_then(|known| known.border_color);
        color.unwrap_or([Float(0.); 4])
    }

    pub fn set_border_color(self, color: [Float; 4]) {
        self.update(|known| known.border_color = Some(color));
    }

    /// Replaces its binding on a device (B55). On failure, the old one stays.
    pub fn bind(
        self,
        (device, variable): (Device, GpuAddress),
        source: Source,
        resource: hipResourceDesc,
        offset: usize,
    ) -> Result {
        let description = self.0.get().description(self.border_color());
        let object = TextureObject::create(&device, source, resource, description, None)?;
        let binding = Binding { object, offset, variable };
        if let Err(error) = self.publish(&device, variable, binding.object.handle()) {
            binding.release();
            return Err(error);
        }
        self.replace_binding(&device, Some(binding));
        Ok(())
    }

    pub fn unbind(self) -> Result {
        let (device, Some(binding)) = (self.device()?, self.binding()?) else { return Ok(()) };
        self.publish(&device, binding.variable, hipTextureObject_t(0))?;
        self.replace_binding(&device, None);
        Ok(())
    }

    /// Makes its bindings follow a change of its fields, and of what `adjust` changes.
    ///
    /// The fields may be meant for the next binding, and be invalid for this one, which then stays.
    pub fn refresh(self, adjust: impl Fn(&mut Source, &mut hipResourceDesc)) -> Result {
        for Binding { object, offset, variable } in self.bindings() {
            let (mut source, mut resource) = (object.texture.source().clone(), object.resource);
            adjust(&mut source, &mut resource);
            match self.bind((object.texture.device().clone(), variable), source, resource, offset) {
                Err(error) if error.code != hipErrorInvalidValue => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Writes both variables. The device's changes after the work of its blocking streams.
    fn publish(self, device: &Device, variable: GpuAddress, object: hipTextureObject_t) -> Result {
        let value = textureReference { textureObject: object, ..self.0.get() };
        let stream = &process()?.null_streams[device.index()];
        // SAFETY: the device's variable has the size of the value, which outlives the copy.
        unsafe {
            let (dst, src) = (pointer_to(variable).cast(), ptr::from_ref(&value).cast());
            stream.copy_and_wait(dst, src, size_of_val(&value))
        }?;
        self.0.set(value);
        Ok(())
    }
}

impl Binding {
    fn device(&self) -> &Device {
        self.object.texture.device()
    }

    /// This waits for the work that may be using the object, so no lock may be held.
    fn release(self) {
        TEXTURES.take(self.object.handle().0);
    }
}

/// Drops all that is known of a host variable that is going.
pub(crate) fn forget_reference(reference: usize) {
    let known = lock(&STATE).references.remove(reference as u64);
    known.into_iter().flat_map(|known| known.bindings).for_each(Binding::release);
}

fn forget_of_modules(matches: &dyn Fn(&OfModule) -> bool) {
    let gone = lock(&STATE).of_modules.remove_where(matches);
    gone.iter().for_each(|texture| forget_reference(texture.host.as_ptr().addr()));
}

/// Frees the references of a module that has been unloaded.
pub(crate) fn forget_module(module: hipModule_t) {
    forget_of_modules(&|texture| texture.module == module.0);
}

pub(super) fn forget_device(device: &Device) {
    forget_of_modules(&|texture| texture.device == device.index());
    let (mut state, mut gone) = (lock(&STATE), Vec::new());
    for Known { bindings, .. } in state.references.values_mut() {
        gone.extend(bindings.extract_if(.., |binding| binding.object.holds_memory_of(device)));
    }
    drop(state);
    gone.into_iter().for_each(Binding::release);
}

export!(
    /// A reference to a module's texture, which lasts as long as the module.
    fn hipModuleGetTexRef(
        reference: Out<*mut textureReference>,
        module: hipModule_t,
        name: Text,
    ) -> Result {
        let (out, name) = (reference.required()?, name.name()?);
        image_device()?;
        let loaded = MODULES.get(module.0)?;
        let variable = is_texture(loaded.module.variable(&name)?)
            .map_err(|error| error.with_code(hipErrorNotFound))?;
        let (device, mut state) = (loaded.module.device(), lock(&STATE));
        let texture = state.of_modules.get_or_insert_with(variable.get(), || {
            // The driver API's defaults (clr: hip_module.cpp).
            let host = textureReference {
                readMode: hipReadModeNormalizedFloat,
                addressMode: [hipAddressModeClamp; 3],
                channelDesc: <f32 as rt_core::texture::Texel>::FORMAT.into(),
                format: HIP_AD_FORMAT_FLOAT,
                numChannels: 1,
                ..FromZeros::new_zeroed()
            };
            OfModule { host: Box::new(Cell::new(host)), module: module.0, device: device.index() }
        });
        let host = *out.write(texture.host.as_ptr());
        let known = state.references.get_or_insert_with(host.addr() as u64, Known::default);
        known.place_in_module = Some((device.clone(), variable));
        Ok(())
    }

    /// The reference of a `texture<>` variable, which is the variable itself.
    fn hipGetTextureReference(reference: Out<*const c_void>, symbol: *const c_void) -> Result {
        let out = reference.required()?;
        is_texture(registry::variable(symbol.addr(), image_device()?)?)?;
        out.write(symbol);
        Ok(())
    }
);
