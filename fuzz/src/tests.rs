//! What the fuzzer does, briefly, blindly and from a fixed seed.

use std::fs;

use crate::formats::FORMATS;

const ROUNDS: usize = 150;
const SPLINTERS: [&str; 24] = [
    "",
    "{",
    "}",
    "[",
    "]",
    ":",
    ",",
    "-",
    "&",
    "*",
    "!",
    "$",
    "#",
    "'",
    "\"",
    "\n",
    "\t",
    " ",
    "0",
    "é",
    "<",
    "\\",
    "1e308",
    "18446744073709551615",
];

#[test]
fn every_seed_is_read() {
    for format in &FORMATS {
        let seeds = format.seeds();
        assert!(!seeds.is_empty(), "{} has no seed", format.name);
        for seed in seeds {
            assert_eq!((format.read)(&fs::read(&seed).unwrap()), Some(()), "{}", seed.display());
        }
    }
}

#[test]
fn a_mangled_seed_is_read_or_refused() {
    let mut random = fastrand::Rng::with_seed(1);
    for format in &FORMATS {
        let seeds: Vec<_> = format.seeds().iter().map(|seed| fs::read(seed).unwrap()).collect();
        for seed in seeds.iter().cycle().take(ROUNDS) {
            let mut bytes = seed.clone();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..=bytes.len());
                let cut = at..(at + random.usize(..6)).min(bytes.len());
                bytes.splice(cut, random.choice(SPLINTERS).unwrap().bytes());
            }
            let read = std::panic::catch_unwind(|| (format.read)(&bytes));
            assert!(read.is_ok(), "as {}:\n{}", format.name, String::from_utf8_lossy(&bytes));
        }
    }
}
