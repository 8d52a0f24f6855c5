description: >
  What fabcheck and its lab assume of EFA hardware, a case for each assumption.
  A failure here means that the assumption is wrong, and not that the hosts are.

defaults:
  requires: [two-hosts]

cases:
  - name: sends-count-at-the-sender-and-arrive-at-the-receiver
    description: Every assertion on sends rests on this.
    provider: efa
    workload: {kind: tagged-bw, size: 1000, iterations: 100, warmup: 0, window: 1}
    assert:
      - iterations <= client.send_wrs <= iterations + 4
      - iterations * size < client.send_bytes < iterations * (size + 128)
      - server.recv_wrs == client.send_wrs
      - server.recv_bytes == client.send_bytes
      - client.tx_bytes >= client.send_bytes and server.rx_bytes >= server.recv_bytes
      - client.tx_pkts >= client.send_wrs

  - name: a-read-counts-at-the-side-that-posts-it
    description: The protocols longread and runtread rest on this.
    provider: efa
    workload: {kind: read-bw, size: 1MiB, iterations: 4, warmup: 0}
    env: {FI_EFA_USE_DEVICE_RDMA: 1}
    requires: [two-hosts, rdma-read]
    assert:
      - client.rdma_read_wrs == iterations
      - client.rdma_read_bytes == iterations * size
      - server.rdma_read_resp_bytes == iterations * size
      - server.rdma_read_bytes == 0 and client.rdma_read_resp_bytes == 0
      - client.send_bytes < 4K and server.send_bytes < 4K

  - name: a-write-counts-at-the-side-that-posts-it
    description: The protocol rdma-write rests on this. AWS's guide can be read the other way.
    provider: efa
    workload: {kind: write-bw, size: 1MiB, iterations: 4, warmup: 0}
    env: {FI_EFA_USE_DEVICE_RDMA: 1}
    requires: [two-hosts, rdma-write]
    min_libfabric: "1.18"
    assert:
      - client.rdma_write_wrs == iterations
      - client.rdma_write_bytes == iterations * size
      - server.rdma_write_recv_bytes == iterations * size
      - server.rdma_write_bytes == 0 and client.rdma_write_recv_bytes == 0
      - client.send_bytes < 4K and server.recv_bytes < 4K

  - name: a-refused-send-counts-once
    description: >
      The receiver has four buffers, so some sends end in receiver-not-ready and are posted again.
      Your own assertions on send_wrs and send_bytes rest on this. `protocol` does not.
    provider: efa
    workload: {kind: tagged-bw, size: 64KiB, iterations: 1024}
    server_env: {FI_EFA_RX_SIZE: 4}
    assert: [client.send_wrs == server.recv_wrs]

  - name: both-data-paths-count-alike
    description: The lab's rings and doorbells, and so every efa result on it from libfabric 2.4 on, rest on this.
    provider: efa
    workload: {kind: tagged-bw, size: 20000, iterations: 4, warmup: 0, window: 1}
    matrix: {FI_EFA_USE_DATA_PATH_DIRECT: [0, 1]}
    min_libfabric: "2.4"
    protocol: medium
    assert: [client.send_wrs == 3 * iterations + 3]

  - name: an-idle-device-counts-only-admin-commands
    description: Waiting for counters to stand still rests on this, and leaves the admin counters out.
    client_command: [sleep, 0.2]
    assert:
      - client.tx_pkts == 0 and client.rx_pkts == 0
      - client.submitted_cmds > 0
