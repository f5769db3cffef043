//! Our image and sampler descriptors, beside those that AMD's runtime builds. They agree in every
//! bit but those of [`DIFFERENCES`].

use crate::dist;
use std::collections::BTreeSet;
use toolchain::{Hip, HipSource, Libraries};

const PROGRAM: &str = "tests/shipped/descriptors.hip";
const OBJECTS: usize = 142;

/// `SW_MODE`, in word 3. Zero is linear.
const TILING: u32 = 0x1f << 20;

/// A line of the program's output.
struct Object {
    name: String,
    /// The linear memory that it reads, or zero for an array.
    memory: u64,
    words: Vec<u32>,
}

impl Object {
    fn is(&self, start: &str) -> bool {
        self.name.starts_with(start)
    }

    fn is_tiled(&self) -> bool {
        self.memory == 0 && self.words[3] & TILING != 0
    }

    fn has_slices(&self) -> bool {
        self.name.ends_with("layered") || self.name.ends_with("3D")
    }

    fn address(&self) -> u64 {
        let low = u64::from(self.words[0]);
        match self.is("linear") {
            true => u64::from(self.words[1] & 0xffff) << 32 | low,
            false => (u64::from(self.words[1] & 0xff) << 32 | low) << 8,
        }
    }
}

/// Bits in which some objects differ on some GPUs.
struct Difference {
    reason: &'static str,
    /// The starts of the GPUs' names.
    gpus: &'static [&'static str],
    /// Of AMD's object.
    applies: fn(&Object) -> bool,
    word: usize,
    bits: u32,
}

const ALL: &[&str] = &["gfx"];

const DIFFERENCES: &[Difference] = &[
    Difference {
        reason: "Our arrays are linear, so that any copy engine can reach them.",
        gpus: ALL,
        applies: Object::is_tiled,
        word: 3,
        bits: TILING,
    },
    Difference {
        reason: "A tiled image's pitch is a multiple of its tile's width.",
        gpus: &["gfx9"],
        applies: Object::is_tiled,
        word: 4,
        bits: 0xffff << 13,
    },
    Difference {
        reason: "The same, where the pitch takes the place of a flat image's depth.",
        gpus: &["gfx1"],
        applies: |amds| amds.is_tiled() && !amds.has_slices(),
        word: 4,
        bits: 0xffff,
    },
    Difference {
        reason: "ROCr rounds rows up to 256 bytes, where addrlib and Mesa show that 128 will do.",
        gpus: &["gfx12"],
        applies: |amds| amds.name.ends_with("1D-long"),
        word: 4,
        bits: 0xffff,
    },
    Difference {
        reason: "ROCr stores one less than a 1D image's height of zero, which hardware ignores.",
        gpus: &["gfx9"],
        applies: |amds| amds.name.contains("1D"),
        word: 2,
        bits: 0x3fff << 14,
    },
    Difference {
        reason: "ROCr gives NUM_RECORDS in bytes though hardware counts texels, so it reads too far.",
        gpus: ALL,
        applies: |amds| amds.is("linear"),
        word: 2,
        bits: u32::MAX,
    },
    Difference {
        reason: "ROCr sets INDEX_STRIDE, which only a swizzled buffer reads.",
        gpus: ALL,
        applies: |amds| amds.is("linear"),
        word: 3,
        bits: 3 << 21,
    },
];

/// Each object's address is checked, as far as the program knows it, and then cleared.
fn objects(libraries: &Libraries, gpu: &str) -> Vec<Object> {
    let program =
        HipSource::new(PROGRAM).hip(Hip::V7).args(["--cuda-host-only"]).program().unwrap();
    let options = ["sim", "--gpu", gpu, "--waive", "M9", "--waive", "K10"];
    let output = dist::bellpull(&options, &libraries.command(&program)).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let parse = |line: &str| {
        let (name, numbers) = line.split_once(' ').unwrap();
        let mut numbers = numbers.split(' ').map(|word| u64::from_str_radix(word, 16).unwrap());
        let (memory, words) = (numbers.next().unwrap(), numbers.map(|word| word as u32).collect());
        let mut object = Object { name: name.into(), memory, words };
        assert!(object.address() != 0 && [0, object.address()].contains(&memory), "{line}");
        object.words[0] = 0;
        object.words[1] &= if object.is("linear") { !0xffff } else { !0xff };
        object
    };
    String::from_utf8(output.stdout).unwrap().lines().map(parse).collect()
}

/// A buffer has four words of descriptor, and neither it nor a surface has a sampler. Words 8 to 10
/// are for the device library, and word 11 is padding.
fn is_read(object: &Object, word: usize) -> bool {
    match word {
        4..8 => !object.is("linear"),
        11 => false,
        12.. => !object.is("linear") && !object.is("surface"),
        _ => true,
    }
}

fn compare(gpu: &str) {
    let amds = objects(&Hip::V7.amd_runtime().unwrap(), gpu);
    let ours = objects(&Libraries::native(dist::path("lib")), gpu);
    assert_eq!((amds.len(), ours.len()), (OBJECTS, OBJECTS));
    let listed =
        || DIFFERENCES.iter().filter(|d| d.gpus.iter().any(|start| gpu.starts_with(start)));
    let mut unseen = BTreeSet::from_iter(listed().map(|difference| difference.reason));
    let mut unlisted = String::new();
    for (amds, ours) in amds.iter().zip(&ours) {
        for word in (0..16).filter(|&word| is_read(amds, word)) {
            let (theirs, own) = (amds.words[word], ours.words[word]);
            let mut differing = theirs ^ own;
            for difference in listed().filter(|d| d.word == word && (d.applies)(amds)) {
                if differing & difference.bits != 0 {
                    unseen.remove(difference.reason);
                }
                differing &= !difference.bits;
            }
            if differing != 0 {
                unlisted += &format!("{}[{word}]: AMD's {theirs:#x}, ours {own:#x}\n", amds.name);
            }
        }
    }
    assert!(unlisted.is_empty(), "these differ for no listed reason:\n{unlisted}");
    assert!(unseen.is_empty(), "these are listed but did not occur: {unseen:#?}");
}

macro_rules! generations {
    ($($gpu:ident)*) => {$(
        #[test]
        #[ignore = "needs clang and AMD's runtimes"]
        fn $gpu() {
            compare(stringify!($gpu));
        }
    )*};
}

generations!(gfx90a gfx1030 gfx1100 gfx1151 gfx1201);
