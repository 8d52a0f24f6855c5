description: Reads and writes of remote memory, in every form, with their keys, bounds and access rights.

defaults:
  known_faults_from: known
  matrix:
    target: [efa, efa-direct, tcp, rxm, shm]

cases:
  - name: rma-forms
    matrix: &also-local {target: [efa, efa-local, efa-direct, tcp, rxm, shm]}
    scenario:
      manual: fi_rma(3) DESCRIPTION
      for:
        call: [write, writev, read, readv]
        n: [0, 1, 33, 4K, 4K+1, 9000, 16K+1, 64K+1, 1M+3]
      steps:
        - a $call size=$n offset=1

  - name: rma-first-transfer
    description: The peer's features are not known yet, and there is no connection.
    scenario:
      manual: fi_rma(3) DESCRIPTION
      fresh: true
      for:
        call: [write size=100K, inject_write size=8, read size=0, read size=100K]
      steps:
        - a $call times=2

  - name: rma-vectors
    scenario:
      manual: fi_rma(3) fi_writemsg
      for:
        call: [writemsg, readmsg]
        local: [1, iov_limit]
        remote: [1, rma_iov_limit]
        n: [16, 5000, 100001]
      steps:
        - a $call size=$n iov=$local rma_iov=$remote

  - name: rma-empty
    matrix: *also-local
    scenario:
      manual: fi_rma(3) fi_writemsg, "For 0-byte operations"
      for:
        call:
          - write null=yes
          - writev iov=0
          - writev null=yes
          - writemsg iov=0
          - writemsg null=yes
          - writemsg iov=0 flags=FI_INJECT
          - writemsg iov=0 flags=FI_DELIVERY_COMPLETE
          - inject_write
          - inject_write null=yes
          - read null=yes
          - readv iov=0
          - readmsg iov=0
          - readmsg null=yes
      steps:
        - a $call size=0
        - a write size=8

  - name: rma-inject
    matrix: *also-local
    scenario:
      manual: fi_rma(3) fi_inject_write
      for:
        call: [inject_write, writemsg flags=FI_INJECT, writemsg flags=FI_INJECT iov=2]
        n: [2, inject_size-1, inject_size]
      steps:
        - need inject_size>2
        - a $call size=$n times=3

  - name: rma-data
    matrix: *also-local
    scenario:
      manual: fi_rma(3) fi_writedata
      for:
        call:
          - writedata size=0
          - writedata size=0 null=yes
          - writedata size=1
          - writedata size=9000
          - writedata size=100K
          - writedata size=1M
          - writemsg size=0 iov=0
          - writemsg size=5000 iov=2
          - writemsg size=70001 iov=iov_limit rma_iov=rma_iov_limit
          - writemsg size=100K flags=FI_DELIVERY_COMPLETE
          - inject_writedata size=0
          - inject_writedata size=inject_size
        data: [0, 0x8877665544332211]
      steps:
        - a $call data=$data

  - name: rma-data-beside-receives
    description: A write's data takes no receive, unless the endpoint has the mode FI_RX_CQ_DATA.
    scenario:
      manual: fi_cq(3) COMPLETION FIELDS
      steps:
        - b recv size=100 times=2
        - a writedata size=300 data=i times=40
        - a send size=100 times=2

  - name: rma-flags
    scenario:
      manual: fi_rma(3) FLAGS
      for:
        flags: [FI_COMPLETION, FI_MORE, FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE]
        n: [8, 9000, 200K]
      steps:
        - a writemsg size=$n flags=$flags times=2
        - a readmsg size=$n flags=$flags&(FI_MORE|FI_COMPLETION)
        - a write size=8

  - name: rma-default-flags
    scenario:
      manual: fi_endpoint(3) OPERATION FLAGS
      setup: tx_attr.op_flags=$flags
      for:
        flags: [FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE]
        call: [write size=8, writev size=9000 iov=2, write size=200K, inject_write size=8, read size=9000]
      steps:
        - a $call

  - name: rma-selective-completion
    scenario:
      manual: fi_endpoint(3) fi_ep_bind, FI_SELECTIVE_COMPLETION
      setup: selective=FI_SEND counters=FI_WRITE|FI_READ
      for:
        call: [writemsg, readmsg]
        n: [0, 8, 100K]
      steps:
        - a $call size=$n flags=0 times=2
        - a $call size=$n flags=FI_COMPLETION

  - name: rma-counters
    matrix: *also-local
    scenario:
      manual: fi_cntr(3) DESCRIPTION
      setup: counters=FI_WRITE|FI_READ|FI_SEND
      for:
        call:
          - write size=0
          - write size=8
          - write size=200K
          - writemsg size=5000 iov=2 rma_iov=rma_iov_limit
          - writemsg size=8 flags=FI_INJECT
          - inject_write size=0
          - inject_write size=8
          - read size=0
          - read size=8
          - readv size=200K iov=iov_limit
      steps:
        - a $call times=3

  - name: rma-target-counters
    scenario:
      manual: fi_endpoint(3) fi_ep_bind, FI_REMOTE_WRITE
      setup: caps=FI_RMA_EVENT counters=FI_REMOTE_WRITE|FI_REMOTE_READ
      for:
        call: [write, read]
        n: [8, 5000, 200K]
      steps:
        - a $call size=$n times=3

  - name: rma-order
    description: Each of these runs only where the endpoint advertises that order.
    scenario:
      manual: fi_endpoint(3) msg_order
      setup: tx_attr.msg_order=$order rx_attr.msg_order=$order
      for:
        pair:
          - {order: FI_ORDER_RMA_WAW, first: write, second: write}
          - {order: FI_ORDER_RMA_RAW, first: write, second: read}
          - {order: FI_ORDER_RMA_WAR, first: read, second: write}
          - {order: "0", first: write, second: readmsg flags=FI_FENCE}
        n: [8, 5000, 200K]
      steps:
        - b mr_reg as=r size=$n
        - a $first region=r size=$n
        - a $second region=r size=8

  - name: rma-regions
    description: The first and last bytes of a region, and each region under its own key.
    scenario:
      manual: fi_mr(3) MEMORY REGISTRATION MODES
      for:
        reg: [mr_reg, mr_regv, mr_regattr]
        place: [at=0 size=1, at=9999 size=1, at=0 size=10000, at=4095 size=2]
      steps:
        - b $reg as=one size=10000 access=FI_REMOTE_WRITE
        - b $reg as=other size=10000 access=FI_REMOTE_READ
        - a write region=one $place
        - a read region=other $place

  - name: rma-many
    scenario:
      manual: fi_msg(3) NOTES, FI_EAGAIN
      setup: tx_attr.size=32
      for:
        call: [write size=100 times=80, read size=100 times=80, write size=100K times=12, read size=100K times=12]
      steps:
        - a $call

  - name: rma-both-ways
    scenario:
      manual: fi_rma(3) DESCRIPTION
      for:
        n: [100, 300K]
      steps:
        - a write size=$n times=4
        - b read size=$n times=4
        - a read size=$n times=4
        - b write size=$n times=4
        - a write size=$n to=a
        - a read size=$n to=a

  - name: rma-without-local-registration
    scenario:
      manual: fi_mr(3) FI_MR_LOCAL
      setup: local_mr=no
      for:
        call: [write, writev iov=iov_limit, read, readv iov=iov_limit]
        n: [0, 16, 5000, 100K]
      steps:
        - a $call size=$n

  - name: rma-refused
    description: The target's memory stays as it was, and the initiator gets an error.
    scenario:
      manual: fi_domain(3) Resource Management, Unmatched RMA
      fresh: true
      for:
        wrong:
          - {call: writemsg flags=FI_DELIVERY_COMPLETE, access: FI_REMOTE_WRITE, how: key=wrong}
          - {call: writemsg flags=FI_DELIVERY_COMPLETE, access: FI_REMOTE_READ, how: ""}
          - {call: read, access: FI_REMOTE_READ, how: at=4K-63}
          - {call: read, access: FI_REMOTE_WRITE, how: ""}
      steps:
        - b mr_reg as=r size=4K access=$access
        - a $call region=r size=64 $how expect=refused
