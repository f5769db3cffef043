use crate::*;
use amdgpu_pm4::GpuAddress;
use rt_core::code::{ArgumentKind::*, CodeObject, Error, Hidden, KernelKind};

const BASE: u64 = 0x7f12_3456_0000;

// Places in V5.
const DESCRIPTOR: usize = 0x1080;
const RELOCATION_OF_POINTER: usize = 0x1008 + 3 * 24;
const TABLE_SYMBOL: u32 = 8;
const TABLE_SECTION_INDEX: usize = 0xe10 + TABLE_SYMBOL as usize * 24 + 6;

fn loaded(elf: &[u8]) -> Result<Vec<u8>, Error> {
    let object = CodeObject::parse(elf)?;
    let mut memory = vec![0; object.load_size()];
    object.load(elf, &mut memory, GpuAddress::new(BASE))?;
    Ok(memory)
}

/// `file` with the first occurrence of some bytes replaced by as many others.
fn edited(file: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    assert_eq!(old.len(), new.len());
    patched(file, file.windows(old.len()).position(|window| window == old).unwrap(), new)
}

#[test]
fn each_version_describes_its_kernels() {
    for (elf, version, id, wave_size, kernarg_size) in [
        (V4, 4, "gfx942:sramecc+", 64, 48),
        (V5, 5, "gfx1100", 32, 304),
        (V6, 6, "gfx12-generic", 32, 304),
    ] {
        let object = CodeObject::parse(elf).unwrap();
        assert_eq!((object.version(), object.target()), (version, target(id)));
        let kinds: Vec<_> = object.kernels().iter().map(|k| (k.name(), k.kind)).collect();
        assert_eq!(
            kinds,
            [("amdgcn.device.init", KernelKind::Init), ("mixed", KernelKind::Normal)]
        );
        assert!(object.printf_formats().eq([b"0:0:4137dff3fed52ce1,%d apples\n"]));
        assert_eq!(object.printf_format(0x4137_dff3_fed5_2ce1).unwrap(), b"%d apples\n");
        assert_eq!(object.printf_format(0), None);

        let kernel = object.kernel("mixed").unwrap();
        let arguments: Vec<_> =
            kernel.arguments.iter().map(|a| (a.offset, a.size, a.kind)).collect();
        assert_eq!(
            arguments,
            [(0, 1, ByValue), (8, 24, ByValue), (32, 2, ByValue), (40, 8, GlobalBuffer)]
        );
        assert_eq!((kernel.kernarg_size, kernel.kernarg_alignment), (kernarg_size, 16));
        assert_eq!((kernel.max_workgroup_size, kernel.descriptor.wave_size()), (128, wave_size));
        assert_eq!(kernel.descriptor.group_segment_fixed_size, 400);
        assert_eq!((kernel.c_name(), kernel.uses_dynamic_stack), (c"mixed", false));
        assert!(
            ["mixe", "mixed.kd", "mixed\0", ""].iter().all(|name| object.kernel(name).is_none())
        );
    }
}

#[test]
fn hidden_arguments_and_resources() {
    let hidden = |elf, name, kind| {
        let object = CodeObject::parse(elf).unwrap();
        let mut arguments = object.kernel(name).unwrap().hidden_arguments.iter();
        arguments.find(|argument| argument.kind == kind).map(|argument| argument.offset)
    };
    assert_eq!(hidden(V5, "mixed", Hidden::BlockCountZ), Some(56));
    assert_eq!(hidden(V5, "mixed", Hidden::RemainderX), Some(66));
    assert_eq!(hidden(V5, "mixed", Hidden::PrintfBuffer), Some(120));
    assert_eq!(hidden(V5, "mixed", Hidden::Heap), None);
    assert_eq!(hidden(V5, "amdgcn.device.init", Hidden::QueuePointer), Some(200));
    assert_eq!(hidden(V4, "amdgcn.device.init", Hidden::MultigridSync), Some(48));

    let object = CodeObject::parse(V5).unwrap();
    let [init, mixed] = object.kernels() else { panic!("two kernels") };
    assert_eq!((mixed.sgprs, mixed.vgprs, mixed.descriptor_offset), (18, 6, DESCRIPTOR as u64));
    assert!(mixed.uniform_workgroups && init.uses_dynamic_stack);

    let first_renamed = edited(V5, b"\xa4init", b"\xa4fini");
    let object = CodeObject::parse(&edited(&first_renamed, b"\xa4init", b"\xa4fini")).unwrap();
    assert_eq!(object.kernels()[0].kind, KernelKind::Fini);
}

#[test]
fn segments_and_variables_are_laid_out_and_relocated() {
    let (object, memory) = (CodeObject::parse(V5).unwrap(), loaded(V5).unwrap());
    assert_eq!((object.load_size(), object.load_alignment()), (0x4c7a, 4096));
    let contents = |name| {
        let variable = object.variable(name).unwrap();
        &memory[variable.offset as usize..][..variable.size as usize]
    };
    assert_eq!(contents("table"), [1u32, 2, 3, 4].map(u32::to_le_bytes).as_flattened());
    assert_eq!(contents("pointer"), (BASE + 0x4878).to_le_bytes());
    assert_eq!(contents("zeros"), [0; 1000]);
    assert_eq!(memory[0x2200..0x2780], V5[0x1200..0x1780]);
    assert!(object.variable("mixed").is_none() && object.variable("mixed.kd").is_none());

    let refusal = Err(Error::BadDestination { bytes: 0x4c7a, alignment: 4096 });
    assert_eq!(object.load(V5, &mut [0; 0x4c79], GpuAddress::new(BASE)), refusal);
    assert_eq!(object.load(V5, &mut [0; 0x4c7a], GpuAddress::new(BASE + 256)), refusal);
}

#[test]
fn each_type_of_relocation() {
    let relocated = |kind: u32| {
        let info = [kind, TABLE_SYMBOL, 4, 0].map(u32::to_le_bytes);
        patched(V5, RELOCATION_OF_POINTER + 8, info.as_flattened())
    };
    let pointer = |elf: &[u8]| {
        loaded(elf).map(|memory| u64::from_le_bytes(*memory[0x4880..].first_chunk().unwrap()))
    };
    for (kind, value) in
        [(1, 0x3456_4874), (2, 0x7f12), (3, BASE + 0x4874), (6, 0x3456_4874), (13, BASE + 4)]
    {
        assert_eq!(pointer(&relocated(kind)), Ok(value), "type {kind}");
    }
    assert_eq!(pointer(&relocated(5)), Err(Error::UnsupportedRelocation(5)));
    let undefined = patched(&relocated(3), TABLE_SECTION_INDEX, &[0, 0]);
    assert_eq!(pointer(&undefined), Err(Error::UndefinedSymbol("table".into())));
}

#[test]
fn the_arguments_room_covers_what_the_metadata_lists() {
    let object = CodeObject::parse(&edited(V4, b".offset\x28", b".offset\x38")).unwrap();
    assert_eq!(object.kernel("mixed").unwrap().kernarg_size, 64);
}

#[test]
fn a_weak_kernel_may_be_described_by_each_part() {
    let twice = patched(&[V5, &V5[SECTIONS + 64..][..64]].concat(), 60, &[20]);
    let kernels = |elf| CodeObject::parse(elf).unwrap().kernels().to_vec();
    assert_eq!(kernels(&twice), kernels(V5));
}

#[test]
fn each_fault_is_named() {
    for (elf, cause) in [
        (patched(V5, 4, &[1]), "not a 64-bit, little-endian ELF file"),
        (patched(V5, 7, &[65]), "not compiled for amdgcn-amd-amdhsa"),
        (patched(V5, 8, &[1]), "version 3 is not supported"),
        (patched(V5, 16, &[1]), "has not been linked"),
        (patched(V5, 48, &[0xee]), "ELF machine number 0xee"),
        (patched(V6, 51, &[0]), "generic target has no version"),
        (V5[..5000].to_vec(), "truncated: it needs at least 8720 bytes"),
        (patched(V5, RELOCATION_OF_POINTER, &[0x78, 0x4c]), "relocation lies outside"),
        (
            patched(V5, DESCRIPTOR + 16, &[0x84]),
            "\"mixed\" is damaged: its entry point is misaligned",
        ),
        (patched(V5, DESCRIPTOR + 17, &[0x31]), "entry point lies outside its code"),
        (edited(V5, b"\xa8mixed.kd", b"\xa8fixed.kd"), "descriptor has no symbol"),
        (edited(V5, b"hidden_grid_dims", b"hidden_grid_dams"), "kind \"hidden_grid_dams\""),
        (edited(V5, b".sgpr_count\x12", b".sgpr_count\xff"), "wrong type or range"),
        (edited(V5, b"AMDGPU", b"AMDCPU"), "no metadata"),
    ] {
        let message = CodeObject::parse(&elf).expect_err(cause).to_string();
        assert!(message.contains(cause), "{message}");
    }
}
