# Faults of efa. docs/scenarios.md describes the keys.

- reason: An untagged receive completes with the tag of an earlier tagged message
  target: [efa]
  shows: {rule: tag, came: "untagged message's tag is 0x(123456789abc|[0-9a-f]{1,2}),"}

- reason: An untagged receive completes with bytes of its packet as the tag
  fix: e6eabd154
  target: [efa, efa-local]
  before: 1.22
  shows: {rule: tag, came: untagged message's tag}

- reason: cq_data_size is 8, and only 4 bytes arrive
  fix: ead305192
  target: [efa, efa-local]
  before: 1.18
  shows: {rule: data, came: "data is 0x[0-9a-f]{1,8}, not 0x[0-9a-f]{9,}"}

- reason: A message that was unexpected, peeked at or put in a multi-receive buffer loses its CQ data
  target: [efa, efa-local]
  before: 1.22
  shows: {rule: flags, came: the completion lacks FI_REMOTE_CQ_DATA}

- reason: A queue of FI_CQ_FORMAT_MSG does not flag remote CQ data
  target: [efa-direct, efa-dgram]
  shows:
    - {rule: flags, came: lacks FI_REMOTE_CQ_DATA, scenario: ^cq-formats.*format=MSG}
    - {rule: [flags], came: 'lacks FI_REMOTE_CQ_DATA', generated: ['FI_CQ_FORMAT_MSG']}

- reason: fi_cq_readerr writes beyond a small err_data buffer
  fix: 4fb7a7066
  target: [efa-direct, efa-dgram]
  before: 2.7
  shows:
    - {rule: overrun, came: fi_cq_readerr's err_data}
    - {rule: error-entry, came: 'err_data_size is 1024, for a buffer of 512', scenario: ^error-after-an-error}

- reason: Reading a datagram queue that has a small format crashes
  target: [efa-dgram]
  before: 1.22
  shows:
    - {rule: crash, came: in progress, scenario: ^cq-formats}
    - {rule: [crash], came: 'in progress', generated: ['FI_CQ_FORMAT_(CONTEXT|MSG)']}

- reason: With FI_MSG_PREFIX a send does not skip the prefix, and the receive fails
  target: [efa]
  since: 2.6
  shows: {rule: [succeeds, length, bytes], came: "FI_EIO|len is|in the buffer", scenario: ^send-with-prefix}

- reason: With FI_MSG_PREFIX, len leaves out the prefix
  target: [efa, efa-local]
  before: 2.6
  shows: {rule: length, came: len is, scenario: ^send-with-prefix}

- reason: A truncated or discarded message that is not sent eagerly never completes at its sender
  target: [efa]
  shows:
    - {rule: completes, came: 'a stall, with 1 pending: `a t?send(data)? size=(300K|1M)', scenario: '^(t?recv-truncated|discard)'}
    - {rule: [completes], came: 'a stall', generated: ['recv.* size=\d{4,}/']}
    - {rule: [completes, counter], came: 'a stall|FI_SEND counter', generated: ['FI_DISCARD', 'DELIVERY_COMPLETE|tsend.* size=\d{4}']}

- reason: A truncated message of several packets aborts or crashes the receiver
  target: [efa, efa-local]
  before: "2.6"
  shows:
    - {rule: [crash, completes], came: "rank b was killed|a stall", scenario: "^t?recv-truncated.* n=(9000|20K|65K|300K|1M)"}
    - {rule: [crash, completes], came: 'was killed|a stall', generated: ['recv.* size=\d{4,}/']}

- reason: The call that truncates or discards an unexpected message of several packets returns -FI_ETRUNC
  fix: 9ed846697
  target: [efa, efa-local]
  before: "2.5"
  shows:
    - {rule: accepted, came: returned -FI_ETRUNC, scenario: ^(trecv-truncated-unexpected|discard)}
    - {rule: [accepted], came: '-FI_ETRUNC', generated: ['recv.* size=\d{4,}/|FI_DISCARD']}

- reason: Unexpected messages fill a multi-receive buffer out of order, or not at all
  target: [efa, efa-local]
  before: 1.22
  shows:
    - {rule: [order, bytes, completes], came: "out of order|in the buffer|a stall", scenario: ^multi-recv-unexpected}
    - {rule: [order, bytes, completes], came: 'out of order|in the buffer|a stall', generated: ['flags=FI_MULTI_RECV']}

- reason: Receives and local atomics write completions that were not selected
  target: [efa, efa-local]
  before: 1.22
  shows:
    - {rule: [silent, once], came: a completion with flags, scenario: ^selective-(receives|transmits-of-each-kind)}
    - {rule: [silent, once], came: 'a completion with flags', generated: ['selective=']}

- reason: A registered buffer that is sent with FI_INJECT is read after the call has returned
  target: [efa]
  before: "2.0"
  shows: {rule: bytes, came: in the (buffer|target), scenario: 'FI_INJECT\b', generated: ['msg .*FI_INJECT\b']}

- reason: A message with FI_INJECT and FI_DELIVERY_COMPLETE that waits for the handshake is read after the call has returned
  target: [efa]
  before: "2.6"
  shows:
    - rule: bytes
      came: in the buffer
      scenario: ^before-the-handshake.*FI_DELIVERY_COMPLETE.FI_INJECT

- reason: fi_cntr_wait ignores its timeout, or returns 0 before the threshold is reached
  target: [efa, efa-local, efa-direct]
  shows:
    - {rule: hang, came: long after its timeout, step: cntr_wait, scenario: '^counter-wait(-for-rma|-ends-at-an-error)?\['}
    - {rule: wakes, came: before (its timeout|the threshold), step: cntr_wait}
    - {rule: counter, came: "counted 0 errors, not 1", scenario: ^counter-wait-ends-at-an-error}
    - {rule: [hang], came: 'long after its timeout', step: 'cntr_wait', generated: ['cntr_wait']}

- reason: After a counter with FI_WAIT_FD, the domain or the fabric cannot be closed
  target: [efa, efa-local]
  shows: {rule: accepted, came: "fi_close of the (domain|fabric) .* -FI_EBUSY", scenario: ^counter-wait.*FD}

- reason: A counter does not count fi_inject_write when the device writes
  fix: b1ecc7853
  target: [efa]
  since: 1.18
  before: 2.7
  shows:
    - {rule: counter, came: FI_WRITE counter .* counted 0, scenario: '^count-rma\[.*inject_write'}
    - {rule: counter, came: FI_WRITE counter .* counted 0, scenario: ^rma-counters.*inject_write}
    - {rule: [counter], came: 'FI_WRITE counter', generated: ['inject_write']}

- reason: Within a host, a counter does not count injected writes and atomics
  target: [efa-local]
  before: 1.22
  shows:
    - {rule: counter, came: FI_WRITE counter .* counted 0, scenario: ^count-(rma|atomics).*inject_}
    - {rule: counter, came: FI_WRITE counter .* counted 0, scenario: ^rma-counters.*inject_write}
    - {rule: [counter], came: 'FI_WRITE counter', generated: ['inject_(write|atomic)']}

- reason: A read without FI_COMPLETION is not counted as a read
  target: [efa-direct]
  shows:
    - {rule: counter, came: FI_(READ|WRITE) counter, scenario: ^count-without-completions}
    - {rule: counter, came: FI_READ counter .* 0 errors, scenario: '^reads-fail.*selective=FI_SEND, call=readv? '}
    - {rule: counter, came: FI_(READ|WRITE) counter, scenario: ^rma-selective-completion.*readmsg}
    - {rule: [counter], came: 'FI_(READ|WRITE) counter', generated: ['selective=']}

- reason: Counters of datagram endpoints stay at 0
  target: [efa-dgram]
  before: 2.6
  shows: {rule: counter, came: counted 0 successes}

- reason: FI_SETOPSFLAG does not change what fi_send does
  target: [efa-direct, efa-dgram]
  shows: {rule: completes, came: "a stall, with 1 pending: `a send`", scenario: ^changed-default-flags}

- reason: An empty receive with a NULL buffer and descriptor is refused
  target: [efa-direct]
  shows: {rule: accepted, came: 'fi_recv\w* returned -FI_EINVAL', step: null=yes}

- reason: FI_OPT_FI_HMEM_P2P does not read back, and FI_OPT_MAX_RMA_SIZE is above max_msg_size without FI_RMA
  target: [efa-direct, efa-dgram]
  shows: {rule: options, came: "FI_OPT_FI_HMEM_P2P is 1, and was set|FI_OPT_MAX_RMA_SIZE is [0-9]+, above"}

- reason: Two endpoints cannot be bound to one address vector, even one after the other
  fix: 298503d9e
  target: [efa, efa-local, efa-dgram]
  before: 2.2
  shows: {rule: accepted, came: fi_ep_bind returned -FI_ENOSYS, step: " open"}

- reason: After a refused fi_close of a bound queue, fi_enable fails
  target: [efa, efa-local]
  shows:
    - {rule: accepted, came: fi_enable returned -FI_EINVAL, scenario: ^close-in-use-before-enable.*what=cq}
    - {rule: [accepted], came: 'fi_enable returned -FI_EINVAL', generated: ['(?s)bind.*close cq.*enable']}

- reason: fi_enable of an endpoint with nothing bound crashes, or leaves it impossible to close
  target: [efa, efa-local]
  shows: {rule: [crash, accepted], came: "in fi_enable|fi_close of the endpoint", scenario: ^enable-unbound}

- reason: fi_close of an address vector, a counter or a domain that is in use returns 0, or frees it before refusing
  target: [efa, efa-local, efa-direct, efa-dgram]
  shows:
    - rule: [busy, crash]
      came: "returned 0|was killed|heap-use-after-free"
      scenario: ^close-(in-use.*what=(av|domain)|counter-in-use|domain-with-region)
    - {rule: accepted, came: fi_av_insert, scenario: ^close-in-use.*what=av}

- reason: A refused fi_close of a datagram queue frees it
  target: [efa-dgram]
  before: 2.6
  shows:
    - {rule: [crash, completes, hang], came: "was killed|a stall|has not returned", scenario: ^close-in-use.*what=cq}
    - {rule: [crash, completes, hang], came: '.', generated: ['close cq']}

- reason: A peek that discards gives no length
  target: [efa, efa-local]
  before: 1.22
  shows: {rule: length, came: len is 0, step: FI_PEEK.FI_DISCARD}

- reason: FI_RM_ENABLED is offered, and a completion queue that is too small overflows
  target: [efa-direct]
  shows: {rule: [completes, once, match, order, bytes, data, accepted, crash], came: ".", scenario: ^small-completion-queue}

- reason: On the direct data path, a receive with an empty vector is never posted
  target: [efa-direct]
  since: 2.3
  shows:
    - {rule: completes, came: "a stall, with 2 pending: `b recv(v|msg) iov=0"}
    - {rule: [completes], came: 'a stall', generated: ['recv.* iov=0']}

- reason: A transfer with an empty vector reads the descriptor of an earlier one, whose region may be closed
  target: [efa]
  shows: {rule: crash, came: 'in fi_(t?send|write|read)(v|msg), .* SIGSEGV', step: iov=0}

- reason: fi_getinfo does not refer to the open fabric and domain
  fix: 1a0459c74
  target: [efa, efa-direct, efa-dgram]
  before: "2.4"
  shows: {rule: hints, came: '^(fabric|domain)_attr.\w+ is NULL|a result has another name', step: opened=}

- reason: RMA with FI_MORE that waits for the handshake is never started if another kind of call ends the batch
  fix: 3b01e1417
  target: [efa]
  before: "2.7"
  shows:
    - {rule: completes, came: a stall, scenario: ^batch-that-another-kind-of-call-ends}
    - {rule: [completes], came: 'a stall', generated: ['(write|read)msg.*FI_MORE']}

- reason: FI_PROGRESS_AUTO is offered, and a receiver makes no progress by itself
  fix: 103f94f24
  target: [efa]
  before: "2.1"
  shows: {rule: completes, came: a stall, scenario: ^automatic-progress-of-a-receive}

- reason: A transfer of which several packets or reads fail gets an error for each, and closing its endpoint may crash
  fix: 5799accf1
  target: [efa]
  before: "2.4"
  shows:
    - {rule: once, came: after it had completed, scenario: &failing '^(peer-never-answers|peer-falls-silent|reads-fail|read-of-a-message-fails)\['}
    - {rule: counter, came: 'counted [1-9]\d* errors', scenario: *failing}
    - {rule: crash, came: in fi_close, scenario: *failing}
    # The extra entry has the context of whatever was posted next.
    - {rule: succeeds, came: FI_RMA.FI_READ, step: a send, scenario: ^reads-fail}

- reason: With wide descriptors on the direct data path, a read copies 128 bytes from 64 on the stack. Only a sanitizer shows it
  target: [efa-direct]
  since: "2.7"
  shows:
    - {rule: crash, came: stack-buffer-overflow .* in mmio_memcpy_x64, step: ' read', scenario: ^efa-direct-wide-descriptors, generated: ['inject_size']}
