//! Arrays, textures and surfaces.

use crate::rig::{Rig, noise, on};
use rt_core::{
    Argument, Error, Module, Shape, Stream,
    texture::{AddressMode, Border, Extent, Filter, Reading, Sampling, Source, Texel},
};

pub const KERNELS: &[u8] = include_bytes!("../kernels/textures.hipfb");
const WITH_IMAGES: [&str; 5] = ["gfx90a", "gfx1030", "gfx1100", "gfx1151", "gfx1201"];

/// Rows of more than 256 bytes, and sizes that do not halve evenly.
const EXTENTS: [Extent; 7] = [
    Extent::D1 { width: 70 },
    Extent::D2 { width: 70, height: 5 },
    Extent::D3 { width: 9, height: 3, depth: 6 },
    Extent::Layered1D { width: 35, layers: 3 },
    Extent::Layered2D { width: 9, height: 5, layers: 3 },
    Extent::Cubemap { side: 5 },
    Extent::LayeredCubemap { side: 5, layers: 2 },
];

/// x, y, a slice and a level; or the four channels that are there.
type Point = [f32; 4];

struct Gpu {
    module: Module,
    stream: Stream,
}

impl Gpu {
    fn new(rig: &Rig) -> Self {
        Self { module: unsafe { rig.device.load(KERNELS) }.unwrap(), stream: rig.device.stream() }
    }

    fn run(&self, kernel: &str, object: impl Argument, points: &[Point]) -> Vec<Point> {
        let kernel = self.module.kernel(kernel).unwrap();
        let mut buffer = self.stream.upload(points).unwrap();
        let shape = Shape::new(1, points.len() as u32);
        unsafe { self.stream.launch(&kernel, shape, (object, &mut buffer)) }.unwrap();
        self.stream.download(&buffer).unwrap()
    }

    /// The first channel at each point.
    fn sample(&self, source: impl Into<Source>, sampling: &Sampling, points: &[Point]) -> Vec<f32> {
        let source = source.into();
        let kernel = if matches!(source, Source::Linear { .. }) { "fetch" } else { "sample" };
        let texture = self.stream.device().texture(source, sampling).unwrap();
        self.run(kernel, &texture, points).into_iter().map(|value| value[0]).collect()
    }
}

/// The place of each element, in the order of memory.
fn elements(extent: Extent) -> Vec<Point> {
    let [width, height, slices] = extent.sizes();
    let place = |i| [i % width, i / width % height, i / width / height, 0].map(|at| at as f32);
    (0..width * height * slices).map(place).collect()
}

/// The middle of each element of a level, in normalized coordinates.
fn centres(extent: Extent, level: u32) -> Vec<Point> {
    let [width, height, depth] = extent.sizes().map(|size| size as f32);
    let slice = |z: f32| if matches!(extent, Extent::D3 { .. }) { (z + 0.5) / depth } else { z };
    let centre =
        |[x, y, z, _]: Point| [(x + 0.5) / width, (y + 0.5) / height, slice(z), level as _];
    elements(extent).into_iter().map(centre).collect()
}

fn values(extent: Extent, seed: u32) -> Vec<f32> {
    noise(seed.into(), extent.sizes().iter().product()).into_iter().map(f32::from).collect()
}

fn normalized() -> Sampling {
    Sampling { normalized_coordinates: true, ..Sampling::default() }
}

fn is_gfx90a(rig: &Rig) -> bool {
    rig.device.target().to_string().starts_with("gfx90a")
}

#[test]
fn kernels_see_every_element_of_every_level_where_copies_put_it() {
    on(&WITH_IMAGES, |rig| {
        let gpu = Gpu::new(rig);
        for (extent, levels) in EXTENTS.into_iter().flat_map(|extent| [(extent, 1), (extent, 3)]) {
            let array = rig.device.mipmapped_array(f32::FORMAT, extent, levels).unwrap();
            let parts = || (0..levels).map(|level| (level, array.level(level).unwrap()));
            for (level, part) in parts() {
                gpu.stream.write_array(&part, &values(part.extent(), level)).unwrap();
            }
            for (level, part) in parts() {
                let (extent, what) = (part.extent(), format!("level {level} of {extent:?}"));
                let expected = values(extent, level);
                let seen = if is_gfx90a(rig) {
                    gpu.sample(&part, &normalized(), &centres(extent, 0))
                } else {
                    gpu.sample(&array, &normalized(), &centres(extent, level))
                };
                assert_eq!(seen, expected, "{what}");

                gpu.run("negate", &part.surface().unwrap(), &elements(extent));
                let negated: Vec<_> = expected.iter().map(|value| -value).collect();
                assert_eq!(gpu.stream.read_array::<f32>(&part).unwrap(), negated, "{what}");
            }
        }
    });
}

#[test]
fn filters_and_address_modes_give_what_they_say() {
    on(&WITH_IMAGES, |rig| {
        let gpu = Gpu::new(rig);
        let row = rig.device.array(f32::FORMAT, Extent::D1 { width: 4 }).unwrap();
        gpu.stream.write_array(&row, &[10f32, 20., 40., 80.]).unwrap();
        let outside = [-0.375, 1.125, 1.375].map(|x| [x, 0., 0., 0.]);
        for (mode, expected) in [
            (AddressMode::Clamp, [10., 80., 80.]),
            (AddressMode::Wrap, [40., 10., 20.]),
            (AddressMode::Mirror, [20., 80., 40.]),
            (AddressMode::Border, [1.; 3]),
        ] {
            let sampling =
                Sampling { address_modes: [mode; 3], border: Border::OpaqueWhite, ..normalized() };
            assert_eq!(gpu.sample(&row, &sampling, &outside), expected, "{mode:?}");
        }
        let blending = Sampling { filter: Filter::Linear, ..Sampling::default() };
        assert_eq!(gpu.sample(&row, &blending, &[[1.; 4], [2.75; 4]]), [15., 50.]);

        let extent = Extent::D3 { width: 1, height: 1, depth: 2 };
        let volume = rig.device.mipmapped_array(f32::FORMAT, extent, 2).unwrap();
        let first = volume.level(0).unwrap();
        if is_gfx90a(rig) {
            return assert!(matches!(
                rig.device.texture(first, &blending),
                Err(Error::Unsupported(_))
            ));
        }
        gpu.stream.write_array(&first, &[8f32, 16.]).unwrap();
        gpu.stream.write_array(&volume.level(1).unwrap(), &[48f32]).unwrap();
        assert_eq!(gpu.sample(first, &blending, &[[0.5, 0.5, 0.75, 0.]]), [10.]);
        let between = Sampling {
            level_filter: Filter::Linear,
            level_bias: 0.25,
            level_clamp: 0.0..=0.5,
            ..normalized()
        };
        assert_eq!(
            gpu.sample(&volume, &between, &[[0.25, 0.25, 0.25, 0.], [0.25, 0.25, 0.25, 1.]]),
            [18., 28.]
        );
    });
}

#[test]
fn a_part_of_an_array_shares_its_memory_and_keeps_it() {
    on(&WITH_IMAGES, |rig| {
        let gpu = Gpu::new(rig);
        for extent in [EXTENTS[3], EXTENTS[4], EXTENTS[6]] {
            let (whole, all) = (rig.device.array(u32::FORMAT, extent).unwrap(), values(extent, 0));
            gpu.stream.write_array(&whole, &all).unwrap();
            let part = whole.with_layers(1..=1).unwrap().with_format(f32::FORMAT).unwrap();
            drop(whole);
            let points = centres(part.extent(), 0);
            let expected = &all[points.len()..][..points.len()];
            assert_eq!(gpu.stream.read_array::<f32>(&part).unwrap(), expected);
            assert_eq!(gpu.sample(part, &normalized(), &points), expected);
        }
    });
}

#[test]
fn ordinary_memory_can_be_a_texture() {
    on(&WITH_IMAGES, |rig| {
        let gpu = Gpu::new(rig);
        let bytes = gpu.stream.upload(&[[0u8, 1], [51, 2], [255, 3]]).unwrap();
        let fractions = Sampling { reading: Reading::Normalized, ..Sampling::default() };
        assert_eq!(gpu.sample(&bytes, &fractions, &[[1.; 4], [2.; 4], [3.; 4]]), [0.2, 1., 0.]);

        let floats = gpu.stream.upload(&Vec::from_iter((0..600).map(|i| i as f32))).unwrap();
        let (address, format) = (floats.address(), f32::FORMAT);
        let rows = Source::Pitched { address, format, width: 5, height: 3, pitch: 768 };
        let points = [[1.5, 1.5, 0., 0.], [9., 9., 0., 0.]];
        assert_eq!(gpu.sample(rows, &Sampling::default(), &points), [193., 388.]);
    });
}

/// The numbers are those of `hsa_ext_image.h`, by which HIP's headers turn bytes into elements.
#[test]
fn an_object_tells_the_device_library_its_format_and_width() {
    let rig = Rig::of("gfx1100");
    for (format, reading, expected) in [
        (i8::FORMAT, Reading::Normalized, [0, 1]),
        (<[u16; 2]>::FORMAT, Reading::Normalized, [3, 3]),
        (<[u8; 4]>::FORMAT, Reading::Srgb, [2, 14]),
        (<[i16; 4]>::FORMAT, Reading::Element, [9, 8]),
        (u32::FORMAT, Reading::Element, [13, 1]),
        (f32::FORMAT, Reading::Element, [15, 1]),
    ] {
        let array = rig.device.mipmapped_array(format, EXTENTS[1], 2).unwrap().level(1).unwrap();
        let texture = rig.device.texture(array, &Sampling { reading, ..normalized() }).unwrap();
        let words = unsafe { *(texture.address().get() as *const [u32; 11]) };
        assert_eq!((&words[8..10], words[10]), (&expected[..], 35));
    }
}

#[test]
fn bad_requests_name_their_cause() {
    fn cause<T>(result: rt_core::Result<T>) -> String {
        result.err().expect("it is refused").to_string()
    }
    let (rig, format) = (Rig::of("gfx1100"), f32::FORMAT);
    let (device, stream) = (&rig.device, rig.device.stream());
    let array = device.mipmapped_array(format, EXTENTS[4], 2).unwrap();
    let buffer = device.alloc::<f32>(256).unwrap();
    let linear = |offset, bytes| {
        let source = Source::Linear { address: buffer.address() + offset, format, bytes };
        device.texture(source, &Sampling::default())
    };
    let too_many = Extent::LayeredCubemap { side: 1, layers: usize::MAX };
    for (cause, words) in [
        (cause(device.array(format, Extent::D1 { width: 0 })), "empty"),
        (cause(device.array(format, Extent::D2 { width: 1, height: 16385 })), "height is 16385"),
        (cause(device.array(format, too_many)), "limit is 8192"),
        (cause(device.mipmapped_array(format, EXTENTS[0], 8)), "limit is 7"),
        (cause(array.level(2)), "level is 2"),
        (cause(array.with_layers(1..=3)), "layer is 3"),
        (cause(array.with_format(u8::FORMAT)), "size"),
        (cause(stream.write_array(&array, &[0f32; 4])), "135 and 4"),
        (cause(stream.read_array::<u8>(&array)), "size"),
        (cause(device.texture(&array, &Sampling::default())), "normalized"),
        (
            cause(device.texture(&array, &Sampling { reading: Reading::Srgb, ..normalized() })),
            "sRGB",
        ),
        (cause(device.texture(&array, &Sampling { level_bias: f32::NAN, ..normalized() })), "NaN"),
        (cause(linear(4, 16)), "256 bytes"),
        (cause(linear(256, 1024)), "overrun"),
    ] {
        assert!(cause.contains(words), "{cause:?} lacks {words:?}");
    }
}

#[test]
fn gpus_with_no_image_hardware_refuse() {
    for rig in ["gfx942", "gfx950"].map(Rig::of) {
        let buffer = rig.device.alloc::<f32>(4).unwrap();
        let refusal = rig.device.texture_limits().err();
        assert!(matches!(refusal, Some(Error::Unsupported(_))));
        assert_eq!(rig.device.array(f32::FORMAT, EXTENTS[0]).err(), refusal);
        assert_eq!(rig.device.texture(&buffer, &Sampling::default()).err(), refusal);
    }
}
