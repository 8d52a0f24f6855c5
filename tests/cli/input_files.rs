//! Each command refuses a file that is endless or is not UTF-8, and names the file and the cause.

use crate::common::Sandbox;

const READERS: [&str; 11] = [
    "run FILE --lab",
    "run suites/efa-runt.yaml --hosts FILE",
    "matrix FILE --lab",
    "report FILE --junit junit.xml",
    "compare FILE FILE",
    "merge FILE --out merged",
    "counters diff FILE FILE",
    "map compare FILE FILE",
    "bench model --fit FILE",
    "bench model --parameters FILE",
    "bench gate suites/bench.yaml --lab --baseline FILE",
];

fn each_refuses(sandbox: &Sandbox, file: &str, cause: &str) {
    for line in READERS {
        let line = line.replace("FILE", file);
        println!("{line}");
        sandbox.run(&Vec::from_iter(line.split(' '))).expect(2, &[file, cause]);
    }
}

#[test]
fn an_endless_file_is_refused() {
    each_refuses(&Sandbox::new(), "/dev/zero", "over the limit");
}

#[test]
fn utf_16_is_refused_with_the_cure() {
    let sandbox = Sandbox::new();
    sandbox.write("wide", Vec::from_iter("\u{feff}{}".encode_utf16().flat_map(u16::to_le_bytes)));
    each_refuses(&sandbox, "wide", "Save it as UTF-8");
}
