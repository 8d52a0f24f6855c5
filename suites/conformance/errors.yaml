description: >
  Transfers that the network fails. Each must end in one error entry, be counted as an error, and leave the endpoint
  fit to close. Most need a fault of the software device, so real hosts skip them.

defaults:
  known_faults_from: known
  matrix: {target: [efa, efa-direct]}

cases:
  - name: peer-never-answers
    faults: {unresponsive: 0}
    scenario:
      manual: fi_domain(3) Resource Management, Unreachable EP
      setup: counters=FI_SEND|FI_READ|FI_WRITE err_data=256
      fresh: true
      for:
        call:
          - send size=0
          - senddata size=8K
          - tsend size=40K
          - tsend size=300K
          - tsendv size=2M iov=2
          - sendmsg flags=FI_DELIVERY_COMPLETE
          - write
          - writedata size=2M
          - read size=2M
          - atomic
          - fetch_atomic
      steps:
        - a $call times=2 expect=refused

  - name: peer-falls-silent
    description: About half of the first long message's packets arrive, and nothing after them.
    faults: {unresponsive: 32}
    env: {FI_EFA_INTER_MAX_MEDIUM_MESSAGE_SIZE: 512K}
    matrix: {target: [efa], FI_EFA_USE_DEVICE_RDMA: [0, 1]}
    scenario:
      manual: fi_domain(3) Resource Management, Unreachable EP
      setup: counters=FI_SEND
      steps:
        # Until a rank has polled it refuses packets, and each try would count towards the fault.
        - progress ms=1
        - b recv
        - a send
        - a recv
        - b send
        - wait
        - progress ms=20
        - a tsend size=500K expect=refused
        - wait
        - a tsend size=2M expect=refused
        - a writemsg size=300K flags=FI_DELIVERY_COMPLETE expect=refused
        - a read size=300K expect=refused
        - a atomicmsg flags=FI_DELIVERY_COMPLETE expect=refused
        - a compare_atomic expect=refused

  - name: read-of-a-message-fails
    requires: [rdma-read]
    env: {FI_EFA_USE_DEVICE_RDMA: 1}
    faults: {read-error: 1}
    matrix: {target: [efa], FI_EFA_RUNT_SIZE: [0, 30K]}
    scenario:
      manual: fi_cq(3) fi_cq_readerr
      setup: counters=FI_RECV
      for:
        how:
          - {early: b trecv size=2M expect=refused, late: ""}
          - {early: "", late: b trecvv size=2M iov=2 expect=refused}
      steps:
        - b trecv tag=1 times=2
        - a tsend tag=1
        - wait
        - $early
        - a tsend size=2M expect=ok|refused
        - progress ms=2
        - $late
        - a tsend tag=1

  - name: reads-fail
    requires: [rdma-read]
    env: {FI_EFA_USE_DEVICE_RDMA: 1}
    faults: {read-error: 1}
    scenario:
      manual: fi_cq(3) fi_cq_readerr
      setup: counters=FI_SEND|FI_READ|FI_WRITE selective=$selective
      for: {selective: [0, FI_SEND], call: [read size=8, readv size=2M iov=2, readmsg size=64K flags=FI_COMPLETION]}
      steps:
        - b recv times=2
        - a send
        - wait
        # 1.17 emulates a read until the handshake has come.
        - a recv
        - b send
        - wait
        - progress ms=20
        - a $call times=3 expect=refused
        - wait
        - a send

  - name: registration-fails
    faults: {largest-region: 12M}
    scenario:
      manual: fi_mr(3) RETURN VALUES
      for: {call: [mr_reg, mr_regv, mr_regattr]}
      steps:
        - b $call as=large size=13M expect=refused
        - b $call as=small size=4K
        - a write region=small size=4K
        - wait
        - b close small

  - name: receiver-is-not-ready-and-nothing-is-retried
    matrix: {target: [efa-direct]}
    scenario:
      manual: fi_efa(7) FI_OPT_EFA_RNR_RETRY
      setup: FI_OPT_EFA_RNR_RETRY=0 domain_attr.resource_mgmt=FI_RM_DISABLED counters=FI_SEND
      for: {call: [send, senddata size=8K, sendmsg size=16 flags=FI_INJECT]}
      steps:
        - a $call times=3 expect=refused
        - wait
        - b recv
        - a send

  - name: close-while-packets-are-refused
    description: They wait to be sent again, and their peer is being backed off from.
    faults: {rnr: 0.7}
    matrix: {target: [efa]}
    scenario:
      manual: fi_endpoint(3) fi_close
      for: {call: [tsend times=8, tsend size=40K, write size=40K, fetch_atomic times=8]}
      setup: share=cq FI_OPT_EFA_USE_DEVICE_RDMA=no
      steps:
        - a2 $call
        - progress ms=2
        - a2 close
        - a progress ms=20

  - name: close-with-unread-errors
    matrix: {target: [efa, efa-direct, tcp, rxm, shm]}
    scenario:
      manual: fi_endpoint(3) fi_close; fi_cq(3) fi_close
      setup: share=cq
      steps:
        - a2 read
        - wait
        - a2 read key=wrong times=3
        - b progress ms=20
        - a2 close
        - a progress
        - a read to=b2

  - name: close-before-the-handshake
    matrix: {target: [efa, efa-local, tcp, rxm, shm]}
    scenario:
      manual: fi_endpoint(3) fi_close
      for: {call: [write, read size=2M, tsend size=2M, sendmsg flags=FI_DELIVERY_COMPLETE, compare_atomic]}
      setup: share=cq
      steps:
        # Older efa waits in fi_close until the peer has taken its packets, for which that must have polled once.
        - b progress ms=1
        - a2 $call
        - a2 close
        - a progress

  - name: error-after-an-error
    description: A failed transfer leaves nothing behind that harms the next.
    matrix: {target: [efa, efa-direct]}
    requires: [rdma-read, rdma-write]
    min_libfabric: "1.18"
    env: {FI_EFA_USE_DEVICE_RDMA: 1}
    scenario:
      manual: fi_cq(3) fi_cq_readerr
      setup: tx_attr.size=16 cq_size=16 batch=$batch err_data=$batch*64
      for: {batch: [1, 8], call: [read, writemsg flags=FI_DELIVERY_COMPLETE]}
      steps:
        - a $call
        - wait
        - a $call key=wrong times=40
        - a $call times=4
        - a $call key=wrong
        - a $call times=20
