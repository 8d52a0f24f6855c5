description: >-
  Each protocol for large messages, under what else an application does: several senders, vectors that are cut
  differently, messages that have half arrived, claims and multi-receive buffers. The settings choose the protocol.

defaults:
  known_faults_from: known
  min_libfabric: $since
  matrix:
    way:
      - {target: efa, since: "1.17"}
      - {target: efa, since: "1.17", FI_EFA_USE_DEVICE_RDMA: 0}
      - {target: efa, since: "1.18", FI_EFA_INTER_MIN_READ_MESSAGE_SIZE: 16K, FI_EFA_RUNT_SIZE: 30K}
      - {target: shm, since: "1.17", FI_SHM_DISABLE_CMA: 1}
      - {target: tcp, since: "1.19"}
      - {target: tcp, since: "1.19", FI_TCP_MAX_SAVED_SIZE: 16K}
      - {target: rxm, since: "1.17"}
      - {target: rxm, since: "1.17", FI_OFI_RXM_USE_RNDV_WRITE: 1}

cases:
  - name: senders-take-turns
    scenario:
      manual: fi_tagged(3) DESCRIPTION
      for: {n: [20K, 300K], late: [0, 1]}
      steps:
        - b trecv size=$n tag=i times=4-4*$late
        - a tsend size=$n tag=0
        - c tsend size=$n-1 tag=1
        - a tsendv size=$n-2 tag=2 iov=iov_limit
        - c tsenddata size=$n-3 tag=3 data=3
        - a progress ms=1
        - b progress ms=1
        - c progress ms=1
        - b trecv size=$n tag=3-i times=4*$late

  - name: vectors-cut-differently
    scenario:
      manual: fi_msg(3) fi_sendv
      for: {n: [40K, 300K], cut: [{sent: 1, taken: iov_limit}, {sent: iov_limit, taken: 1}, {sent: 2, taken: "min(3,iov_limit)"}]}
      steps:
        - b recvv size=$n+999 iov=$taken times=2
        - a sendv size=$n iov=$sent times=2

  - name: half-arrived
    scenario:
      manual: fi_tagged(3) DESCRIPTION
      for: {n: [12K, 60K, 3M], more: [0, 4K]}
      steps:
        - a tsend size=$n tag=1
        - b progress ms=1
        - b trecv size=$n+$more tag=1
        - b trecv tag=2
        - a tsend tag=2

  - name: large-claim
    scenario:
      manual: fi_tagged(3) FLAGS
      for: {n: [12K, 300K]}
      steps:
        - a tsend size=$n tag=1
        - b trecvmsg size=0 tag=1 flags=FI_PEEK|FI_CLAIM as=peek
        - b trecvmsg size=$n+1 iov=iov_limit tag=1 flags=FI_CLAIM claim=peek

  - name: large-and-counted
    scenario:
      manual: fi_endpoint(3) fi_ep_bind
      setup: counters=FI_SEND|FI_RECV selective=FI_SEND
      for: {n: [20K, 300K], level: [0, FI_DELIVERY_COMPLETE]}
      steps:
        - b recv size=$n times=3
        - a sendmsg size=$n flags=$level times=2
        - a sendmsg size=$n flags=$level|FI_COMPLETION

  - name: large-and-left-unexpected
    scenario:
      manual: fi_endpoint(3) fi_close
      for: {n: [12K, 300K]}
      steps:
        - b trecv
        - a tsend
        - wait
        - a tsend size=$n
        - progress
        - b close
