description: >
  May this release candidate ship? It must talk to itself and to the build that
  the EFA installer put on the hosts, in both directions.

suites: [../suites/compat.yaml]

builds:
  stable: /opt/amazon/efa
  candidate: /shared/libfabric/candidate

environments:
  no-rdma: {FI_EFA_USE_DEVICE_RDMA: 0}

axes:
  instance_type: [c5n, hpc6a, p5]
  provider: [efa]
  libfabric: [stable, candidate]
  memory: [host]

exclude:
  - {server_libfabric: stable, client_libfabric: stable, reason: That has shipped.}

include:
  - {case: "tagged*", instance_type: p5, libfabric: candidate, memory: cuda}
  - {case: [tagged, write, read], instance_type: hpc6a, libfabric: candidate, env: no-rdma}
