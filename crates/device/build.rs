//! Generates the verbs structures from the installed rdma-core headers.

fn main() {
    let out = std::path::PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    bindgen::builder()
        .header_contents("device.h", "#include <infiniband/verbs.h>")
        .allowlist_type("ibv_.*|verbs_context")
        .allowlist_var("IBV_.*")
        .prepend_enum_name(false)
        .derive_default(true)
        .derive_debug(false)
        .generate_comments(false)
        .layout_tests(false)
        .parse_callbacks(Box::new(bindgen::CargoCallbacks::new()))
        .generate()
        .expect("cannot read infiniband/verbs.h: install libibverbs-dev and libclang-dev")
        .write_to_file(out.join("verbs.rs"))
        .expect("cannot write the bindings");
}
