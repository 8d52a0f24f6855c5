description: >
  Endpoint options, set and read in every state.

defaults:
  known_faults_from: known
  matrix: {target: [efa, efa-direct, efa-dgram, tcp, rxm, shm]}

cases:
  - name: options-read
    scenario:
      manual: fi_endpoint(3) fi_getopt / fi_setopt
      for: {state: [created, bound, enabled]}
      setup: until=$state
      steps:
        - a getopt FI_OPT_MIN_MULTI_RECV
        - a getopt FI_OPT_CM_DATA_SIZE
        - a getopt FI_OPT_FI_HMEM_P2P
        - a getopt FI_OPT_MAX_MSG_SIZE
        - a getopt FI_OPT_MAX_TAGGED_SIZE
        - a getopt FI_OPT_MAX_RMA_SIZE
        - a getopt FI_OPT_MAX_ATOMIC_SIZE
        - a getopt FI_OPT_INJECT_MSG_SIZE
        - a getopt FI_OPT_INJECT_TAGGED_SIZE
        - a getopt FI_OPT_INJECT_RMA_SIZE
        - a getopt FI_OPT_INJECT_ATOMIC_SIZE
        - a getopt FI_OPT_EFA_RNR_RETRY
        - a getopt FI_OPT_EFA_EMULATED_READ
        - a getopt FI_OPT_EFA_EMULATED_WRITE
        - a getopt FI_OPT_EFA_EMULATED_ATOMICS

  - name: options-read-into-too-little
    scenario:
      manual: fi_endpoint(3) ARGUMENTS
      for: {option: [MIN_MULTI_RECV, MAX_MSG_SIZE, INJECT_MSG_SIZE, INJECT_RMA_SIZE, FI_HMEM_P2P]}
      steps:
        - a getopt FI_OPT_$option len=1

  - name: options-set
    scenario:
      manual: fi_endpoint(3) fi_getopt / fi_setopt
      for: {state: [{until: created, bind: a bind}, {until: bound, bind: ""}]}
      steps:
        - a open until=$until
        - a setopt FI_OPT_MIN_MULTI_RECV value=1234
        - a getopt FI_OPT_MIN_MULTI_RECV
        - a setopt FI_OPT_FI_HMEM_P2P value=FI_HMEM_P2P_ENABLED
        - a setopt FI_OPT_CUDA_API_PERMITTED value=no
        - a setopt FI_OPT_SHARED_MEMORY_PERMITTED value=no
        - a setopt FI_OPT_EFA_RNR_RETRY value=7
        - a setopt FI_OPT_EFA_SENDRECV_IN_ORDER_ALIGNED_128_BYTES value=no
        - a setopt FI_OPT_EFA_WRITE_IN_ORDER_ALIGNED_128_BYTES value=no
        - $bind
        - a enable
        - a getopt FI_OPT_MIN_MULTI_RECV
        - a getopt FI_OPT_FI_HMEM_P2P
        - a getopt FI_OPT_EFA_RNR_RETRY
        - b recv
        - a send

  - name: options-set-late
    scenario:
      manual: fi_endpoint(3) fi_getopt / fi_setopt
      steps:
        - a setopt FI_OPT_MIN_MULTI_RECV value=1234
        - a getopt FI_OPT_MIN_MULTI_RECV
        - a setopt FI_OPT_MIN_MULTI_RECV len=1
        - a setopt FI_OPT_EFA_RNR_RETRY value=3 expect=refused
        - a setopt FI_OPT_CM_DATA_SIZE expect=refused
        - b recv
        - a send

  - name: option-min-multi-recv-after-enable
    scenario:
      manual: fi_endpoint(3) fi_getopt / fi_setopt
      steps:
        - b setopt FI_OPT_MIN_MULTI_RECV value=100
        - b getopt FI_OPT_MIN_MULTI_RECV
        - b recvmsg size=640 flags=FI_MULTI_RECV
        - a send size=128 times=5

  - name: options-lower-limits
    scenario:
      manual: fi_endpoint(3) fi_getopt / fi_setopt
      for:
        limit:
          - {option: MAX_MSG_SIZE=1000, recv: b recv size=max_size, call: send size=max_size}
          - {option: INJECT_MSG_SIZE=16, recv: b recv size=inject_size, call: inject size=inject_size}
          - {option: INJECT_TAGGED_SIZE=16, recv: b trecv size=inject_size, call: tinject size=inject_size}
          - {option: MAX_RMA_SIZE=1000, recv: "", call: write size=max_size}
          - {option: INJECT_RMA_SIZE=16, recv: "", call: inject_write size=inject_size}
          - {option: INJECT_ATOMIC_SIZE=16, recv: "", call: inject_atomic count=2}
      setup: FI_OPT_$option
      steps:
        - $recv
        - a $call

  - name: options-above-limits
    scenario:
      manual: fi_endpoint(3) fi_getopt / fi_setopt
      setup: until=created
      steps:
        - a setopt FI_OPT_INJECT_MSG_SIZE value=tx_attr.inject_size+1 expect=refused
        - a setopt FI_OPT_INJECT_RMA_SIZE value=tx_attr.inject_size+1 expect=refused
        - need ep_attr.max_msg_size<1<<62
        - a setopt FI_OPT_MAX_MSG_SIZE value=ep_attr.max_msg_size+1 expect=refused

  - name: options-of-efa
    matrix: {target: [efa, efa-local, efa-direct]}
    scenario:
      manual: fi_efa(7) PROVIDER SPECIFIC ENDPOINT LEVEL OPTION
      for:
        option:
          - FI_OPT_EFA_USE_DEVICE_RDMA=no
          - FI_OPT_EFA_USE_DEVICE_RDMA=yes
          - FI_OPT_EFA_HOMOGENEOUS_PEERS=yes
          - FI_OPT_EFA_USE_UNSOLICITED_WRITE_RECV=no
          - FI_OPT_EFA_SENDRECV_IN_ORDER_ALIGNED_128_BYTES=yes
          - FI_OPT_EFA_WRITE_IN_ORDER_ALIGNED_128_BYTES=yes
          - FI_OPT_SHARED_MEMORY_PERMITTED=no
        n: [16, 8000, 2M]
      setup: $option
      steps:
        - a write size=$n
        - a writedata size=$n
        - a read size=$n
        - wait
        - b writedata size=$n

  - name: options-of-efa-on-one-side
    matrix: {target: [efa, efa-local]}
    scenario:
      manual: fi_efa(7) PROVIDER SPECIFIC ENDPOINT LEVEL OPTION
      for:
        option: [FI_OPT_EFA_USE_DEVICE_RDMA=no, FI_OPT_EFA_USE_UNSOLICITED_WRITE_RECV=no, FI_OPT_EFA_RNR_RETRY=0]
        n: [16, 2M]
        way: [{from: a, to: b}, {from: b, to: a}]
      steps:
        - a open $option
        - $to trecv size=$n
        - $from tsend size=$n
        - $from writedata size=$n
        - $from read size=$n
