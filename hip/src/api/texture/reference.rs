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
use core::{cell::Cell, ffi::c_void, ops::RangeInclusive, ptr};
use rt_core::{Device, GpuAddress, Variable, texture::Source};
use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};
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
    device: usize,
}

/// The host's variables are known by their addresses.
struct State {
    /// By reference and device.
    bindings: BTreeMap<(usize, usize), Binding>,
    /// The variable has no field for one.
    border_colors: BTreeMap<usize, [Float; 4]>,
    /// By module and the address of its variable.
    of_modules: BTreeMap<(usize, u64), OfModule>,
    /// The device and variable of each of those, by reference.
    module_variables: BTreeMap<usize, (Device, GpuAddress)>,
}

static STATE: Mutex<State> = Mutex::new(State {
    bindings: BTreeMap::new(),
    border_colors: BTreeMap::new(),
    of_modules: BTreeMap::new(),
    module_variables: BTreeMap::new(),
});

fn on_any_device(reference: usize) -> RangeInclusive<(usize, usize)> {
    (reference, 0)..=(reference, usize::MAX)
}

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

    fn key(self) -> usize {
        self.0.as_ptr().addr()
    }

    /// A module's texture is on the module's device, and the program's own on the current one.
    fn device(self) -> Result<Device> {
        let of_module = lock(&STATE).module_variables.get(&self.key()).cloned();
        of_module.map_or_else(|| image_device().cloned(), |(device, _)| Ok(device))
    }

    /// Its device, and its variable there. It fails with `hipErrorInvalidSymbol` if it has none.
    pub fn locate(self) -> Result<(Device, GpuAddress)> {
        if let Some(place) = lock(&STATE).module_variables.get(&self.key()) {
            return Ok(place.clone());
        }
        let device = image_device()?;
        Ok((device.clone(), is_texture(registry::variable(self.key(), device)?)?))
    }

    pub fn binding(self) -> Result<Option<Binding>> {
        let key = (self.key(), self.device()?.index());
        Ok(lock(&STATE).bindings.get(&key).cloned())
    }

    pub fn border_color(self) -> [Float; 4] {
        lock(&STATE).border_colors.get(&self.key()).copied().unwrap_or([Float(0.); 4])
    }

    pub fn set_border_color(self, color: [Float; 4]) {
        lock(&STATE).border_colors.insert(self.key(), color);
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
        let old = lock(&STATE).bindings.insert((self.key(), device.index()), binding);
        old.into_iter().for_each(Binding::release);
        Ok(())
    }

    pub fn unbind(self) -> Result {
        let (device, Some(binding)) = (self.device()?, self.binding()?) else { return Ok(()) };
        self.publish(&device, binding.variable, hipTextureObject_t(0))?;
        let old = lock(&STATE).bindings.remove(&(self.key(), device.index()));
        old.into_iter().for_each(Binding::release);
        Ok(())
    }

    /// Makes its bindings follow a change of its fields, and of what `adjust` changes.
    ///
    /// The fields may be meant for the next binding, and be invalid for this one, which then stays.
    pub fn refresh(self, adjust: impl Fn(&mut Source, &mut hipResourceDesc)) -> Result {
        let bound = |state: &State| -> Vec<Binding> {
            state.bindings.range(on_any_device(self.key())).map(|(_, old)| old.clone()).collect()
        };
        let bindings = bound(&lock(&STATE));
        for Binding { object, offset, variable } in bindings {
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
    /// This waits for the work that may be using the object, so no lock may be held.
    fn release(self) {
        TEXTURES.take(self.object.handle().0);
    }
}

/// Drops all that is known of a host variable that is going.
pub(crate) fn forget_reference(reference: usize) {
    let mut state = lock(&STATE);
    state.border_colors.remove(&reference);
    state.module_variables.remove(&reference);
    let bindings: Vec<_> =
        state.bindings.extract_if(on_any_device(reference), |_, _| true).collect();
    drop(state);
    bindings.into_iter().for_each(|(_, binding)| binding.release());
}

fn forget_modules(modules: RangeInclusive<usize>, matches: impl Fn(&OfModule) -> bool) {
    let keys = (*modules.start(), 0)..=(*modules.end(), u64::MAX);
    let gone: Vec<_> = lock(&STATE).of_modules.extract_if(keys, |_, it| matches(it)).collect();
    gone.iter().for_each(|(_, texture)| forget_reference(Host(&texture.host).key()));
}

/// Frees the references of a module that has been unloaded.
pub(crate) fn forget_module(module: hipModule_t) {
    forget_modules(module.0..=module.0, |_| true);
}

pub(super) fn forget_device(device: &Device) {
    forget_modules(0..=usize::MAX, |texture| texture.device == device.index());
    let bindings: Vec<_> =
        lock(&STATE).bindings.extract_if(.., |_, it| it.object.holds_memory_of(device)).collect();
    bindings.into_iter().for_each(|(_, binding)| binding.release());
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
        let texture = state.of_modules.entry((module.0, variable.get())).or_insert_with(|| {
            // The driver API's defaults (clr: hip_module.cpp).
            let host = textureReference {
                readMode: hipReadModeNormalizedFloat,
                addressMode: [hipAddressModeClamp; 3],
                channelDesc: <f32 as rt_core::texture::Texel>::FORMAT.into(),
                format: HIP_AD_FORMAT_FLOAT,
                numChannels: 1,
                ..FromZeros::new_zeroed()
            };
            OfModule { host: Box::new(Cell::new(host)), device: device.index() }
        });
        let host = *out.write(texture.host.as_ptr());
        state.module_variables.insert(host.addr(), (device.clone(), variable));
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
