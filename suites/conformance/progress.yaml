description: Automatic progress, the threading models, and batches that begin before a connection does.

defaults:
  known_faults_from: known
  matrix: {target: [efa, efa-local, tcp, rxm, shm]}

cases:
  - name: automatic-progress
    description: The target makes no call, and the initiator's operations still complete.
    matrix: {target: [efa-direct, tcp, rxm]}
    scenario:
      manual: fi_domain(3) Progress Models
      setup: domain_attr.data_progress=FI_PROGRESS_AUTO domain_attr.control_progress=FI_PROGRESS_AUTO
      for: {n: [64, 300K], call: [read, write]}
      steps:
        - a $call size=$n as=first
        - a wait first

  - name: automatic-progress-of-a-receive
    description: The receiver makes no call after it has posted, and a message of many packets still completes.
    matrix: {target: [efa, tcp, rxm, shm]}
    scenario:
      manual: fi_domain(3) Progress Models
      setup: domain_attr.data_progress=FI_PROGRESS_AUTO domain_attr.control_progress=FI_PROGRESS_AUTO
      steps:
        - b recv size=8M
        - a send size=8M as=first
        - a wait first

  - name: threading-models
    matrix: {target: [efa, efa-direct, tcp, rxm, shm]}
    scenario:
      manual: fi_domain(3) Multi-threading Support
      setup: domain_attr.threading=$model cqs=2
      for: {model: [FI_THREAD_DOMAIN, FI_THREAD_COMPLETION]}
      steps:
        - b mr_reg as=early size=8K
        - b2 recv size=8K
        - b recv size=8K
        - a2 send size=8K to=b2
        - a send size=8K
        - a2 write region=early size=8K
        - a read size=100K to=b2
        - wait
        - b close early
        - a2 close
        - a write to=b2

  - name: batch-as-first-operation
    matrix: {target: [efa, efa-local, efa-direct, tcp, rxm, shm]}
    scenario:
      manual: fi_msg(3) FLAGS
      fresh: true
      for:
        batch:
          - {ready: b recv size=8K times=4, call: sendmsg}
          - {ready: "", call: writemsg}
          - {ready: "", call: readmsg}
      steps:
        - $ready
        - a $call size=8K flags=FI_MORE times=3
        - a $call size=8K

  - name: batch-that-another-kind-of-call-ends
    description: efa holds back RMA until the handshake, and lets the message that ends the batch go first.
    matrix: {target: [efa, efa-direct, tcp, rxm, shm]}
    scenario:
      manual: fi_msg(3) FLAGS
      fresh: true
      for: {call: [writemsg, readmsg]}
      steps:
        - b recv
        - a $call flags=FI_MORE times=3
        - a send

  - name: default-completion-queue
    description: A queue whose size was left to the provider holds the completions of full work queues.
    matrix: {target: [efa, efa-direct, tcp, shm]}
    scenario:
      manual: fi_cq(3) size
      setup: tx_attr.size=1024 rx_attr.size=1024
      steps:
        - b recv size=8 times=1000
        - a recv size=8 times=1000
        - a send size=8 times=1000
        - b send size=8 times=1000

  - name: unknown-senders-near-and-far
    description: One sender is on the receiver's host. Their messages wait while they are inserted.
    matrix: {target: [efa, tcp, rxm]}
    scenario:
      manual: fi_av(3) fi_av_insert
      fresh: true
      for: {source: ["", caps=FI_SOURCE|FI_DIRECTED_RECV]}
      setup: $source
      steps:
        - b open insert=no
        - a tsend tag=1
        - d tsend tag=2 to=b
        - progress
        - b av_insert d a
        - b trecv tag=2
        - b trecv tag=1
        - wait
        - a recv
        - d recv
        - b send
        - b send to=d
