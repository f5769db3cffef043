//! libamdhip64 as the linker and the loader see it.

use crate::dist;
use object::elf::{DF_1_NODELETE, DT_FLAGS_1, DT_NEEDED, DT_SONAME, SHT_DYNSYM};
use object::read::elf::{ElfFile64, Sym};
use object::{LittleEndian as LE, Object, ObjectSymbol};
use std::collections::BTreeSet;
use std::ffi::{CString, c_int};
use std::fs;
use std::path::Path;
use std::process::Command;
use toolchain::{Hip, HipSource, Libraries, Run, workspace};

type Elf<'a> = ElfFile64<'a, LE>;

/// Each symbol that a library defines, as `name@version`.
fn exports(library: &Path) -> BTreeSet<String> {
    let bytes = fs::read(library).unwrap();
    let sections = *Elf::parse(&*bytes).unwrap().elf_section_table();
    let symbols = sections.symbols(LE, &*bytes, SHT_DYNSYM).unwrap();
    let versions = sections.versions(LE, &*bytes).unwrap().unwrap();
    let defined = symbols.enumerate().filter(|(_, s)| !s.is_undefined(LE) && !s.is_absolute(LE));
    let describe = |(index, symbol)| {
        let version = versions.version(versions.version_index(LE, index).index()).unwrap();
        let name = symbols.symbol_name(LE, symbol).unwrap();
        format!("{}@{}", name.escape_ascii(), version.map_or(&[][..], |v| v.name()).escape_ascii())
    };
    defined.map(describe).collect()
}

fn listed_exports(hip: Hip) -> BTreeSet<String> {
    let list = fs::read_to_string(workspace().join(format!("hip/exports/{}.txt", hip as u32)));
    list.unwrap().lines().map(String::from).collect()
}

#[test]
fn each_soname_exports_its_list_and_nothing_else() {
    for hip in Hip::ALL {
        let (built, listed) = (exports(&dist::library(hip)), listed_exports(hip));
        assert_eq!(Vec::from_iter(built.symmetric_difference(&listed)), [""; 0], "in {hip:?}");
    }
}

#[test]
#[ignore = "needs AMD's runtimes"]
fn the_lists_hold_all_that_amds_libraries_export() {
    for hip in Hip::ALL {
        let amds = exports(&hip.amd_runtime().unwrap().folders[0].join(hip.soname()));
        assert!(amds.len() > 400);
        assert_eq!(Vec::from_iter(amds.difference(&listed_exports(hip))), [""; 0], "in {hip:?}");
    }
}

#[test]
fn it_has_amds_soname_stays_loaded_and_needs_only_libc_and_libgcc() {
    for hip in Hip::ALL {
        let bytes = fs::read(dist::library(hip)).unwrap();
        let table = Elf::parse(&*bytes).unwrap().elf_dynamic_table().unwrap();
        let entries = |tag| table.iter().filter(move |entry| entry.tag == tag);
        let names = |tag| entries(tag).map(|e| table.string(e).unwrap().escape_ascii().to_string());
        assert_eq!(Vec::from_iter(names(DT_SONAME)), [hip.soname()]);
        assert!(entries(DT_FLAGS_1).any(|entry| entry.val & DF_1_NODELETE.0 != 0));
        for needed in names(DT_NEEDED) {
            // The loader is part of libc, and finds thread-locals.
            let allowed = ["libc.so.6", "ld-linux-x86-64.so.2", "libgcc_s.so.1"];
            assert!(allowed.contains(&&*needed), "{hip:?} needs {needed}");
        }
    }
}

#[test]
fn it_holds_no_simulator() {
    let simulator_symbols = |path: &Path| {
        let bytes = fs::read(path).unwrap();
        let elf = Elf::parse(&*bytes).unwrap();
        let names = Vec::from_iter(elf.symbols().map(|symbol| symbol.name().unwrap()));
        assert!(names.iter().any(|name| name.contains("rt_core")), "{path:?} is stripped");
        let crates = ["sim_isa", "sim_device", "sim_launcher"];
        names.iter().filter(|name| crates.iter().any(|sim| name.contains(sim))).count()
    };
    assert_ne!(simulator_symbols(&dist::path("bin/bellpull")), 0);
    assert_eq!(simulator_symbols(&dist::path("lib/symbols").join(Hip::V7.soname())), 0);
}

#[test]
fn it_is_at_most_two_and_a_half_mebibytes() {
    for hip in Hip::ALL {
        let bytes = fs::metadata(dist::library(hip)).unwrap().len();
        assert!(bytes <= 5 << 19, "{hip:?} is {bytes} bytes");
    }
}

#[test]
fn each_soname_behaves_as_its_own_version() {
    for (name, major) in [("libamdhip64.so.6", 6), ("libamdhip64.so.7", 7), ("libamdhip64.so", 7)] {
        let path = CString::new(dist::path("lib").join(name).to_str().unwrap()).unwrap();
        let mut version = 0;
        // SAFETY: loading the library runs nothing, and the function has this type.
        unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            assert!(!library.is_null());
            let symbol =
                libc::dlvsym(library, c"hipRuntimeGetVersion".as_ptr(), c"hip_4.2".as_ptr());
            let get: Option<extern "C" fn(&mut c_int) -> c_int> = std::mem::transmute(symbol);
            assert_eq!(get.unwrap()(&mut version), 0);
        }
        assert_eq!(version / 10_000_000, major, "of {name}");
    }
}

fn plain_values(hip: Hip, libraries: &Libraries, topic: &str) -> Command {
    let program = HipSource::new("tests/programs/plain_values.hip").hip(hip).program().unwrap();
    let mut command = libraries.command(&program);
    command.arg(topic);
    command
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn names_and_conversions_are_those_of_amds_library() {
    let [ours, amds] = [Libraries::native(dist::path("lib")), Hip::V7.amd_runtime().unwrap()]
        .map(|libraries| plain_values(Hip::V7, &libraries, "print").read().unwrap());
    assert!(amds.contains("hipErrorNoDevice") && ours.lines().count() == amds.lines().count());
    ours.lines().zip(amds.lines()).for_each(|(ours, amds)| assert_eq!(ours, amds));
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn versions_and_tracing_numbers_are_those_of_amds_headers() {
    for hip in Hip::ALL {
        plain_values(hip, &Libraries::native(dist::path("lib")), "headers").read().unwrap();
    }
}

#[test]
#[ignore = "needs clang and AMD's runtimes"]
fn a_function_that_is_not_implemented_fails_and_says_so_once() {
    let ours = Libraries::native(dist::path("lib"));
    let output = plain_values(Hip::V7, &ours, "unsupported").output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert_eq!(said, "bellpull: hipGraphicsUnregisterResource is not implemented\n");
    assert!(output.status.success());
}
