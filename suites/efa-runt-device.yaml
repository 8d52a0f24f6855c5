description: >
  Runt read into device memory. It needs a libfabric that is built for that
  memory, and is skipped with the reason otherwise.

defaults:
  provider: efa
  env:
    FI_EFA_RUNT_SIZE: 65536
    FI_EFA_USE_DEVICE_RDMA: 1
    FI_EFA_INTER_MIN_READ_MESSAGE_SIZE: 65536

cases:
  - name: runt-read-cuda-gdrcopy
    workload: {kind: tagged-bw, size: 256KiB, iterations: 1, warmup: 0, memory: cuda}
    env: {FI_HMEM_CUDA_USE_GDRCOPY: 1}
    requires: [rdma-read, two-hosts, gdrcopy]
    assert:
      - client.send_bytes > 65536
      - server.rdma_read_wrs == 1
      - server.rdma_read_bytes == size - 65536

  - name: runt-read-cuda-localread
    workload: {kind: tagged-bw, size: 256KiB, iterations: 1, warmup: 0, memory: cuda}
    env: {FI_HMEM_CUDA_USE_GDRCOPY: 0}
    requires: [rdma-read, two-hosts]
    assert:
      - client.send_bytes > 65536
      # One read from the client. Then a local one into the GPU for each of the runt's eight
      # packets, and for the workload's two control messages, of 1 and 4 bytes.
      - server.rdma_read_wrs == 1 + 8 + 2
      - server.rdma_read_bytes == size + 1 + 4

  - name: runt-read-neuron
    workload: {kind: tagged-bw, size: 256KiB, iterations: 1, warmup: 0, memory: neuron}
    requires: [rdma-read, two-hosts]
    assert:
      - client.send_bytes > 65536
      - server.rdma_read_wrs == 1
      - server.rdma_read_bytes == size - 65536
