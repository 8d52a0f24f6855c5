description: >
  Options and variables that choose how data moves. The bytes arrive either way, so only the device's counters show
  whether the choice was honoured.

defaults:
  known_faults_from: known
  target: efa
  requires: [rdma-read]
  min_libfabric: "1.18"

cases:
  - name: option-turns-device-rdma-on
    scenario: &large
      manual: fi_efa(7) FI_OPT_EFA_USE_DEVICE_RDMA
      setup: FI_OPT_EFA_USE_DEVICE_RDMA=yes
      steps:
        - b trecv
        - a tsend
        - wait
        - progress
        - b trecv size=2M
        - a tsend size=2M
        - a read size=1M
    assert: [server.rdma_read_bytes > 1MiB, client.rdma_read_bytes == 1MiB]

  - name: option-turns-device-rdma-off
    scenario: {<<: *large, setup: FI_OPT_EFA_USE_DEVICE_RDMA=no}
    assert: [server.rdma_read_bytes == 0, client.rdma_read_bytes == 0, client.send_bytes > 2MiB]

  - name: old-api-leaves-device-rdma-to-the-variable
    env: {FI_EFA_USE_DEVICE_RDMA: 1}
    scenario: {<<: *large, manual: fi_efa(7) FI_EFA_USE_DEVICE_RDMA, setup: api=1.17}
    assert: [server.rdma_read_bytes > 1MiB, client.rdma_read_bytes == 1MiB]

  - name: homogeneous-peers-read-the-first-message
    min_libfabric: "2.7"
    env: {FI_EFA_USE_DEVICE_RDMA: 1}
    scenario:
      manual: fi_efa(7) FI_OPT_EFA_HOMOGENEOUS_PEERS
      setup: FI_OPT_EFA_HOMOGENEOUS_PEERS=yes
      steps:
        - a tsend size=2M
        - b trecv size=2M
    assert: [server.rdma_read_bytes > 1MiB]

  - name: first-transfers-wait-for-the-device
    description: What is posted before the handshake is not emulated for that.
    requires: [rdma-read, rdma-write]
    min_libfabric: "1.22"
    env: {FI_EFA_USE_DEVICE_RDMA: 1}
    scenario:
      manual: fi_efa(7) FI_EFA_USE_DEVICE_RDMA
      steps:
        - a write size=1M
        - a writedata size=64K
        - a read size=1M
    assert: [client.rdma_write_bytes == 1MiB + 64KiB, client.rdma_read_bytes == 1MiB]

  - name: shared-memory-is-used-within-a-host
    target: efa-local
    requires: []
    scenario: &local
      manual: fi_endpoint(3) FI_OPT_SHARED_MEMORY_PERMITTED
      steps:
        - b trecv size=8K
        - a tsend size=8K
        - a write size=8K
    assert: [client.tx_bytes == 0]

  - name: option-turns-shared-memory-off
    target: efa-local
    requires: []
    min_libfabric: "1.20"
    scenario: {<<: *local, setup: FI_OPT_SHARED_MEMORY_PERMITTED=no}
    assert: [client.tx_bytes >= 16KiB]
