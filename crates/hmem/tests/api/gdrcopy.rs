//! gdrcopy over CUDA's allocations.

use libc::EINVAL;

use crate::harness::{TWO_GPUS, cuda_malloc, on_host, peek};

const GPU_PAGE: usize = 65536;

#[test]
fn a_mapping_reaches_the_buffer_and_no_further() {
    on_host(TWO_GPUS, || {
        let (buffer, gdr) = (cuda_malloc(100), call!(gdr_open() -> usize));
        let (mut pin, mut mapping, mut read) = (0usize, 0usize, [0u8; 3]);
        assert_eq!(buffer % GPU_PAGE, 0);
        gives!(0, gdr_pin_buffer(gdr, buffer, GPU_PAGE, 0u64, 0u32, &raw mut pin));
        gives!(0, gdr_map(gdr, pin, &raw mut mapping, GPU_PAGE));
        gives!(0, gdr_copy_to_mapping(pin, mapping + 5, b"efa".as_ptr(), 3usize));
        assert_eq!(peek(buffer + 5, 3), b"efa");
        gives!(EINVAL, gdr_copy_to_mapping(pin, mapping + GPU_PAGE - 2, b"efa".as_ptr(), 3usize));

        // libfabric's cache can hold a pin after the buffer is freed.
        gives!(0, cudaFree(buffer));
        gives!(0, gdr_copy_from_mapping(pin, read.as_mut_ptr(), mapping + 5, 3usize));
        assert_eq!(&read, b"efa");
        gives!(0, gdr_unmap(gdr, pin, mapping, GPU_PAGE));
        gives!(EINVAL, gdr_copy_from_mapping(pin, read.as_mut_ptr(), mapping, 3usize));
        gives!(0, gdr_unpin_buffer(gdr, pin));
        gives!(EINVAL, gdr_unpin_buffer(gdr, pin));
    });
}

#[test]
fn only_device_memory_can_be_pinned() {
    on_host(TWO_GPUS, || {
        let (buffer, gdr) = (cuda_malloc(100), call!(gdr_open() -> usize));
        let (mut pin, mut host) = (0usize, 0usize);
        gives!(0, cudaMallocHost(&raw mut host, GPU_PAGE));
        gives!(EINVAL, gdr_pin_buffer(gdr, host, GPU_PAGE, 0u64, 0u32, &raw mut pin));
        gives!(EINVAL, gdr_pin_buffer(gdr, buffer, GPU_PAGE + 1, 0u64, 0u32, &raw mut pin));
        gives!(0, gdr_close(gdr));
        gives!(EINVAL, gdr_pin_buffer(gdr, buffer, GPU_PAGE, 0u64, 0u32, &raw mut pin));
    });
}
