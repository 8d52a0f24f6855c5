//! Device memory and GPU copies, on the host-memory stand-ins for the vendors' libraries.

use crate::harness::{run, run_pair};
use crate::transfers::sweep_every_kind;
use fabcheck_needs::needs;
use std::{env, os::unix::fs::symlink};
use tempfile::TempDir;

pub fn stand_ins() -> TempDir {
    let built = env::current_exe().unwrap().with_file_name("libfabcheck_hmem.so");
    assert!(built.exists(), "cargo builds it as a dev-dependency");
    let folder = tempfile::tempdir().unwrap();
    for name in ["libcuda.so", "libcuda.so.1", "libcudart.so", "libnvidia-ml.so.1", "libgdrapi.so", "libnrt.so.1"] {
        symlink(&built, folder.path().join(name)).unwrap();
    }
    folder
}

#[test]
fn copies_are_timed_and_verified() {
    let folder = stand_ins();
    let path = ("LD_LIBRARY_PATH", folder.path().to_str().unwrap());
    for (direction, gpus) in [("to", "1"), ("from", "1"), ("peer", "1"), ("peer", "2")] {
        let arguments = format!("copy --direction {direction} --pages 3 --iterations 5");
        let gpus = ("FABCHECK_CUDA_DEVICES", gpus);
        let copy = run(&arguments, &[path, gpus]);
        let result = &copy.results()[0];
        assert_eq!((&result["bytes"], &result["verified_bytes"]), (&12288.into(), &24576.into()));
        assert_eq!(result["gpus"].to_string(), gpus.1);
        assert_eq!(copy.stdout.lines().filter(|line| line.starts_with(direction)).count(), 5);
        run(&arguments, &[path, gpus, ("FABCHECK_CORRUPT", "1:12287")]).assert_failed(3, "message 1, offset 12287");
    }
    let once = run("copy --pages 3 --iterations 1", &[path, ("FABCHECK_CUDA_DEVICES", "1")]);
    assert_eq!(once.results()[0]["verified_bytes"], 12288);
    run("copy", &[path, ("FABCHECK_CUDA_DEVICES", "0")]).assert_failed(61, "GPU");
}

#[needs(no_system_hmem)]
#[test]
fn a_gpu_is_not_enough_without_hmem() {
    let folder = stand_ins();
    let variables = [("LD_LIBRARY_PATH", folder.path().to_str().unwrap()), ("FABCHECK_CUDA_DEVICES", "1")];
    let capabilities = run("probe --provider shm", &variables).json()["capabilities"].take();
    assert_eq!(capabilities["cuda"]["present"], false);
    for side in run_pair("tagged-bw --provider shm --memory cuda", &variables) {
        side.assert_failed(61, "built without device-memory");
    }
}

#[needs(hmem)]
#[test]
fn transfers_in_cuda_memory() {
    let prefix = env::var("FABCHECK_HMEM_PREFIX").unwrap();
    let folder = stand_ins();
    let path = format!("{prefix}/lib:{}", folder.path().display());
    let variables =
        [("LD_LIBRARY_PATH", path.as_str()), ("FABCHECK_CUDA_DEVICES", "1"), ("FABCHECK_NEURON_DEVICES", "0")];
    let capabilities = run("probe --provider shm", &variables).json()["capabilities"].take();
    assert_eq!(capabilities["cuda"]["present"], true);
    assert_eq!(capabilities["neuron"]["present"], false);
    sweep_every_kind("--provider shm --memory cuda", &variables);
    let spoilt = [&variables[..], &[("FABCHECK_CORRUPT", "0:9")]].concat();
    run_pair("tagged-bw --provider shm --memory cuda", &spoilt)[0].assert_failed(3, "message 0, offset 9");
}
