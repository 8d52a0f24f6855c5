description: >
  Untagged messages in every form and with every flag, expected and unexpected. The sizes cross the providers' protocols.

defaults:
  known_faults_from: known
  matrix: {target: [efa, efa-local, efa-direct, efa-dgram, tcp, rxm, shm]}

cases:
  - name: send-forms
    scenario:
      manual: fi_msg(3) DESCRIPTION
      setup: caps=FI_SOURCE
      for:
        call: [send, sendv iov=2, sendv iov=iov_limit, sendmsg, sendmsg iov=3 data=-1, inject, senddata, injectdata]
        n: [0, 1, 33, 200, inject_size, 4097, 8000, 9000, 17K, 65K, 300K, 1M+1]
      steps:
        - b recv size=$n
        - a $call size=$n

  - name: send-without-source
    scenario:
      manual: fi_msg(3) DESCRIPTION
      for:
        call: [send, inject, senddata, sendv iov=2]
        n: [0, 1, 200, 8000, 65K, 1M]
      steps:
        - b recv size=$n
        - a $call size=$n

  - name: recv-forms
    scenario:
      manual: fi_msg(3) fi_recvv
      for:
        call: [recv offset=3, recvv iov=2, recvv iov=iov_limit offset=1, recvmsg, recvmsg iov=3]
        send: [send offset=5, sendv iov=2]
        n: [0, 1, 4000, 9000, 65K, 300K, 1M+1]
        spare: [0, 100]
      steps:
        - b $call size=$n+$spare
        - a $send size=$n

  - name: send-unexpected
    matrix: {target: [efa, efa-local, efa-direct, tcp, rxm, shm]}
    scenario:
      manual: fi_domain(3) Resource Management
      setup: caps=FI_SOURCE
      for:
        call: [send, sendv iov=3, senddata, injectdata, sendmsg flags=FI_DELIVERY_COMPLETE]
        n: [0, 1, 4000, 9000, 65K, 300K, 4M]
      steps:
        - a $call size=$n
        - progress ms=2
        - b recvv iov=2 size=$n

  - name: send-flags
    scenario:
      manual: fi_msg(3) FLAGS
      for:
        flags: [FI_INJECT, FI_INJECT|FI_REMOTE_CQ_DATA, FI_COMPLETION, FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE]
        iov: [1, 2]
        n: [0, 1, 32, inject_size, 9000, 300K, 1M]
      steps:
        - b recv size=$n
        - a sendmsg size=$n iov=$iov flags=$flags

  - name: send-more
    scenario:
      manual: fi_msg(3) FLAGS
      for: {n: [0, 16, 4000, 9000, 300K], times: [1, 20]}
      steps:
        - b recvmsg size=$n flags=FI_MORE times=$times
        - b recv size=$n
        - a sendmsg size=$n flags=FI_MORE times=$times
        - a send size=$n

  - name: send-completion-levels
    scenario:
      manual: fi_cq(3) COMPLETION EVENT SEMANTICS
      for:
        level: [FI_INJECT_COMPLETE, FI_DELIVERY_COMPLETE]
        call: [senddata, inject, sendv iov=2]
        n: [0, 1, 4000, 9000, 65K, 1M]
      setup: tx_attr.op_flags=$level
      steps:
        - b recv size=$n
        - a $call size=$n

  - name: send-unregistered
    scenario:
      manual: fi_mr(3) DESCRIPTION
      for:
        setup: [local_mr=no, local_mr=no desc=yes]
        n: [0, 200, 4097, 65K, 1M+1]
      setup: $setup
      steps:
        - b recvv iov=2 size=$n
        - a sendv iov=3 size=$n
        - b send size=$n
        - progress ms=1
        - a recv size=$n

  - name: send-with-prefix
    scenario:
      manual: fi_msg(3) NOTES
      setup: mode=FI_MSG_PREFIX|FI_CONTEXT|FI_CONTEXT2
      for: {message: [{call: send, n: 64}, {call: inject, n: 16}, {call: sendv iov=2, n: 8000}]}
      steps:
        - b recv size=$n
        - a $call size=$n

  - name: send-to-itself
    scenario:
      manual: fi_getinfo(3) CAPABILITIES
      setup: caps=FI_LOCAL_COMM|FI_SOURCE
      for: {call: [send, injectdata], n: [0, 64, 9000, 300K, 1M]}
      steps:
        - a recv size=$n
        - a $call to=a size=$n

  - name: send-both-ways
    scenario:
      manual: fi_msg(3) DESCRIPTION
      for: {n: [64, 8000, 65K, 300K, 1M]}
      steps:
        - a recv size=$n times=4
        - b recv size=$n times=4
        - a send size=$n times=4
        - b senddata size=$n times=4

  - name: recv-truncated
    scenario:
      manual: fi_cq(3) COMPLETION FIELDS; fi_domain(3) Resource Management
      for:
        sizes: [{n: 2, room: 0}, {n: 2, room: 1}, {n: 4000, room: 3999}, {n: 20K, room: 10K}, {n: 65K, room: 32K}, {n: 1M+1, room: 1M}]
      steps:
        - b recv size=$room
        - a senddata size=$n
        - wait
        - b recv
        - a send

  - name: recv-directed
    scenario:
      manual: fi_msg(3) fi_recv
      setup: caps=FI_SOURCE
      for: {n: [0, 65K, 1M]}
      steps:
        - b recv size=$n from=c
        - b recv size=$n from=a times=2
        - a send size=$n times=2
        - wait
        - c send size=$n
        - wait
        - a send size=$n
        - c senddata size=$n
        - progress
        - b recv size=$n from=c
        - wait
        - b recv size=$n

  - name: recv-directed-before-any
    scenario:
      manual: fi_msg(3) fi_recv
      steps:
        - b recv from=a
        - b recv
        - a send times=2

  - name: recv-cancelled
    matrix: {target: [efa, efa-local, tcp, rxm, shm]}
    scenario:
      manual: fi_endpoint(3) fi_cancel
      for:
        t: ["", t]
        which: [{label: first, from: ""}, {label: middle, from: ""}, {label: last, from: ""}, {label: middle, from: from=a}]
      setup: caps=FI_DIRECTED_RECV|FI_MSG|FI_TAGGED
      steps:
        - b ${t}recv as=first $from
        - b ${t}recv as=middle $from
        - b ${t}recvv iov=2 as=last $from
        - b cancel $label
        - wait
        - a ${t}send times=2
        - wait
        - b cancel $label

  - name: recv-cancelled-late
    matrix: {target: [efa, efa-local, tcp, rxm, shm]}
    scenario:
      manual: fi_endpoint(3) fi_cancel
      for: {t: ["", t], n: [64, 1M], half: ["", b progress ms=0]}
      steps:
        - b ${t}recv size=$n as=r
        - a ${t}send size=$n
        - $half
        - b cancel r
        - b ${t}recv size=$n as=spare
        - wait
        - b cancel spare
