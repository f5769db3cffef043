//! Image instructions.

use amdgpu_pm4::image::Geometry;

use super::{Line, tuple};
use crate::instruction::{Axes, Image};
use crate::operand::Operand::{Sgpr, Vgpr};

impl Line {
    pub(super) fn image(&mut self, image: &Image) {
        self.push_registers(Vgpr(image.data), image.components.dwords());
        self.push(addresses(image));
        self.push_registers(Sgpr(image.resource), 8);
        if image.op.detail().is_some() {
            self.push_registers(Sgpr(image.sampler), 4);
        }
        self.modifier(image.mask != 0, format!("dmask:{:#x}", image.mask));
        if let Axes::Given(geometry) = image.axes {
            self.modifiers.push(format!("dim:SQ_RSRC_IMG_{}", name(geometry)));
        }
        self.modifier(image.unnormalized, "unorm");
        self.policy(image.policy, Some(image.op.transfer()));
        self.modifier(matches!(image.axes, Axes::Described { layered: true }), "da");
        self.modifier(image.components.half.is_some(), "d16");
    }
}

fn addresses(image: &Image) -> String {
    let count = match image.axes {
        Axes::Given(geometry) => Image::address_count(image.op, geometry),
        Axes::Described { .. } => 1,
    };
    let last = usize::from(image.address_fields) - 1;
    let rest = tuple("v", image.addresses[last], (count - last) as u8);
    let singles: String = image.addresses[..last].iter().map(|v| format!("v{v}, ")).collect();
    if last == 0 { rest } else { format!("[{singles}{rest}]") }
}

fn name(geometry: Geometry) -> &'static str {
    match geometry {
        Geometry::D1 => "1D",
        Geometry::D2 => "2D",
        Geometry::D3 => "3D",
        Geometry::Cube => "CUBE",
        Geometry::D1Array => "1D_ARRAY",
        Geometry::D2Array => "2D_ARRAY",
    }
}
