# Faults in RMA and atomics. docs/scenarios.md describes the keys.

- reason: At the target, an emulated fi_writedata completes with the context of an earlier operation
  target: [efa, efa-local]
  since: "1.18"
  shows:
    - {rule: [once], came: "the target's completion has a context"}
    - {rule: [silent, once, completes, queue], came: '.', generated: ['FI_CQ_FORMAT_CONTEXT', 'write.*data']}

- reason: At the target, an emulated fi_writedata completes with FI_WRITE
  target: [efa, efa-local]
  before: "1.22"
  shows:
    - {rule: [flags], came: "the target's completion has FI_WRITE;"}

- reason: >-
    A large fi_writedata that is emulated on a device with RDMA write fails or aborts the target, which may not read a
    source that is registered for FI_WRITE
  target: [efa]
  since: "2.0"
  shows:
    # Another transfer may meet the aborted target before its end is seen.
    - {rule: succeeds, came: 'FI_ENOTCONN .*prov_errno 9:', scenario: '^efa-unlike-unsolicited-writes.* n=(70K|300K|1100K),'}
    - rule: [crash, succeeds]
      came: in progress, .* SIGABRT|FI_ECANCELED with flags FI_RMA
      scenario: ^rma-data.* size=70001|^efa-unlike-unsolicited-writes.* n=(70|300|1100)K
    - {rule: [crash, succeeds], came: 'SIGABRT|FI_ECANCELED|FI_ENOTCONN', generated: ['MIN_READ_WRITE_SIZE', 'write.*data']}
    - rule: [crash, succeeds]
      came: SIGABRT|FI_ECANCELED|FI_ENOTCONN
      scenario: ^options-of-efa-on-one-side.*UNSOLICITED_WRITE_RECV=no, n=2M
    - {rule: [crash, succeeds], came: 'SIGABRT|FI_ECANCELED|FI_ENOTCONN', generated: ['write.* size=\d{5}.* data=']}

- reason: RMA takes one local segment, although iov_limit is 2
  target: [efa-direct]
  shows:
    - {rule: [accepted], came: "fi_(read|write)(v|msg) returned -FI_EINVAL", step: " iov=(2|iov_limit)"}
    - {rule: [accepted], came: 'fi_(read|write)\w* returned -FI_EINVAL', generated: ['(read|write)(v|msg).* iov=(min|iov_limit)']}

- reason: fi_inject_writedata does not send its data
  fix: 9606c2435
  target: [efa-direct]
  before: "2.7"
  shows:
    - {rule: [completes], came: the remote data of `a inject_writedata}
    - {rule: [completes], came: 'the remote data of `\w+ inject_writedata', generated: ['inject_writedata']}
    - {rule: [completes], came: 'the remote data of', generated: ['inject_writedata', 'FI_CQ_FORMAT_(CONTEXT|MSG)']}

- reason: An atomic with a wrong key or bounds crashes the target
  target: [efa]
  shows:
    - {rule: [crash], came: rank b was killed by SIGSEGV, scenario: ^atomic-refused}
    - {rule: [crash], came: 'SIGSEGV', generated: ['atomic.*(key=wrong|expect=refused)']}

- reason: An atomic outside its region, or in 1.17 a fetch with a wrong key, completes without an error
  target: [efa]
  shows:
    - {rule: [refused], came: completed without an error, scenario: ^atomic-refused.*(at=|fetch_atomic)}
    - {rule: [refused], came: 'completed without an error', step: 'atomic', generated: ['atomic.*(key=wrong|expect=refused)']}
    - {rule: [crash], came: 'buffer-overflow .*util_atomic', scenario: ^atomic-refused, generated: ['atomic.*expect=refused']}

- reason: FI_ATOMIC_READ with a NULL operand crashes
  target: [efa, efa-local]
  shows:
    - {rule: [crash], came: fi_fetch_atomic.* SIGSEGV, scenario: ^atomic-read-without-operand}

- reason: Each segment of an atomic's result gets the first bytes of the result
  fix: 2f8920bd7
  target: [efa]
  before: "2.7"
  shows:
    - {rule: [bytes], came: in the result, step: (fetch|compare)_atomic(v|msg) iov=}
    - {rule: [bytes], came: 'in the result', step: '(fetch|compare)_atomic.* iov=', generated: [' iov=']}

- reason: Within a host, an atomic of as many elements as fi_atomicvalid gives fails or crashes in shm
  target: [efa-local]
  shows:
    - {rule: [crash, bytes, completes, hang, succeeds, once, error-entry], came: ".", scenario: ^atomic-counts.*max_count}

- reason: An atomic with FI_INJECT gives no completion
  target: [rxm]
  shows:
    - {rule: [completes], came: a stall, step: atomicmsg flags=FI_INJECT count}
    - {rule: [completes], came: 'a stall', generated: ['atomicmsg.*FI_INJECT\b']}

- reason: The error of a refused atomic has no context
  target: [rxm]
  shows:
    - {rule: [once], came: FI_EACCES .* no context, scenario: ^(atomic-refused|count-a-refused-atomic)}
    - {rule: [succeeds], came: 'FI_EACCES with flags 0x0', generated: ['atomic.*(key=wrong|expect=refused)']}
    - {rule: [completes], came: a stall, scenario: ^(atomic-refused|count-a-refused-atomic)}
    - {rule: [once, completes], came: 'no context|a stall', generated: ['atomic.*(key=wrong|expect=refused)']}

- reason: An empty read without a descriptor crashes
  target: [efa]
  before: "2.6"
  shows:
    - {rule: [crash], came: rank a was killed by SIGSEGV, scenario: "^rma-empty.*call=read|^rma-without-local.*call=read.* n=0"}
    - {rule: [crash], came: 'SIGSEGV', generated: ['read.* size=0']}

- reason: fi_readmsg after a write with FI_MORE does not return
  target: [efa]
  since: "1.18"
  before: "2.6"
  shows:
    - {rule: [hang], came: rank a has not returned from (.*fi_readmsg|progress), scenario: ^rma-flags.*FI_MORE}
    - {rule: [hang], came: 'has not returned', generated: ['msg.*FI_MORE']}

- reason: An RMA without the right to it completes without an error, and in 1.17 any refused RMA crashes the target
  target: [efa]
  before: "2.6"
  shows:
    - {rule: [refused, crash, bytes], came: completed without an error|rank b was killed|labelled buffer, scenario: ^rma-refused}
    - {rule: [refused, crash, bytes], came: 'completed without an error|was killed|labelled buffer', generated: ['key=wrong|expect=refused']}

- reason: A write of several segments with FI_INJECT reads the later ones after it has returned
  target: [efa]
  shows:
    - {rule: [bytes, succeeds, crash], came: "in the target|lkey|Local memory|SIG", step: writemsg flags=FI_INJECT iov=2}
    - {rule: [bytes, succeeds, crash], came: 'in the target|lkey|Local memory|SIG', generated: ['writemsg.* iov=.*FI_INJECT\b']}
