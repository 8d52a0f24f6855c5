//! CUDA IPC between two processes.

use std::env;

use crate::harness::{TWO_GPUS, cuda_malloc, on_host, peek, run_again};

#[repr(C)]
#[derive(Clone, Copy)]
struct Handle([u8; 64]);

#[test]
fn a_peer_reads_and_writes_exported_memory() {
    on_host(TWO_GPUS, || match env::var("HANDLE") {
        Ok(bytes) => import(Handle(Vec::from_iter(bytes.split(' ').map(|n| n.parse().unwrap())).try_into().unwrap())),
        Err(_) => export(),
    });
}

fn export() {
    // The second buffer, so that its offset matters.
    let (_, buffer) = (cuda_malloc(4), cuda_malloc(4));
    let (mut handle, mut own) = (Handle([0; 64]), 0usize);
    gives!(0, cudaMemcpy(buffer, b"ping".as_ptr(), 4usize, 1));
    gives!(0, cudaIpcGetMemHandle(&raw mut handle, buffer));
    gives!(201, cudaIpcOpenMemHandle(&raw mut own, handle, 1));
    run_again(&[("HANDLE", &handle.0.map(|byte| byte.to_string()).join(" "))]);
    assert_eq!(peek(buffer, 4), b"pong");
}

fn import(handle: Handle) {
    let (mut first, mut second) = (0usize, 0usize);
    gives!(0, cudaIpcOpenMemHandle(&raw mut first, handle, 1));
    gives!(0, cudaIpcOpenMemHandle(&raw mut second, handle, 1));
    assert_eq!((first, peek(first, 4)), (second, b"ping".to_vec()));
    gives!(1, cudaFree(first));
    gives!(0, cudaIpcCloseMemHandle(first));
    gives!(0, cudaMemcpy(first, b"pong".as_ptr(), 4usize, 1));
    gives!(0, cudaIpcCloseMemHandle(first));
    gives!(1, cudaIpcCloseMemHandle(first));
}

#[test]
fn only_device_memory_has_a_handle() {
    on_host(TWO_GPUS, || {
        let (mut handle, mut address) = (Handle([0; 64]), 0usize);
        gives!(1, cudaIpcOpenMemHandle(&raw mut address, handle, 1));
        gives!(0, cudaMallocHost(&raw mut address, 4usize));
        gives!(1, cudaIpcGetMemHandle(&raw mut handle, address));
    });
}
