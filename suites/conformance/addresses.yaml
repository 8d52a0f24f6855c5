description: Address vectors, sources of messages, and peers that come and go.

defaults:
  known_faults_from: known
  matrix:
    target: [efa, efa-direct, tcp, rxm, shm]

cases:
  - name: av-insert
    description: A table gives out its lowest free index, however it is sized and filled.
    matrix:
      target: [efa, efa-local, efa-direct, efa-dgram, tcp, rxm, shm]
    scenario:
      manual: fi_av(3) fi_av_insert
      setup: insert=no
      for:
        how:
          - {av: av=FI_AV_TABLE av_count=1, flags: ""}
          - {av: av=FI_AV_TABLE, flags: flags=FI_MORE}
          - {av: av=FI_AV_TABLE av_count=200, flags: fi_addr=no}
          - {av: av=FI_AV_MAP, flags: ""}
          - {av: av=FI_AV_UNSPEC, flags: ""}
      steps:
        - a open $av
        - a av_insert b2 a $flags
        - a av_insert
        - a av_insert b
        - b av_insert a
        - b recv
        - a send
        - b2 av_insert a
        - b2 recv
        - a send to=b2

  - name: av-insert-errors
    scenario:
      manual: fi_av(3) fi_av_insert, FI_SYNC_ERR
      setup: insert=no
      steps:
        - a av_insert a b flags=FI_SYNC_ERR
    # fi_rxm(7) lists the flag as unsupported.
    matrix:
      target: [efa, tcp, shm]

  - name: av-short-buffers
    matrix:
      target: [efa, efa-direct, tcp, rxm, shm]
    description: What does not fit is cut off, and the length says what would.
    scenario:
      manual: fi_av(3) fi_av_lookup and fi_av_straddr; fi_cm(3) fi_getname
      for:
        call: [av_lookup b, av_straddr b, getname]
        len: [0, 7, 16, 256]
      steps:
        - a $call len=$len

  - name: av-unset-address
    scenario:
      manual: fi_av(3) fi_av_remove and fi_av_lookup
      for:
        call: [av_lookup, av_remove]
        unset: [b2, b3]
      setup: insert=no
      steps:
        - need version>=2.5
        - a av_insert b2 b
        - a av_remove b2
        - a $call $unset

  - name: av-remove-and-insert-again
    scenario:
      manual: fi_av(3) NOTES
      setup: caps=FI_SOURCE
      for:
        who: [{x: a, y: b}, {x: b, y: a}]
      steps:
        - b recv
        - a send
        - wait
        - $x av_remove $y
        - $x av_insert $y
        - b recv times=2
        - a send times=2
        - a recv
        - b send

  - name: av-remove-ends-the-connection
    matrix: {target: [tcp, rxm]}
    min_libfabric: "1.18"
    env: {FI_AV_REMOVE_CLEANUP: 1}
    scenario:
      manual: fi_av(3) fi_av_remove
      steps:
        - b recv
        - a send
        - wait
        - a av_remove b
        - progress ms=20
        - b2 recv
        - a send to=b2

  - name: av-index-is-reused
    matrix: {target: [efa, efa-local, efa-direct, tcp, rxm, shm]}
    description: Messages go to, and are said to come from, the peer that has the index now.
    scenario:
      manual: fi_av(3) fi_av_insert
      setup: caps=FI_SOURCE
      steps:
        - a open insert=no
        - a av_insert b b2
        - b recv
        - a send
        - wait
        - a av_remove b
        - a av_insert b3
        - b2 recv
        - b3 recv
        - a send to=b3
        - a send to=b2
        - a recv
        - b3 send
        - wait
        - a av_remove b3 b2

  - name: av-remove-beside-traffic
    description: Removing one peer leaves transfers with another alone.
    scenario:
      manual: fi_av(3) fi_av_remove
      for:
        n: [64, 200K]
      steps:
        - b2 recv
        - a send to=b2
        - wait
        - b recv size=$n times=4
        - a send size=$n times=8
        - a av_remove b2
        - b recv size=$n times=4

  - name: av-user-id
    scenario:
      manual: fi_av(3) USER IDENTIFIERS FOR ADDRESSES
      setup: caps=FI_SOURCE|FI_AV_USER_ID
      for:
        id: [0, 0x8877665544332211]
      steps:
        - b open insert=no
        - b av_insert a2
        - b av_insert a flags=FI_AV_USER_ID user_id=$id
        - b recv times=2
        - a send
        - wait
        - a2 send

  - name: av-shared
    scenario:
      manual: fi_av(3) DESCRIPTION
      setup: caps=FI_SOURCE share=av
      steps:
        - b recv times=2
        - a send
        - wait
        - a2 send
        - wait
        - a av_remove b
        - a av_insert b
        - a2 recv
        - b send to=a2

  - name: unknown-peer
    description: A message from an address that was never inserted arrives, and its source is known once it is.
    scenario:
      manual: fi_cq(3) fi_cq_readfrom
      setup: caps=FI_SOURCE
      for:
        n: [64, 200K]
      steps:
        - b open insert=no
        - b recv size=$n
        - a send size=$n
        - wait
        - b av_insert a
        - b recv size=$n
        - a send size=$n
        - a recv size=$n
        - b send size=$n

  - name: unknown-peer-inserted-later
    description: Messages that wait unexpected match a directed receive once their sender is inserted.
    scenario:
      manual: fi_getinfo(3) FI_DIRECTED_RECV
      setup: caps=FI_SOURCE
      for:
        calls: [{send: send, recv: recv}, {send: tsend, recv: trecv}]
        first: [a, a2]
      steps:
        - b open insert=no
        - a $send size=10 times=2
        - a2 $send size=20 times=2
        - progress ms=20
        - b av_insert $first
        - b $recv from=$first times=2
        - wait
        - b $recv times=2

  - name: peer-comes-back
    matrix: {target: [efa, efa-local, efa-direct, tcp, rxm, shm]}
    description: A new endpoint may get its predecessor's address, or most of it.
    scenario:
      manual: fi_av(3) fi_av_remove
      setup: caps=FI_SOURCE
      for:
        leave: [close, exit]
        forget: [a av_remove b, ""]
      steps:
        - b recv
        - a send
        - a recv
        - b send
        - wait
        - b $leave
        - $forget
        - b open
        - b recv times=2
        - a send times=2
        - a recv
        - b send

  - name: av-remove-old-and-new-address
    description: A peer's old and new addresses are both inserted, and are removed in either order.
    matrix: {target: [efa, efa-direct]}
    scenario:
      manual: fi_av(3) fi_av_remove
      for:
        order: [b2 b3, b3 b2]
      steps:
        - b recv
        - a send
        - wait
        - b2 close
        - b3 open
        - b3 recv
        - a send to=b3
        - wait
        - a av_remove $order

  - name: peer-leaves
    description: Transfers with the others go on.
    scenario:
      manual: fi_endpoint(3) FI_EP_RDM
      for:
        leave: [close, exit]
      steps:
        - d recv
        - a send to=d
        - a recv
        - d send to=a
        - wait
        - d $leave
        - b recv times=3
        - a send times=3

  - name: peer-has-left
    description: A transfer to it may fail or stay pending, and must harm nothing else.
    scenario:
      manual: fi_domain(3) Resource Management, Unreachable EP
      for:
        contact: [{send: a send to=b2, recv: b2 recv}, {send: "", recv: ""}]
        call: [send size=200K]
      steps:
        - $recv
        - $send
        - wait
        - b2 close
        - a $call to=b2 times=2
        - progress ms=20
        - b recv times=2
        - a send times=2

  - name: av-insert-several
    scenario:
      manual: fi_av(3) fi_av_insert
      for: {threading: [FI_THREAD_SAFE, FI_THREAD_COMPLETION]}
      setup: domain_attr.threading=$threading
      steps:
        - a open insert=no
        - a av_insert b b2 b3
        - b3 recv
        - a send to=b3
