# Faults that need a provider's setting. docs/scenarios.md describes the keys.

- reason: With FI_MR_CACHE_MONITOR=disabled, fi_domain fails unless the application offers FI_MR_LOCAL
  target: [efa]
  shows:
    - {rule: [accepted], came: opening the domain returned -FI_ENOSYS, scenario: FI_MR_CACHE_MONITOR=disabled}

- reason: With FI_EFA_TRACK_MR, operations complete with each other's contexts
  fix: 06478df0c
  target: [efa-direct]
  before: "2.7"
  shows:
    - {rule: [once, completes, flags, data, length], came: ".", scenario: FI_EFA_TRACK_MR=1}
    - {rule: [crash, hang, accepted, completes, succeeds, once, order, match, truncation, bytes, guard, length, flags, data, tag, source, counter, queue, silent], came: '.', generated: ['FI_EFA_TRACK_MR']}

- reason: A long message stalls if its window has more packets than tx_attr.size
  target: [efa]
  shows:
    - {rule: [completes, crash], came: a stall|heap-buffer-overflow, scenario: "^efa-setting.*FI_EFA_TX_SIZE=16.* n=(300|1100)K"}
    - {rule: [completes], came: 'a stall', generated: ['FI_EFA_TX_SIZE|tx_attr.size=', 'size=\d{6}']}

- reason: With FI_OFI_RXM_ENABLE_PASSTHRU, tagged receives complete with tag 0, and an unexpected message crashes
  target: [rxm]
  shows:
    - {rule: [tag], came: "tag is 0x0,", scenario: FI_OFI_RXM_ENABLE_PASSTHRU=1}
    - {rule: [crash], came: "in progress, .* SIGSEGV", scenario: FI_OFI_RXM_ENABLE_PASSTHRU=1}

- reason: When an unknown sender is pushed out of the implicit vector, the newcomer's later messages are dropped in its place
  target: [efa]
  since: "2.3"
  shows:
    - {rule: [completes], came: a stall, scenario: ^efa-forgets-an-unknown-peer.*later=2}
    - {rule: [completes], came: 'a stall', generated: ['IMPLICIT_AV_SIZE', 'insert=no|av_remove']}

- reason: With FI_OFI_RXM_USE_RNDV_WRITE, a receive may complete before its bytes have been written, or never
  fix: 13dc82038
  target: [rxm]
  before: "2.2"
  shows:
    - {rule: [bytes, completes, counter, crash], came: 'in the buffer|a stall|has counted|in progress', scenario: USE_RNDV_WRITE=1, generated: ['USE_RNDV_WRITE']}
    # With two senders, the confused state also breaks the connection.
    - {rule: [succeeds, once, accepted, hang, crash, flags, length], came: '.', scenario: ^senders-take-turns.*USE_RNDV_WRITE=1}
