//! Runs a test in a process of its own, and calls the library's functions by name.

use std::ffi::{CString, c_void};
use std::os::unix::fs::symlink;
use std::process::{self, Command};
use std::{env, fs, thread};

const CHILD: &str = "FABCHECK_HMEM_TEST_CHILD";
const NAMES: [(&str, &str); 5] = [
    ("cuda", "libcudart.so"),
    ("cu", "libcuda.so.1"),
    ("nvml", "libnvidia-ml.so.1"),
    ("gdr", "libgdrapi.so"),
    ("nrt", "libnrt.so.1"),
];

pub const TWO_GPUS: &[(&str, &str)] = &[("FABCHECK_CUDA_DEVICES", "2")];

fn test_name() -> String {
    thread::current().name().unwrap().to_owned()
}

/// Runs the calling test again in a new process, and requires it to pass.
pub fn run_again(variables: &[(&str, &str)]) {
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", &test_name(), "--nocapture", "--test-threads=2"])
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let (out, err) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && out.contains("1 passed"), "{}\n{out}{err}", output.status);
}

/// The library reads its variables once and keeps process-wide state, so each test needs a process.
pub fn on_host(variables: &[(&str, &str)], test: impl FnOnce()) {
    if env::var_os(CHILD).is_some() {
        return test();
    }
    let built = env::current_exe().unwrap().with_file_name("libfabcheck_hmem.so");
    let folder = format!("{}-{}", test_name().replace(':', "_"), process::id());
    let lib = format!("{}/{folder}", env!("CARGO_TARGET_TMPDIR"));
    fs::create_dir_all(&lib).unwrap();
    for (_, name) in NAMES {
        symlink(&built, format!("{lib}/{name}")).unwrap();
    }
    let defaults = [
        (CHILD, "1"),
        ("LD_LIBRARY_PATH", &lib),
        ("FABCHECK_CUDA_DEVICES", "0"),
        ("FABCHECK_NEURON_DEVICES", "0"),
        ("CUDA_VISIBLE_DEVICES", "0,1"),
        ("NEURON_RT_VISIBLE_CORES", "0-1"),
    ];
    run_again(&[&defaults, variables].concat());
    fs::remove_dir_all(lib).unwrap();
}

/// Each look-up opens and closes the vendor's library, so every test also shows that the names
/// share one instance, and that it outlives `dlclose`.
pub fn symbol(name: &str) -> *mut c_void {
    let (_, library) = NAMES.iter().find(|(prefix, _)| name.starts_with(prefix)).unwrap();
    let (library, name) = (CString::new(*library).unwrap(), CString::new(name).unwrap());
    // SAFETY: both names are C strings, and the handle is checked before use.
    unsafe {
        let handle = libc::dlopen(library.as_ptr(), libc::RTLD_NOW);
        assert!(!handle.is_null(), "cannot open {library:?}");
        let symbol = libc::dlsym(handle, name.as_ptr());
        assert!(!symbol.is_null(), "{library:?} lacks {name:?}");
        libc::dlclose(handle);
        symbol
    }
}

/// `call!(cuInit(0))`. The arguments' own types make the signature; the result is an `int` unless
/// `-> Type` follows.
macro_rules! call {
    (@infer $argument:expr) => { _ };
    ($name:ident($($argument:expr),*)) => { call!($name($($argument),*) -> i32) };
    ($name:ident($($argument:expr),*) -> $result:ty) => {{
        type Symbol = *mut std::ffi::c_void;
        let symbol = $crate::harness::symbol(stringify!($name));
        // SAFETY: each test passes what the vendor's header declares.
        let function = unsafe {
            std::mem::transmute::<Symbol, extern "C" fn($(call!(@infer $argument)),*) -> $result>(symbol)
        };
        function($($argument),*)
    }};
}

/// Requires a call to give this status.
macro_rules! gives {
    ($status:expr, $($call:tt)*) => { assert_eq!(call!($($call)*), $status, stringify!($($call)*)) };
}

pub fn cuda_malloc(bytes: usize) -> usize {
    let mut address = 0usize;
    gives!(0, cudaMalloc(&raw mut address, bytes));
    address
}

/// Reads an allocation through a second mapping, as the software EFA device does.
pub fn peek(address: usize, bytes: usize) -> Vec<u8> {
    let lead = address % 4096;
    // SAFETY: tests pass ranges that they have allocated, and an old size of 0 leaves those as they are.
    unsafe {
        let view = libc::mremap((address - lead) as _, 0, lead + bytes, libc::MREMAP_MAYMOVE);
        assert_eq!(libc::mprotect(view, lead + bytes, libc::PROT_READ), 0);
        std::slice::from_raw_parts(view.cast::<u8>().add(lead), bytes).to_vec()
    }
}

/// Whether the program itself could read the address.
pub fn is_readable(address: usize) -> bool {
    let (_reader, writer) = std::io::pipe().unwrap();
    // SAFETY: the kernel checks the address.
    unsafe { libc::write(std::os::fd::AsRawFd::as_raw_fd(&writer), address as _, 1) == 1 }
}
