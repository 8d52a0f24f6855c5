//! Which devices the emulated host has, and which of them this process may see.

use std::env;
use std::sync::LazyLock;

const MAX_DEVICES: u32 = 64;
/// As on a Trainium chip, and as the lab's `neuron-ls` says.
const CORES_PER_NEURON_DEVICE: u32 = 2;

pub static CUDA_DEVICES: LazyLock<u32> = LazyLock::new(|| device_count("FABCHECK_CUDA_DEVICES"));

pub static NEURON_CORES: LazyLock<u32> =
    LazyLock::new(|| device_count("FABCHECK_NEURON_DEVICES") * CORES_PER_NEURON_DEVICE);

/// CUDA takes the entries of `CUDA_VISIBLE_DEVICES` up to the first that names no device.
pub static VISIBLE_CUDA_DEVICES: LazyLock<u32> = LazyLock::new(|| {
    let Ok(list) = env::var("CUDA_VISIBLE_DEVICES") else {
        return *CUDA_DEVICES;
    };
    list.split(',').take_while(|entry| entry.trim().parse().is_ok_and(|n: u32| n < *CUDA_DEVICES)).map(|_| 1).sum()
});

/// How many cores `NEURON_RT_VISIBLE_CORES` (`3`, `0-3` or `0,1`) selects; `None` if it names one
/// that the host lacks.
pub fn visible_neuron_cores() -> Option<u32> {
    let Ok(list) = env::var("NEURON_RT_VISIBLE_CORES") else {
        return Some(*NEURON_CORES);
    };
    let core = |text: &str| text.trim().parse().ok().filter(|n: &u32| n < &NEURON_CORES);
    list.split(',')
        .map(|entry| {
            let (first, last) = entry.split_once('-').unwrap_or((entry, entry));
            Some(core(last)?.checked_sub(core(first)?)? + 1)
        })
        .sum()
}

fn device_count(variable: &str) -> u32 {
    let Some(text) = env::var_os(variable) else {
        return 0;
    };
    let count = text.to_str().and_then(|text| text.trim().parse().ok());
    count.filter(|&n| n <= MAX_DEVICES).unwrap_or_else(|| {
        eprintln!(
            "fabcheck: {variable} is {text:?}, not a number from 0 to {MAX_DEVICES}; \
             no such device is emulated"
        );
        0
    })
}
