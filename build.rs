//! Builds the programs and libraries, and gathers the suites, that fabcheck carries inside itself.
//!
//! They are embedded so that one file, or one wheel, is the whole product. Stable cargo cannot
//! depend on another package's binary, so this runs cargo again, in a target folder of its own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use sha2::{Digest, Sha256};

/// The constant to define, the folder under `crates/`, and the file that it builds.
const PAYLOADS: [(&str, &str, &str); 4] = [
    ("AGENT", "agent", "fabcheck-agent"),
    ("WORKLOAD", "workloads", "fabcheck-workload"),
    ("DEVICE", "device", "libfabcheck_device.so"),
    ("HMEM", "hmem", "libfabcheck_hmem.so"),
];

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    println!("cargo::rerun-if-env-changed=FABCHECK_PAYLOADS");
    let built = env::var_os("FABCHECK_PAYLOADS").map_or_else(|| build(&out), PathBuf::from);
    let mut source = String::new();
    for (constant, _, file) in PAYLOADS {
        let bytes = fs::read(built.join(file)).unwrap_or_else(|e| panic!("{file} in {}: {e}", built.display()));
        let hash: String = Sha256::digest(&bytes).iter().map(|byte| format!("{byte:02x}")).collect();
        fs::write(out.join(file), bytes).expect("OUT_DIR is writable");
        source += &format!(
            "pub const {constant}: Payload = Payload::embedded({file:?}, {hash:?}, include_bytes!({:?}));\n",
            out.join(file)
        );
    }
    fs::write(out.join("payloads.rs"), source).expect("OUT_DIR is writable");
    fs::write(out.join("suites.rs"), suites()).expect("OUT_DIR is writable");
}

/// A slice of each shipped suite's path and text.
fn suites() -> String {
    println!("cargo::rerun-if-changed=suites");
    let entries = fs::read_dir("suites").expect("the suites are part of the source").flatten();
    let mut paths: Vec<_> =
        entries.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|end| end == "yaml")).collect();
    paths.sort();
    let entry = |path: &PathBuf| format!("({path:?}, {:?}),", fs::read_to_string(path).expect("a suite is UTF-8"));
    format!("&[{}]", paths.iter().map(entry).collect::<String>())
}

fn build(out: &Path) -> PathBuf {
    let target = env::var("TARGET").expect("cargo sets TARGET");
    // OUT_DIR is TARGET_DIR/PROFILE/build/PACKAGE/out; all profiles share one build of the payloads.
    let target_dir = out.ancestors().nth(4).unwrap_or(out).join("payloads");
    let cargo = |verb: &str, args: &[String]| {
        let mut cargo = Command::new(env::var_os("CARGO").expect("cargo sets CARGO"));
        cargo.args([verb, "--profile=payload", "--target", &target, "--target-dir"]).arg(&target_dir).args(args);
        // Neither clippy's wrapper nor maturin's flags are meant for the payloads.
        cargo.env_remove("RUSTC_WORKSPACE_WRAPPER").env_remove("CARGO_ENCODED_RUSTFLAGS");
        let built = cargo.status().is_ok_and(|status| status.success());
        assert!(
            built,
            "the embedded programs did not build. They need libfabric's and libibverbs' headers and libclang: `make deps` installs them"
        );
    };
    let [agent, dynamic @ ..] = PAYLOADS.map(|(_, folder, _)| {
        println!("cargo::rerun-if-changed=crates/{folder}");
        format!("--package=fabcheck-{folder}")
    });
    cargo("build", &dynamic);
    // The agent is static, so that it starts on any Linux.
    cargo("rustc", &[agent, "--bin=fabcheck-agent".into(), "--".into(), "-Ctarget-feature=+crt-static".into()]);
    target_dir.join(target).join("payload")
}
