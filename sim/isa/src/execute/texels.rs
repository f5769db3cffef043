//! Moves a half-wave's texels between registers and memory, for images and typed buffers alike.

use super::transfer::Data;
use super::{Core, Result};
use crate::arch::Generation;
use crate::lanes::{LANES, Row, lanes_in, lanes_where};
use crate::semantics::{Components, in_direction};
use crate::texture::{Codec, Texel};
use crate::{Access, ErrorKind};

pub type Texels = [Texel; LANES];

/// Each lane's texel, or `None` if it is out of range.
pub type Places = [Option<u64>; LANES];

/// What an instruction's halves share.
#[derive(Clone, Copy)]
pub struct Route {
    pub codec: Codec,
    pub components: Components,
    pub data: u16,
    pub access: Access,
}

/// For a descriptor with a format or mode that the simulator lacks.
pub fn unknown(what: &'static str) -> impl Fn(amdgpu_pm4::DecodeError) -> ErrorKind {
    move |error| ErrorKind::UnknownInstruction(format!("{what} in which {error}"))
}

impl Core<'_, '_> {
    pub(super) fn sgprs<const N: usize>(&self, first: u8) -> [u32; N] {
        std::array::from_fn(|index| self.wave.sgpr(first + index as u8))
    }

    /// Out of range, a load gives what its swizzle makes of zeros, and a store is dropped.
    pub(super) fn move_texels(
        &mut self,
        route: Route,
        store: bool,
        (half, active): (usize, u32),
        places: &Places,
    ) -> Result {
        if store {
            let mut data = Data::default();
            for lane in lanes_in(active) {
                let components = self.operand_texel(route, half, lane);
                let bytes = route.codec.pack(route.codec.unselect(components));
                data.iter_mut().zip(bytes).for_each(|(row, dword)| row[lane] = dword);
            }
            return self.reach_texels(route, true, active, places, &mut data);
        }
        let channels = self.fetch_texels(route, active, places, [0; 4])?;
        self.deliver_texels(route, half, active, &channels.map(|texel| route.codec.select(texel)));
        Ok(())
    }

    /// Each lane's channels, or `outside` for a lane with no place.
    pub(super) fn fetch_texels(
        &mut self,
        route: Route,
        active: u32,
        places: &Places,
        outside: Texel,
    ) -> Result<Texels> {
        let (mut data, mut texels) = (Data::default(), [outside; LANES]);
        self.reach_texels(route, false, active, places, &mut data)?;
        for lane in lanes_in(active).filter(|&lane| places[lane].is_some()) {
            texels[lane] = route.codec.unpack(std::array::from_fn(|dword| data[dword][lane]));
        }
        Ok(texels)
    }

    pub(super) fn deliver_texels(&mut self, route: Route, half: usize, active: u32, all: &Texels) {
        let is_narrow = route.components.half.is_some();
        // Registers with ECC, as on every gfx9 here, get zero in a half that is left over.
        let clears = self.dispatch.arch.generation() == Generation::Gfx9;
        for (nth, (index, offset, shift)) in route.components.places().enumerate() {
            let narrow = |value| u32::from(route.codec.narrow(value)) << shift;
            let values = all.map(|all| if is_narrow { narrow(all[index]) } else { all[index] });
            let bits =
                if !is_narrow || clears && nth % 2 == 0 { u32::MAX } else { 0xffff << shift };
            self.wave.vgprs.row_mut(half, route.data + offset).merge(&Row(values), active, bits);
        }
    }

    /// A component that a store leaves out is zero, or from gfx12 on a copy of the first. LLVM
    /// counts on both (`hasDefaultComponentZero` and `hasDefaultComponentBroadcast`).
    fn operand_texel(&self, route: Route, half: usize, lane: usize) -> Texel {
        let broadcasts = self.dispatch.arch.generation() >= Generation::Gfx12;
        let mut texel = [0; 4];
        for (nth, (index, offset, shift)) in route.components.places().enumerate() {
            let bits = self.wave.vgprs.row(half, route.data + offset)[lane] >> shift;
            texel[index] = route.components.half.map_or(bits, |_| route.codec.widen(bits as u16));
            if nth == 0 && broadcasts {
                texel = [texel[index]; 4];
            }
        }
        texel
    }

    fn reach_texels(
        &mut self,
        route: Route,
        store: bool,
        active: u32,
        places: &Places,
        data: &mut Data,
    ) -> Result {
        let transfer = in_direction(store, route.codec.format.bytes() as u8);
        let inside = active & lanes_where(|lane| places[lane].is_some());
        self.bus.access(
            transfer,
            &places.map(Option::unwrap_or_default),
            inside,
            route.access,
            data,
        )
    }
}
