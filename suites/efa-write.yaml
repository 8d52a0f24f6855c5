description: >
  RDMA write by the device, which the provider uses from libfabric 1.18 on,
  and its emulation by sends where device RDMA is off.

defaults:
  provider: efa
  workload: {iterations: 4, warmup: 0, window: 1}
  requires: [two-hosts]

cases:
  - name: rdma-write
    matrix: {kind: [write-bw, writedata-bw], size: [64, 1MiB]}
    env: {FI_EFA_USE_DEVICE_RDMA: 1}
    min_libfabric: "1.18"
    protocol: rdma-write
    assert: [server.rdma_write_recv_bytes == iterations * size]

  - name: emulated-write
    workload: {kind: write-bw}
    env: {FI_EFA_USE_DEVICE_RDMA: 0}
    matrix:
      size:
        - {size: 64, protocol: eager}
        - {size: 1MiB, protocol: longcts}
