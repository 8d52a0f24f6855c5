description: >
  Protocol selection: each protocol at its usual sizes, on both sides of each
  threshold, and with the thresholds moved.

defaults:
  provider: efa
  workload: {kind: tagged-bw, iterations: 4, warmup: 0, window: 1}
  env: {FI_EFA_USE_DEVICE_RDMA: 1}
  requires: [two-hosts]

cases:
  - name: eager
    matrix: {size: [0, 64, 4KiB]}
    protocol: eager
    # A device that cannot read refuses to start with this on, and these need no reads.
    env: &sends-only {FI_EFA_USE_DEVICE_RDMA: 0}

  - name: medium
    matrix: {size: [16KiB, 64KiB]}
    protocol: medium
    env: *sends-only

  - name: longcts
    matrix: {size: [65537, 1048575]}
    protocol: longcts
    env: *sends-only

  - name: longcts-below-the-read-size
    workload: {size: 1048575}
    requires: [two-hosts, rdma-read]
    protocol: longcts

  - name: longread
    matrix: {size: [1MiB, 4MiB]}
    protocol: longread

  - name: longcts-without-device-rdma
    workload: {size: 4MiB}
    env: *sends-only
    protocol: longcts

  - name: untagged-medium
    workload: {kind: msg-bw, size: 32KiB}
    env: *sends-only
    protocol: medium

  - name: untagged-longread
    workload: {kind: msg-bw, size: 2MiB}
    protocol: longread

  - name: medium-limit-moved
    env: {<<: *sends-only, FI_EFA_INTER_MAX_MEDIUM_MESSAGE_SIZE: 20000}
    matrix:
      size:
        - {size: 20000, protocol: medium}
        - {size: 20001, protocol: longcts}

  - name: read-size-moved
    env: {FI_EFA_INTER_MIN_READ_MESSAGE_SIZE: 100000}
    requires: [two-hosts, rdma-read]
    matrix:
      size:
        - {size: 99999, protocol: longcts}
        - {size: 100000, protocol: longread}
