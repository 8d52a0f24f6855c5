//! The Neuron runtime. Numbers are those of `nrt_status.h`.

use crate::harness::{on_host, peek};

const INVALID: i32 = 2;
const ONE_DEVICE: (&str, &str) = ("FABCHECK_NEURON_DEVICES", "1");

fn init() -> i32 {
    call!(nrt_init(1, c"2.0".as_ptr(), c"".as_ptr()))
}

fn allocate(core: i32, bytes: usize) -> Result<usize, i32> {
    let mut tensor = 0usize;
    match call!(nrt_tensor_allocate(0, core, bytes, c"test".as_ptr(), &raw mut tensor)) {
        0 => Ok(tensor),
        status => Err(status),
    }
}

#[test]
fn tensors_exist_between_init_and_close_on_visible_cores() {
    on_host(&[ONE_DEVICE, ("NEURON_RT_VISIBLE_CORES", "1")], || {
        let mut cores = 0u32;
        gives!(0, nrt_get_total_nc_count(&raw mut cores));
        assert_eq!((cores, allocate(0, 8)), (2, Err(13)));
        assert_eq!(init(), 0);
        assert!(allocate(0, 8).is_ok());
        assert_eq!((allocate(1, 8), allocate(0, usize::MAX)), (Err(INVALID), Err(4)));
        call!(nrt_close() -> ());
        assert_eq!(allocate(0, 8), Err(14));
    });
}

#[test]
fn a_core_that_the_host_lacks_is_refused() {
    on_host(&[ONE_DEVICE, ("NEURON_RT_VISIBLE_CORES", "1-2")], || assert_eq!(init(), INVALID));
}

#[test]
fn copies_stay_inside_a_live_tensor() {
    on_host(&[ONE_DEVICE, ("FABCHECK_CUDA_DEVICES", "1")], || {
        assert_eq!(init(), 0);
        let (mut tensor, mut read) = (allocate(0, 4).unwrap(), [0u8; 3]);
        let address = call!(nrt_tensor_get_va(tensor) -> usize);
        gives!(0, nrt_tensor_write(tensor, b"ab".as_ptr(), 0usize, 2usize));
        gives!(0, nrt_memcpy_to_device(address + 2, b"cd".as_ptr(), 2usize));
        gives!(INVALID, nrt_memcpy_to_device(address + 3, b"xx".as_ptr(), 2usize));
        gives!(INVALID, nrt_tensor_write(tensor, b"xx".as_ptr(), usize::MAX, 2usize));
        // CUDA knows nothing of a tensor.
        gives!(1, cudaMemset(address, 0, 4usize));
        gives!(0, nrt_tensor_read(tensor, read.as_mut_ptr(), 1usize, 3usize));
        assert_eq!((peek(address, 4), &read), (b"abcd".to_vec(), b"bcd"));

        let stale = tensor;
        call!(nrt_tensor_free(&raw mut tensor) -> ());
        assert_eq!(tensor, 0);
        gives!(3, nrt_tensor_read(stale, read.as_mut_ptr(), 0usize, 1usize));
        gives!(INVALID, nrt_memcpy_to_device(address, b"x".as_ptr(), 1usize));
    });
}
