description: >
  Receive buffers that take several messages.

defaults:
  known_faults_from: known
  matrix: {target: [efa, efa-local, tcp, rxm, shm]}

cases:
  - name: multi-recv
    scenario:
      manual: fi_msg(3) FLAGS
      setup: FI_OPT_MIN_MULTI_RECV=$n caps=FI_SOURCE
      for: {n: [64, 16K, 320K], call: [send, senddata, sendv iov=2]}
      steps:
        - b recvmsg size=$n*3 flags=FI_MULTI_RECV times=2
        - a $call size=$n times=6

  - name: multi-recv-unexpected
    scenario:
      manual: fi_msg(3) FLAGS
      setup: FI_OPT_MIN_MULTI_RECV=$n caps=FI_SOURCE
      for: {n: [64, 320K], early: [1, 4]}
      steps:
        - a senddata size=$n times=$early
        - progress
        - b recvmsg size=$n*3 flags=FI_MULTI_RECV
        - a send size=$n times=6-$early
        - wait
        - b recvmsg size=$n*3 flags=FI_MULTI_RECV

  - name: multi-recv-mixed-sizes
    scenario:
      manual: fi_msg(3) FLAGS
      setup: FI_OPT_MIN_MULTI_RECV=1M
      steps:
        - b recvmsg size=2M flags=FI_MULTI_RECV
        - a send size=0
        - a send size=1
        - a send size=300K
        - a inject size=7
        - a send size=9001
        - a send size=1M
        - wait
        - b recv
        - a send

  - name: multi-recv-as-default
    scenario:
      manual: fi_endpoint(3) OPERATION FLAGS
      setup: caps=FI_MULTI_RECV rx_attr.op_flags=FI_MULTI_RECV FI_OPT_MIN_MULTI_RECV=128
      for: {call: [recv, recvv]}
      steps:
        - b $call size=512
        - a send size=128 times=4

  - name: multi-recv-two-senders
    scenario:
      manual: fi_msg(3) FLAGS
      setup: FI_OPT_MIN_MULTI_RECV=$n caps=FI_SOURCE
      for: {n: [64, 128K]}
      steps:
        - b recvmsg size=$n*8 flags=FI_MULTI_RECV
        - a send size=$n times=4
        - c send size=$n times=4

  - name: multi-recv-two-senders-unexpected
    scenario:
      manual: fi_msg(3) FLAGS
      setup: FI_OPT_MIN_MULTI_RECV=64
      steps:
        - a send
        - c send
        - progress
        - b recvmsg size=1K flags=FI_MULTI_RECV

  - name: multi-recv-cancelled
    scenario:
      manual: fi_endpoint(3) fi_cancel
      setup: FI_OPT_MIN_MULTI_RECV=64
      for: {messages: [0, 2]}
      steps:
        - b recvmsg size=4K flags=FI_MULTI_RECV as=r
        - a send times=$messages
        - wait
        - b cancel r
        - wait
        - b recv
        - a send

  - name: multi-recv-cancelled-behind-another
    scenario:
      manual: fi_endpoint(3) fi_cancel
      setup: FI_OPT_MIN_MULTI_RECV=64
      steps:
        - b recvmsg size=4K flags=FI_MULTI_RECV
        - b recvmsg size=4K flags=FI_MULTI_RECV as=r
        - a send
        - wait
        - b cancel r
        - a send

  - name: multi-recv-too-large
    scenario:
      manual: fi_msg(3) FLAGS
      setup: FI_OPT_MIN_MULTI_RECV=64
      steps:
        - b recvmsg size=256 flags=FI_MULTI_RECV
        - b recv size=200
        - a send size=128
        - a send size=200

  - name: multi-recv-counted
    scenario:
      manual: fi_endpoint(3) fi_ep_bind
      setup: FI_OPT_MIN_MULTI_RECV=64 counters=FI_RECV
      steps:
        - b recvmsg size=256 flags=FI_MULTI_RECV
        - a send times=4

  - name: multi-recv-tagged
    scenario:
      manual: fi_tagged(3) FLAGS
      setup: FI_OPT_MIN_MULTI_RECV=64
      steps:
        - need version>=2.0
        - b trecvmsg size=256 flags=FI_MULTI_RECV
        - a tsend times=4
