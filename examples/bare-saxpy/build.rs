//! Links with no C library, no start-up files and no unwinding tables. ../guest uses it too.

fn main() {
    let script = concat!("-T", env!("CARGO_MANIFEST_DIR"), "/../bare-saxpy/no-unwinding.ld");
    for argument in
        ["-nostartfiles", "-nostdlib", "-static", "-no-pie", "-Wl,--no-eh-frame-hdr", script]
    {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
}
