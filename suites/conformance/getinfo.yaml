description: >
  fi_getinfo: each result meets the hints, and what a provider's page promises is offered.

defaults:
  known_faults_from: known
  matrix: {target: [efa, efa-direct, efa-dgram, tcp, rxm, shm]}

cases:
  - name: info-capabilities
    scenario:
      manual: fi_getinfo(3) CAPABILITIES
      for:
        primary: [0, FI_MSG, FI_TAGGED, FI_RMA, FI_ATOMIC, FI_MSG|FI_RMA, FI_MSG|FI_TAGGED|FI_RMA|FI_ATOMIC,
                  FI_MSG|FI_SEND, FI_MSG|FI_RECV, FI_RMA|FI_READ, FI_RMA|FI_WRITE|FI_REMOTE_WRITE]
        secondary: [0, FI_SOURCE, FI_MULTI_RECV, FI_DIRECTED_RECV, FI_RMA_EVENT, FI_LOCAL_COMM, FI_REMOTE_COMM, FI_FENCE]
      steps:
        - getinfo caps=$primary|$secondary

  - name: info-sizes
    scenario:
      manual: fi_getinfo(3) DESCRIPTION
      setup: &own-sizes tx_attr.size=0 rx_attr.size=0
      for:
        caps: [FI_MSG, FI_MSG|FI_RMA]
        path:
          - ep_attr.max_msg_size
          - tx_attr.inject_size
          - tx_attr.size
          - rx_attr.size
          - tx_attr.iov_limit
          - rx_attr.iov_limit
          - tx_attr.rma_iov_limit
          - domain_attr.cq_data_size
          - domain_attr.mr_iov_limit
          - ep_attr.max_order_waw_size
        change: [/2, "", +1, "*4"]
      steps:
        - a getinfo caps=$caps $path=$path$change

  - name: info-own-limits
    scenario:
      manual: fi_getinfo(3) DESCRIPTION
      setup: *own-sizes
      for:
        path: [ep_attr.max_msg_size, tx_attr.inject_size, tx_attr.size, rx_attr.size, tx_attr.iov_limit]
        most: [1, 100, 1M, "0xffffffffffffffff"]
        fabric: ["", fabric_attr.name=]
      steps:
        - a getinfo caps=FI_MSG $path=min($path,$most) $fabric expect=ok

  - name: info-modes
    scenario:
      manual: fi_getinfo(3) MODE; fi_mr(3) DESCRIPTION
      for:
        caps: [FI_MSG, FI_MSG|FI_RMA]
        mode: [0, FI_CONTEXT, FI_CONTEXT2, FI_CONTEXT2|FI_MSG_PREFIX, FI_CONTEXT2|FI_RX_CQ_DATA]
        mr: [0, FI_MR_LOCAL, FI_MR_VIRT_ADDR|FI_MR_ALLOCATED|FI_MR_PROV_KEY, FI_MR_LOCAL|FI_MR_VIRT_ADDR|FI_MR_ALLOCATED|FI_MR_PROV_KEY]
      steps:
        - getinfo caps=$caps mode=$mode domain_attr.mr_mode=$mr

  - name: info-attributes
    scenario:
      manual: fi_domain(3) DOMAIN ATTRIBUTES; fi_endpoint(3) ENDPOINT ATTRIBUTES
      for:
        hint:
          - domain_attr.threading=FI_THREAD_SAFE
          - domain_attr.threading=FI_THREAD_DOMAIN
          - domain_attr.threading=FI_THREAD_COMPLETION
          - domain_attr.data_progress=FI_PROGRESS_AUTO
          - domain_attr.data_progress=FI_PROGRESS_MANUAL
          - domain_attr.resource_mgmt=FI_RM_DISABLED
          - domain_attr.resource_mgmt=FI_RM_ENABLED
          - domain_attr.av_type=FI_AV_TABLE
          - domain_attr.caps=FI_LOCAL_COMM
          - domain_attr.caps=FI_REMOTE_COMM
          - tx_attr.msg_order=FI_ORDER_SAS
          - rx_attr.msg_order=FI_ORDER_SAS
          - tx_attr.msg_order=FI_ORDER_RMA_WAW caps=FI_RMA
          - tx_attr.msg_order=FI_ORDER_ATOMIC_RAW|FI_ORDER_ATOMIC_WAW caps=FI_ATOMIC
          - tx_attr.op_flags=FI_DELIVERY_COMPLETE
          - tx_attr.op_flags=FI_INJECT|FI_COMPLETION
          - rx_attr.op_flags=FI_COMPLETION
          - tx_attr.caps=FI_MSG|FI_SEND
          - ep_attr.protocol=ep_attr.protocol
          - ep_attr.type=FI_EP_UNSPEC
          - api=1.5
          - api=1.17
          - flags=FI_PROV_ATTR_ONLY
      steps:
        - a getinfo caps=FI_MSG $hint

  - name: info-unknown-names
    scenario:
      manual: fi_getinfo(3) ERRORS
      for: {hint: [domain_attr.name=no-such-domain, fabric_attr.name=no-such-fabric]}
      steps:
        - getinfo $hint expect=FI_ENODATA

  - name: info-for-addresses
    scenario:
      manual: fi_getinfo(3) src_addr, dest_addr
      for: {hint: [src_addr=a, dest_addr=b, src_addr=a dest_addr=b]}
      steps:
        - a getinfo caps=FI_MSG $hint expect=ok

  - name: info-of-open-objects
    scenario:
      manual: fi_fabric(3) fabric; fi_domain(3) domain
      for: {object: [nothing, fabric, domain]}
      steps:
        - a getinfo caps=FI_MSG opened=$object expect=ok

  - name: info-of-closed-objects
    scenario:
      manual: fi_fabric(3) fabric; fi_domain(3) domain
      steps:
        - a close
        - a close av
        - a close cq
        - a close domain
        - a getinfo caps=FI_MSG opened=nothing

  - name: info-traffic-class
    matrix: {target: [efa, efa-direct]}
    min_libfabric: "2.7"
    scenario:
      manual: fi_endpoint(3) tclass; fi_efa(7) Traffic Class
      for: {path: [tx_attr.tclass, domain_attr.tclass]}
      setup: $path=FI_TC_LOW_LATENCY
      steps:
        - a check $path==FI_TC_LOW_LATENCY
        - b recv
        - a send

  # Other cases skip what is not offered, so these hold each provider to its own page.
  - name: info-promised
    matrix: {target: [efa, tcp, rxm, shm]}
    scenario:
      manual: fi_efa(7), fi_tcp(7), fi_rxm(7), fi_shm(7) SUPPORTED FEATURES
      for:
        hints:
          - caps=FI_MSG|FI_TAGGED|FI_SOURCE|FI_DIRECTED_RECV|FI_MULTI_RECV
          - caps=FI_RMA|FI_READ|FI_WRITE|FI_REMOTE_READ|FI_REMOTE_WRITE
          - caps=FI_ATOMIC
          - caps=FI_TAGGED tx_attr.msg_order=FI_ORDER_SAS rx_attr.msg_order=FI_ORDER_SAS
          - caps=FI_MSG mode=0 local_mr=no domain_attr.cq_data_size=4
          - caps=FI_MSG tx_attr.op_flags=FI_DELIVERY_COMPLETE
          - caps=FI_MSG domain_attr.threading=FI_THREAD_SAFE
        fabric: ["", fabric_attr.name=]
      steps:
        - getinfo $hints $fabric expect=ok

  - name: info-promised-of-efa-direct
    matrix: {target: [efa-direct]}
    min_libfabric: 2.1
    scenario:
      manual: fi_efa(7) SUPPORTED FEATURES
      steps:
        - getinfo caps=FI_MSG|FI_SOURCE expect=ok
        - getinfo caps=FI_MSG mode=0 expect=FI_ENODATA
        - getinfo caps=FI_TAGGED expect=FI_ENODATA
        - getinfo caps=FI_MSG tx_attr.msg_order=FI_ORDER_SAS expect=FI_ENODATA

  - name: info-promised-of-datagrams
    matrix: {target: [efa-dgram]}
    scenario:
      manual: fi_efa(7) SUPPORTED FEATURES
      steps:
        - getinfo caps=FI_MSG expect=ok
        - getinfo caps=FI_RMA expect=FI_ENODATA

  - name: info-claims-hold
    scenario:
      manual: fi_getinfo(3) DESCRIPTION
      for:
        hint:
          - tx_attr.size=0 rx_attr.size=0
          - api=1.5
          - api=1.17
          - domain_attr.threading=FI_THREAD_DOMAIN
          - domain_attr.threading=FI_THREAD_COMPLETION
          - domain_attr.data_progress=FI_PROGRESS_AUTO
          - domain_attr.resource_mgmt=FI_RM_DISABLED
          - tx_attr.inject_size=64
          - tx_attr.tclass=FI_TC_LOW_LATENCY
          - ep_attr.max_msg_size=4K
          - mode=FI_CONTEXT2
          - tx_attr.msg_order=FI_ORDER_SAS
          - tx_attr.size=100 rx_attr.size=300
          - tx_attr.iov_limit=1 rx_attr.iov_limit=1
          - addr_format=FI_SOCKADDR
          - addr_format=FI_SOCKADDR_IN
      setup: $hint
      steps:
        - b recv size=min(max_size,300K) times=3
        # Without resource management, a message may fail unless its receiver has come as far as polling.
        - b progress ms=1
        - a inject size=inject_size
        - a sendv size=min(max_size,300K) iov=iov_limit
        - a send size=1
