description: >
  Several endpoints on shared objects, and closing things in every order.

defaults:
  known_faults_from: known
  matrix: {target: [efa, efa-local, efa-direct, efa-dgram, tcp, rxm, shm]}

cases:
  - name: shared-objects
    scenario:
      manual: fi_endpoint(3) fi_ep_bind
      for: {share: [nothing, av, cq, all], n: [64, 8000, 300K]}
      setup: share=$share caps=FI_SOURCE
      steps:
        - b recv size=$n times=2
        - b2 recv size=$n
        - a2 recv size=$n
        - a send size=$n
        - a2 senddata size=$n
        - a send size=$n to=b2
        - a send size=$n to=a2

  - name: shared-counters
    scenario:
      manual: fi_endpoint(3) fi_ep_bind
      setup: share=all counters=FI_SEND|FI_RECV
      steps:
        - b recv
        - b2 recv
        - a send
        - a2 send to=b2

  - name: shared-region
    scenario:
      manual: fi_mr(3) DESCRIPTION
      setup: share=all
      for: {n: [64, 300K]}
      steps:
        - b mr_reg as=m size=$n*2
        - a write region=m size=$n
        - a2 write to=b2 region=m size=$n at=$n
        - wait
        - a read to=b2 region=m size=$n*2

  - name: close-one-of-two
    scenario:
      manual: fi_endpoint(3) fi_close
      for: {closed: [{gone: b, left: b2}, {gone: b2, left: b}]}
      setup: share=all caps=FI_SOURCE
      steps:
        - b recv
        - b2 recv
        - a send to=b
        - a send to=b2
        - wait
        - $gone recv
        - $left recv
        - $gone close
        - a send to=$left
        - wait
        - $gone open
        - $gone recv
        - a send to=$gone

  - name: close-in-use
    scenario:
      manual: fi_cq(3), fi_cntr(3), fi_av(3), fi_domain(3) fi_close
      for: {what: [cq, av, domain]}
      steps:
        - a close $what
        - b recv
        - a send
        - wait
        - b close $what
        - b recv
        - a send

  - name: close-in-use-before-enable
    scenario:
      manual: fi_cq(3), fi_av(3) fi_close
      for: {what: [cq, av]}
      steps:
        - a open until=bound
        - a close $what
        - a enable
        - b recv
        - a send

  - name: close-counter-in-use
    scenario:
      manual: fi_cntr(3) fi_close
      setup: counters=FI_SEND
      steps:
        - a close counter
        - b recv
        - a send

  - name: close-domain-with-region
    scenario:
      manual: fi_domain(3) fi_close
      steps:
        - a mr_reg as=m
        - a close
        - a close av
        - a close cq
        - a close domain
        - a close m
        - a close domain
        - a close fabric

  - name: close-unused
    scenario:
      manual: fi_endpoint(3) fi_close
      for:
        order:
          - {state: created, first: a close cq, then: a close}
          - {state: created, first: a close, then: a close av}
          - {state: bound, first: a close, then: a close cq}
          - {state: enabled, first: a close, then: a close cq}
      steps:
        - a open until=$state
        - $first
        - $then

  - name: enable-unbound
    scenario:
      manual: fi_endpoint(3) fi_enable
      steps:
        - a open until=created
        - a enable expect=refused
        - a bind
        - a enable
        - b recv
        - a send

  - name: close-with-receives
    scenario:
      manual: fi_endpoint(3) fi_close
      for: {call: [recv, trecv from=a, recvmsg size=1M flags=FI_MULTI_RECV]}
      steps:
        - b $call times=3
        - b close
        - progress

  - name: close-with-unexpected-messages
    matrix: {target: [efa, efa-local, tcp, rxm, shm]}
    scenario:
      manual: fi_endpoint(3) fi_close
      for: {n: [64, 40K, 2M], first: [a, b]}
      steps:
        - b trecv
        - a tsend
        - wait
        - a tsend size=$n
        - a send size=$n
        - progress
        - $first close
        - progress

  - name: close-with-unread-completions
    scenario:
      manual: fi_cq(3) fi_close
      steps:
        - b recv times=5
        - a send
        - wait
        - a send times=4
        - a close
        - b close

  - name: reopen-many-times
    scenario:
      manual: fi_endpoint(3) fi_close
      setup: share=all
      steps:
        - b recv times=3
        - a send
        - wait
        - a close
        - a open
        - a send
        - wait
        - a close
        - a open
        - a send

  - name: read-before-enable
    scenario:
      manual: fi_cq(3) fi_cq_read
      for: {state: [{until: created, bind: a bind}, {until: bound, bind: ""}]}
      steps:
        - a open until=$until
        - a cq_read
        - $bind
        - a enable
        - b recv
        - a send

  - name: endpoint-joins-a-busy-queue
    scenario:
      manual: fi_endpoint(3) fi_ep_bind
      setup: share=all counters=FI_RECV
      steps:
        - b recv
        - a send
        - wait
        - b2 open
        - b2 recv
        - a send to=b2

  - name: close-with-completions-on-a-shared-queue
    description: The queue is read after one of its endpoints has gone, whose entries it may still hold.
    scenario:
      manual: fi_endpoint(3) fi_close
      for: {share: [cq, all]}
      setup: share=$share
      steps:
        - b recv times=10
        - a send
        - a2 send
        - wait
        - a2 send times=4
        - b progress
        - a2 close
        - a send times=4

  - name: many-endpoints
    description: Their names and numbers have one digit and two.
    matrix: {target: [efa-direct, tcp, shm]}
    scenario:
      manual: fi_av(3) fi_av_insert
      setup: caps=FI_SOURCE share=av
      steps:
        - b recv times=11
        - a send
        - a2 send
        - a3 send
        - a4 send
        - a5 send
        - a6 send
        - a7 send
        - a8 send
        - a9 send
        - a10 send
        - a11 send
        - wait
        - a2 close
        - a11 recv
        - b send to=a11

  - name: target-closes-after-a-silent-write
    description: Its bytes have arrived, and it may still fail, since the initiator has not heard of that.
    matrix: {target: [tcp]}
    min_libfabric: "1.18"
    env: {FI_TCP_ZEROCOPY_SIZE: 16K}
    scenario:
      manual: fi_endpoint(3) fi_ep_bind
      setup: selective=FI_SEND
      steps:
        - a write size=64K
        - wait
        - a write
        - b close
