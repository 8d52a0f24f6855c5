description: >
  Latency and bandwidth at three sizes, for `fabcheck bench gate` and
  `fabcheck compare`. Bytes are not checked, so that only the fabric is timed.

defaults:
  matrix: {provider: [efa, tcp, shm]}
  tags: [bench]
  workload: {verify: false}

cases:
  - name: bench-latency
    workload: {kind: latency, sizes: [64, 64KiB], iterations: 2000, warmup: 100}
  - name: bench-bandwidth
    workload: {kind: tagged-bw, sizes: [64KiB, 1MiB], iterations: 500, warmup: 64}
