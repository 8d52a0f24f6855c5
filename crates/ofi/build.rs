//! Generates libfabric's types and constants from the installed headers.
//!
//! Nothing is linked: the host's own library is loaded at run time. `ofi-libfabric-sys` cannot do
//! that, since it always links `-lfabric`.

use bindgen::callbacks::{IntKind, ParseCallbacks};
use std::{env, path::PathBuf, process};

const HEADERS: [&str; 9] =
    ["fabric", "fi_atomic", "fi_cm", "fi_domain", "fi_endpoint", "fi_eq", "fi_errno", "fi_rma", "fi_tagged"];

/// Flags share 64-bit fields, so they must share a type whatever their value.
#[derive(Debug)]
struct WideMacros;

impl ParseCallbacks for WideMacros {
    fn int_macro(&self, name: &str, value: i64) -> Option<IntKind> {
        (name.starts_with("FI_") && value >= 0).then_some(IntKind::U64)
    }
}

fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    println!("cargo:rerun-if-env-changed=LIBFABRIC_INCLUDE_DIR");
    let includes = HEADERS.map(|name| format!("#include <rdma/{name}.h>\n"));
    let mut builder = bindgen::builder()
        .header_contents("libfabric.h", &includes.concat())
        // libfabric's headers suit every architecture, so a cross build may use the native ones.
        .clang_arg("-idirafter/usr/include")
        .allowlist_type("fid?_.*")
        .allowlist_var("FI_.*")
        .prepend_enum_name(false)
        .derive_debug(false)
        .generate_comments(false)
        .layout_tests(false)
        .formatter(bindgen::Formatter::None)
        .parse_callbacks(Box::new(WideMacros));
    if let Ok(folder) = env::var("LIBFABRIC_INCLUDE_DIR") {
        builder = builder.clang_arg(format!("-I{folder}"));
    }
    let bindings = builder.generate().unwrap_or_else(|error| {
        eprintln!("cannot read libfabric's headers: {error}");
        eprintln!("Install them (Debian: libfabric-dev), or set LIBFABRIC_INCLUDE_DIR.");
        process::exit(1);
    });
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    bindings.write_to_file(out.join("libfabric.rs")).expect("OUT_DIR is writable");
}
