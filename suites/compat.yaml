description: >
  Does each kind of transfer deliver its bytes? The sizes cross the providers'
  protocols: on EFA inject, eager, medium, long CTS and long read.
  matrix.yaml runs this between libfabric releases.

defaults:
  matrix: {provider: [efa, tcp, shm]}
  workload: {iterations: 3, warmup: 0, window: 2}
  assert:
    - result.verified_bytes == result.bytes * iterations

cases:
  - name: tagged
    tags: [messages]
    workload: {kind: tagged-bw, sizes: &sizes [0, 1, 4KiB, 9000, 64KiB, 256KiB, 1025KiB]}
  - name: untagged
    tags: [messages]
    workload: {kind: msg-bw, sizes: *sizes}

  - name: tagged-unexpected
    tags: [unexpected]
    workload: {kind: tagged-bw, sizes: *sizes, unexpected: true}
  - name: untagged-unexpected
    tags: [unexpected]
    workload: {kind: msg-bw, sizes: *sizes, unexpected: true}

  - name: write
    tags: [rma]
    workload: {kind: write-bw, sizes: &filled [1, 4KiB, 9000, 64KiB, 256KiB, 1025KiB]}
  - name: writedata
    tags: [rma]
    workload: {kind: writedata-bw, sizes: *filled}
  - name: read
    tags: [rma]
    workload: {kind: read-bw, sizes: *filled}

  # The cases above complete on transmit.
  - name: untagged-inject
    tags: [completion]
    workload: {kind: msg-bw, sizes: *sizes, completion: inject}
  - name: untagged-delivery
    tags: [completion]
    workload: {kind: msg-bw, sizes: *filled, completion: delivery}
  - name: write-delivery
    tags: [completion, rma]
    workload: {kind: write-bw, sizes: *filled, completion: delivery}
  - name: empty-delivery
    description: Alone, with a short timeout, because it is known to hang on one provider.
    tags: [completion]
    workload: {kind: msg-bw, size: 0, completion: delivery}
    timeout: 15s
    known_faults:
      - provider: shm
        before: 1.20
        fails_with: timed out
        reason: shm never completes an empty delivery-complete transfer before 1.20.

  # The provider falls back on sends without a word, so only the counters tell.
  - name: device-read
    tags: [device]
    matrix: {provider: [efa]}
    workload: {kind: tagged-bw, size: 2MiB, iterations: 1}
    env: {FI_EFA_USE_DEVICE_RDMA: 1}
    requires: [rdma-read, two-hosts]
    assert:
      - result.verified_bytes == size
      - server.rdma_read_bytes == size
  - name: device-write
    tags: [device, rma]
    matrix: {provider: [efa]}
    workload: {kind: write-bw, size: 64KiB, iterations: 1}
    env: {FI_EFA_USE_DEVICE_RDMA: 1}
    requires: [rdma-write, two-hosts]
    assert:
      - result.verified_bytes == size
      - client.rdma_write_bytes == size
    known_faults:
      - before: 1.18
        fails_with: client.rdma_write_bytes == size
        reason: efa uses the device's RDMA write from 1.18 on, and only if both sides can.
