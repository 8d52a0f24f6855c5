description: >
  Three clients on three hosts send to one server at once. Each host's counters
  must show its own part, and the server's the sum.

cases:
  - name: incast-read
    provider: efa
    clients: 3
    workload: {kind: tagged-bw, size: 2MiB, iterations: 2, warmup: 0}
    env: {FI_EFA_USE_DEVICE_RDMA: 1}
    requires: [rdma-read]
    assert:
      - server.rdma_read_bytes == clients * iterations * size
      - client.rdma_read_resp_bytes == clients * iterations * size
      - client1.rdma_read_resp_bytes == iterations * size
      - client2.rdma_read_resp_bytes == iterations * size
      - client3.rdma_read_resp_bytes == iterations * size
