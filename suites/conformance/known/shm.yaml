# Faults of shm, which efa also uses within a host. docs/scenarios.md describes the keys.

- reason: An RMA or atomic with a wrong key, bounds or rights completes without an error
  target: [shm, efa-local]
  shows:
    - {rule: refused, came: completed without an error, step: key=wrong}
    - {rule: completes, came: "a stall, with 1 pending: `a read key=wrong`", scenario: ^selective-errors}
    - {rule: [refused, completes], came: "completed without an error|a stall", scenario: ^(rma|atomic)-refused}
    - {rule: [refused, completes], came: 'completed without an error|a stall', generated: ['key=wrong|expect=refused']}

- reason: A truncated message above the inject size hangs its receiver, and a truncated unexpected one crashes it
  target: [shm, efa-local]
  shows:
    - {rule: hang, came: rank b has not returned, scenario: "^t?recv-truncated.* n=(9000|20K|65K|300K|1M)"}
    - {rule: crash, came: "fi_trecv, rank b was killed", scenario: ^trecv-truncated-unexpected}
    - {rule: [completes, crash], came: "a stall|fi_trecv, rank b was killed", scenario: "^shm-without-cma.*trecv size=4K"}
    - {rule: [hang, crash, completes], came: '.', generated: ['recv.* size=\d+/']}

- reason: An error entry has a negative err
  fix: 3c1fc65db
  target: [shm, efa-local]
  before: 2.0
  shows: {rule: error-entry, came: ^err is -265}

- reason: A truncated receive is not counted as an error
  target: [shm, efa-local]
  shows:
    - {rule: counter, came: FI_RECV counter of b has counted 0 errors, scenario: ^count-errors}
    - {rule: [counter], came: 'FI_RECV counter', generated: ['recv.* size=\d+/']}

- reason: A large send does not complete until the sends before it have been received
  target: [shm, efa-local]
  before: 2.6
  shows: {rule: completes, came: "a stall, with 1 pending: `a tsend", scenario: ^received-in-another-order}

- reason: Without CMA, a second large message to one peer is not accepted until the first has been received
  target: [shm]
  before: 1.22
  shows: {rule: accepted, came: -FI_EAGAIN again, scenario: ^senders-take-turns.*late=1}

- reason: fi_getopt and fi_setopt crash before fi_enable
  target: [shm]
  shows:
    - {rule: crash, came: "in fi_[gs]etopt, rank a was killed by SIGSEGV", scenario: "^options-(read.*(created|bound)|set\\[)"}
    - {rule: [crash], came: 'in fi_[gs]etopt', generated: ['until=|FI_OPT_']}

- reason: An empty transfer with FI_DELIVERY_COMPLETE never completes
  fix: 896fbab0d
  target: [shm, efa-local]
  before: 1.20
  shows:
    - {rule: [completes, accepted], came: "a stall|-FI_EAGAIN again", scenario: "DELIVERY_COMPLETE.* n=0$"}
    - {rule: [completes, accepted], came: "a stall|-FI_EAGAIN again", scenario: ^rma-empty.*DELIVERY_COMPLETE}
    - {rule: [completes, accepted], came: 'a stall|-FI_EAGAIN again', generated: ['DELIVERY_COMPLETE', 'size=0']}

- reason: A peek takes its message as a receive would, and a mask does not match unexpected messages
  fix: 152139ac0
  target: [shm]
  before: 1.19
  shows:
    - {rule: [completes, hang, peek], came: ".", step: FI_(PEEK|CLAIM)}
    - {rule: [order, completes], came: "out of order|a stall", scenario: ^tag-masks}

- reason: A full receive queue gives -FI_ENOMEM
  target: [shm]
  before: 1.22
  shows: {rule: accepted, came: fi_recv returned -FI_ENOMEM, step: full=stop}

- reason: fi_cq_sread and fi_cntr_wait ignore their timeout
  fix: 22c9d0432
  target: [shm]
  before: 1.21
  shows: {rule: hang, came: "long after its timeout of [0-9]{1,3} ms"}

- reason: fi_cq_read crashes in shm while an endpoint that is bound to the queue is not enabled
  fix: 4443df53e
  target: [shm, efa, efa-local]
  before: "2.2"
  shows: {rule: crash, came: SIGSEGV, scenario: ^read-before-enable.*until=bound}
