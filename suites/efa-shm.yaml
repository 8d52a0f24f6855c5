description: On one host the EFA provider bypasses the device, unless it is told not to.

defaults:
  provider: efa
  workload: {kind: tagged-bw, iterations: 4, warmup: 0, window: 1}
  same_host: true

cases:
  - name: shm-bypass
    matrix: {size: [64, 64KiB, 2MiB]}
    protocol: shm

  - name: shm-switched-off
    workload: {size: 2MiB}
    env: {FI_EFA_ENABLE_SHM_TRANSFER: 0, FI_EFA_USE_DEVICE_RDMA: 1}
    protocol: longread
