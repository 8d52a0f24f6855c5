slurm:
  time: 30m
  args: [--qos=ci]
  instance_types:
    c5n.18xlarge:
    p5: {partition: gpu, nodes: 4}
