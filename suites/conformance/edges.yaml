description: >
  Empty and null arguments, each limit and threshold with one either side, and the first messages between two endpoints.

defaults:
  known_faults_from: known
  matrix: {target: [efa, efa-local, efa-direct, efa-dgram, tcp, rxm, shm]}

cases:
  - name: empty-messages
    scenario:
      manual: fi_msg(3) fi_sendmsg
      for:
        t: ["", t]
        call: [send null=yes, sendv iov=0, sendv iov=2, sendmsg iov=0, sendmsg null=yes data=1, inject null=yes,
               senddata null=yes, injectdata null=yes]
        room: [0, 8]
      steps:
        - b ${t}recv size=$room
        - a $t$call size=0

  - name: empty-receives
    scenario:
      manual: fi_msg(3) fi_sendmsg
      for: {t: ["", t], call: [recvv iov=0, recvmsg iov=0, recv null=yes]}
      steps:
        - b $t$call size=0
        - a ${t}send size=0

  - name: null-context
    scenario:
      manual: fi_msg(3) ARGUMENTS
      for: {n: [0, 64, 65K, 1M]}
      steps:
        - b recv size=$n context=no
        - a send size=$n context=no

  - name: around-limits
    scenario:
      manual: fi_endpoint(3) inject_size, max_msg_size
      for:
        t: ["", t]
        call: [send, inject, senddata, injectdata, sendmsg flags=FI_INJECT, sendv iov=2]
        n: [inject_size-1, inject_size, inject_size+1, "min(max_size,2M)-1", "min(max_size,2M)"]
      steps:
        - b ${t}recv size=$n
        - a $t$call size=$n

  - name: large-message
    matrix: {target: [efa, efa-local, tcp, rxm, shm]}
    scenario:
      manual: fi_endpoint(3) max_msg_size
      steps:
        - b trecv size=17M
        - a tsendv iov=2 size=17M

  - name: beyond-limits
    scenario:
      manual: fi_endpoint(3) max_msg_size
      steps:
        - need max_size<1M
        - b recv size=max_size
        - a send size=max_size+1 expect=refused

  - name: inject-beyond-its-limit
    matrix: {target: [efa-direct]}
    min_libfabric: "2.6"
    scenario:
      manual: fi_msg(3) FI_INJECT; fi_rma(3) FI_INJECT
      for: {call: [inject, injectdata, sendmsg flags=FI_INJECT, inject_write, writemsg flags=FI_INJECT]}
      steps:
        - a $call size=inject_size+1 expect=refused

  - name: around-thresholds
    scenario:
      manual: fi_msg(3) DESCRIPTION
      for:
        t: ["", t]
        call: [send, senddata, sendmsg flags=FI_DELIVERY_COMPLETE]
        n: [16, 32, 64, 128, 256, 4K, 8K, 16K, 32K, 64K, 128K, 256K, 300K, 1M]
      steps:
        - b ${t}recv size=$n+1 times=3
        - a $t$call size=$n-1+i times=3

  # Headers take a varying part of a packet, so these go over every size near one and two packets.
  - name: around-a-packet
    matrix: {target: [efa, efa-direct, efa-dgram]}
    scenario:
      manual: fi_efa(7) RUNTIME PARAMETERS
      for:
        call: [{recv: recv, send: send}, {recv: trecv, send: tsenddata}, {recv: trecv, send: tsendmsg flags=FI_DELIVERY_COMPLETE}]
        from: [8800, 8864, 17700, 17764]
      steps:
        - b $recv size=$from+64 times=65
        - a $send size=$from+i times=65

  - name: before-the-handshake
    matrix: {target: [efa, efa-local, efa-direct, tcp, rxm, shm]}
    scenario:
      manual: fi_msg(3) DESCRIPTION
      fresh: true
      setup: caps=FI_SOURCE
      for:
        first:
          - {call: injectdata, n: inject_size}
          - {call: senddata, n: 8860}
          - {call: sendv iov=2, n: 60K}
          - {call: send, n: 1M+1}
          - {call: sendmsg flags=FI_DELIVERY_COMPLETE, n: 64}
          - {call: sendmsg flags=FI_DELIVERY_COMPLETE|FI_INJECT, n: 16}
          - {call: sendmsg flags=FI_DELIVERY_COMPLETE, n: 1M}
      steps:
        - b recv size=$n
        - a $call size=$n times=2
        - b $call size=$n
        - progress ms=2
        - a recv size=$n
        - b recv size=$n

  - name: one-way-capabilities
    scenario:
      manual: fi_getinfo(3) CAPABILITIES
      for: {n: [64, 300K]}
      steps:
        - a open caps=FI_SEND
        - b open caps=FI_RECV
        - b recv size=$n
        - a send size=$n
