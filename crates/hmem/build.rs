//! Keeps the library loaded after `dlclose`, which fabtests calls while buffers are still in use.

fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
