description: >
  Memory registration in each form, and the cache of registrations.

defaults:
  known_faults_from: known
  matrix: {target: [efa, efa-local, efa-direct, tcp, rxm, shm]}

cases:
  - name: register-forms
    scenario:
      manual: fi_mr(3) DESCRIPTION
      for: {call: [mr_reg, mr_regv, mr_regattr, mr_regv iov=2], n: [1, 4K, 300K]}
      steps:
        - b $call as=target size=$n
        - a mr_reg as=local size=$n
        - a write buffer=local region=target size=$n
        - wait
        - a read region=target size=$n
        - wait
        - b close target
        - a close local

  - name: register-least-access
    scenario:
      manual: fi_mr(3) access
      for: {n: [64, 8000, 2M]}
      steps:
        - a mr_regattr as=out size=$n access=FI_SEND
        - b mr_regattr as=in size=$n access=FI_RECV
        - b recv buffer=in size=$n
        - a send buffer=out size=$n

  - name: register-keys
    scenario:
      manual: fi_mr(3) requested_key
      setup: domain_attr.mr_mode=0
      for: {key: [0, 0xffffffff, 0x7fffffffffffffff]}
      steps:
        - need domain_attr.mr_key_size==8
        - b mr_reg as=m key=$key
        - b mr_reg as=twice key=$key expect=FI_ENOKEY
        - a write region=m at=8
        - wait
        - b close m
        - b mr_reg as=again key=$key
        - a read region=again
        - wait
        - b close again

  - name: register-twice
    scenario:
      manual: fi_mr(3) DESCRIPTION
      for: {closed: [{gone: one, left: two}, {gone: two, left: one}]}
      steps:
        - b buffer as=x size=64K
        - b mr_reg as=one buffer=x
        - b mr_reg as=two buffer=x size=32K
        - b close $gone
        - a write region=$left size=32K
        - wait
        - a read region=$left size=32K

  - name: register-many
    scenario:
      manual: fi_domain(3) Memory Regions Count
      steps:
        - a read size=8 times=200

  - name: cache-sees-new-pages
    scenario:
      manual: fi_mr(3) MEMORY REGISTRATION CACHE
      setup: local_mr=no
      for: {n: [64K, 300K, 2M]}
      steps:
        - a buffer as=out size=$n
        - b buffer as=in size=$n
        - b trecv buffer=in size=$n
        - a tsend buffer=out size=$n
        - a remap out
        - b remap in
        - b trecv buffer=in size=$n
        - a tsend buffer=out size=$n
        - a remap out
        - a write buffer=out size=$n
        - a remap out
        - a read buffer=out size=$n

  - name: cache-with-overlapping-buffers
    scenario:
      manual: fi_mr(3) MEMORY REGISTRATION CACHE
      setup: local_mr=no
      steps:
        - a buffer as=out size=4M
        - b trecv size=4M times=4
        - a tsend buffer=out size=1M offset=1M
        - a tsend buffer=out size=2M offset=512K
        - a tsend buffer=out size=1M+1
        - a tsendv buffer=out size=4M iov=3

  - name: registered-again-on-new-pages
    scenario:
      manual: fi_mr(3) MEMORY REGISTRATION CACHE
      steps:
        - b buffer as=x size=300K
        - b mr_reg as=old buffer=x
        - a write region=old size=300K
        - wait
        - b close old
        - b remap x
        - b mr_reg as=new buffer=x
        - a read region=new size=300K

  - name: buffer-that-cannot-be-registered
    description: >-
      A buffer in one piece is too large for the device, and one in four is not. The side that cannot register gives up
      the read, before or after the other has begun it.
    matrix: {target: [efa], FI_EFA_RUNT_SIZE: [0, 30K]}
    min_libfabric: "1.20"
    requires: [rdma-read]
    env: {FI_EFA_USE_DEVICE_RDMA: 1}
    faults: {largest-region: 12M}
    scenario:
      manual: fi_mr(3) FI_MR_LOCAL
      setup: local_mr=no counters=FI_SEND|FI_RECV
      for:
        how:
          - {early: b trecv size=13M, send: tsendv iov=4, late: ""}
          - {early: "", send: tsendmsg iov=4 data=7, late: b trecv size=13M}
          - {early: b trecv size=13M, send: tsendmsg iov=4 flags=FI_DELIVERY_COMPLETE, late: ""}
          - {early: b trecvv size=13M iov=4, send: tsenddata, late: ""}
      steps:
        - b trecv
        - a tsend
        - wait
        - $early
        - a $send size=13M
        - progress ms=2
        - $late
        - b trecv
        - a tsend

  - name: fork
    env: {FI_EFA_FORK_SAFE: 1}
    scenario:
      manual: fi_efa(7) RUNTIME PARAMETERS
      steps:
        - b mr_reg as=m size=300K
        - a write region=m size=300K
        - wait
        - a fork
        - b fork
        - a read region=m size=300K

  - name: local-regions-need-no-key
    matrix: {target: [tcp]}
    min_libfabric: "2.2"
    scenario:
      manual: fi_mr(3) requested_key
      for: {threading: [FI_THREAD_SAFE, FI_THREAD_COMPLETION]}
      setup: domain_attr.threading=$threading
      steps:
        - a mr_reg as=one access=FI_SEND key=7
        - a mr_reg as=two access=FI_SEND key=7
        - b recv
        - a send buffer=two

  - name: closing-a-region-aborts-its-message
    description: The send completes once, in either way, and later messages are not held up.
    matrix: &aborts {target: [efa], FI_EFA_USE_DEVICE_RDMA: [0, 1]}
    min_libfabric: "2.7"
    scenario:
      manual: fi_efa(7) MR ABORTING
      fresh: true
      for:
        n: [64, 40K, 300K, 4M]
        when:
          - {early: b trecv size=4M tag=1, then: "", late: ""}
          - {early: "", then: progress ms=2, late: b trecv size=4M tag=1}
      steps:
        - b trecv tag=2 times=2
        - a tsend tag=2
        - wait
        - a mr_reg as=m size=$n
        - $early
        - a tsend buffer=m size=$n tag=1 as=aborted
        - $then
        - a close m
        - $late
        - a tsend tag=2
        - wait aborted

  - name: closing-a-region-aborts-its-rma
    matrix: *aborts
    min_libfabric: "2.7"
    scenario:
      manual: fi_efa(7) MR ABORTING
      fresh: true
      for: {call: [write, read], n: [64, 4M]}
      steps:
        - a mr_reg as=m size=$n
        - a $call buffer=m size=$n as=aborted
        - a close m
        - wait aborted
        - a write
