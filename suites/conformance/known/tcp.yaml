# Faults of tcp, and of rxm over it. docs/scenarios.md describes the keys.

- reason: Tagged messages do not cross between 1.17 and a later release
  target: [rxm]
  before: 1.18
  mixed: true
  shows: {rule: [completes, succeeds], came: "a stall|never finds|the error", step: " t(recv|send|inject)"}

- reason: An untagged receive ignores its source, although FI_DIRECTED_RECV is offered
  target: [tcp]
  shows:
    - {rule: [match, order], came: "no message that was sent|out of order", scenario: '^recv-directed\['}
    - {rule: [length, bytes, order, match, source], came: ".", scenario: ^unknown-peer-inserted-later.*send=send}
    - {rule: [match, order, length, bytes, source, flags, data, truncation, succeeds], came: '.', generated: [' recv\w* .*from=']}

- reason: A message that is truncated to nothing never completes
  target: [tcp]
  shows:
    - {rule: completes, came: a stall, scenario: "^t?recv-truncated.*room=0"}
    - {rule: [completes], came: 'a stall', generated: ['recv.* size=\d\d?/64']}

- reason: FI_RMA_EVENT is offered, but the target's counters count only writes with data
  target: [tcp]
  shows:
    - {rule: counter, came: FI_REMOTE_(READ|WRITE) counter .* counted 0, scenario: ^count-rma-at-the-target}
    - {rule: counter, came: FI_REMOTE_(READ|WRITE) counter .* counted 0, scenario: ^rma-target-counters}
    - {rule: [counter], came: 'FI_REMOTE_(READ|WRITE) counter', generated: ['FI_REMOTE_']}

- reason: An RMA that fails is not counted as an error
  target: [tcp, rxm]
  shows:
    - {rule: counter, came: FI_READ counter of a has counted 0 errors, scenario: ^count-errors}
    - {rule: [counter], came: 'FI_(READ|WRITE) counter .* errors', generated: ['key=wrong|expect=refused|(close|exit)\n']}

- reason: Asked for FI_REMOTE_COMM, fi_getinfo also returns the loopback interface, which lacks it
  target: [tcp, rxm]
  shows: {rule: hints, came: ^caps lacks FI_REMOTE_COMM$}

- reason: A peek does not give the message's source
  target: [tcp]
  shows: {rule: source, came: the source is -1, step: FI_PEEK}

- reason: A truncated message above the eager size stalls, crashes, or spills into the next receive
  target: [rxm]
  shows:
    - rule: [completes, crash, hang, once, succeeds, bytes, flags, accepted, truncation]
      came: "."
      scenario: "^t?recv-truncated.* n=(20K|65K|300K|1M)"
    - {rule: [completes, crash, hang, once, succeeds, bytes, flags, accepted, truncation], came: '.', generated: ['recv.* size=\d{4,}/']}

- reason: A truncated message breaks the connection
  target: [rxm]
  before: 1.18
  shows:
    - {rule: [succeeds, completes], came: "FI_ENOTCONN|a stall", scenario: "^(t?recv-truncated|errors-among-successes)"}
    - {rule: [succeeds, completes], came: 'FI_ENOTCONN|a stall', generated: ['recv.* size=\d+/']}

- reason: A discarded message above the eager size never completes at its sender
  target: [rxm]
  shows:
    - {rule: completes, came: "a stall, with 1 pending: `a tsend size=300K", scenario: ^discard}
    - {rule: [completes], came: 'a stall', generated: ['FI_DISCARD', 'tsend.* size=\d{4}']}

- reason: A peek gives no CQ data, no length if it discards, and finds a segmented message that was claimed
  fix: 622a77315
  target: [rxm]
  before: 2.1
  shows:
    - {rule: flags, came: lacks FI_REMOTE_CQ_DATA, step: FI_PEEK}
    - {rule: length, came: len is 0, step: FI_PEEK.FI_DISCARD}
    - {rule: match, came: no message that was sent, scenario: '^claim\[.*n=65K'}

- reason: A truncated receive loses its CQ data
  target: [rxm]
  before: 2.1
  shows:
    - {rule: flags, came: lacks FI_REMOTE_CQ_DATA, scenario: "truncated|errors-among-successes"}
    - {rule: [flags], came: 'lacks FI_REMOTE_CQ_DATA', generated: ['recv.* size=\d+/']}

- reason: A multi-receive buffer is released before large unexpected messages have arrived in it
  fix: 622a77315
  target: [rxm]
  before: 2.1
  shows: {rule: [multi-recv, once, bytes, accepted], came: ".", scenario: ^multi-recv-unexpected.*n=320K}

- reason: At the target, fi_writedata completes with len 0
  fix: 3ffc0ebf2
  target: [rxm]
  before: 1.18
  shows: {rule: length, came: the target's len is 0}

- reason: fi_cntr_wait returns before its timeout or its threshold
  target: [rxm]
  before: 1.22
  shows:
    - {rule: wakes, came: before (its timeout|the threshold), step: cntr_wait}
    - {rule: counter, came: "counted 0 errors, not 1", scenario: ^counter-wait-ends-at-an-error}

- reason: A large send that is unmatched when its endpoint closes keeps its registration, so the domain cannot be closed
  target: [rxm]
  shows:
    - {rule: accepted, came: fi_close of the domain .* -FI_EBUSY, scenario: "^close-with-unexpected.*n=(40K|2M)"}
    - {rule: accepted, came: fi_close of the domain of a returned -FI_EBUSY, scenario: ^(peer-has-left|large-and-left-unexpected|close-before-the-handshake.*tsend)}
    - {rule: [accepted], came: 'fi_close of the domain .* -FI_EBUSY', generated: ['(close|exit)\n']}

- reason: fi_close of a queue or a domain that is in use frees it before refusing
  target: [rxm]
  shows:
    - rule: [crash, accepted, once, completes, hang]
      came: "."
      scenario: ^close-(in-use.*what=(cq|domain)|domain-with-region)

- reason: Closing an endpoint that was never bound crashes
  target: [rxm]
  before: 1.22
  shows:
    - {rule: crash, came: "in fi_close", scenario: "^(close-unused.*created|options-(read.*created|above-limits|lower-limits))"}
    - {rule: [crash], came: 'in fi_close', generated: ['until=created']}

- reason: FI_PROGRESS_AUTO is offered, and a target without a wait object makes no progress by itself
  target: [tcp]
  shows: {rule: completes, came: a stall, scenario: ^automatic-progress}

- reason: FI_PROGRESS_AUTO is offered, and without FI_ATOMIC its thread drives only connections
  target: [rxm]
  before: "1.22"
  shows: {rule: completes, came: a stall, scenario: ^automatic-progress}

- reason: fi_cq_read crashes while an endpoint that is bound to the queue is not enabled
  target: [rxm]
  shows:
    - {rule: crash, came: SIGSEGV, scenario: ^read-before-enable.*until=bound}
    - {rule: [crash], came: 'SIGSEGV', generated: ['share=(all|cq)', 'until=', 'bind\n']}

- reason: At the target, fi_writedata completes without FI_RMA
  fix: 23e44b2ba
  target: [tcp, rxm]
  before: "2.5"
  shows: {rule: flags, came: the target's completion lacks FI_RMA;}

- reason: A cancelled multi-receive buffer is not flagged as released
  fix: 9024dab3d
  target: [tcp, rxm]
  before: "2.1"
  shows: {rule: flags, came: lacks FI_MULTI_RECV, scenario: ^multi-recv-cancelled, generated: [cancel]}

- reason: With FI_PROGRESS_AUTO and without atomics, a rendezvous makes no progress by itself
  fix: 6db9ee1ca
  target: [rxm]
  before: "2.2"
  shows: {rule: completes, came: a stall, scenario: ^automatic-progress-of-a-receive}
