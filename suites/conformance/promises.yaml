description: >
  What a provider's page promises. Other topics skip what a provider declines, so a feature that a build has lost fails here.

defaults:
  known_faults_from: known

cases:
  - name: promised-objects
    matrix: {target: [efa, tcp, rxm, shm]}
    scenario: &message
      manual: the provider's page in section 7, SUPPORTED FEATURES
      setup: promised=yes $feature
      for:
        feature:
          - format=FI_CQ_FORMAT_CONTEXT cqs=2
          - format=FI_CQ_FORMAT_MSG selective=FI_SEND
          - counters=FI_SEND|FI_RECV av=FI_AV_MAP
          - domain_attr.threading=FI_THREAD_DOMAIN
          - api=1.9
      steps:
        - b recv
        - a send

  - name: promised-objects-of-efa-direct
    matrix: {target: [efa-direct]}
    min_libfabric: "2.1"
    scenario:
      <<: *message
      for:
        feature:
          - format=FI_CQ_FORMAT_CONTEXT cqs=2
          - format=FI_CQ_FORMAT_MSG selective=FI_SEND
          - counters=FI_SEND|FI_RECV
          - domain_attr.data_progress=FI_PROGRESS_AUTO domain_attr.threading=FI_THREAD_DOMAIN

  - name: promised-waits
    min_libfabric: $since
    matrix:
      way:
        - {target: efa, since: "2.6", wait: UNSPEC}
        - {target: efa, since: "2.6", wait: FD, FI_EFA_ENABLE_SHM_TRANSFER: 0}
        - {target: efa-direct, since: "2.6", wait: UNSPEC}
        - {target: efa-direct, since: "2.6", wait: FD}
        - {target: tcp, since: "1.17", wait: FD}
    scenario:
      manual: the provider's page in section 7, SUPPORTED FEATURES
      setup: promised=yes wait=FI_WAIT_$wait
      steps:
        - b recv
        - b cq_sread
        - a send

  - name: promised-transfers
    matrix: {target: [efa, tcp, rxm, shm]}
    scenario:
      manual: the provider's page in section 7, SUPPORTED FEATURES
      setup: promised=yes
      steps:
        - b trecvv size=2M iov=2 from=a
        - a tsenddata size=2M
        - b recv as=r
        - b cancel r
        - a writedata size=2M
        - a readv size=2M iov=2

  - name: promised-rma-of-efa-direct
    matrix: {target: [efa-direct]}
    min_libfabric: "2.1"
    requires: [rdma-read, rdma-write]
    scenario:
      manual: fi_efa(7) SUPPORTED FEATURES
      setup: promised=yes
      steps:
        - a writedata size=2M
        - a read size=2M

  - name: promised-user-identifiers
    matrix: {target: [tcp, rxm, shm]}
    min_libfabric: "2.1"
    scenario:
      manual: fi_av(3) USER IDENTIFIERS FOR ADDRESSES
      steps:
        - getinfo caps=FI_MSG|FI_SOURCE|FI_AV_USER_ID expect=ok
