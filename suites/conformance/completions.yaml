description: >
  Completion queues in each format, error entries, and selective completion.

defaults:
  known_faults_from: known
  matrix: {target: [efa, efa-local, efa-direct, efa-dgram, tcp, rxm, shm]}

cases:
  - name: cq-formats
    scenario:
      manual: fi_cq(3) fi_cq_open
      for:
        format: [UNSPEC, CONTEXT, MSG, DATA, TAGGED]
        call: [send, senddata]
        n: [0, 64, 8000, 300K]
      setup: format=FI_CQ_FORMAT_$format caps=FI_SOURCE
      steps:
        - b recv size=$n times=3
        - a $call size=$n times=3

  - name: cq-formats-with-rma
    scenario:
      manual: fi_cq(3) COMPLETION FLAGS
      for: {format: [CONTEXT, MSG, DATA, TAGGED], n: [8, 300K]}
      setup: format=FI_CQ_FORMAT_$format cqs=2
      steps:
        - a write size=$n
        - a read size=$n
        - a writedata size=$n times=2

  - name: cq-reads
    scenario:
      manual: fi_cq(3) fi_cq_read, fi_cq_readerr
      for: {how: [batch=1, batch=3 cqs=2, batch=1000]}
      setup: $how caps=FI_SOURCE
      steps:
        - b cq_readerr
        - b recv times=20
        - a senddata times=20
        - a progress
        - b cq_readerr
        - wait
        - a cq_readerr cq=tx

  - name: error-data-of-a-receive
    scenario:
      manual: fi_cq(3) COMPLETION FIELDS
      for: {size: [0, 1, 16, 4K]}
      setup: err_data=$size
      steps:
        - b recv size=8
        - a send size=64

  - name: error-data-of-a-transmit
    matrix: {target: [efa, efa-direct, tcp, rxm, shm]}
    scenario:
      manual: fi_cq(3) COMPLETION FIELDS
      for: {setup: [err_data=0, err_data=1, err_data=16, err_data=4K format=FI_CQ_FORMAT_CONTEXT]}
      setup: $setup
      steps:
        - a read
        - wait
        - a read key=wrong

  - name: errors-among-successes
    matrix: {target: [efa, efa-local, tcp, rxm, shm]}
    scenario:
      manual: fi_cq(3) fi_cq_read
      for: {batch: [1, 16]}
      setup: batch=$batch caps=FI_SOURCE
      steps:
        - b trecv tag=i size=64-i%2 times=8
        - b trecv tag=9 as=r
        - a tsenddata tag=i times=8
        - a progress
        - b cancel r

  - name: selective-transmits
    scenario:
      manual: fi_endpoint(3) fi_ep_bind
      setup: selective=FI_SEND
      for: {n: [0, 8000, 300K]}
      steps:
        - b recv size=$n times=5
        - a send size=$n
        - a sendmsg size=$n
        - a sendmsg size=$n flags=FI_COMPLETION
        - a sendv size=$n
        - a sendmsg size=$n flags=FI_COMPLETION|FI_REMOTE_CQ_DATA

  - name: selective-transmits-of-each-kind
    scenario:
      manual: fi_endpoint(3) fi_ep_bind
      setup: selective=FI_SEND
      for: {n: [8, 300K]}
      steps:
        - b trecv size=$n times=2
        - a tsend size=$n
        - a tsendmsg size=$n flags=FI_COMPLETION
        - a atomic
        - a atomicmsg flags=FI_COMPLETION
        - a fetch_atomic
        - a fetch_atomicmsg flags=FI_COMPLETION

  - name: selective-rma
    scenario:
      manual: fi_endpoint(3) fi_ep_bind
      setup: selective=FI_SEND
      for: {n: [8, 300K]}
      steps:
        - a write size=$n
        - a writemsg size=$n
        - a writemsg size=$n flags=FI_COMPLETION
        - a read size=$n
        - a readmsg size=$n flags=FI_COMPLETION
        - a writedata size=$n

  - name: selective-by-default-flags
    scenario:
      manual: fi_endpoint(3) OPERATION FLAGS
      setup: selective=FI_SEND|FI_RECV tx_attr.op_flags=FI_COMPLETION rx_attr.op_flags=FI_COMPLETION
      for: {t: ["", t], n: [16, 300K]}
      steps:
        - b ${t}recv size=$n times=2
        - b ${t}recvv size=$n
        - b ${t}recv size=16
        - a ${t}send size=$n
        - a ${t}sendmsg size=$n
        - a ${t}senddata size=$n
        - wait
        - a ${t}inject size=16

  - name: selective-receives
    matrix: {target: [efa, efa-local, tcp, rxm, shm]}
    scenario:
      manual: fi_endpoint(3) fi_ep_bind
      setup: selective=FI_RECV
      for: {n: [8, 300K]}
      steps:
        - b trecv size=$n tag=1
        - b trecvmsg size=$n tag=2
        - b trecvmsg size=$n tag=3 flags=FI_COMPLETION
        - b recvmsg size=$n flags=FI_COMPLETION
        - a tsend size=$n tag=i+1 times=4
        - a send size=$n
        - progress
        - b trecv size=$n tag=4
        - wait
        - b trecv tag=5 as=r
        - b cancel r

  - name: selective-errors
    matrix: {target: [efa, efa-direct, tcp, rxm, shm]}
    scenario:
      manual: fi_cq(3) fi_cq_readerr
      setup: selective=FI_SEND
      steps:
        - a readmsg flags=FI_COMPLETION
        - wait
        - a read key=wrong

  - name: changed-default-flags
    scenario:
      manual: fi_endpoint(3) fi_control
      setup: selective=FI_SEND
      steps:
        - b recv times=3
        - a send
        - a setopsflag flags=FI_SEND|FI_COMPLETION
        - a send
        - a setopsflag flags=FI_SEND
        - a send
