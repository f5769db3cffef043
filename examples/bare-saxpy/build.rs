//! Links with no C library, no start-up files and no unwinding tables.

fn main() {
    let script = concat!("-T", env!("CARGO_MANIFEST_DIR"), "/no-unwinding.ld");
    for argument in
        ["-nostartfiles", "-nostdlib", "-static", "-no-pie", "-Wl,--no-eh-frame-hdr", script]
    {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
}
