//! Compiles the `ssh` shim, which the module carries inside itself.
//!
//! It needs only the standard library, so rustc is enough and no second cargo has to run.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src/shim");
    let variable = |name: &str| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(["--edition=2024", "-Copt-level=s", "-Cpanic=abort", "-Cstrip=symbols", "--target"]);
    rustc.arg(variable("TARGET")).args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(["src/shim/main.rs", "-o"]).arg(PathBuf::from(variable("OUT_DIR")).join("ssh"));
    assert!(rustc.status().is_ok_and(|status| status.success()), "the ssh shim did not build");
}
