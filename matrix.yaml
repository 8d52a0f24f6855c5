description: >
  Which transfers work between which libfabric releases, on which instance
  types. docs/compatibility.md has the result, and the cause of each failure.

suites: [suites/compat.yaml]

# Replace one with --libfabric NAME=PREFIX. `make libfabrics` fills target/libfabric.
builds:
  1.17: system
  1.22: target/libfabric/1.22
  2.6: target/libfabric/2.6

environments:
  static-rbuf: {FI_OFI_RXM_ENABLE_DYN_RBUF: 0}

axes:
  # No RDMA; read on the oldest device; read and write; read on a newer device.
  instance_type: [c5n, p4d, hpc6a, c7gn]
  provider: [efa, tcp, shm]
  libfabric: [1.17, 1.22, 2.6]

exclude:
  - {provider: shm, pairing: mixed, reason: No case can work. One is included below.}
  - case: "tagged*"
    provider: tcp
    libfabric: 1.17
    pairing: mixed
    env: default
    reason: Each takes 10 s to fail, for one cause. One case is included below.

include:
  - {case: tagged, provider: shm, pairing: mixed}
  - {case: tagged, instance_type: c5n, provider: tcp, pairing: mixed}
  # The cure for tagged messages on tcp.
  - {case: "tagged*", instance_type: c5n, provider: tcp, pairing: mixed, env: static-rbuf}
  # Hosts with many devices.
  - {case: "device-*", instance_type: [p5, trn1], provider: efa, libfabric: 2.6}

# Faults between releases. Those of one release stand beside their cases in the suite.
expected_failures:
  - case: device-read
    instance_type: p4d
    server_libfabric: 1.17
    pairing: mixed
    fails_with: server.rdma_read_bytes == size
    reason: From 1.20 on, efa on the oldest device offers no read to a peer that names no device version.
  - case: "tagged*"
    provider: tcp
    libfabric: 1.17
    pairing: mixed
    env: default
    fails_with: the first message did not cross the fabric
    reason: rxm in 1.17 hands tags to tcp, where later releases do not look for them.
  # The workload skips these, since one side would misread the other's memory.
  - provider: shm
    pairing: mixed
    reason: These releases lay out their shared memory differently.
