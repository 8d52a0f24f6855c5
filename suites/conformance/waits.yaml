description: >
  Blocking reads of a completion queue, signals, and waiting on its descriptor.

defaults:
  known_faults_from: known
  matrix: {target: [efa, efa-local, efa-direct, tcp, rxm, shm]}

cases:
  - name: sread
    scenario:
      manual: fi_cq(3) fi_cq_sread
      for: {wait: &waits [UNSPEC, FD, YIELD], n: [0, 64, 8000, 300K]}
      setup: wait=FI_WAIT_$wait caps=FI_SOURCE
      steps:
        - b recv size=$n
        - b cq_sread
        - a senddata size=$n
        - wait
        - b recv size=$n
        - a send size=$n
        - a cq_sread cq=tx

  - name: sread-of-what-has-come
    scenario:
      manual: fi_cq(3) fi_cq_sread
      for: {wait: *waits, timeout: [0, -1, 5000]}
      setup: wait=FI_WAIT_$wait batch=1 cqs=2
      steps:
        - b recv times=3
        - a send times=3
        - a progress
        - b cq_sread timeout=$timeout
        - b cq_sread timeout=$timeout

  - name: sread-timeout
    scenario:
      manual: fi_cq(3) RETURN VALUES
      for: {wait: *waits, timeout: [0, 40]}
      setup: wait=FI_WAIT_$wait
      steps:
        - b cq_sread timeout=$timeout
        - b recv
        - a send
        - wait
        - b cq_sread timeout=$timeout

  - name: sread-timeout-under-traffic
    matrix: {target: [efa, efa-local, tcp, rxm, shm]}
    scenario:
      manual: fi_cq(3) RETURN VALUES
      for: {wait: *waits}
      setup: wait=FI_WAIT_$wait
      steps:
        - b cq_sread timeout=100
        - a tsend times=3
        - b trecv times=3

  - name: sread-signal
    scenario:
      manual: fi_cq(3) fi_cq_signal
      for: {wait: *waits, timeout: [-1, 3000]}
      setup: wait=FI_WAIT_$wait
      steps:
        - b cq_sread timeout=$timeout signal=10
        - b cq_sread timeout=0
        - b cq_sread timeout=30
        - b recv
        - b cq_sread
        - a send

  # The manual has -FI_EAGAIN for both. efa-direct tells a signal from a timeout, and applications rely on that.
  - name: sread-signal-is-no-timeout
    matrix: {target: [efa-direct]}
    scenario:
      manual: fi_cq(3) fi_cq_signal
      for: {wait: [UNSPEC, FD]}
      setup: wait=FI_WAIT_$wait
      steps:
        - need version>=2.6
        - b cq_sread signal=10 expect=FI_ECANCELED

  - name: sread-error
    scenario:
      manual: fi_cq(3) RETURN VALUES
      for: {wait: [UNSPEC, FD]}
      setup: wait=FI_WAIT_$wait
      steps:
        - b recv size=8
        - b cq_sread
        - a send size=64

  - name: sread-threshold
    scenario:
      manual: fi_cq(3) fi_cq_open
      setup: wait=FI_WAIT_UNSPEC threshold=yes
      steps:
        - b recv times=3
        - b cq_sread threshold=3
        - a send times=3

  - name: sread-remote-data
    scenario:
      manual: fi_cq(3) fi_cq_sread
      for: {wait: [UNSPEC, FD], n: [8, 300K]}
      setup: wait=FI_WAIT_$wait mode=FI_CONTEXT|FI_CONTEXT2
      steps:
        - b mr_reg as=m size=$n
        - b cq_sread
        - a writedata region=m size=$n
        - wait
        - a read region=m size=$n
        - a cq_sread cq=tx

  - name: trywait
    scenario:
      manual: fi_poll(3) fi_trywait
      setup: wait=FI_WAIT_FD
      for: {repeat: [1..3]}
      steps:
        - b recv times=2
        - a send
        - wait
        - b trywait timeout=10
        - b trywait
        - a send

  - name: trywait-of-what-has-come
    scenario:
      manual: fi_poll(3) fi_trywait
      setup: wait=FI_WAIT_FD
      steps:
        - b recv times=2
        - a send
        - wait
        - a send
        - a progress
        - b trywait

  - name: sread-from-two-senders
    description: One call gathers entries from several polls, and each keeps its own source.
    scenario:
      manual: fi_cq(3) fi_cq_sreadfrom
      setup: wait=FI_WAIT_UNSPEC threshold=yes caps=FI_SOURCE
      steps:
        - b recv times=3
        - b cq_sread threshold=3
        - c send
        - c progress
        - a send
        - a progress
        - c send

  - name: sread-with-a-threshold-but-none-given
    scenario:
      manual: fi_cq(3) fi_cq_sread
      setup: wait=FI_WAIT_UNSPEC threshold=yes
      steps:
        - b recv
        - b cq_sread
        - a send

  - name: waits-without-shared-memory
    matrix: {target: [efa]}
    env: {FI_EFA_ENABLE_SHM_TRANSFER: 0}
    scenario:
      manual: fi_efa(7) LIMITATIONS, Completion events
      setup: wait=FI_WAIT_FD
      for: {call: [cq_sread, trywait], n: [64, 40K]}
      steps:
        - b recv size=$n times=2
        - a send size=$n
        - wait
        - b cq_sread timeout=3000 signal=10
        - b $call
        - a send size=$n
