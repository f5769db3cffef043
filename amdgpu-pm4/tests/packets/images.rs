use crate::*;
use amdgpu_pm4::DecodeError;
use amdgpu_pm4::Family::{self, *};
use amdgpu_pm4::image::{Geometry::*, *};

const FAMILIES: [Family; 4] = [Gfx9, Gfx10, Gfx11, Gfx12];

fn format(channels: u32, bits: u32, number: Number) -> Format {
    Format::new(channels, bits, number).unwrap()
}

fn flat() -> Image {
    Image { base: A, ..Image::new(format(1, 32, Number::Float), D2, [1000, 50, 1]) }
}

fn refused<T>(result: Result<T, DecodeError>) -> &'static str {
    match result {
        Err(DecodeError::Reserved { field, .. }) => field,
        _ => panic!("the descriptor was accepted"),
    }
}

#[track_caller]
fn check_words(image: Image, expected: [[u32; 5]; 4]) {
    for (family, [a, b, c, d, e]) in FAMILIES.into_iter().zip(expected) {
        let words = [0x1234_5678, a, b, c, d, e, 0, 0];
        assert_eq!(image.encode(family), Ok(words), "{family:?}");
        assert_eq!(Image::decode(words, family), Ok(image), "{family:?}");
    }
}

#[test]
fn an_image_with_its_own_pitch() {
    check_words(
        Image { pitch: Some(2048), ..flat() },
        [
            [0x1c40_007f, 0x000c_43e7, 0x9000_0204, 0x20ff_e000, 0],
            [0xc160_007f, 0x800c_40f9, 0x9200_0204, 0x7ff, 0],
            [0xc160_007f, 0x000c_40f9, 0x9200_0204, 0x7ff, 0],
            [0xc02c_007f, 0x000c_40f9, 0x9200_0204, 0x7ff, 0],
        ],
    );
}

#[test]
fn a_view_of_some_layers_and_levels() {
    let whole = Image::new(format(4, 8, Number::Srgb), D2Array, [1000, 50, 7]).with_levels(4);
    check_words(
        Image { base: A, first_layer: 2, first_level: 1, last_level: 2, ..whole },
        [
            [0x24a0_007f, 0x000c_43e7, 0xd002_1fac, 0xb_c006, 0x3000_0002],
            [0xc820_007f, 0x800c_40f9, 0xd002_1fac, 0x2_0006, 0x30],
            [0xc423_007f, 0x000c_40f9, 0xd002_1fac, 0x2_0006, 0],
            [0xc284_307f, 0x000c_40f9, 0xd001_0fac, 0x2_0006, 0],
        ],
    );
}

/// `CFMT_*` of ROCr's `resource_nv.h` and `resource_gfx11.h`, for 1, 2 and 4 channels.
#[test]
fn format_codes() {
    use Number::*;
    for (bits, number, on_gfx10, on_gfx11) in [
        (8, Unorm, [1, 14, 56], [1, 14, 42]),
        (8, Sint, [6, 19, 61], [6, 19, 47]),
        (8, Srgb, [128, 129, 130], [64, 65, 66]),
        (16, Snorm, [8, 24, 66], [8, 24, 52]),
        (16, Float, [13, 29, 71], [13, 29, 57]),
        (32, Uint, [20, 62, 75], [20, 48, 61]),
        (32, Float, [22, 64, 77], [22, 50, 63]),
    ] {
        for (family, expected) in [(Gfx10, on_gfx10), (Gfx11, on_gfx11)] {
            let image = |channels| Image::new(format(channels, bits, number), D1, [1; 3]);
            assert_eq!([1, 2, 4].map(|n| image(n).encode(family).unwrap()[1] >> 20), expected);
        }
    }
    for (format, family) in Format::all().flat_map(|format| FAMILIES.map(|f| (format, f))) {
        let image = Image::new(format, D3, [3, 4, 5]);
        assert_eq!(Image::decode(image.encode(family).unwrap(), family), Ok(image));
    }
    for (channels, bits, number) in [(3, 8, Uint), (1, 8, Float), (1, 32, Unorm), (4, 16, Srgb)] {
        assert_eq!(Format::new(channels, bits, number), None);
    }
}

/// The figures are addrlib's: the whole size, then each level's offset and row pitch.
#[test]
fn linear_layouts() {
    #[track_caller]
    fn check(image: Image, families: &[Family], bytes: u64, expected: &[(u64, u64)]) {
        let image = image.with_levels(expected.len() as u32);
        for layout in families.iter().map(|&family| image.layout(family).unwrap()) {
            let levels = (0..).map_while(|level| layout.level(level));
            let found: Vec<_> = levels.map(|level| (level.offset, level.row_pitch)).collect();
            assert_eq!((layout.bytes(), &found[..]), (bytes, expected));
            assert_eq!(layout.level(0).unwrap().slice_pitch * u64::from(image.size[2]), bytes);
        }
    }
    let image = Image::new(format(1, 32, Number::Uint), D2, [70, 5, 1]);
    check(image, &[Gfx9, Gfx10, Gfx11], 2560, &[(0, 512)]);
    check(image, &[Gfx12], 1920, &[(0, 384)]);
    check(image, &[Gfx9], 5120, &[(0, 512), (2560, 512), (4096, 512)]);
    check(image, &[Gfx10, Gfx11], 3840, &[(1280, 512), (512, 256), (0, 256)]);
    check(image, &[Gfx12], 3200, &[(1280, 384), (512, 256), (0, 128)]);
    let image = Image::new(format(1, 16, Number::Uint), D1Array, [300, 1, 3]);
    check(image, &[Gfx9], 9216, &[(0, 768), (768, 768), (1536, 768), (2304, 768)]);
    check(image, &[Gfx10, Gfx11], 5376, &[(1024, 768), (512, 512), (256, 256), (0, 256)]);
    check(image, &[Gfx12], 5376, &[(1024, 640), (512, 384), (256, 256), (0, 128)]);
    let image = Image::new(format(4, 32, Number::Uint), D3, [19, 7, 5]);
    check(image, &[Gfx9], 33280, &[(0, 512), (3584, 512), (5632, 512)]);
    check(image, &[Gfx10, Gfx11], 25600, &[(1536, 512), (512, 256), (0, 256)]);
    check(image, &[Gfx12], 25600, &[(1536, 384), (512, 256), (0, 128)]);
    assert_eq!([1, 2, 3].map(|level| image.level_size(level)), [[9, 3, 2], [4, 1, 1], [2, 1, 1]]);
}

#[test]
fn images_that_hardware_lacks_are_refused() {
    for family in FAMILIES {
        let side = if family == Gfx12 { 1 << 16 } else { 1 << 14 };
        assert!(Image { size: [side, side, 1], ..flat() }.encode(family).is_ok());
        for image in [
            Image { size: [side + 1, 1, 1], ..flat() },
            Image { size: [1, side + 1, 1], ..flat() },
            Image { size: [0, 1, 1], ..flat() },
            Image { size: [1, 1, 2], ..flat() },
            Image { size: [1, 1, side + 1], geometry: D3, ..flat() },
            Image { geometry: D1, ..flat() },
            Image { base: GpuAddress::new(1 << 48), ..flat() },
            Image { first_layer: 1, ..flat() },
            Image { first_level: 1, ..flat() },
            Image { last_level: 1, ..flat() },
            Image { pitch: Some(960), ..flat() },
            Image { pitch: Some(1 << 17), ..flat() },
            Image { pitch: Some(2048), ..flat().with_levels(2) },
            flat().with_levels(0),
            flat().with_levels(33),
        ] {
            assert!(too_wide(image.encode(family)), "{image:?} on {family:?}");
        }
        assert!(misaligned(Image { base: A + 128, ..flat() }.encode(family)));
        assert!(misaligned(Image { pitch: Some(1040), ..flat() }.encode(family)));
        let layered = Image { pitch: Some(2048), geometry: D2Array, ..flat() };
        assert_eq!(layered.encode(family).is_ok(), family == Gfx9);

        let with = |word: usize, bits: u32| {
            let mut words = flat().encode(family).unwrap();
            words[word] |= bits;
            Image::decode(words, family)
        };
        assert_eq!(refused(with(6, 1 << 21)), "COMPRESSION_EN");
        assert_eq!(refused(with(3, 15 << 28)), "an image's TYPE");
        assert_eq!(refused(with(3, 2 << 3)), "DST_SEL");
        assert_eq!(refused(with(1, 0x1f << 20)), "the texel format");
    }
}

#[test]
fn texel_buffers() {
    let buffer = TexelBuffer::new(A, format(2, 32, Number::Sint), 1000);
    for (family, word3) in FAMILIES.into_iter().zip([0x5_d22c, 0x103_f22c, 0x3_122c, 0x3_122c]) {
        let words = [A0, 8 << 16 | A1, 1000, word3];
        assert_eq!(buffer.encode(family), Ok(words));
        assert_eq!(TexelBuffer::decode(words, family), Ok(buffer));
        assert!(too_wide(TexelBuffer { records: 1 << 32, ..buffer }.encode(family)));
        assert!(too_wide(TexelBuffer::new(A, format(4, 8, Number::Srgb), 1).encode(family)));
    }
}

#[test]
fn samplers() {
    let modes = [AddressMode::Mirror, AddressMode::Border, AddressMode::Clamp];
    let sampler = Sampler {
        unnormalized: true,
        min_lod: Sampler::LEVEL / 2,
        lod_bias: -1,
        mip_filter: Some(Filter::Linear),
        border: Border::OpaqueWhite,
        ..Sampler::new(modes, Filter::Linear)
    };
    for family in FAMILIES {
        let lods = if family == Gfx12 { 0x1ff_e080 } else { 0xff_f080 };
        let words = [0x80b1, lods, 0x850_3fff, 0x8000_0000];
        assert_eq!(sampler.encode(family), Ok(words));
        assert_eq!(Sampler::decode(words, family), Ok(sampler));
        assert!(too_wide(Sampler { max_lod: 1 << 13, ..sampler }.encode(family)));
        assert!(too_wide(Sampler { lod_bias: 1 << 13, ..sampler }.encode(family)));
        assert_eq!(refused(Sampler::decode([4, 0, 0, 0], family)), "CLAMP_X");
        assert_eq!(refused(Sampler::decode([0, 0, 2 << 20, 0], family)), "XY_MAG_FILTER");
        assert_eq!(refused(Sampler::decode([0, 0, 0, 3 << 30], family)), "BORDER_COLOR_TYPE");
    }
}
