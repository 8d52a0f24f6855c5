description: >
  Tagged messages: every form, matching by tag, mask and source, and peek, claim and discard.

defaults:
  known_faults_from: known
  matrix: {target: [efa, efa-local, tcp, rxm, shm]}

cases:
  - name: tsend-forms
    scenario:
      manual: fi_tagged(3) DESCRIPTION
      setup: caps=FI_SOURCE
      for:
        call: [tsend, tsendv iov=2, tsendv iov=iov_limit, tsendmsg iov=3 data=-1, tinject, tsenddata, tinjectdata]
        recv: [trecv, trecvmsg iov=3]
        n: [0, 1, 33, 200, inject_size, 4097, 9000, 17K, 65K, 300K, 1M+1]
      steps:
        - b $recv size=$n+1
        - a $call size=$n

  - name: tsend-unexpected
    scenario:
      manual: fi_domain(3) Resource Management
      setup: caps=FI_SOURCE
      for:
        call: [tsend, tsendv iov=3, tsenddata, tinjectdata, tsendmsg flags=FI_DELIVERY_COMPLETE]
        n: [0, 1, 4000, 9000, 65K, 300K, 4M]
      steps:
        - a $call size=$n
        - progress ms=2
        - b trecv size=$n ignore=0xff

  - name: tsend-flags
    scenario:
      manual: fi_tagged(3) FLAGS
      for:
        flags: [FI_INJECT, FI_INJECT|FI_REMOTE_CQ_DATA, FI_INJECT|FI_DELIVERY_COMPLETE, FI_INJECT_COMPLETE,
                FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE, FI_DELIVERY_COMPLETE|FI_REMOTE_CQ_DATA, FI_MORE]
        n: [0, 1, inject_size, 9000, 65K, 300K, 1M]
      steps:
        - b trecv size=$n times=2
        - a tsendmsg size=$n iov=2 flags=$flags
        - a tsend size=$n

  - name: tsend-match-complete
    scenario:
      manual: fi_cq(3) COMPLETION EVENT SEMANTICS
      setup: tx_attr.op_flags=FI_MATCH_COMPLETE
      for: {n: [0, 64, 300K]}
      steps:
        - a tsend size=$n
        - progress
        - b trecv size=$n

  - name: tag-bits
    scenario:
      manual: fi_tagged(3) DESCRIPTION
      for: {bit: [0..63]}
      steps:
        - b trecv tag=0
        - b trecv tag=1<<$bit
        - a tsenddata tag=1<<$bit data=1<<$bit
        - a tinjectdata tag=0 data=~(1<<$bit)

  - name: tag-masks
    scenario:
      manual: fi_tagged(3) DESCRIPTION
      for:
        ignore: [1, 0xff00, 1<<40, -1]
      steps:
        - a tsend tag=0x5554
        - a tsend tag=0x5555|1<<40
        - a tsend tag=0xaa55
        - a tsend tag=0x5555
        - progress ms=1
        - b trecv tag=0x5555 ignore=$ignore
        - wait
        - b trecv tag=-1&0xffff ignore=-1 times=3

  - name: received-in-another-order
    scenario:
      manual: fi_tagged(3) DESCRIPTION
      for: {n: [65K, 1M]}
      steps:
        - a tsend size=$n tag=i times=3
        - progress
        - b trecv size=$n tag=2
        - wait
        - b trecv size=$n tag=1-i times=2

  - name: tagged-apart-from-untagged
    scenario:
      manual: fi_tagged(3) DESCRIPTION; fi_cq(3) COMPLETION FIELDS
      setup: format=FI_CQ_FORMAT_TAGGED
      for: {n: [0, 8, 64, 9000, 65K, 300K, 1M], data: ["", data]}
      steps:
        - b trecv size=$n tag=0 ignore=-1
        - b recv size=$n
        - a send$data size=$n
        - a tsend$data size=$n
        - wait
        - a tsend$data size=$n tag=0
        - a send$data size=$n
        - progress ms=2
        - b recv size=$n
        - b trecv size=$n tag=0

  - name: trecv-directed
    scenario:
      manual: fi_tagged(3) ARGUMENTS
      setup: caps=FI_SOURCE
      for: {n: [0, 64, 65K, 1M]}
      steps:
        - b trecv size=$n from=c
        - b trecv size=$n
        - b trecv size=$n from=a
        - a tsend size=$n times=2
        - c tsend size=$n
        - wait
        - a tsend size=$n tag=1
        - c tsend size=$n tag=1
        - c tsend size=$n tag=2
        - progress
        - b trecvmsg from=c tag=2 flags=FI_PEEK
        - b trecvmsg from=a tag=2 flags=FI_PEEK
        - b trecv size=$n from=c ignore=3 tag=0 times=2
        - wait
        - b trecv size=$n tag=1

  - name: trecv-truncated
    scenario:
      manual: fi_cq(3) COMPLETION FIELDS
      for: {sizes: [{n: 2, room: 0}, {n: 4000, room: 2000}, {n: 9000, room: 8999}, {n: 300K, room: 100}]}
      steps:
        - b trecvv iov=2 size=$room
        - a tsend size=$n
        - wait
        - b trecv size=$n
        - a tsend size=$n

  - name: trecv-truncated-unexpected
    scenario:
      manual: fi_cq(3) COMPLETION FIELDS
      for: {n: [64, 4000, 65K, 1M]}
      steps:
        - a tsenddata size=$n
        - progress
        - b trecv size=$n/2

  - name: peek
    scenario:
      manual: fi_tagged(3) FLAGS
      setup: caps=FI_SOURCE
      for: {call: [tsend, tsenddata], n: &sizes [0, 4000, 9000, 65K, 1M]}
      steps:
        - b trecvmsg size=0 iov=0 tag=7 flags=FI_PEEK
        - a $call size=$n tag=7
        - b trecvmsg size=0 iov=0 tag=7 flags=FI_PEEK
        - b trecvmsg size=0 iov=0 tag=8 flags=FI_PEEK
        - b trecvmsg size=0 tag=0 ignore=0xf flags=FI_PEEK
        - b trecv size=$n tag=7
        - wait
        - b trecvmsg size=0 iov=0 tag=7 flags=FI_PEEK

  - name: claim
    scenario:
      manual: fi_tagged(3) FLAGS
      setup: caps=FI_SOURCE
      for: {how: [{call: tsenddata, iov: 1}, {call: tsendmsg flags=FI_DELIVERY_COMPLETE, iov: 2}], n: *sizes}
      steps:
        - a $call size=$n tag=7
        - b trecvmsg size=0 iov=0 tag=7 flags=FI_PEEK|FI_CLAIM as=p
        - b trecvmsg size=0 iov=0 tag=7 flags=FI_PEEK
        - b trecv tag=7
        - a tsend tag=7
        - b trecvmsg size=$n iov=$iov tag=7 flags=FI_CLAIM claim=p

  - name: claim-truncated
    scenario:
      manual: fi_tagged(3) FLAGS
      steps:
        - a tsend size=64
        - b trecvmsg size=0 iov=0 flags=FI_PEEK|FI_CLAIM as=p
        - b trecvmsg size=32 flags=FI_CLAIM claim=p

  - name: discard
    scenario:
      manual: fi_tagged(3) FLAGS
      for:
        how:
          - {first: FI_DISCARD, then: ""}
          - {first: FI_CLAIM, then: b trecvmsg size=0 iov=0 flags=FI_CLAIM|FI_DISCARD claim=p}
        n: [0, 64, 4000, 9000, 300K]
      steps:
        - a tsend size=$n
        - b trecvmsg size=0 iov=0 flags=FI_PEEK|$first as=p
        - $then
        - wait
        - b trecv size=$n
        - a tsend size=$n
