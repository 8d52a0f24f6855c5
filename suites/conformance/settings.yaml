description: >-
  Each provider's own variables, one at a time, and unlike on the two sides. A setting changes how data moves, and never
  what the application sees, so most cases run the same traffic.

defaults:
  known_faults_from: known

cases:
  - name: efa-setting
    matrix:
      target: [efa]
      setting:
        - {FI_EFA_USE_DEVICE_RDMA: 0}
        - {FI_EFA_TX_MIN_CREDITS: 1}
        - {FI_EFA_TX_QUEUE_SIZE: 16}
        - {FI_EFA_TX_SIZE: 16}
        - {FI_EFA_RX_SIZE: 16}
        - {FI_EFA_RECVWIN_SIZE: 64}
        - {FI_EFA_CQ_SIZE: 64}
        - {FI_EFA_EFA_CQ_READ_SIZE: 1}
        - {FI_EFA_RX_COPY_UNEXP: 0}
        - {FI_EFA_RX_COPY_OOO: 0}
        - {FI_EFA_INTER_MAX_MEDIUM_MESSAGE_SIZE: 0}
        - {FI_EFA_INTER_MAX_MEDIUM_MESSAGE_SIZE: 512K}
        - {FI_EFA_FORK_SAFE: 1}
    scenario: &traffic
      manual: the provider's page in section 7, RUNTIME PARAMETERS
      for:
        load:
          - {n: 100, k: 3, x: a, y: b}
          - {n: 100, k: 1, x: b, y: a}
          - {n: 20K, k: 2, x: b, y: a}
          - {n: 70K, k: 1, x: a, y: b}
          - {n: 300K, k: 1, x: b, y: a}
          - {n: 1100K, k: 1, x: a, y: b}
      steps:
        - $y trecv size=$n tag=1 times=$k
        - $y trecvv size=$n tag=3 iov=2
        - $x tsend size=$n tag=1 times=$k
        - $x tsendmsg size=$n tag=3 iov=2 data=0x44332211 flags=FI_DELIVERY_COMPLETE
        - wait
        - $x tsenddata size=$n tag=2 data=7
        - progress ms=2
        - $y trecv size=$n tag=2
        - wait
        - $x write size=$n times=$k*$k*$k
        - $x writedata size=$n data=0x44332211
        - $x writemsg size=$n flags=FI_DELIVERY_COMPLETE
        - $x read size=$n times=$k*$k

  - name: efa-rdma-setting
    requires: [rdma-read]
    env: {FI_EFA_USE_DEVICE_RDMA: 1}
    matrix:
      target: [efa]
      setting:
        - {FI_EFA_INTER_MIN_READ_MESSAGE_SIZE: 0}
        - {FI_EFA_INTER_MIN_READ_MESSAGE_SIZE: 16K, FI_EFA_RUNT_SIZE: 0}
        - {FI_EFA_INTER_MIN_READ_MESSAGE_SIZE: 16K, FI_EFA_RUNT_SIZE: 30K}
        - {FI_EFA_INTER_MIN_READ_WRITE_SIZE: 10K}
        - {FI_EFA_INTER_READ_SEGMENT_SIZE: 32K}
    scenario: *traffic

  - name: efa-registers-for-the-application
    matrix:
      target: [efa]
      setting:
        - {FI_EFA_MR_CACHE_ENABLE: 0}
        - {FI_EFA_MR_MAX_CACHED_COUNT: 2}
        - {FI_EFA_MR_MAX_CACHED_SIZE: 64K}
        - {FI_EFA_MAX_MEMCPY_SIZE: 0}
        - {FI_EFA_USE_DEVICE_RDMA: 0}
        - {FI_EFA_ENABLE_SHM_TRANSFER: 0}
        - {FI_MR_CACHE_MONITOR: disabled}
        - {FI_MR_CACHE_MAX_COUNT: 1}
    scenario: {<<: *traffic, setup: local_mr=no}

  - name: efa-later-setting
    min_libfabric: $since
    matrix:
      target: [efa]
      setting:
        - {FI_EFA_USE_HUGE_PAGE: 0, since: "1.19"}
        - {FI_EFA_USE_UNSOLICITED_WRITE_RECV: 0, since: "2.0"}
        - {FI_EFA_RECVWIN_SIZE: 1, since: "2.0"}
        - {FI_EFA_INTERNAL_RX_REFILL_THRESHOLD: 1, since: "2.0"}
        - {FI_EFA_USE_DATA_PATH_DIRECT: 0, since: "2.3"}
        - {FI_EFA_TRACK_MR: 1, since: "2.6"}
    scenario: *traffic

  - name: efa-option
    matrix:
      target: [efa]
    scenario:
      manual: fi_efa(7) PROVIDER SPECIFIC ENDPOINT LEVEL OPTION
      for:
        option:
          - FI_OPT_EFA_RNR_RETRY=0
          - FI_OPT_EFA_USE_DEVICE_RDMA=0
          - FI_OPT_EFA_USE_UNSOLICITED_WRITE_RECV=0
          - FI_OPT_EFA_SENDRECV_IN_ORDER_ALIGNED_128_BYTES=1
          - FI_OPT_EFA_WRITE_IN_ORDER_ALIGNED_128_BYTES=1
          - FI_OPT_EFA_HOMOGENEOUS_PEERS=1
      setup: $option
      steps:
        - b trecv size=1100K times=3
        - a tsend size=100
        - a tsend size=20K
        - a tsend size=1100K
        - a writedata size=20K
        - a read size=20K
        - a fetch_atomic

  - name: efa-local-setting
    matrix:
      target: [efa-local]
      setting:
        - {FI_EFA_ENABLE_SHM_TRANSFER: 0}
        - {FI_EFA_SHM_AV_SIZE: 4}
        - {FI_EFA_SHM_CQ_READ_SIZE: 1}
        - {FI_SHM_DISABLE_CMA: 1}
    scenario: *traffic

  - name: efa-direct-setting
    min_libfabric: $since
    matrix:
      target: [efa-direct]
      setting:
        - {FI_EFA_TX_SIZE: 16, since: "2.1"}
        - {FI_EFA_RX_SIZE: 16, since: "2.1"}
        - {FI_EFA_USE_UNSOLICITED_WRITE_RECV: 0, since: "2.1"}
        - {FI_EFA_USE_DATA_PATH_DIRECT: 0, since: "2.3"}
        - {FI_EFA_TRACK_MR: 1, since: "2.6"}
    scenario: &direct-traffic
      manual: fi_efa(7) RUNTIME PARAMETERS
      for:
        n: [16, 8K]
        calls:
          - {first: b recv, second: a senddata data=i}
          - {first: a recv, second: b send}
          - {first: a write, second: b read}
          - {first: b writedata data=i, second: a writedata data=i}
      steps:
        - $first size=$n times=10
        - $second size=$n times=10

  - name: efa-direct-wide-descriptors
    description: A larger inject size needs a wider descriptor, which only some devices have.
    min_libfabric: "2.7"
    matrix: {target: [efa-direct], FI_EFA_USE_DATA_PATH_DIRECT: [0, 1]}
    scenario:
      manual: fi_endpoint(3) inject_size
      setup: tx_attr.inject_size=$most tx_attr.size=16
      for: {most: [33, 80], n: [1, 33, inject_size]}
      steps:
        - b recv size=$n times=41
        - a injectdata size=$n times=20
        - a sendmsg size=$n flags=FI_INJECT times=20
        - a sendv size=$n iov=2
        - a inject_write size=$n times=20
        - a writemsg size=$n flags=FI_INJECT
        - a read size=$n

  - name: efa-direct-hardware-counters
    min_libfabric: "2.6"
    env: {FI_EFA_USE_HW_CNTR: 1}
    matrix: {target: [efa-direct]}
    scenario: {<<: *direct-traffic, setup: counters=FI_SEND|FI_RECV|FI_READ|FI_WRITE}

  - name: efa-few-unknown-peers
    description: More senders than the provider keeps track of before they are inserted.
    min_libfabric: "2.3"
    env: {FI_EFA_IMPLICIT_AV_SIZE: 2}
    matrix:
      target: [efa]
    scenario:
      manual: fi_efa(7) FI_EFA_IMPLICIT_AV_SIZE
      steps:
        - b open insert=no
        - b recv times=4
        - a send
        - a2 send
        - wait
        - a3 send
        - wait
        - a4 send

  - name: efa-forgets-an-unknown-peer
    description: Its messages still wait for a receive when it is pushed out.
    min_libfabric: "2.3"
    env: {FI_EFA_IMPLICIT_AV_SIZE: 1}
    matrix:
      target: [efa]
    scenario:
      manual: fi_efa(7) FI_EFA_IMPLICIT_AV_SIZE
      for: {n: [64, 40K], later: [1, 2]}
      steps:
        - b open insert=no
        - a2 tsend tag=1 size=$n
        - progress
        - a2 close
        - a tsend tag=2 times=$later
        - progress
        - b trecv tag=2 times=$later
        - wait
        - b av_insert a

  # The traffic goes both ways, so each of these tries the setting on the sender alone and on the receiver alone.
  - &unlike-efa
    name: efa-unlike-rdma
    requires: [rdma-read]
    client_env: {FI_EFA_USE_DEVICE_RDMA: 0}
    server_env: {FI_EFA_USE_DEVICE_RDMA: 1}
    matrix:
      target: [efa]
    scenario: *traffic
  - <<: *unlike-efa
    name: efa-unlike-thresholds
    client_env: {FI_EFA_USE_DEVICE_RDMA: 1, FI_EFA_INTER_MIN_READ_MESSAGE_SIZE: 16K, FI_EFA_RUNT_SIZE: 30K}
    server_env: {FI_EFA_USE_DEVICE_RDMA: 1, FI_EFA_INTER_MAX_MEDIUM_MESSAGE_SIZE: 0}
  - <<: *unlike-efa
    name: efa-unlike-queues
    requires: []
    client_env: {FI_EFA_RX_SIZE: 16, FI_EFA_RECVWIN_SIZE: 64, FI_EFA_TX_MIN_CREDITS: 1}
    server_env: {}
  - <<: *unlike-efa
    name: efa-unlike-unsolicited-writes
    min_libfabric: "2.0"
    client_env: {FI_EFA_USE_UNSOLICITED_WRITE_RECV: 0}
    server_env: {}
  - <<: *unlike-efa
    name: efa-unlike-data-path
    min_libfabric: "2.4"
    client_env: {FI_EFA_USE_DATA_PATH_DIRECT: 0}
    server_env: {}
  - name: efa-direct-unlike-data-path
    min_libfabric: "2.3"
    client_env: {FI_EFA_USE_DATA_PATH_DIRECT: 0}
    matrix:
      target: [efa-direct]
    scenario: *direct-traffic

  - name: shm-setting
    min_libfabric: $since
    matrix:
      target: [shm]
      setting:
        - {FI_SHM_DISABLE_CMA: 1, since: "1.17"}
        - {FI_SHM_TX_SIZE: 16, since: "1.17"}
        - {FI_SHM_RX_SIZE: 16, since: "1.17"}
        - {FI_SHM_BUFFER_THRESHOLD: 0, since: "2.5"}
        - {FI_SHM_BUFFER_THRESHOLD: 1000, since: "2.5"}
    scenario: *traffic

  - name: shm-unlike-cma
    client_env: {FI_SHM_DISABLE_CMA: 1}
    matrix:
      target: [shm]
    scenario: *traffic

  - name: shm-without-cma
    description: Large transfers are then cut into segments, which go through shared buffers.
    env: {FI_SHM_DISABLE_CMA: 1}
    matrix:
      target: [shm]
    scenario: &segments
      manual: fi_shm(7) FI_SHM_DISABLE_CMA
      for:
        n: [4K+1, 32K+1, 2M+1, 5M]
        how:
          - {early: b trecv size=5M, send: tsend, late: ""}
          - {early: "", send: tsend, late: b trecv size=5M}
          - {early: "", send: tsendv iov=iov_limit, late: b trecvv size=5M iov=iov_limit}
          - {early: "", send: tsend, late: b trecv size=4K}
          - {early: b trecv size=4K, send: tsend, late: ""}
      steps:
        - $early
        - a $send size=$n
        - progress ms=3
        - $late

  - name: shm-discards-segments
    env: {FI_SHM_DISABLE_CMA: 1}
    matrix:
      target: [shm]
    scenario:
      manual: fi_tagged(3) FLAGS
      for: {n: [8K, 2M]}
      steps:
        - a tsend size=$n
        - progress
        - b trecvmsg size=0 iov=0 flags=FI_PEEK|FI_DISCARD
        - b trecv size=$n
        - a tsend size=$n

  - name: tcp-setting
    min_libfabric: $since
    matrix:
      target: [tcp]
      setting:
        - {FI_TCP_TX_SIZE: 16, since: "1.18"}
        - {FI_TCP_RX_SIZE: 16, since: "1.18"}
        - {FI_TCP_STAGING_SBUF_SIZE: 0, since: "1.18"}
        - {FI_TCP_PREFETCH_RBUF_SIZE: 0, since: "1.18"}
        - {FI_TCP_ZEROCOPY_SIZE: 16K, since: "1.18"}
        - {FI_TCP_NODELAY: 1, since: "1.18"}
        - {FI_TCP_PORT_LOW_RANGE: 20000, FI_TCP_PORT_HIGH_RANGE: 20999, since: "1.18"}
        - {FI_TCP_MAX_INJECT: 4K, since: "1.18"}
        - {FI_TCP_MAX_SAVED: 0, since: "1.18"}
        - {FI_TCP_DISABLE_AUTO_PROGRESS: 1, since: "1.18"}
        - {FI_TCP_MAX_SAVED_SIZE: 16K, since: "1.19"}
        - {FI_UNIVERSE_SIZE: 1, since: "1.18"}
    scenario: *traffic

  - name: tcp-unlike-buffers
    min_libfabric: "1.19"
    client_env: {FI_TCP_MAX_INJECT: 4K, FI_TCP_STAGING_SBUF_SIZE: 0, FI_TCP_PREFETCH_RBUF_SIZE: 100}
    matrix:
      target: [tcp]
    scenario: *traffic

  - name: rxm-setting
    min_libfabric: $since
    matrix:
      target: [rxm]
      setting:
        - {FI_OFI_RXM_BUFFER_SIZE: 1K, since: "1.17"}
        - {FI_OFI_RXM_SAR_LIMIT: 256K, since: "1.17"}
        - {FI_OFI_RXM_USE_RNDV_WRITE: 1, since: "1.17"}
        - {FI_OFI_RXM_USE_SRX: 0, since: "1.17"}
        - {FI_OFI_RXM_ENABLE_DIRECT_SEND: 0, since: "1.17"}
        - {FI_OFI_RXM_ENABLE_PASSTHRU: 1, since: "1.17"}
        - {FI_OFI_RXM_COMP_PER_PROGRESS: 16, since: "1.17"}
        - {FI_OFI_RXM_CQ_EQ_FAIRNESS: 1, since: "1.17"}
        - {FI_OFI_RXM_DATA_AUTO_PROGRESS: 1, since: "1.17"}
        - {FI_OFI_RXM_TX_SIZE: 16, FI_OFI_RXM_RX_SIZE: 16, since: "1.17"}
        - {FI_OFI_RXM_MSG_TX_SIZE: 4, FI_OFI_RXM_MSG_RX_SIZE: 4, since: "1.17"}
        - {FI_OFI_RXM_NUM_MSG_EPS: 3, since: "2.7"}
    scenario: *traffic

  - name: rxm-order-over-several-connections
    description: It is skipped unless the provider still advertises the order.
    min_libfabric: "2.7"
    env: {FI_OFI_RXM_NUM_MSG_EPS: 3}
    matrix:
      target: [rxm]
    scenario:
      manual: fi_endpoint(3) msg_order
      setup: tx_attr.msg_order=FI_ORDER_RMA_RAW
      steps:
        - b mr_reg as=m size=16M
        # This makes the connections.
        - a read region=m size=64 times=6
        - wait
        - progress ms=20
        - a write region=m size=16M
        - a read region=m size=64 at=16M-64

  - name: rxm-unlike-segments
    client_env: {FI_OFI_RXM_SAR_LIMIT: 256K, FI_OFI_RXM_USE_SRX: 0}
    matrix:
      target: [rxm]
    scenario: *traffic

  - name: several-devices
    description: A host's second device reaches the other host's first, and its own first.
    matrix:
      target: [efa, efa-direct]
    scenario:
      manual: fi_domain(3) DESCRIPTION
      steps:
        - a2 open device=1 share=nothing
        - b recv size=8K times=2
        - a send size=8K
        - a2 send size=8K
        - a2 write size=100K
        - b read size=100K to=a2
        - a recv
        - a2 send to=a

  - name: each-device-alone
    min_libfabric: "2.0"
    device: each
    matrix:
      target: [efa, efa-dgram]
    scenario:
      manual: fi_efa(7) FI_EFA_IFACE
      setup: promised=yes
      steps:
        - b recv
        - a send
