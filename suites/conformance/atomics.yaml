description: Every atomic operation and type that is advertised, in every form.

defaults:
  known_faults_from: known
  matrix:
    # tcp has atomics only under rxm.
    target: [efa, rxm, shm]

cases:
  - name: atomic-operations
    scenario:
      manual: fi_atomic(3) Atomic Operations
      for:
        type: &types
          [INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64, INT128, UINT128, FLOAT, DOUBLE, FLOAT_COMPLEX,
           DOUBLE_COMPLEX, LONG_DOUBLE, LONG_DOUBLE_COMPLEX]
        op: [MIN, MAX, SUM, PROD, LOR, LAND, BOR, BAND, LXOR, BXOR, ATOMIC_WRITE]
      steps:
        - a atomic type=$type op=$op count=min(9,max_count)
        - a fetch_atomic type=$type op=$op count=min(9,max_count)

  - name: atomic-reads-and-swaps
    scenario:
      manual: fi_atomic(3) Compare-Atomic Functions
      for:
        type: *types
        call:
          - fetch_atomic op=ATOMIC_READ
          - compare_atomic op=CSWAP
          - compare_atomic op=CSWAP_NE
          - compare_atomic op=CSWAP_LE
          - compare_atomic op=CSWAP_LT
          - compare_atomic op=CSWAP_GE
          - compare_atomic op=CSWAP_GT
          - compare_atomic op=MSWAP
      steps:
        - a $call type=$type count=min(9,max_count)

  - name: atomic-read-without-operand
    scenario:
      manual: fi_atomic(3) Fetch-Atomic Functions
      steps:
        - a fetch_atomic op=ATOMIC_READ null=yes count=3

  - name: atomic-queries
    scenario:
      manual: fi_atomic(3) Query Atomic Attributes
      for:
        type: [INT8, UINT128, FLOAT, LONG_DOUBLE_COMPLEX]
        op: [MIN, SUM, BXOR, ATOMIC_READ, ATOMIC_WRITE, CSWAP, CSWAP_GT, MSWAP]
        flags: [0, FI_FETCH_ATOMIC, FI_COMPARE_ATOMIC]
      steps:
        - a query_atomic type=$type op=$op flags=$flags

  - name: atomic-forms
    matrix: &also-local {target: [efa, efa-local, rxm, shm]}
    scenario:
      manual: fi_atomic(3) Base Atomic Functions
      for:
        family: &families [atomic, fetch_atomic, compare_atomic]
        form: ["", v, v iov=iov_limit, msg, msg rma_iov=2, msg iov=iov_limit rma_iov=rma_iov_limit]
        operands: [type=UINT8 count=8, type=UINT64 count=40]
      steps:
        - a ${family}${form} $operands

  - name: atomic-counts
    matrix: *also-local
    description: The count that fi_atomicvalid gives can be used.
    scenario:
      manual: fi_atomic(3) Atomic Valid Functions
      for:
        call: *families
        type: [UINT16]
        count: [1, max_count]
      steps:
        - a $call type=$type count=$count

  - name: atomic-first-transfer
    scenario:
      manual: fi_atomic(3) DESCRIPTION
      fresh: true
      for:
        call: [atomic, inject_atomic, atomicmsg flags=FI_DELIVERY_COMPLETE, compare_atomic]
      steps:
        - a $call times=2

  - name: atomic-flags
    scenario:
      manual: fi_atomic(3) FLAGS
      for:
        family: *families
        flags: [FI_COMPLETION, FI_MORE, FI_INJECT, FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE]
      steps:
        - a ${family}msg flags=$flags count=3 times=2
        - a atomic

  - name: atomic-inject
    matrix: *also-local
    scenario:
      manual: fi_atomic(3) Base Atomic Functions, fi_inject_atomic
      for:
        count: [1, 200, "min(inject_size,max_count)"]
      steps:
        - a inject_atomic type=UINT8 count=$count times=3

  - name: atomic-order
    description: Each of these runs only where the endpoint advertises that order.
    scenario:
      manual: fi_atomic(3) NOTES
      setup: tx_attr.msg_order=$order rx_attr.msg_order=$order
      for:
        order: [FI_ORDER_ATOMIC_RAR|FI_ORDER_ATOMIC_RAW|FI_ORDER_ATOMIC_WAW]
        first: &ordered [atomic op=SUM, fetch_atomic op=PROD, fetch_atomic op=ATOMIC_READ, compare_atomic op=MSWAP]
        second: *ordered
      steps:
        - b mr_reg as=r
        - a $first region=r count=4 times=5
        - a $second region=r count=4 times=5

  - name: atomic-counters
    scenario:
      manual: fi_endpoint(3) fi_ep_bind, FI_READ and FI_WRITE
      setup: counters=FI_WRITE|FI_READ selective=$selective
      for:
        selective: [0, FI_SEND]
        call: [atomicmsg, atomicmsg flags=FI_COMPLETION, inject_atomic, fetch_atomicmsg, compare_atomicmsg flags=FI_COMPLETION]
      steps:
        - a $call times=3

  - name: atomic-target-counters
    scenario:
      manual: fi_endpoint(3) fi_ep_bind, FI_REMOTE_WRITE
      setup: caps=FI_RMA_EVENT counters=FI_REMOTE_WRITE|FI_REMOTE_READ
      for:
        call: [atomic, fetch_atomic op=ATOMIC_READ]
      steps:
        - a $call times=3

  - name: atomic-many
    scenario:
      manual: fi_msg(3) NOTES, FI_EAGAIN
      setup: tx_attr.size=32
      for:
        call: [atomic, fetch_atomic]
      steps:
        - a $call times=80
        - b $call times=10

  - name: atomic-refused
    description: The target's memory stays as it was, and the initiator gets an error.
    scenario:
      manual: fi_domain(3) Resource Management, Unmatched RMA
      fresh: true
      for:
        wrong:
          - {call: atomicmsg flags=FI_DELIVERY_COMPLETE, how: key=wrong}
          - {call: fetch_atomic, how: key=wrong}
          - {call: compare_atomic, how: at=4K-8}
      steps:
        - b mr_reg as=r size=4K
        - a $call region=r count=2 $how expect=refused
