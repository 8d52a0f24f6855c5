# Faults in the code that providers share, or that several have alike. docs/scenarios.md describes the keys.

- reason: With an untagged receive posted for one source and another for any, a message corrupts memory
  target: [efa, efa-local, rxm, shm]
  since: 1.18
  shows:
    - {rule: [crash, hang, once, completes], came: ".", scenario: ^recv-directed-before-any}
    - {rule: [crash, hang, accepted, completes, succeeds, once, order, match, truncation, bytes, guard, length, flags, data, tag, source, counter], came: '.', generated: [' recv\w* .*from=', '(?m) recv\w*( (size|as|iov|offset|null)=|$)']}

- reason: A tagged receive for one source and one for any are not searched in the order posted
  target: [efa, efa-local, rxm, shm]
  since: 2.0
  shows:
    - {rule: order, came: "out of order|a later receive", scenario: ^(order-of-receives.*from=a|trecv-directed)}
    - {rule: [order, completes, truncation, succeeds, crash, hang], came: '.', generated: ['trecv.* from=', '(?m) trecv\w*( tag=\S+)?( ignore=\S+)?( (size|as|iov|offset|null)=|$)']}

- reason: fi_cancel of a directed untagged receive crashes
  target: [efa, efa-local, rxm, shm]
  since: 1.18
  shows:
    - {rule: crash, came: in fi_cancel, scenario: '^recv-cancelled\[\S+ label=middle, from=from=a'}
    - {rule: [crash], came: 'in fi_cancel', generated: [' recv\w* .*from=.* as=']}

- reason: A peek gives the wrong source
  target: [efa, efa-local, rxm, shm]
  shows:
    - {rule: source, came: "the source is 0, not 1", step: from=c .*FI_PEEK}
    - {rule: [source], came: 'the source is', step: 'FI_(PEEK|CLAIM)', generated: ['FI_PEEK']}

- reason: A peek that discards writes to its context, without FI_CONTEXT
  target: [efa, efa-local, rxm, shm]
  since: 1.18
  shows: {rule: guard, came: in the context, step: FI_PEEK.FI_DISCARD}

- reason: In FI_ETRUNC, len is the size of the message and not of what was placed
  target: [efa, efa-local, rxm]
  shows: {rule: truncation, came: ^len is}

- reason: In FI_ETRUNC, olen is 0
  target: [efa-local, tcp, rxm, shm]
  shows: {rule: truncation, came: "^olen is 0,"}

- reason: In FI_ETRUNC for a message that is read, olen is 0
  target: [efa]
  since: 2.0
  shows:
    - {rule: truncation, came: "^olen is 0,", scenario: n=1M}
    - {rule: [truncation], came: '^olen is 0,', generated: ['recv.* size=\d+/']}

- reason: fi_setopt of FI_OPT_MIN_MULTI_RECV crashes before fi_enable
  fix: 38adf06cc
  target: [efa, efa-local, shm]
  before: 2.1
  shows:
    - {rule: crash, came: "in fi_setopt, rank a was killed by SIGSEGV", scenario: "^(multi-recv|options-set\\[)"}
    - {rule: [crash], came: 'in fi_setopt', generated: ['FI_OPT_MIN_MULTI_RECV']}

- reason: After fi_enable, FI_OPT_MIN_MULTI_RECV is accepted and ignored
  target: [efa, rxm, shm]
  since: 2.0
  shows:
    rule: [options, multi-recv]
    came: "FI_OPT_MIN_MULTI_RECV is|released with 512"
    scenario: ^(options-set-late|option-min-multi-recv-after-enable)

- reason: fi_getopt ignores optlen
  target: [rxm, shm]
  shows: {rule: overrun, came: fi_getopt's optval, step: len=1}

- reason: efa's fi_getopt ignores optlen
  target: [efa]
  before: 1.22
  shows: {rule: overrun, came: fi_getopt's optval, step: len=1}

- reason: fi_getinfo ignores max_order_waw_size in its hints
  target: [efa, efa-direct, efa-dgram, shm]
  shows: {rule: hints, came: ^ep_attr.max_order_waw_size is}

- reason: fi_getinfo ignores the names of fabric and domain in its hints
  target: [efa, efa-dgram, rxm, shm]
  before: 1.22
  shows: {rule: [hints, stated], came: "_attr.name is|it returned 0", scenario: ^info-unknown-names}

- reason: An open fabric or domain in the hints does not restrict the results of fi_getinfo
  target: [tcp, rxm]
  shows: {rule: hints, came: a result has another name, step: opened=}

- reason: fi_getinfo does not refer to the open domain
  target: [shm]
  shows: {rule: hints, came: ^domain_attr.domain is NULL, step: opened=}
