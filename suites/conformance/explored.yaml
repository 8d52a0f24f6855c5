description: What `fabcheck explore` has found, each shrunk to a few steps.

defaults:
  known_faults_from: known

cases:
  - name: read-of-more-segments-than-the-queue
    matrix: {target: [efa]}
    env: {FI_EFA_INTER_READ_SEGMENT_SIZE: 32768}
    scenario:
      setup: tx_attr.size=16
      steps:
        - a write
        - wait
        - a read size=600K

  - name: peer-closes-before-the-handshake
    matrix: {target: [efa]}
    scenario:
      setup: FI_OPT_EFA_RNR_RETRY=7
      steps:
        - a write
        - b close
        - progress ms=50

  - name: two-endpoints-of-one-process
    matrix: {target: [shm, efa-local]}
    scenario:
      steps:
        - a2 read to=a
        - a read to=a2

  - name: atomic-without-descriptors
    matrix: {target: [efa, efa-local]}
    scenario:
      setup: local_mr=no
      steps:
        - a compare_atomicmsg

  - name: atomic-with-default-delivery
    matrix: {target: [efa-local]}
    scenario:
      setup: tx_attr.op_flags=FI_DELIVERY_COMPLETE
      steps:
        - a atomic
        - a progress

  - name: two-local-regions-with-atomics
    matrix: {target: [rxm]}
    scenario:
      setup: desc=yes
      steps:
        - a compare_atomic

  - name: remove-closed-endpoint-of-own-process
    matrix: {target: [shm, efa-local]}
    scenario:
      steps:
        - a trecv
        - a2 tsend to=a
        - wait
        - a2 close
        - a av_remove a2

  - name: remove-beside-an-endpoint-that-is-not-enabled
    matrix: {target: [shm, efa-local]}
    scenario:
      setup: share=av
      steps:
        - a getname
        - b getname
        - b2 open until=bound
        - b av_remove a

  - name: unexpected-messages-at-two-endpoints
    matrix: {target: [tcp]}
    scenario:
      steps:
        - b send to=a2 times=2
        - a2 send to=a
        - progress
        - a2 recv times=2
        - a recv

  - name: cancel-after-a-claim
    matrix: {target: [tcp]}
    scenario:
      steps:
        - a tsend
        - b trecvmsg flags=FI_PEEK|FI_CLAIM as=p
        - b trecvmsg flags=FI_CLAIM claim=p
        - wait
        - b recv as=r
        - b cancel r

  - name: emulated-write-with-a-wrong-key
    matrix: {target: [efa]}
    env: {FI_EFA_USE_DEVICE_RDMA: 0}
    scenario:
      steps:
        - a writemsg flags=FI_DELIVERY_COMPLETE key=wrong

  - name: shared-counter-without-shared-memory
    matrix: {target: [efa]}
    scenario:
      setup: share=all FI_OPT_SHARED_MEMORY_PERMITTED=no counters=FI_SEND|FI_RECV
      steps:
        - b open
        - b2 open
        - a getname

  - name: write-data-without-unsolicited-receives
    matrix: {target: [efa-direct]}
    env: {FI_EFA_USE_UNSOLICITED_WRITE_RECV: 0}
    min_libfabric: 2.1
    scenario:
      setup: mode=FI_CONTEXT|FI_CONTEXT2
      steps:
        - a writedata

  - name: transfer-after-a-refused-close-of-the-vector
    matrix: {target: [shm]}
    scenario:
      steps:
        - a write
        - wait
        - a close av
        - a writedata

  - name: counter-with-a-wait-object-and-thread-completion
    matrix: {target: [tcp]}
    scenario:
      setup: domain_attr.threading=FI_THREAD_COMPLETION counters=FI_SEND|FI_RECV counter_wait=FI_WAIT_UNSPEC
      steps:
        - a getname

  - name: inject-above-the-read-threshold
    matrix: {target: [efa]}
    env: {FI_EFA_INTER_MIN_READ_MESSAGE_SIZE: 0}
    scenario:
      setup: local_mr=no
      steps:
        - b write times=20
        - wait
        - a tinject
        - b trecv

  - name: text-of-an-error-in-a-small-buffer
    matrix: {target: [efa, efa-direct]}
    scenario:
      setup: err_data=64
      steps:
        - a write key=wrong

  - name: source-after-its-removal
    matrix: {target: [tcp, rxm]}
    scenario:
      setup: caps=FI_SOURCE
      steps:
        - b recv
        - a send
        - wait
        - b av_remove a
        - b recv
        - a send

  - name: count-an-atomic-to-a-closed-peer
    matrix: {target: [efa]}
    scenario:
      setup: counters=FI_WRITE
      steps:
        - a atomic
        - b close
        - progress ms=100

  - name: rma-after-the-target-removed-the-initiator
    matrix: {target: [efa]}
    scenario:
      steps:
        - a recv
        - b send
        - wait
        - b av_remove a
        - a write

  - name: count-a-refused-atomic
    matrix: {target: [rxm]}
    scenario:
      setup: counters=FI_SEND|FI_READ|FI_WRITE
      steps:
        - a fetch_atomic key=wrong

  - name: trywait-after-an-endpoint-has-closed
    matrix: {target: [rxm]}
    scenario:
      setup: share=all wait=FI_WAIT_FD
      steps:
        - b getname
        - b close
        - b open
        - b trecv
        - b trywait
        - a tsend

  - name: rendezvous-with-a-closed-peer
    matrix: {target: [tcp]}
    client_env: {FI_TCP_MAX_SAVED_SIZE: 16384}
    min_libfabric: 1.19
    scenario:
      steps:
        - a tsend size=262054
        - b close
        - progress ms=50

  - name: close-an-endpoint-after-a-refused-close-of-its-queue
    matrix: {target: [efa, efa-direct]}
    scenario:
      steps:
        - b2 open until=created
        - b2 bind
        - b2 close cq

  - name: insert-beside-an-endpoint-that-is-not-enabled
    min_libfabric: "2.6"
    matrix: {target: [efa, shm]}
    scenario:
      setup: share=av
      steps:
        - b open
        - b2 open until=created
        - b2 bind
        - b3 open

  - name: count-a-send-that-its-receiver-truncates
    min_libfabric: "2.6"
    matrix: {target: [efa-local, shm]}
    scenario:
      setup: counters=FI_SEND|FI_READ|FI_WRITE
      steps:
        - a trecv size=4
        - b tsendmsg flags=FI_DELIVERY_COMPLETE

  - name: large-message-after-another-peer-was-removed
    matrix: {target: [shm]}
    client_env: {FI_SHM_DISABLE_CMA: 1}
    scenario:
      steps:
        - a av_remove b
        - a tsend to=b2 size=4M+1
        - progress
        - b2 trecv size=4M+1

  - name: emulated-read-with-one-credit
    matrix: {target: [efa]}
    client_env: {FI_EFA_TX_MIN_CREDITS: 1}
    scenario:
      setup: FI_OPT_EFA_USE_DEVICE_RDMA=no
      steps:
        - a read size=16346

  - name: message-from-a-removed-peer
    matrix: {target: [efa]}
    scenario:
      steps:
        - a recv
        - b send
        - wait
        - a av_remove b
        - a recv
        - b send

  - name: sender-closes-before-the-receipt
    matrix: {target: [efa]}
    scenario:
      setup: tx_attr.op_flags=FI_DELIVERY_COMPLETE counters=FI_RECV
      steps:
        - b progress
        - b recv
        - a send
        - a close
        - progress ms=50

  - name: batch-larger-than-the-queue
    matrix: {target: [efa-direct]}
    min_libfabric: "2.3"
    env: {FI_EFA_USE_DATA_PATH_DIRECT: 0}
    scenario:
      setup: tx_attr.size=16
      steps:
        - a writemsg times=20 flags=FI_MORE
        - a write

  - name: queue-with-a-descriptor-and-thread-completion
    matrix: {target: [tcp]}
    scenario:
      setup: domain_attr.threading=FI_THREAD_COMPLETION wait=FI_WAIT_FD
      steps:
        - a getname

  - name: tagged-messages-at-two-endpoints
    matrix: {target: [tcp]}
    scenario:
      steps:
        - b2 tsend to=b size=10
        - b tsend to=b2 size=20
        - progress
        - b trecv
        - b2 trecv

  # No other case has this value, so none inherits the damaged processes.
  - name: discard-a-rendezvous
    matrix: {target: [tcp]}
    min_libfabric: "1.19"
    env: {FI_TCP_MAX_SAVED_SIZE: 20K}
    scenario:
      steps:
        - a tsend size=180K
        - b trecvmsg size=0 flags=FI_PEEK|FI_CLAIM as=p
        - b trecvmsg size=0 flags=FI_CLAIM|FI_DISCARD claim=p

  - name: count-a-send-to-a-closed-peer
    matrix: {target: [tcp]}
    scenario:
      setup: counters=FI_SEND
      steps:
        - a sendmsg flags=FI_DELIVERY_COMPLETE
        - b close

  - name: text-of-an-error-after-the-close
    matrix: {target: [rxm]}
    scenario:
      steps:
        - a recv
        - b send size=1025
        - a close

  - name: discard-a-segmented-message
    matrix: {target: [rxm]}
    env: {FI_OFI_RXM_BUFFER_SIZE: 4096}
    scenario:
      steps:
        - a tsend size=16383
        - b trecvmsg flags=FI_PEEK|FI_DISCARD
        - a tsend tag=1 size=16384
        - b trecv tag=1 size=16384

  - name: sread-after-an-endpoint-has-closed
    matrix: {target: [shm]}
    scenario:
      setup: share=all wait=FI_WAIT_YIELD
      steps:
        - a close
        - a open
        - a cq_sread timeout=10

  - name: region-before-a-second-endpoint
    matrix: {target: [tcp]}
    scenario:
      setup: domain_attr.threading=FI_THREAD_COMPLETION desc=yes
      steps:
        - a trecv
        - b tsend
        - wait
        - b2 open

  - name: source-at-an-endpoint-that-joins-a-vector
    matrix: {target: [tcp]}
    scenario:
      setup: caps=FI_SOURCE share=av domain_attr.threading=FI_THREAD_COMPLETION
      steps:
        - a2 close
        - a2 open
        - a2 trecv
        - b tsend to=a2
