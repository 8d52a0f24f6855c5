description: >
  Runt read: the first part of a large message is sent, and the receiver
  fetches the rest with one RDMA read.

cases:
  - name: runt-read
    provider: efa
    workload: {kind: tagged-bw, size: 256KiB, iterations: 1, warmup: 0}
    env:
      FI_EFA_RUNT_SIZE: 65536
      FI_EFA_USE_DEVICE_RDMA: 1
      FI_EFA_INTER_MIN_READ_MESSAGE_SIZE: 65536
    requires: [rdma-read, two-hosts]
    assert:
      # The runt, and a header for each of its packets.
      - client.send_bytes > 65536
      - server.rdma_read_wrs == 1
      - server.rdma_read_bytes == size - 65536
