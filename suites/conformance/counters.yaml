description: >
  Counters: what each binding counts, errors, changing them, and waiting on them.

defaults:
  known_faults_from: known
  matrix: {target: [efa, efa-local, efa-direct, tcp, rxm, shm]}

cases:
  - name: count-messages
    matrix: {target: [efa, efa-local, efa-direct, efa-dgram, tcp, rxm, shm]}
    scenario:
      manual: fi_endpoint(3) fi_ep_bind
      setup: counters=FI_SEND|FI_RECV
      for:
        t: ["", t]
        call: [send, inject, injectdata, sendmsg flags=FI_INJECT, sendmsg iov=2 flags=FI_DELIVERY_COMPLETE]
        n: [0, 16, 8000, 65K, 1M]
      steps:
        - b ${t}recv size=$n
        - a $t$call size=$n

  - name: count-unexpected
    scenario:
      manual: fi_endpoint(3) fi_ep_bind
      setup: counters=FI_SEND|FI_RECV
      for: {n: [0, 16, 65K, 1M]}
      steps:
        - a tsend size=$n
        - wait
        - b trecv size=$n

  - name: count-rma
    scenario:
      manual: fi_endpoint(3) fi_ep_bind
      setup: counters=FI_READ|FI_WRITE|FI_SEND|FI_RECV mode=FI_CONTEXT|FI_CONTEXT2
      for:
        call: &rma [write, inject_write, writedata, inject_writedata, writemsg flags=FI_INJECT,
                    writemsg flags=FI_DELIVERY_COMPLETE, read, readmsg rma_iov=2]
        n: [0, 16, 4000, 65K, 1M]
      steps:
        - a $call size=$n

  - name: count-atomics
    scenario:
      manual: fi_endpoint(3) fi_ep_bind
      setup: counters=FI_READ|FI_WRITE
      for:
        call: &atomics [atomic, inject_atomic, atomicmsg flags=FI_DELIVERY_COMPLETE, fetch_atomic, compare_atomic]
      steps:
        - a $call count=2

  - name: count-rma-at-the-target
    scenario:
      manual: fi_endpoint(3) fi_ep_bind
      setup: counters=FI_REMOTE_READ|FI_REMOTE_WRITE
      for: {call: [write, inject_write, writedata, read], n: [16, 1M]}
      steps:
        - a $call size=$n

  - name: count-atomics-at-the-target
    scenario:
      manual: fi_endpoint(3) fi_ep_bind
      setup: counters=FI_REMOTE_READ|FI_REMOTE_WRITE
      for: {call: *atomics}
      steps:
        - a $call

  - name: count-without-completions
    scenario:
      manual: fi_cntr(3) fi_cntr_open
      setup: counters=FI_SEND|FI_RECV|FI_READ|FI_WRITE selective=FI_SEND
      for: {n: [16, 300K]}
      steps:
        - b recv size=$n times=2
        - a send size=$n times=2
        - a write size=$n
        - a read size=$n

  - name: count-errors
    scenario:
      manual: fi_cntr(3) fi_cntr_wait
      setup: counters=FI_SEND|FI_RECV|FI_READ|FI_WRITE
      for: {error: [{first: b recv size=8, then: a send}, {first: "", then: a read key=wrong}]}
      steps:
        - a read
        - wait
        - $first
        - $then

  - name: counter-changes
    scenario:
      manual: fi_cntr(3) fi_cntr_add, fi_cntr_set
      setup: counters=FI_SEND
      steps:
        - b recv times=2
        - a cntr_add value=5
        - a cntr_adderr value=3
        - a send
        - a cntr_set value=1<<30
        - a cntr_seterr value=0
        - a send
        - a cntr_set value=0

  - name: counter-wait
    scenario:
      manual: fi_cntr(3) fi_cntr_wait
      for: {wait: [UNSPEC, FD]}
      setup: counters=FI_SEND|FI_RECV counter_wait=FI_WAIT_$wait
      steps:
        - b recv size=300K times=2
        - b cntr_wait counter=FI_RECV threshold=0
        - b cntr_wait counter=FI_RECV threshold=1 timeout=20
        - b cntr_wait counter=FI_RECV threshold=2
        - a send size=300K times=2
        - a cntr_wait counter=FI_SEND

  - name: counter-wait-when-reached
    scenario:
      manual: fi_cntr(3) fi_cntr_wait
      setup: counters=FI_SEND|FI_RECV counter_wait=FI_WAIT_UNSPEC
      steps:
        - b recv times=2
        - a send times=2
        - wait
        - a cntr_wait counter=FI_SEND timeout=-1
        - b cntr_wait counter=FI_RECV timeout=0

  - name: counter-wait-for-rma
    scenario:
      manual: fi_cntr(3) fi_cntr_wait
      setup: counters=FI_READ|FI_WRITE counter_wait=FI_WAIT_UNSPEC
      steps:
        - a write
        - a cntr_wait counter=FI_WRITE
        - a read
        - a cntr_wait counter=FI_READ

  - name: counter-wait-ends-at-an-error
    scenario:
      manual: fi_cntr(3) fi_cntr_wait
      setup: counters=FI_RECV counter_wait=FI_WAIT_UNSPEC
      steps:
        - b cntr_wait threshold=1 adderr=500
