//! Runs the kernels of `images.hip`. Expected values are worked out from the definitions.

use amdgpu_pm4::GpuAddress;
use amdgpu_pm4::image::{AddressMode::*, Filter::*, Geometry::*, Number::*, *};
use sim_isa::{Arch, ErrorKind};
use toolchain::{Llvm, Opt};
use zerocopy::{Immutable, IntoBytes};

use crate::gpu::{Gpu, Module};

/// A lane's `at`, `extra` and `value`.
type Lane = [[u32; 4]; 3];

/// What HIP calls a texture object: an image, its width in word 10, and a sampler from word 12.
type Object = [u32; 16];

struct Rig {
    gpu: Gpu,
    module: Module,
}

fn format(channels: u32, bits: u32, number: Number) -> Format {
    Format::new(channels, bits, number).unwrap()
}

fn floats<const N: usize>(values: [f32; N]) -> [u32; 4] {
    std::array::from_fn(|index| values.get(index).map_or(0, |value| value.to_bits()))
}

fn texel([x, y, z]: [u32; 3], level: u32, value: [u32; 4]) -> Lane {
    [[x, y, z, 0], [level, 0, 0, 0], value]
}

fn point<const N: usize>(at: [f32; N]) -> Lane {
    [floats(at), [0; 4], [0; 4]]
}

impl Rig {
    fn object(&self, image: Image, sampler: Sampler) -> Object {
        let family = self.gpu.arch.family();
        let (words, sampler) = (image.encode(family).unwrap(), sampler.encode(family).unwrap());
        [&words[..], &[0, 0, image.size[0], 0], &sampler].concat().try_into().unwrap()
    }

    fn surface(&self, image: Image) -> Object {
        self.object(image, Sampler::new([Clamp; 3], Point))
    }

    /// One texel of this format.
    fn single<T: IntoBytes + Immutable>(&mut self, format: Format, bytes: &[T]) -> Image {
        Image { base: GpuAddress::new(self.gpu.upload(bytes)), ..Image::new(format, D2, [1; 3]) }
    }

    /// An image of floats, in which each texel's digits are its level, z, y and x.
    fn numbered(&mut self, geometry: Geometry, size: [u32; 3], levels: u32) -> Image {
        let image = Image::new(format(1, 32, Float), geometry, size).with_levels(levels);
        let layout = image.layout(self.gpu.arch.family()).unwrap();
        let mut texels = vec![f32::NAN; layout.bytes() as usize / 4];
        for level in 0..levels {
            let Level { offset, row_pitch, slice_pitch, size } = layout.level(level).unwrap();
            let [width, height, depth] = size.map(u64::from);
            for index in 0..width * height * depth {
                let [x, y, z] = [index % width, index / width % height, index / width / height];
                texels[((offset + z * slice_pitch + y * row_pitch) / 4 + x) as usize] =
                    (1000 * u64::from(level) + 100 * z + 10 * y + x) as f32;
            }
        }
        Image { base: GpuAddress::new(self.gpu.upload(&texels)), ..image }
    }

    fn run(
        &mut self,
        kernel: &str,
        object: Object,
        lanes: &[Lane],
    ) -> Result<Vec<Lane>, ErrorKind> {
        let arguments = [self.gpu.upload(&object), self.gpu.upload(lanes)];
        let size = [lanes.len() as u32, 1, 1];
        let dispatch = self.gpu.dispatch(&self.module, kernel, size, size, &arguments);
        self.gpu.run(&dispatch).map_err(|error| error.kind)?;
        Ok(self.gpu.download(arguments[1], lanes.len()))
    }

    fn value(&mut self, kernel: &str, object: Object, lane: Lane) -> [u32; 4] {
        self.run(kernel, object, &[lane]).unwrap()[0][2]
    }

    /// Each lane must read this red. The cases repeat, to fill both halves of a wave.
    #[track_caller]
    fn reads(&mut self, kernel: &str, object: Object, cases: &[(Lane, f32)]) {
        let (lanes, expected): (Vec<_>, Vec<_>) = cases.iter().copied().cycle().take(61).unzip();
        let found = self.run(kernel, object, &lanes).unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(|lane| f32::from_bits(lane[2][0]))), expected);
    }
}

fn loads_find_their_texels(rig: &mut Rig) {
    let at = |point, level| texel(point, level, [0; 4]);
    for (kernel, geometry, size, inside, value) in [
        ("load_1D", D1, [5, 1, 1], [4, 0, 0], 4.0),
        ("load_1Da", D1Array, [5, 1, 3], [4, 0, 2], 204.0),
        ("load_2D", D2, [5, 4, 1], [4, 3, 0], 34.0),
        ("load_2Da", D2Array, [5, 4, 3], [4, 3, 2], 234.0),
        ("load_3D", D3, [5, 4, 3], [4, 3, 2], 234.0),
        ("load_CM", Cube, [4, 4, 6], [3, 3, 5], 533.0),
        // AMD's blit kernels take every image for a 2D array.
        ("load_2Da", D1, [5, 1, 1], [4, 0, 0], 4.0),
        ("load_2Da", D3, [5, 4, 3], [4, 3, 2], 234.0),
    ] {
        let image = rig.numbered(geometry, size, 1);
        let mut cases = vec![(at(inside, 0), value), (at([u32::MAX, 0, 0], 0), 0.0)];
        for axis in (0..3).filter(|&axis| size[axis] > 1) {
            let mut outside = inside;
            outside[axis] += 1;
            cases.push((at(outside, 0), 0.0));
        }
        rig.reads(kernel, rig.surface(image), &cases);
    }
    let volume = rig.numbered(D3, [9, 5, 4], 3);
    let cases = [(at([3, 1, 1], 1), 1113.0), (at([3, 1, 2], 1), 0.0), (at([1, 0, 0], 3), 0.0)];
    rig.reads("load_lod_3D", rig.surface(volume), &cases);
    let view = Image { first_level: 1, first_layer: 1, ..rig.numbered(D2Array, [9, 5, 4], 3) };
    let cases = [(at([1, 0, 2], 1), 2301.0), (at([1, 0, 3], 1), 0.0)];
    rig.reads("load_lod_2Da", rig.surface(view), &cases);
    assert_eq!(rig.value("query", rig.surface(view), at([0; 3], 0)), [4, 2, 3, 2]);
    let pitched = Image { size: [5, 2, 1], pitch: Some(128), ..rig.numbered(D2, [64, 4, 1], 1) };
    rig.reads("load_2D", rig.surface(pitched), &[(at([4, 1, 0], 0), 24.0)]);
}

fn formats_convert(rig: &mut Rig) {
    let (origin, one) = (texel([0; 3], 0, [0; 4]), 1f32.to_bits());
    let minus = |value: i32| value as u32;
    // A format, a texel, what it reads as, and another value that is stored as the same texel.
    for (format, bytes, read, written) in [
        (format(1, 8, Uint), &[255u8][..], [255, 0, 0, 1], [300, 9, 9, 9]),
        (format(2, 8, Sint), &[0x80, 5], [minus(-128), 5, 0, 1], [minus(-200), 5, 9, 9]),
        (format(2, 8, Unorm), &[51, 255], floats([0.2, 1., 0., 1.]), floats([0.199, 7.])),
        (format(2, 8, Snorm), &[0x81, 127], floats([-1., 1., 0., 1.]), floats([-7., 0.999])),
        (format(1, 16, Sscaled), &[0xfe, 0xff], floats([-2., 0., 0., 1.]), floats([-2.])),
        (
            format(2, 16, Float),
            &[0, 0x3e, 0, 0xc0],
            floats([1.5, -2., 0., 1.]),
            floats([1.5001, -2.]),
        ),
        (format(4, 16, Uint), &[1, 0, 2, 0, 3, 0, 255, 255], [1, 2, 3, 65535], [1, 2, 3, 1 << 20]),
        (format(1, 32, Float), &[1, 0, 0x80, 0x7f], [0x7f80_0001, 0, 0, one], [0x7f80_0001; 4]),
        (format(4, 32, Sint), &[7; 16], [0x0707_0707; 4], [0x0707_0707; 4]),
    ] {
        for (load, store) in [("load_2D", "store_2D"), ("load_1Db", "store_1Db")] {
            let image = rig.single(format, &[0x55u8; 32]);
            let mut object = rig.surface(image);
            if load == "load_1Db" {
                let buffer = TexelBuffer::new(image.base, format, 1);
                object[..4].copy_from_slice(&buffer.encode(rig.gpu.arch.family()).unwrap());
            }
            rig.run(store, object, &[0, 1].map(|x| texel([x, 0, 0], 0, written))).unwrap();
            let stored = rig.gpu.download::<u8>(image.base.get(), bytes.len() + 1);
            assert_eq!(stored, [bytes, &[0x55]].concat(), "{store} of {format:?}");
            assert_eq!(rig.value(load, object, origin), read, "{load} of {format:?}");
            assert_eq!(rig.value(load, object, texel([1, 0, 0], 0, [9; 4]))[0], 0);
        }
    }
    let image = rig.single(format(1, 8, Snorm), &[0x80u8]);
    rig.reads("load_2D", rig.surface(image), &[(origin, -1.0)]);
    let image = rig.single(format(4, 8, Srgb), &[188u8, 10, 255, 51]);
    let found = rig.value("load_2D", rig.surface(image), origin).map(f32::from_bits);
    assert_eq!(found.map(|value| (value * 1e4).round()), [5029.0, 30.0, 10_000.0, 2000.0]);
}

fn components_go_where_they_are_told(rig: &mut Rig) {
    use Select::*;
    let (origin, image) = (texel([0; 3], 0, [5, 6, 7, 8]), rig.single(format(4, 8, Uint), &[0u8]));
    let (plain, swizzled) = (rig.surface(image), Image { swizzle: Swizzle([Y, Z, W, X]), ..image });
    for (kernel, object, expected) in [
        ("store_zeros", plain, [5, 0, 0, 0]),
        ("store_copies", plain, [5; 4]),
        ("store_2D", rig.surface(swizzled), [8, 5, 6, 7]),
    ] {
        rig.run(kernel, object, &[origin]).unwrap();
        assert_eq!(rig.gpu.download::<u8>(image.base.get(), 4), expected, "{kernel}");
    }
    assert_eq!(rig.value("load_2D", rig.surface(swizzled), origin), [5, 6, 7, 8]);
    assert_eq!(rig.value("load_two", plain, origin), [5, 7, 0, 0]);

    let (image, value) = (rig.single(format(4, 32, Float), &[0u8]), floats([0.5, -1., 3., 8.]));
    let mut buffer = [0; 16];
    let words = TexelBuffer::new(image.base, image.format, 1).encode(rig.gpu.arch.family());
    buffer[..4].copy_from_slice(&words.unwrap());
    for (shape, object) in [("2D", rig.surface(image)), ("1Db", buffer)] {
        rig.gpu.bytes(image.base.get(), 16).unwrap().fill(0);
        rig.run(&format!("storeh_{shape}"), object, &[texel([0; 3], 0, value)]).unwrap();
        assert_eq!(rig.gpu.download::<u32>(image.base.get(), 4), value);
        assert_eq!(rig.value(&format!("loadh_{shape}"), object, origin), value);
    }
}

fn tiled_images_are_packed_and_not_linear(rig: &mut Rig) {
    let image = Image::new(format(1, 32, Uint), D2Array, [4, 2, 2]).with_levels(2);
    let image = Image { base: GpuAddress::new(rig.gpu.allocate(4096)), tiling: 2, ..image };
    let of_level_0 = (0..16).map(|n| texel([n % 4, n / 4 % 2, n / 8], 0, [1 + n; 4]));
    let of_level_1 = (0..4).map(|n| texel([n % 2, 0, n / 2], 1, [17 + n; 4]));
    let lanes = Vec::from_iter(of_level_0.chain(of_level_1));
    rig.run("store_lod_2Da", rig.surface(image), &lanes).unwrap();
    let mut stored = rig.gpu.download::<u32>(image.base.get(), 20);
    assert_ne!(stored[..4], [1, 2, 3, 4]);
    stored.sort();
    assert_eq!(stored, Vec::from_iter(1..=20));
    let found = rig.run("load_lod_2Da", rig.surface(image), &lanes).unwrap();
    assert_eq!(Vec::from_iter(found.iter().map(|lane| lane[2][0])), stored);
}

fn address_modes_and_filters(rig: &mut Rig) {
    let row = rig.numbered(D1, [5, 1, 1], 1);
    // Texels -7, -2, 2, 6 and 13.
    let points = [-1.3, -0.3, 0.5, 1.3, 2.7].map(|x| point([x]));
    for (mode, expected) in [
        (Wrap, [3., 3., 2., 1., 3.]),
        (Mirror, [3., 1., 2., 3., 3.]),
        (Clamp, [0., 0., 2., 4., 4.]),
        (MirrorOnce, [4., 1., 2., 4., 4.]),
        (AddressMode::Border, [1., 1., 2., 1., 1.]),
    ] {
        let border = amdgpu_pm4::image::Border::OpaqueWhite;
        let object = rig.object(row, Sampler { border, ..Sampler::new([mode; 3], Point) });
        rig.reads("sample_1D", object, &Vec::from_iter(points.into_iter().zip(expected)));
    }
    let modes = [Wrap, Clamp, AddressMode::Border];
    let linear = Sampler { unnormalized: true, ..Sampler::new(modes, Linear) };
    // A weight of 0.3 becomes 77/256.
    let cases =
        [(point([1.8]), 1.0 + 77.0 / 256.0), (point([0.25]), 1.0), (point([f32::NAN]), 2.0)];
    rig.reads("sample_1D", rig.object(row, linear), &cases);
    let flat = rig.numbered(D2, [5, 4, 1], 1);
    let cases = [(point([1.75, 2.0]), 16.25), (point([2.5, 9.0]), 32.0)];
    rig.reads("sample_2D", rig.object(flat, linear), &cases);
    let volume = rig.numbered(D3, [5, 4, 3], 1);
    let cases = [(point([1.75, 2.0, 1.25]), 91.25), (point([2.5, 0.5, 3.0]), 101.0)];
    rig.reads("sample_3D", rig.object(volume, linear), &cases);
    let cases = [(point([1.75, 2.0, 1.4]), 116.25), (point([1.5, 0.5, 9.0]), 201.0)];
    rig.reads("sample_2Da", rig.object(Image { geometry: D2Array, ..volume }, linear), &cases);
    let rows = rig.numbered(D1Array, [5, 1, 3], 1);
    rig.reads("sample_1Da", rig.object(rows, linear), &[(point([2.0, 0.0, 2.0]), 201.5)]);

    // The device library moves each point to its texel's edge, and counts on hardware to round.
    let wide = rig.numbered(D1, [61, 1, 1], 1);
    let cases = Vec::from_iter((0..61).map(|x| (point([(x as f32 + 0.5) / 61.0]), x as f32)));
    rig.reads("sample_1D", rig.surface(wide), &cases);

    // Faces come in the order +x, -x, +y, -y, +z, -z. The device library divides by the major
    // axis with its sign, so that it sees a negative face turned half round.
    let cubes = rig.numbered(Cube, [2, 2, 12], 1);
    let cases = [
        (point([1.0, 0.5, -0.5, 0.0]), 1.0),
        (point([-0.5, -1.0, -0.5, 0.0]), 301.0),
        (point([-0.5, -0.5, -1.0, 1.0]), 1100.0),
    ];
    rig.reads("sample_CMa", rig.surface(cubes), &cases);
}

fn levels_are_chosen(rig: &mut Rig) {
    let image = rig.numbered(D2, [8, 8, 1], 4);
    let plain = Sampler::new([Clamp; 3], Point);
    let [nearest, blended] = [Point, Linear].map(|f| Sampler { mip_filter: Some(f), ..plain });
    for (sampler, expected) in [
        (plain, [77., 77., 77., 77.]),
        (nearest, [77., 1033., 2011., 3000.]),
        (blended, [77., 1277.5, 1766.5, 3000.]),
        (
            Sampler { min_lod: 256, max_lod: 512, lod_bias: -128, ..nearest },
            [1033., 1033., 1033., 2011.],
        ),
        (Sampler { minify: Linear, ..plain }, [77., 71.5, 71.5, 71.5]),
    ] {
        let lanes = [-1.0, 1.25, 1.75, 9.0].map(|lod| [floats([0.875; 2]), floats([lod]), [0; 4]]);
        let cases = Vec::from_iter(lanes.into_iter().zip(expected));
        rig.reads("sample_lod_2D", rig.object(image, sampler), &cases);
    }
    let gradients = |dx: [f32; 3], dy: [f32; 3]| [[0; 4], floats(dx), floats(dy)];
    let cases = [
        (gradients([0.0; 3], [0.0; 3]), 0.0),
        (gradients([0.25, 0.0, 0.0], [0.0, 0.1, 0.0]), 1000.0),
        (gradients([0.1, 0.0, 0.0], [0.25, -0.25, 0.0]), 1500.0),
    ];
    rig.reads("sample_grad_2D", rig.object(image, blended), &cases);
    let volume = rig.numbered(D3, [4, 4, 8], 3);
    let cases = [(gradients([0.25, 0.0, 0.0], [0.0, 0.0, 0.5]), 2000.0)];
    rig.reads("sample_grad_3D", rig.object(volume, blended), &cases);
    let quad = [[0.0, 0.0], [0.25, 0.0], [0.0, 0.25], [0.25, 0.25]].map(point);
    let found = rig.run("sample_by_neighbours", rig.object(image, nearest), &quad).unwrap();
    assert_eq!(found[3][2], floats([1011.0, 0.0, 0.0, 1.0]));

    let green =
        Image { swizzle: Swizzle([Select::Zero, Select::X, Select::Zero, Select::One]), ..image };
    let object = rig.object(green, Sampler::new([Clamp; 3], Linear));
    assert_eq!(rig.value("gather4g_2D", object, point([0.25, 0.5])), floats([41., 42., 32., 31.]));
}

fn bad_descriptors_are_named(rig: &mut Rig) {
    let image = rig.numbered(D2, [5, 4, 1], 1);
    let changed = |word: usize, bits: u32| {
        let mut object = rig.surface(image);
        object[word] ^= bits;
        object
    };
    let integers = Image { format: format(1, 32, Uint), ..image };
    for (object, cause) in [
        ([0; 16], "TYPE"),
        (changed(1, 0x3f << 20), "texel format"),
        (changed(3, 1 << 16), "last level"),
        (changed(12, 6), "CLAMP_X"),
        (rig.object(integers, Sampler::new([Wrap; 3], Linear)), "linear filter of integers"),
        (rig.surface(Image { base: GpuAddress::new(256), ..image }), "page fault"),
    ] {
        let error = rig.run("sample_2D", object, &[point([0.0; 2])]).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

fn check(arch: Arch, llvm: Llvm, opt: Opt, flags: &[&str]) {
    let source = crate::oracle::source("sim/isa/tests/kernels/images.hip", llvm).opt(opt);
    let path = source.targets(&[arch.name()]).args(["-w"]).args(flags).code_object().unwrap();
    let mut gpu = Gpu::new(arch);
    gpu.opens_windows = flags.is_empty();
    let rig = &mut Rig { module: gpu.load(&std::fs::read(&path).unwrap()), gpu };
    crate::agreement::check_file(&path, arch);
    loads_find_their_texels(rig);
    formats_convert(rig);
    components_go_where_they_are_told(rig);
    tiled_images_are_packed_and_not_linear(rig);
    address_modes_and_filters(rig);
    bad_descriptors_are_named(rig);
    if arch != Arch::Gfx90a {
        levels_are_chosen(rig);
    }
}

macro_rules! builds {
    ($($name:ident: $arch:ident $llvm:ident $opt:ident $($flag:literal)*;)*) => {$(
        #[test]
        #[ignore = "needs clang"]
        fn $name() {
            check(Arch::$arch, Llvm::$llvm, Opt::$opt, &[$($flag),*]);
        }
    )*};
}

builds! {
    gfx90a: Gfx90a V19 O2;
    gfx1030: Gfx1030 V19 O2;
    gfx1100: Gfx1100 V19 O2;
    gfx1151_wave64_without_windows: Gfx1151 V19 O2 "-mwavefrontsize64";
    gfx1201: Gfx1201 V22 O2;
}
