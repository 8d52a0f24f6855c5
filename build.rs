//! Builds the programs and libraries, and gathers the suites, that fabcheck carries inside itself.
//!
//! They are embedded so that one file, or one wheel, is the whole product. Stable cargo cannot
//! depend on another package's binary, so this runs cargo again, in a target folder of its own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use sha2::{Digest, Sha256};

/// The constant to define, the folder under `crates/`, and the file that it builds.
const PAYLOADS: [(&str, &str, &str); 5] = [
    ("AGENT", "agent", "fabcheck-agent"),
    ("WORKLOAD", "workloads", "fabcheck-workload"),
    ("STACKS", "stacks", "libfabcheck_stacks.so"),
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
    let mut paths = yaml_files("suites".as_ref());
    paths.sort();
    let entry = |path: &PathBuf| format!("({path:?}, {:?}),", fs::read_to_string(path).expect("a suite is UTF-8"));
    format!("&[{}]", paths.iter().map(entry).collect::<String>())
}

fn yaml_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).expect("the suites are part of the source") {
        let path = entry.expect("the suites' folder can be read").path();
        if path.is_dir() {
            files.extend(yaml_files(&path));
        } else if path.extension().is_some_and(|end| end == "yaml") {
            files.push(path);
        }
    }
    files
}

fn build(out: &Path) -> PathBuf {
    let target = env::var("TARGET").expect("cargo sets TARGET");
    // OUT_DIR is TARGET_DIR/PROFILE/build/PACKAGE/out; all profiles share one build of the payloads.
    let target_dir = out.ancestors().nth(4).unwrap_or(out).join("payloads");
    let status = Command::new("sh").args(["scripts/build-payloads", &target]).arg(&target_dir).status();
    assert!(
        status.is_ok_and(|status| status.success()),
        "the embedded programs did not build. They need libfabric's and libibverbs' headers, libclang and Python's venv: `make deps` installs them"
    );
    let built = target_dir.join(target).join("payload");
    for file in ["scripts/build-payloads", "scripts/zig-linker", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={file}");
    }
    for (_, folder, file) in PAYLOADS {
        println!("cargo::rerun-if-changed=crates/{folder}/Cargo.toml");
        // cargo lists each product's sources, those of the crates that it uses too, as a make rule.
        let rule = fs::read_to_string(built.join(file).with_extension("d")).expect("cargo writes a .d file");
        let sources = rule.trim_end().replace("\\ ", "\0");
        for source in sources.split(' ').skip(1).map(|source| PathBuf::from(source.replace('\0', " "))) {
            if !source.starts_with(&target_dir) {
                println!("cargo::rerun-if-changed={}", source.display());
            }
        }
    }
    built
}
