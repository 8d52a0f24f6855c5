# What each EC2 family with EFA has, and each of its sizes that can have EFA. No value was checked on hardware.
# A family's name alone means its first size.
#
# efa_generation, rdma_read, rdma_write
#   The tables under "Supported instance types" in the Amazon EC2 User Guide's page
#   "Elastic Fabric Adapter", read in mirrors of it.
# arch, sizes
#   EC2's DescribeInstanceTypes, as recorded in moto 5.2.7 (ec2/resources/instance_types.json).
#   efa_devices is MaximumEfaInterfaces; an instance may be launched with fewer.
#   moto lacks p6e-gb200, whose figures are AWS's as others quote them, and less sure.
# pci_device
#   Unconfirmed. rdma-core (providers/efa/efa.c) lists 0xefa0 to 0xefa4, and libfabric
#   (efa_rdm_interop_rdma_read) calls 0xefa0 the older platform. Neither names instance types, so
#   EFA v1 to v4 are taken to be 0xefa0 to 0xefa3. Only the lab uses it.
c5n:
  all: {arch: x86_64, efa_generation: 1, pci_device: 0xefa0, rdma_read: false, rdma_write: false}
  sizes:
    18xlarge: {efa_devices: 1, network_gbps: 100}
    9xlarge: {efa_devices: 1, network_gbps: 50}
    metal: {efa_devices: 1, network_gbps: 100}
g4dn:
  all: {arch: x86_64, efa_generation: 1, pci_device: 0xefa0, rdma_read: false, rdma_write: false}
  sizes:
    12xlarge: {efa_devices: 1, network_gbps: 50, gpus: 4}
    16xlarge: {efa_devices: 1, network_gbps: 50, gpus: 1}
    8xlarge: {efa_devices: 1, network_gbps: 50, gpus: 1}
    metal: {efa_devices: 1, network_gbps: 100, gpus: 8}
g5:
  all: {arch: x86_64, efa_generation: 1, pci_device: 0xefa0, rdma_read: false, rdma_write: false}
  sizes:
    48xlarge: {efa_devices: 1, network_gbps: 100, gpus: 8}
    24xlarge: {efa_devices: 1, network_gbps: 50, gpus: 4}
    16xlarge: {efa_devices: 1, network_gbps: 25, gpus: 1}
    12xlarge: {efa_devices: 1, network_gbps: 40, gpus: 4}
    8xlarge: {efa_devices: 1, network_gbps: 25, gpus: 1}
inf1:
  all: {arch: x86_64, efa_generation: 1, pci_device: 0xefa0, rdma_read: false, rdma_write: false}
  sizes:
    24xlarge: {efa_devices: 1, network_gbps: 100, neuron_devices: 16}
p3dn:
  all: {arch: x86_64, efa_generation: 1, pci_device: 0xefa0, rdma_read: false, rdma_write: false}
  sizes:
    24xlarge: {efa_devices: 1, network_gbps: 100, gpus: 8}
p4d:
  all: {arch: x86_64, efa_generation: 1, pci_device: 0xefa0, rdma_read: true, rdma_write: false}
  sizes:
    24xlarge: {efa_devices: 4, network_gbps: 400, gpus: 8}
p4de:
  all: {arch: x86_64, efa_generation: 1, pci_device: 0xefa0, rdma_read: true, rdma_write: false}
  sizes:
    24xlarge: {efa_devices: 4, network_gbps: 400, gpus: 8}
c6a:
  all: {arch: x86_64, efa_generation: 2, pci_device: 0xefa1, rdma_read: true, rdma_write: true}
  sizes:
    48xlarge: {efa_devices: 1, network_gbps: 50}
    metal: {efa_devices: 1, network_gbps: 50}
c6gn:
  all: {arch: aarch64, efa_generation: 2, pci_device: 0xefa1, rdma_read: true, rdma_write: true}
  sizes:
    16xlarge: {efa_devices: 1, network_gbps: 100}
c6i:
  all: {arch: x86_64, efa_generation: 2, pci_device: 0xefa1, rdma_read: true, rdma_write: true}
  sizes:
    32xlarge: {efa_devices: 1, network_gbps: 50}
    metal: {efa_devices: 1, network_gbps: 50}
c6in:
  all: {arch: x86_64, efa_generation: 2, pci_device: 0xefa1, rdma_read: true, rdma_write: true}
  sizes:
    32xlarge: {efa_devices: 2, network_gbps: 200}
    metal: {efa_devices: 2, network_gbps: 200}
c7a:
  all: {arch: x86_64, efa_generation: 2, pci_device: 0xefa1, rdma_read: true, rdma_write: true}
  sizes:
    48xlarge: {efa_devices: 1, network_gbps: 50}
    metal-48xl: {efa_devices: 1, network_gbps: 50}
c7g:
  all: {arch: aarch64, efa_generation: 2, pci_device: 0xefa1, rdma_read: true, rdma_write: true}
  sizes:
    16xlarge: {efa_devices: 1, network_gbps: 30}
    metal: {efa_devices: 1, network_gbps: 30}
c7i:
  all: {arch: x86_64, efa_generation: 2, pci_device: 0xefa1, rdma_read: true, rdma_write: true}
  sizes:
    48xlarge: {efa_devices: 1, network_gbps: 50}
    metal-48xl: {efa_devices: 1, network_gbps: 50}
g6:
  all: {arch: x86_64, efa_generation: 2, pci_device: 0xefa1, rdma_read: true, rdma_write: true}
  sizes:
    48xlarge: {efa_devices: 1, network_gbps: 100, gpus: 8}
    24xlarge: {efa_devices: 1, network_gbps: 50, gpus: 4}
    16xlarge: {efa_devices: 1, network_gbps: 25, gpus: 1}
    12xlarge: {efa_devices: 1, network_gbps: 40, gpus: 4}
    8xlarge: {efa_devices: 1, network_gbps: 25, gpus: 1}
g6e:
  all: {arch: x86_64, efa_generation: 2, pci_device: 0xefa1, rdma_read: true, rdma_write: true}
  sizes:
    48xlarge: {efa_devices: 4, network_gbps: 400, gpus: 8}
    24xlarge: {efa_devices: 2, network_gbps: 200, gpus: 4}
    16xlarge: {efa_devices: 1, network_gbps: 35, gpus: 1}
    12xlarge: {efa_devices: 1, network_gbps: 100, gpus: 4}
    8xlarge: {efa_devices: 1, network_gbps: 25, gpus: 1}
hpc6a:
  all: {arch: x86_64, efa_generation: 2, pci_device: 0xefa1, rdma_read: true, rdma_write: true}
  sizes:
    48xlarge: {efa_devices: 1, network_gbps: 100}
hpc6id:
  all: {arch: x86_64, efa_generation: 2, pci_device: 0xefa1, rdma_read: true, rdma_write: true}
  sizes:
    32xlarge: {efa_devices: 2, network_gbps: 200}
hpc7a:
  all: {arch: x86_64, efa_generation: 2, pci_device: 0xefa1, rdma_read: true, rdma_write: true}
  sizes:
    96xlarge: {efa_devices: 2, network_gbps: 300}
    48xlarge: {efa_devices: 2, network_gbps: 300}
    24xlarge: {efa_devices: 2, network_gbps: 300}
    12xlarge: {efa_devices: 2, network_gbps: 300}
p5:
  all: {arch: x86_64, efa_generation: 2, pci_device: 0xefa1, rdma_read: true, rdma_write: true}
  sizes:
    48xlarge: {efa_devices: 32, network_gbps: 3200, gpus: 8}
    4xlarge: {efa_devices: 1, network_gbps: 100, gpus: 1}
p5e:
  all: {arch: x86_64, efa_generation: 2, pci_device: 0xefa1, rdma_read: true, rdma_write: true}
  sizes:
    48xlarge: {efa_devices: 32, network_gbps: 3200, gpus: 8}
trn1:
  all: {arch: x86_64, efa_generation: 2, pci_device: 0xefa1, rdma_read: true, rdma_write: true}
  sizes:
    32xlarge: {efa_devices: 8, network_gbps: 800, neuron_devices: 16}
trn1n:
  all: {arch: x86_64, efa_generation: 2, pci_device: 0xefa1, rdma_read: true, rdma_write: true}
  sizes:
    32xlarge: {efa_devices: 16, network_gbps: 1600, neuron_devices: 16}
c7gn:
  all: {arch: aarch64, efa_generation: 3, pci_device: 0xefa2, rdma_read: true, rdma_write: false}
  sizes:
    16xlarge: {efa_devices: 1, network_gbps: 200}
    metal: {efa_devices: 1, network_gbps: 200}
c8g:
  all: {arch: aarch64, efa_generation: 3, pci_device: 0xefa2, rdma_read: true, rdma_write: true}
  sizes:
    48xlarge: {efa_devices: 1, network_gbps: 50}
    24xlarge: {efa_devices: 1, network_gbps: 40}
    metal-48xl: {efa_devices: 1, network_gbps: 50}
    metal-24xl: {efa_devices: 1, network_gbps: 40}
hpc7g:
  all: {arch: aarch64, efa_generation: 3, pci_device: 0xefa2, rdma_read: true, rdma_write: false}
  sizes:
    16xlarge: {efa_devices: 1, network_gbps: 200}
    8xlarge: {efa_devices: 1, network_gbps: 200}
    4xlarge: {efa_devices: 1, network_gbps: 200}
m8g:
  all: {arch: aarch64, efa_generation: 3, pci_device: 0xefa2, rdma_read: true, rdma_write: true}
  sizes:
    48xlarge: {efa_devices: 1, network_gbps: 50}
    24xlarge: {efa_devices: 1, network_gbps: 40}
    metal-48xl: {efa_devices: 1, network_gbps: 50}
    metal-24xl: {efa_devices: 1, network_gbps: 40}
p5en:
  all: {arch: x86_64, efa_generation: 3, pci_device: 0xefa2, rdma_read: true, rdma_write: true}
  sizes:
    48xlarge: {efa_devices: 16, network_gbps: 3200, gpus: 8}
r8g:
  all: {arch: aarch64, efa_generation: 3, pci_device: 0xefa2, rdma_read: true, rdma_write: true}
  sizes:
    48xlarge: {efa_devices: 1, network_gbps: 50}
    24xlarge: {efa_devices: 1, network_gbps: 40}
    metal-48xl: {efa_devices: 1, network_gbps: 50}
    metal-24xl: {efa_devices: 1, network_gbps: 40}
trn2:
  all: {arch: x86_64, efa_generation: 3, pci_device: 0xefa2, rdma_read: true, rdma_write: true}
  sizes:
    48xlarge: {efa_devices: 16, network_gbps: 3200, neuron_devices: 16}
    3xlarge: {efa_devices: 1, network_gbps: 200, neuron_devices: 1}
trn2u:
  all: {arch: x86_64, efa_generation: 3, pci_device: 0xefa2, rdma_read: true, rdma_write: true}
  sizes:
    48xlarge: {efa_devices: 16, network_gbps: 3200}
c8a:
  all: {arch: x86_64, efa_generation: 4, pci_device: 0xefa3, rdma_read: true, rdma_write: true}
  sizes:
    48xlarge: {efa_devices: 1, network_gbps: 75}
    metal-48xl: {efa_devices: 1, network_gbps: 75}
c8gb:
  all: {arch: aarch64, efa_generation: 4, pci_device: 0xefa3, rdma_read: true, rdma_write: true}
  sizes:
    48xlarge: {efa_devices: 2, network_gbps: 400}
    24xlarge: {efa_devices: 1, network_gbps: 200}
    16xlarge: {efa_devices: 1, network_gbps: 133}
    metal-48xl: {efa_devices: 2, network_gbps: 400}
    metal-24xl: {efa_devices: 1, network_gbps: 200}
c8gn:
  all: {arch: aarch64, efa_generation: 4, pci_device: 0xefa3, rdma_read: true, rdma_write: true}
  sizes:
    48xlarge: {efa_devices: 2, network_gbps: 600}
    24xlarge: {efa_devices: 1, network_gbps: 300}
    16xlarge: {efa_devices: 1, network_gbps: 200}
    metal-48xl: {efa_devices: 2, network_gbps: 600}
    metal-24xl: {efa_devices: 1, network_gbps: 300}
c8i:
  all: {arch: x86_64, efa_generation: 4, pci_device: 0xefa3, rdma_read: true, rdma_write: true}
  sizes:
    96xlarge: {efa_devices: 1, network_gbps: 100}
    48xlarge: {efa_devices: 1, network_gbps: 75}
    metal-96xl: {efa_devices: 1, network_gbps: 100}
    metal-48xl: {efa_devices: 1, network_gbps: 75}
c8ib:
  all: {arch: x86_64, efa_generation: 4, pci_device: 0xefa3, rdma_read: true, rdma_write: true}
  sizes:
    96xlarge: {efa_devices: 2, network_gbps: 400}
    48xlarge: {efa_devices: 1, network_gbps: 200}
    metal-96xl: {efa_devices: 2, network_gbps: 400}
    metal-48xl: {efa_devices: 1, network_gbps: 200}
c8in:
  all: {arch: x86_64, efa_generation: 4, pci_device: 0xefa3, rdma_read: true, rdma_write: true}
  sizes:
    96xlarge: {efa_devices: 2, network_gbps: 600}
    48xlarge: {efa_devices: 1, network_gbps: 300}
    metal-96xl: {efa_devices: 2, network_gbps: 600}
    metal-48xl: {efa_devices: 1, network_gbps: 300}
g7:
  all: {arch: x86_64, efa_generation: 4, pci_device: 0xefa3, rdma_read: true, rdma_write: true}
  sizes:
    48xlarge: {efa_devices: 2, network_gbps: 700, gpus: 8}
    24xlarge: {efa_devices: 1, network_gbps: 350, gpus: 4}
    12xlarge: {efa_devices: 1, network_gbps: 175, gpus: 2}
    8xlarge: {efa_devices: 1, network_gbps: 100, gpus: 1}
    metal: {efa_devices: 2, network_gbps: 700, gpus: 8}
g7e:
  all: {arch: x86_64, efa_generation: 4, pci_device: 0xefa3, rdma_read: true, rdma_write: true}
  sizes:
    48xlarge: {efa_devices: 4, network_gbps: 1600, gpus: 8}
    24xlarge: {efa_devices: 2, network_gbps: 800, gpus: 4}
    12xlarge: {efa_devices: 1, network_gbps: 400, gpus: 2}
    8xlarge: {efa_devices: 1, network_gbps: 100, gpus: 1}
hpc8a:
  all: {arch: x86_64, efa_generation: 4, pci_device: 0xefa3, rdma_read: true, rdma_write: true}
  sizes:
    96xlarge: {efa_devices: 2, network_gbps: 300}
p6-b200:
  all: {arch: x86_64, efa_generation: 4, pci_device: 0xefa3, rdma_read: true, rdma_write: true}
  sizes:
    48xlarge: {efa_devices: 8, network_gbps: 3200, gpus: 8}
p6-b300:
  all: {arch: x86_64, efa_generation: 4, pci_device: 0xefa3, rdma_read: true, rdma_write: true}
  sizes:
    48xlarge: {efa_devices: 16, network_gbps: 6400, gpus: 8}
p6e-gb200:
  all: {arch: aarch64, efa_generation: 4, pci_device: 0xefa3, rdma_read: true, rdma_write: true}
  sizes:
    36xlarge: {efa_devices: 16, network_gbps: 1600, gpus: 4}
