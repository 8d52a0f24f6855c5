description: >
  The order that an endpoint advertises, and queues that fill up.

defaults:
  known_faults_from: known
  matrix: {target: [efa, efa-local, tcp, rxm, shm]}

cases:
  - name: order-of-sends
    scenario: &order
      manual: fi_endpoint(3) msg_order
      setup: tx_attr.msg_order=FI_ORDER_SAS rx_attr.msg_order=FI_ORDER_SAS
      for: {t: ["", t], unexpected: [0, 3, 7]}
      steps:
        - b ${t}recv size=1M times=7-$unexpected
        - a ${t}send size=1M
        - a ${t}inject size=1
        - a ${t}send size=40K
        - a ${t}senddata size=0
        - a ${t}send size=300K
        - a ${t}sendmsg size=9000 flags=FI_DELIVERY_COMPLETE
        - a ${t}send size=64
        - progress
        - b ${t}recv size=1M times=$unexpected

  - name: order-on-an-unordered-network
    matrix: {target: [efa]}
    faults: {reorder: 0.3}
    scenario: *order

  - name: order-of-receives
    scenario:
      manual: fi_tagged(3) fi_trecv
      setup: tx_attr.msg_order=FI_ORDER_SAS rx_attr.msg_order=FI_ORDER_SAS
      for: {first: [from=a, ignore=-1, ""], second: [from=a, from=a ignore=-1, ""]}
      steps:
        - b trecv $first
        - b trecv $second
        - b trecv $first
        - a tsend
        - wait
        - a tsend times=2

  - name: many-in-flight
    matrix: {target: [efa, efa-local, efa-direct, efa-dgram, tcp, rxm, shm]}
    scenario:
      manual: fi_endpoint(3) size
      for: {call: [send, injectdata]}
      steps:
        - b recv size=32 times=min(rx_attr.size,256)
        - a $call size=i%33 times=min(rx_attr.size,256)

  - name: many-unexpected
    scenario:
      manual: fi_domain(3) Resource Management
      setup: tx_attr.msg_order=FI_ORDER_SAS rx_attr.msg_order=FI_ORDER_SAS
      for: {many: [{n: 16, times: 200}, {n: 20K, times: 40}, {n: 300K, times: 10}]}
      steps:
        - a tsend size=$n tag=i times=$times
        - progress
        - b trecv size=$n tag=$times-1-i times=$times

  - name: small-queues
    matrix: {target: [efa, efa-local, efa-direct, tcp, rxm, shm]}
    scenario:
      manual: fi_domain(3) Resource Management
      setup: tx_attr.size=16 rx_attr.size=64
      for: {n: [16, 8000, 100K]}
      steps:
        - b recv size=$n times=60
        - a send size=$n times=60

  - name: full-receive-queue
    matrix: {target: [efa, efa-direct, efa-dgram, tcp, rxm, shm]}
    scenario:
      manual: fi_endpoint(3) size
      setup: rx_attr.size=64
      steps:
        - need rx_attr.size<=2048
        - b recv size=8 times=rx_attr.size
        - b recv size=8 times=70 full=stop
        - a send size=8 times=4

  - name: small-completion-queue
    matrix: {target: [efa, efa-local, efa-direct, tcp, rxm, shm]}
    scenario:
      manual: fi_domain(3) Resource Management
      setup: cq_size=4 batch=$batch
      for: {batch: [1, 64], n: [16, 20K]}
      steps:
        - b recv size=$n times=40
        - a senddata size=$n times=40

  - name: fence
    scenario:
      manual: fi_msg(3) FLAGS
      for: {n: [64, 300K]}
      steps:
        - b mr_reg as=m size=$n
        - a write region=m size=$n
        - a readmsg region=m size=$n flags=FI_FENCE

  - name: mixed-operations
    scenario:
      manual: fi_endpoint(3) msg_order
      for: {n: [64, 9000, 300K, 1M]}
      steps:
        - b recv size=$n
        - a tsend size=$n
        - a write size=$n
        - a atomic count=4
        - b read size=$n
        - a send size=$n
        - a fetch_atomic count=3
        - a writedata size=$n
        - b tsenddata size=$n
        - a compare_atomic
        - a read size=$n
        - b trecv size=$n
        - a trecv size=$n

  - name: order-beyond-the-window
    description: More messages overtake one than the receiver's window holds.
    matrix: {target: [efa]}
    min_libfabric: "2.0"
    env: {FI_EFA_RECVWIN_SIZE: 16}
    faults: {reorder: 0.3}
    scenario:
      manual: fi_endpoint(3) msg_order
      setup: tx_attr.msg_order=FI_ORDER_SAS rx_attr.msg_order=FI_ORDER_SAS
      for: {n: [64, 20K]}
      steps:
        - b trecv size=$n times=80
        - a tsend size=$n times=80

  - name: receiver-not-ready
    description: Every kind of packet is refused now and then, and is sent again.
    matrix: {target: [efa]}
    faults: {rnr: 0.2}
    scenario:
      manual: fi_domain(3) Resource Management
      for: {n: [64, 40K, 300K, 2M], rdma: [no, yes]}
      setup: FI_OPT_EFA_USE_DEVICE_RDMA=$rdma
      steps:
        - b trecv size=$n times=4
        - a tsend size=$n times=2
        - a tsendmsg size=$n times=2 flags=FI_DELIVERY_COMPLETE
        - a writemsg size=$n flags=FI_DELIVERY_COMPLETE
        - a read size=$n
        - a fetch_atomic times=4
