# The cost model's parameters. They describe a generic RDMA adapter and a kernel TCP stack
# without offloads, not EFA: set them for your hardware.
line_gbit_per_sec: 200

rdma:
  post_send_us: 0.1
  poll_cqe_us: 0.1
  # The wire and both adapters' pipelines.
  hca_us: 0.6

tcp:
  syscall_send_us: 0.3
  syscall_recv_us: 0.3
  stack_us: 0.8
  # Between user and kernel memory.
  copy_send_ns_per_byte: 0.06
  copy_recv_ns_per_byte: 0.06
  irq_us_per_packet: 1.2
  mtu: 1500
