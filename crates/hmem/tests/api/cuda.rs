//! The CUDA driver and runtime. Numbers are those of `cuda.h`.

use std::ffi::{CStr, c_char};
use std::{fs, ptr, thread};

use crate::harness::{TWO_GPUS, cuda_malloc, is_readable, on_host, peek, symbol};

const INVALID_VALUE: i32 = 1;
const INVALID_CONTEXT: i32 = 201;
const INVALID_HANDLE: i32 = 400;

fn text(pointer: *const c_char) -> &'static str {
    // SAFETY: the library's strings are static.
    unsafe { CStr::from_ptr(pointer) }.to_str().unwrap()
}

/// Memory type and device, asked as libfabric asks; the third word shows a write that is too wide.
fn describe(address: usize) -> [i32; 3] {
    let mut values = [7i32; 3];
    let outs = [values.as_mut_ptr(), values.as_mut_ptr().wrapping_add(1)];
    gives!(0, cuPointerGetAttributes(2, [2i32, 9].as_ptr(), outs.as_ptr(), address));
    values
}

#[test]
fn all_that_libfabric_and_fabtests_look_up_is_exported() {
    let names = "cuCtxCreate_v2 cuCtxDestroy_v2 cuDeviceCanAccessPeer cuDeviceGet cuDeviceGetAttribute
        cuDeviceGetName cuDriverGetVersion cuEventCreate cuEventDestroy_v2 cuEventQuery cuEventRecord
        cuEventSynchronize cuGetErrorName cuGetErrorString cuMemAlloc_v2 cuMemFree_v2
        cuMemGetAddressRange_v2 cuMemGetHandleForAddressRange cuMemcpyDtoDAsync_v2 cuPointerGetAttribute
        cuPointerGetAttributes cuPointerSetAttribute cuStreamCreate cuStreamDestroy_v2 cuStreamSynchronize
        cudaDeviceSynchronize cudaFree cudaFreeHost cudaGetDevice cudaGetDeviceCount cudaGetErrorName
        cudaGetErrorString cudaHostAlloc cudaHostRegister cudaHostUnregister cudaIpcCloseMemHandle
        cudaIpcGetMemHandle cudaIpcOpenMemHandle cudaMalloc cudaMallocHost cudaMemcpy cudaMemset
        cudaSetDevice nvmlDeviceGetCount_v2 nvmlInit_v2 nvmlShutdown nrt_get_dmabuf_fd nrt_get_dmabuf_fd_v2";
    on_host(&[], || {
        for name in names.split_whitespace() {
            assert!(!symbol(name).is_null());
        }
    });
}

#[test]
fn a_malformed_count_means_no_device() {
    on_host(&[("FABCHECK_CUDA_DEVICES", "two")], || {
        let mut count = 7;
        gives!(100, cudaGetDeviceCount(&raw mut count));
        assert_eq!(count, 0);
        assert_eq!(call!(gdr_open() -> usize), 0);
    });
}

#[test]
fn hidden_devices_are_counted_only_by_nvml() {
    on_host(&[("FABCHECK_CUDA_DEVICES", "4"), ("CUDA_VISIBLE_DEVICES", "3,1,9,0")], || {
        let (mut visible, mut all) = (0, 0);
        gives!(0, cudaGetDeviceCount(&raw mut visible));
        gives!(0, nvmlDeviceGetCount_v2(&raw mut all));
        assert_eq!((visible, all), (2, 4));
        gives!(101, cudaSetDevice(2));
    });
}

#[test]
fn the_driver_needs_initialization_and_a_current_context() {
    on_host(TWO_GPUS, || {
        let (mut address, mut context) = (0usize, 0usize);
        gives!(3, cuMemAlloc_v2(&raw mut address, 8usize));
        gives!(0, cuInit(0));
        gives!(0, cuDevicePrimaryCtxRetain(&raw mut context, 1));
        gives!(INVALID_CONTEXT, cuMemAlloc_v2(&raw mut address, 8usize));
        gives!(0, cuCtxSetCurrent(context));
        gives!(0, cuMemAlloc_v2(&raw mut address, 8usize));
        assert_eq!(describe(address), [2, 1, 7]);
        let elsewhere = thread::spawn(|| call!(cuCtxSynchronize()));
        assert_eq!(elsewhere.join().unwrap(), INVALID_CONTEXT);

        gives!(0, cuDevicePrimaryCtxRelease_v2(1));
        assert_eq!(describe(address), [0, -2, 7]);
        gives!(INVALID_CONTEXT, cuDevicePrimaryCtxRelease_v2(1));
    });
}

#[test]
fn destroying_a_context_frees_its_memory_and_uncovers_the_one_below() {
    on_host(TWO_GPUS, || {
        let outer = cuda_malloc(8);
        let mut context = 0usize;
        gives!(0, cuCtxCreate_v2(&raw mut context, 0, 1));
        let inner = cuda_malloc(8);
        assert_eq!(describe(inner), [2, 1, 7]);
        gives!(0, cuCtxDestroy_v2(context));
        assert_eq!((describe(inner)[0], describe(outer)[0]), (0, 2));
        gives!(0, cuCtxSynchronize());
    });
}

#[test]
fn the_name_says_emulated_and_fits_the_buffer() {
    on_host(TWO_GPUS, || {
        let mut name = [b'x'; 32];
        gives!(0, cuInit(0));
        gives!(0, cuDeviceGetName(name.as_mut_ptr(), 4, 0));
        assert_eq!(&name[..5], b"fab\0x");
        gives!(0, cuDeviceGetName(name.as_mut_ptr(), 32, 0));
        assert!(name.starts_with(b"fabcheck emulated GPU\0"));
    });
}

#[test]
fn ranges_and_buffer_ids_follow_the_allocation() {
    on_host(TWO_GPUS, || {
        let buffer = cuda_malloc(100);
        let (mut base, mut bytes, mut id, mut next_id) = (0usize, 0usize, 0u64, 0u64);
        gives!(0, cuMemGetAddressRange_v2(&raw mut base, &raw mut bytes, buffer + 99));
        assert_eq!((base, bytes), (buffer, 100));
        gives!(500, cuMemGetAddressRange_v2(&raw mut base, &raw mut bytes, buffer + 100));
        gives!(0, cuPointerGetAttribute(&raw mut id, 7, buffer));

        gives!(INVALID_VALUE, cudaFree(buffer + 1));
        gives!(INVALID_VALUE, cudaFreeHost(buffer));
        gives!(0, cudaFree(buffer));
        gives!(INVALID_VALUE, cudaFree(buffer));
        gives!(INVALID_VALUE, cuPointerGetAttribute(&raw mut id, 7, buffer));
        gives!(0, cuPointerGetAttribute(&raw mut next_id, 7, cuda_malloc(100)));
        assert_ne!(id, next_id);
        gives!(2, cudaMalloc(&raw mut base, usize::MAX));
    });
}

#[test]
fn bytes_pass_through_every_kind_of_copy() {
    on_host(TWO_GPUS, || {
        let (mut first, mut second, mut stream, mut host) = (0usize, 0usize, 0usize, 0usize);
        let (a, b) = (cuda_malloc(6), cuda_malloc(6));
        gives!(0, cuCtxGetCurrent(&raw mut first));
        gives!(0, cudaSetDevice(1));
        gives!(0, cuCtxGetCurrent(&raw mut second));
        let c = cuda_malloc(6);
        gives!(0, cuStreamCreate(&raw mut stream, 1));
        gives!(0, cuMemAllocHost_v2(&raw mut host, 6usize));

        gives!(0, cuMemsetD8_v2(a, b'.', 6usize));
        gives!(0, cuMemcpyHtoD_v2(a + 1, b"efa".as_ptr(), 3usize));
        gives!(0, cuMemcpyDtoD_v2(b, a, 6usize));
        gives!(0, cuMemcpyPeerAsync(c, second, b, first, 6usize, stream));
        gives!(0, cuMemcpyDtoHAsync_v2(host, c, 6usize, stream));
        assert_eq!(peek(host, 6), [0; 6], "it is late until the stream is waited for");
        gives!(0, cuStreamSynchronize(stream));
        assert_eq!(peek(host, 6), b".efa..");
        assert_eq!([is_readable(a), is_readable(host)], [false, true]);
        assert_eq!(describe(host), [1, 1, 7]);
    });
}

#[test]
fn a_bad_copy_is_refused_and_writes_nothing() {
    on_host(TWO_GPUS, || {
        let device = cuda_malloc(8);
        let mut host = [1u8; 9];
        gives!(INVALID_VALUE, cudaMemcpy(device, host.as_ptr(), 9usize, 4));
        gives!(INVALID_VALUE, cudaMemcpy(host.as_mut_ptr(), device + 1, 8usize, 2));
        gives!(INVALID_VALUE, cudaMemcpy(host.as_mut_ptr(), device, 8usize, 1));
        gives!(INVALID_VALUE, cudaMemcpy(device, 0usize, 8usize, 1));
        gives!(21, cudaMemcpy(device, host.as_ptr(), 8usize, 5));
        gives!(INVALID_VALUE, cudaMemset(device + 1, 1, usize::MAX));
        gives!(INVALID_HANDLE, cuMemcpyHtoDAsync_v2(device, host.as_ptr(), 8usize, 99usize));
        assert_eq!((peek(device, 8), host), (vec![0; 8], [1; 9]));
    });
}

#[test]
fn host_memory_is_registered_once() {
    on_host(TWO_GPUS, || {
        let host = [0u8; 64];
        let address = host.as_ptr() as usize;
        gives!(0, cudaHostRegister(address + 16, 32usize, 0));
        assert_eq!([15, 16, 47, 48].map(|n| describe(address + n)[0]), [0, 1, 1, 0]);
        gives!(712, cudaHostRegister(address, 17usize, 0));
        gives!(0, cudaHostRegister(address, 16usize, 0));
        gives!(0, cudaHostUnregister(address + 16));
        gives!(713, cudaHostUnregister(address + 16));
    });
}

#[test]
fn only_recorded_timing_events_have_a_time() {
    on_host(TWO_GPUS, || {
        gives!(0, cudaSetDevice(0));
        let [start, end, untimed] = [0, 0, 2].map(|flags| {
            let mut event = 0usize;
            gives!(0, cuEventCreate(&raw mut event, flags));
            event
        });
        let mut elapsed = 0f32;
        gives!(INVALID_HANDLE, cuEventElapsedTime(&raw mut elapsed, start, end));
        for event in [start, untimed, end] {
            gives!(0, cuEventRecord(event, 0usize));
        }
        gives!(0, cuEventElapsedTime(&raw mut elapsed, start, end));
        assert!(elapsed > 0.0);
        gives!(INVALID_HANDLE, cuEventElapsedTime(&raw mut elapsed, start, untimed));
        gives!(0, cuEventDestroy_v2(end));
        gives!(INVALID_HANDLE, cuEventSynchronize(end));
    });
}

#[test]
fn errors_have_names() {
    on_host(&[], || {
        let mut name = ptr::null::<c_char>();
        gives!(0, cuGetErrorName(201, &raw mut name));
        assert_eq!(text(name), "CUDA_ERROR_INVALID_CONTEXT");
        gives!(INVALID_VALUE, cuGetErrorString(12345, &raw mut name));
        assert!(name.is_null());
        assert_eq!(text(call!(cudaGetErrorString(2) -> *const c_char)), "out of memory");
    });
}

#[test]
fn buffers_share_a_descriptor_and_freed_pages_go_back() {
    use std::os::unix::fs::MetadataExt;
    on_host(TWO_GPUS, || {
        let buffers = Vec::from_iter((0..100).map(|_| cuda_malloc(4096)));
        let is_ours = |path: &_| fs::read_link(path).is_ok_and(|to| to.to_string_lossy().contains("memfd:fabcheck"));
        let paths = fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
        let [file] = &Vec::from_iter(paths.filter(is_ours))[..] else {
            panic!("not one memory file");
        };
        gives!(0, cudaMemset(buffers[0], 1, 4096usize));
        assert!(fs::metadata(file).unwrap().blocks() > 0);
        for buffer in buffers {
            gives!(0, cudaFree(buffer));
        }
        assert_eq!(fs::metadata(file).unwrap().blocks(), 0);
    });
}

#[test]
fn a_dma_buf_starts_where_it_was_asked_for() {
    use std::io::Read;
    use std::os::fd::FromRawFd;
    on_host(TWO_GPUS, || {
        let (_, buffer, mut fd, mut read) = (cuda_malloc(1), cuda_malloc(8192), -1, [0; 3]);
        gives!(0, cuMemcpyHtoD_v2(buffer + 4096, b"efa".as_ptr(), 3usize));
        gives!(1, cuMemGetHandleForAddressRange(&raw mut fd, buffer + 1, 4096usize, 1, 0u64));
        gives!(0, cuMemGetHandleForAddressRange(&raw mut fd, buffer + 4096, 4096usize, 1, 0u64));
        // SAFETY: the descriptor is new, and this test's to close.
        unsafe { fs::File::from_raw_fd(fd) }.read_exact(&mut read).unwrap();
        assert_eq!(&read, b"efa");
    });
}
