# What each EC2 instance type has. No value was checked on hardware.
#
# efa_generation, rdma_read, rdma_write
#   The tables under "Supported instance types" in the Amazon EC2 User Guide's page
#   "Elastic Fabric Adapter", read in a mirror of its Chinese edition.
# arch, efa_devices, network_gbps, gpus, neuron_devices
#   EC2's DescribeInstanceTypes, as recorded in moto 5.2.7 (ec2/resources/instance_types.json).
#   efa_devices is MaximumEfaInterfaces; an instance may be launched with fewer.
# pci_device
#   Unconfirmed. rdma-core (providers/efa/efa.c) lists 0xefa0 upwards, and libfabric
#   (efa_rdm_interop_rdma_read) calls 0xefa0 the older platform. Neither names instance types, so
#   EFA v1, v2 and v3 are taken to be 0xefa0, 0xefa1 and 0xefa2. Only the lab uses it.
c5n.18xlarge:   {arch: x86_64,  efa_generation: 1, pci_device: 0xefa0, efa_devices: 1,  rdma_read: false, rdma_write: false, network_gbps: 100}
g4dn.12xlarge:  {arch: x86_64,  efa_generation: 1, pci_device: 0xefa0, efa_devices: 1,  rdma_read: false, rdma_write: false, network_gbps: 50, gpus: 4}
p4d.24xlarge:   {arch: x86_64,  efa_generation: 1, pci_device: 0xefa0, efa_devices: 4,  rdma_read: true,  rdma_write: false, network_gbps: 400, gpus: 8}
c6gn.16xlarge:  {arch: aarch64, efa_generation: 2, pci_device: 0xefa1, efa_devices: 1,  rdma_read: true,  rdma_write: true,  network_gbps: 100}
hpc6a.48xlarge: {arch: x86_64,  efa_generation: 2, pci_device: 0xefa1, efa_devices: 1,  rdma_read: true,  rdma_write: true,  network_gbps: 100}
hpc7a.96xlarge: {arch: x86_64,  efa_generation: 2, pci_device: 0xefa1, efa_devices: 2,  rdma_read: true,  rdma_write: true,  network_gbps: 300}
p5.48xlarge:    {arch: x86_64,  efa_generation: 2, pci_device: 0xefa1, efa_devices: 32, rdma_read: true,  rdma_write: true,  network_gbps: 3200, gpus: 8}
trn1.32xlarge:  {arch: x86_64,  efa_generation: 2, pci_device: 0xefa1, efa_devices: 8,  rdma_read: true,  rdma_write: true,  network_gbps: 800, neuron_devices: 16}
c7gn.16xlarge:  {arch: aarch64, efa_generation: 3, pci_device: 0xefa2, efa_devices: 1,  rdma_read: true,  rdma_write: false, network_gbps: 200}
hpc7g.16xlarge: {arch: aarch64, efa_generation: 3, pci_device: 0xefa2, efa_devices: 1,  rdma_read: true,  rdma_write: false, network_gbps: 200}
p5en.48xlarge:  {arch: x86_64,  efa_generation: 3, pci_device: 0xefa2, efa_devices: 16, rdma_read: true,  rdma_write: true,  network_gbps: 3200, gpus: 8}
