//! The fuzz target. `FABCHECK_FUZZ` names the format, and `fuzz/run` goes through them all.
//!
//! Built without the fuzzer, it lists the formats and their seeds, or reads the files that it is given.
#![cfg_attr(fuzzing, no_main, allow(dead_code))]

// The extension module cannot be linked into a program, so its parsers are compiled in.
#[allow(dead_code)]
#[path = "../../crates/python/src/command.rs"]
mod command;
#[allow(dead_code)]
#[path = "../../crates/python/src/forced.rs"]
mod forced;
mod formats;
#[allow(dead_code)]
#[path = "../../crates/python/src/shell.rs"]
mod shell;
#[cfg(test)]
mod tests;

use self::formats::{FORMATS, Format};

fn chosen() -> &'static Format {
    let name = std::env::var("FABCHECK_FUZZ").unwrap_or_default();
    FORMATS.iter().find(|format| format.name == name).expect("FABCHECK_FUZZ names a format")
}

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    (chosen().read)(bytes);
});

#[cfg(not(fuzzing))]
fn main() {
    let files: Vec<_> = std::env::args_os().skip(1).collect();
    for format in FORMATS.iter().filter(|_| files.is_empty()) {
        let seeds: Vec<_> = format.seeds().iter().map(|seed| seed.display().to_string()).collect();
        println!("{} {}", format.name, seeds.join(" "));
    }
    for file in files {
        let read = (chosen().read)(&std::fs::read(&file).expect("the file can be read"));
        println!("{}: {}", file.display(), read.map_or("refused", |()| "read"));
    }
}
