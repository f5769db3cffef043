//! Holds `functions.s` to AMD's headers.

use super::{COMPILER_SLOTS, Function, HIP_6, HIP_7, Kind, Version};
use crate::tools::roctracer;
use toolchain::{Hip, Llvm, Run};

const PRELUDE: &str = "
#include <hip/hip_runtime.h>
#include <hip/amd_detail/hip_prof_str.h>
#include <hip/amd_detail/hip_api_trace.hpp>
#undef hipChooseDevice
#undef hipGetDeviceProperties

// The size of a type, plus 100 for a pointer and 200 for a float.
template <class T> constexpr int shape = sizeof(T) + 100 * __is_pointer(T) + 200 * __is_same(T, float);
template <> constexpr int shape<void> = 0;
template <class R, class... A> constexpr size_t digest(R (*)(A...)) {
  size_t sum = shape<R>;
  ((sum = sum * 331 + shape<A>), ...);
  return sum;
}";

/// As `digest` in the prelude.
fn digest(function: &Function) -> usize {
    let shape = |kind: Kind| match kind {
        Kind::Pointer | Kind::Text | Kind::Function | Kind::Stub => kind.bytes() + 100,
        Kind::Float => kind.bytes() + 200,
        _ => kind.bytes(),
    };
    let parameters = function.parameters.iter().map(|parameter| shape(parameter.kind));
    parameters.fold(shape(function.result), |sum, shape| sum.wrapping_mul(331).wrapping_add(shape))
}

/// C++ that compiles only if AMD's headers agree with us.
fn claims(version: &Version) -> String {
    let mut claims = PRELUDE.to_owned();
    let mut equal = |expression: String, ours: usize| {
        claims += &format!("\nstatic_assert({expression} == {ours}ul);");
    };
    let functions = version.functions();
    let (compiler, runtime) = functions.split_at(COMPILER_SLOTS);
    let runtime = &runtime[..version.slots];

    for (table, functions) in
        [("HipCompilerDispatchTable", compiler), ("HipDispatchTable", runtime)]
    {
        equal(format!("sizeof({table})"), 8 + 8 * functions.len());
        for (slot, function) in functions.iter().enumerate() {
            let name = function.name.replace("hipChooseDeviceR0600", "hipChooseDevice");
            equal(format!("offsetof({table}, {name}_fn)"), 8 + 8 * slot);
            equal(format!("digest(t_{name}())"), digest(function));
        }
    }

    let mut numbered = Vec::from_iter(compiler.iter().chain(runtime));
    numbered.retain(|function| function.number != 0 && !function.name.ends_with("_spt"));
    equal("sizeof(hip_api_data_t)".into(), size_of::<roctracer::ApiData>());
    for function @ Function { name, number, .. } in numbered {
        equal(format!("HIP_API_ID_{name}"), *number as usize);
        for (parameter, offset) in
            roctracer::layout(function).filter(|_| roctracer::hears_of(function))
        {
            let field = format!("offsetof(hip_api_data_t, args.{name}.{})", parameter.name);
            equal(field, core::mem::offset_of!(roctracer::ApiData, arguments) + offset);
        }
    }
    claims
}

#[test]
#[ignore = "needs clang and AMD's headers"]
fn slots_numbers_and_parameters_are_those_of_amds_headers() {
    for (hip, version) in [(Hip::V6, HIP_6), (Hip::V7, HIP_7)] {
        let source = tempfile::Builder::new().suffix(".cpp").tempfile().unwrap();
        std::fs::write(&source, claims(&version)).unwrap();
        let mut clang = Llvm::V19.tool("clang++").unwrap();
        clang.args(["-fsyntax-only", "-D__HIP_PLATFORM_AMD__", "-I"]);
        clang.arg(hip.headers().unwrap().join("include")).arg(source.path()).read().unwrap();
    }
}

#[test]
fn every_export_has_an_entry() {
    let listed = include_str!("functions.s");
    let listed = Vec::from_iter(listed.lines().filter_map(|line| line.split([' ', ',']).nth(1)));
    let exports = [include_str!("../../exports/6.txt"), include_str!("../../exports/7.txt")];
    for (name, _) in exports.iter().flat_map(|list| list.lines()).flat_map(|l| l.split_once('@')) {
        assert!(
            listed.contains(&name) || name.starts_with("hiprtc"),
            "{name} is not in functions.s"
        );
    }
}
