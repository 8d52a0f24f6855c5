defaults: &all {user: me, identity: ~/.ssh/key, jump: "me@gate:22,b", heartbeat: 30s}
hosts:
  node[01-04]: {instance_type: p5, fabric_address: "{name}-efa", env: {FI_EFA_RUNT_SIZE: 64K}}
  here: {<<: *all, transport: local, port: 22}
pairs:
  - {server: node01, client: here}
