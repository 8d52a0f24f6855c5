builds: {1.17: system, new: /opt/new}
environments: {off: {FI_EFA_USE_DEVICE_RDMA: 0}}
axes: {instance_type: [c5n, p5], provider: [efa, shm], libfabric: [1.17, new], memory: host}
exclude: [{provider: shm, pairing: mixed}]
include: [{case: "runt*", client_libfabric: new, env: off}]
expected_failures: [{libfabric: 1.17, fails_with: timed out, reason: known}]
