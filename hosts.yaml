# The lab: two emulated hosts on this machine.
lab: true

# For real hosts, remove `lab` and describe them. docs/hosts.md has every key.
#
# defaults: {user: ec2-user, identity: ~/.ssh/id_ed25519}
# hosts:
#   a: {address: node-a, instance_type: p5.48xlarge}
#   b: {address: node-b, libfabric: /opt/amazon/efa}
# pairs:
#   - {server: a, client: b}
