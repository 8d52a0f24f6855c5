description: Runt read at its edges, and the conditions under which the provider must not runt.

defaults:
  provider: efa
  workload: {kind: tagged-bw, iterations: 4, warmup: 0, window: 1}
  env:
    FI_EFA_USE_DEVICE_RDMA: 1
    FI_EFA_INTER_MIN_READ_MESSAGE_SIZE: 32KiB
    FI_EFA_RUNT_SIZE: 64KiB
  requires: [rdma-read, two-hosts]

cases:
  - name: runt-below-the-read-size
    workload: {size: 32767}
    protocol: medium

  - name: runt-covers-the-message
    matrix: {size: [32KiB, 64KiB]}
    protocol: runtread
    assert: [server.rdma_read_wrs == 0]

  - name: runt-leaves-one-byte
    workload: {size: 65537}
    protocol: runtread
    assert: [server.rdma_read_bytes == iterations]

  - name: runt-sizes
    workload: {size: 1MiB}
    # Less than a packet, not aligned, and nearly the whole message.
    matrix: {runt: [1KiB, 30001, 1023KiB]}
    env: {FI_EFA_RUNT_SIZE: $runt}
    protocol: runtread
    assert: [server.rdma_read_wrs == iterations]

  - name: runt-untagged
    workload: {kind: msg-bw, size: 256KiB}
    protocol: runtread

  - name: runt-unexpected
    workload: {size: 256KiB, unexpected: true}
    protocol: runtread

  - name: runt-size-zero
    workload: {size: 256KiB}
    env: {FI_EFA_RUNT_SIZE: 0}
    protocol: longread

  - name: runt-is-the-senders-choice
    workload: {size: 256KiB}
    server_env: {FI_EFA_RUNT_SIZE: 0}
    protocol: runtread

  - name: no-runt-for-delivery-complete
    workload: {size: 256KiB, completion: delivery}
    protocol: longread

  - name: one-runt-while-a-read-is-in-flight
    # The receives are posted late, so all four messages are in flight together.
    workload: {size: 256KiB, window: 4, unexpected: true}
    assert: [server.rdma_read_bytes == iterations * size - 64KiB]
