//! Moves a half-wave's texels between registers and memory, for images and typed buffers alike.

use amdgpu_pm4::Family;

use super::{Core, Result};
use crate::Access;
use crate::lanes::Row;
use crate::semantics::{Components, in_direction};
use crate::texture::{Codec, Places, Texels};

/// The way between some registers of a half-wave and memory.
#[derive(Clone, Copy)]
pub struct Route {
    pub codec: Codec,
    pub components: Components,
    pub half: usize,
    pub active: u32,
    pub data: u16,
    pub access: Access,
}

impl Core<'_, '_> {
    /// Out of range, a load gives what its swizzle makes of zeros, and a store is dropped.
    pub(super) fn move_texels(&mut self, route: Route, store: bool, places: &Places) -> Result {
        if store {
            let mut bytes = route.codec.pack(&route.codec.unselect(&self.operand_texels(route)));
            let transfer = in_direction(true, route.codec.format.bytes() as u8);
            let inside = route.active & places.inside;
            return self.bus.access(transfer, &places.addresses, inside, route.access, &mut bytes);
        }
        let mut channels = Texels::default();
        self.fetch_texels(route, places, [0; 4], &mut channels)?;
        self.deliver_texels(route, |component| route.codec.select(&channels, component));
        Ok(())
    }

    /// Gives each active lane its channels, or `outside` if it has no place.
    #[inline(always)]
    pub(super) fn fetch_texels(
        &mut self,
        route: Route,
        places: &Places,
        outside: [u32; 4],
        channels: &mut Texels,
    ) -> Result {
        let transfer = in_direction(false, route.codec.format.bytes() as u8);
        let inside = route.active & places.inside;
        self.bus.access(transfer, &places.addresses, inside, route.access, channels)?;
        route.codec.unpack(channels);
        if inside != route.active {
            for (row, value) in channels.iter_mut().zip(outside) {
                row.merge(&Row::splat(value), !inside, u32::MAX);
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn deliver_texels(&mut self, route: Route, component: impl Fn(usize) -> Row) {
        // Registers with ECC, as on every gfx9 here, get zero in a half that is left over.
        let clears = self.dispatch.arch.family() == Family::Gfx9;
        for (nth, (index, offset, shift)) in route.components.places().enumerate() {
            let (mut values, mut bits) = (component(index), u32::MAX);
            if route.components.half.is_some() {
                values.update(|_, value| u32::from(route.codec.narrow(value)) << shift);
                bits = if clears && nth % 2 == 0 { u32::MAX } else { 0xffff << shift };
            }
            let register = self.wave.vgprs.row_mut(route.half, route.data + offset);
            register.merge(&values, route.active, bits);
        }
    }

    /// A component that a store leaves out is zero, or from gfx12 on a copy of the first. LLVM
    /// counts on both (`hasDefaultComponentZero` and `hasDefaultComponentBroadcast`).
    fn operand_texels(&self, route: Route) -> Texels {
        let broadcasts = self.dispatch.arch.family() >= Family::Gfx12;
        let mut components = Texels::default();
        for (nth, (index, offset, shift)) in route.components.places().enumerate() {
            components[index] = *self.wave.vgprs.row(route.half, route.data + offset);
            if route.components.half.is_some() {
                components[index].update(|_, bits| route.codec.widen((bits >> shift) as u16));
            }
            if nth == 0 && broadcasts {
                components = [components[index]; 4];
            }
        }
        components
    }
}
