# Faults that `fabcheck explore` found. docs/scenarios.md describes the keys.

- reason: A read that is split into more segments than tx_attr.size is never accepted
  target: [efa]
  since: "1.18"
  shows:
    - {rule: [accepted], came: 'fi_read.* -FI_EAGAIN again', scenario: '^read-of-more-segments-than-the-queue\[', generated: ['READ_SEGMENT_SIZE', 'tx_attr.size|FI_EFA_TX_SIZE']}

- reason: When a packet of the provider's own goes to a peer that has closed, the process aborts
  target: [efa]
  shows:
    - {rule: [crash], came: 'SIGABRT', scenario: '^peer-closes-before-the-handshake\[', generated: ['(close|exit)\n']}
    - {rule: [crash], came: 'SIGABRT.*efa_base_ep_write_eq_error', scenario: '^peer-never-answers.*call=(write|read)'}

- reason: Two endpoints of one process that transfer both ways crash it
  target: [shm, efa-local]
  since: "2.0"
  shows:
    - {rule: [crash, hang, completes, succeeds], came: '.', scenario: '^two-endpoints-of-one-process\[', generated: ['(?m)- (a\d? .*to=a|b\d? .*to=b|c\d? .*to=c|d\d? .*to=d)']}

- reason: fi_fetch_atomicmsg and fi_compare_atomicmsg crash without descriptors, although FI_MR_LOCAL is not required
  target: [efa, efa-local]
  shows:
    - {rule: [crash], came: '(fetch|compare)_atomic(msg|v)?, .* SIGSEGV', scenario: '^atomic-without-descriptors\[', generated: ['local_mr=no']}

- reason: Within a host, an atomic ignores FI_DELIVERY_COMPLETE in op_flags
  target: [efa-local]
  shows:
    - {rule: [bytes], came: 'at the completion, .* in the target', scenario: '^atomic-with-default-delivery\[', generated: ['op_flags=FI_DELIVERY_COMPLETE']}

- reason: With FI_ATOMIC, a second region without remote access is refused
  target: [rxm]
  shows:
    - {rule: [accepted], came: 'fi_mr_reg returned -FI_ENOKEY', scenario: '^two-local-regions-with-atomics\[', generated: ['desc=yes', 'atomic']}

- reason: fi_av_remove of a closed endpoint of the same process crashes
  target: [shm, efa-local]
  shows:
    - {rule: [crash], came: 'in fi_av_remove', scenario: '^remove-closed-endpoint-of-own-process\[', generated: ['(?s)\w\d.*close\n.*av_remove']}

- reason: fi_av_remove crashes if an endpoint that is not enabled is bound to the vector
  target: [efa, efa-local, shm]
  shows:
    - {rule: [crash], came: 'in fi_av_remove', scenario: '^remove-beside-an-endpoint-that-is-not-enabled\[', generated: ['(?s)until=.*av_remove']}

- reason: With unexpected messages at two endpoints of a domain, a receive that is posted for one does not complete
  target: [tcp]
  shows:
    - {rule: [completes], came: 'a stall', scenario: '^unexpected-messages-at-two-endpoints\[', generated: ['\w\d (open|recv)', '(?m) recv\w*( |$)']}

- reason: A cancelled untagged receive has FI_TAGGED, left from an earlier operation
  target: [tcp]
  shows:
    - {rule: [flags], came: 'has FI_TAGGED', scenario: '^cancel-after-a-claim\[', generated: ['cancel']}

- reason: An emulated RMA with a wrong key or bounds aborts the target
  target: [efa]
  shows:
    - {rule: [crash, completes, refused], came: 'SIG|a stall|without an error', scenario: '^emulated-write-with-a-wrong-key\[', generated: ['key=wrong|expect=refused']}
    - {rule: [crash], came: 'rank b was killed by SIGABRT', scenario: '^text-of-an-error-in-a-small-buffer\['}

- reason: Without shared memory, binding a counter or a queue to a second endpoint crashes
  target: [efa]
  since: "2.0"
  shows:
    - {rule: [crash], came: 'in fi_ep_bind', scenario: '^shared-counter-without-shared-memory\[', generated: ['share=(all|cq)', 'SHARED_MEMORY_PERMITTED']}

- reason: Without unsolicited write receives, FI_RX_CQ_DATA is not required, and fi_writedata waits for a receive
  target: [efa-direct]
  shows:
    - {rule: [completes], came: 'a stall', scenario: '^write-data-without-unsolicited-receives\[', generated: ['UNSOLICITED_WRITE_RECV', 'mode=', 'write.*data']}
    - {rule: [once], came: 'has a context, which must be NULL', generated: ['UNSOLICITED_WRITE_RECV', 'mode=', 'write.*data']}
    - {rule: [bytes, length, flags, match, data, source], came: '.', step: ' recv', generated: ['UNSOLICITED_WRITE_RECV', 'mode=', 'write.*data']}

- reason: After a refused fi_close of an address vector, a transfer crashes
  target: [shm]
  shows:
    - {rule: [crash, hang, completes], came: '.', scenario: '^transfer-after-a-refused-close-of-the-vector\['}

- reason: With FI_THREAD_COMPLETION, a counter or a queue with a wait object crashes, and so do a shared address vector and closing an unbound endpoint
  target: [tcp]
  shows:
    - {rule: [crash], came: 'in fi_cntr_open', scenario: '^counter-with-a-wait-object-and-thread-completion\[', generated: ['counter_wait=']}
    - {rule: [crash], came: 'in fi_cq_open', scenario: '^queue-with-a-descriptor-and-thread-completion\[', generated: ['FI_THREAD_COMPLETION', 'wait=']}
    - {rule: [crash, hang], came: '.', generated: ['FI_THREAD_COMPLETION', 'share=|until=']}

- reason: With FI_EFA_INTER_MIN_READ_MESSAGE_SIZE below inject_size, an injected buffer is read after the call has returned
  target: [efa]
  shows:
    - {rule: [bytes, completes, succeeds, crash], came: '.', scenario: '^inject-above-the-read-threshold\[', generated: ['MIN_READ_MESSAGE_SIZE: 0']}

- reason: err_data that is cut to its buffer has no end, and fi_cq_strerror reads beyond it
  target: [efa, efa-direct, efa-dgram, efa-local]
  shows:
    - {rule: [crash], came: 'heap-buffer-overflow .*interceptor_str'}

- reason: A sender that was removed is still reported with its old index
  target: [tcp, rxm]
  shows:
    - {rule: [source], came: 'the source is \d+, not -1', scenario: '^source-after-its-removal\[', generated: ['av_remove']}

- reason: An atomic that fails because its target has closed is not counted as an error
  target: [efa]
  shows:
    - {rule: [counter], came: 'counter .* 0 errors', scenario: '^(count-an-atomic-to-a-closed-peer\[|peer-never-answers.*atomic)', generated: ['(close|exit)\n']}

- reason: RMA by the device fails once the target has removed the initiator's address
  target: [efa]
  shows:
    - {rule: [succeeds], came: 'FI_ENOTCONN', scenario: '^rma-after-the-target-removed-the-initiator\[', generated: ['av_remove']}

- reason: An emulated write is lost once the target has removed the initiator's address
  target: [efa]
  before: "1.22"
  shows:
    - {rule: [bytes], came: 'in the target', scenario: '^rma-after-the-target-removed-the-initiator\[', generated: ['av_remove']}

- reason: When a packet of the provider's own goes to a peer that has closed, an error entry belongs to no operation
  target: [efa]
  before: "2.6"
  shows:
    - {rule: [once], came: 'FI_RMA.FI_WRITE .* and no context', scenario: '^peer-never-answers\['}
    # The operation that asked for the handshake then waits for ever.
    - {rule: [completes, accepted], came: 'a stall|EAGAIN again', scenario: '^peer-never-answers.*call=(tsendv|sendmsg|write|read|atomic|fetch)'}
    - {rule: [once], came: 'FI_ENOTCONN .* and no context', scenario: '^peer-closes-before-the-handshake\[', generated: ['(close|exit)\n']}

- reason: A refused RMA or atomic is counted as an error of a send
  target: [rxm]
  shows:
    - {rule: [counter], came: 'counter', scenario: '^count-a-refused-atomic\[', generated: ['atomic.*(key=wrong|expect=refused)']}
    - {rule: [counter], came: 'FI_SEND counter .* errors', generated: ['(read|write).*(key=wrong|expect=refused)']}

- reason: fi_trywait crashes on a queue that a closed endpoint was bound to
  target: [rxm]
  shows:
    - {rule: [crash], came: 'in (fi_trywait|fi_cq_sread)', scenario: '^trywait-after-an-endpoint-has-closed\[', generated: ['share=(all|cq)', 'close\n']}

- reason: A rendezvous send to a peer that closes completes twice
  target: [tcp]
  shows:
    - {rule: [once, crash], came: '.', scenario: '^(rendezvous-with-a-closed-peer\[|large-and-left-unexpected.*MAX_SAVED_SIZE)', generated: ['MAX_SAVED_SIZE', '(close|exit)\n']}

- reason: After a refused fi_close of a bound queue, closing the endpoint crashes
  target: [efa]
  since: "2.4"
  shows:
    - {rule: [crash], came: 'in fi_close, .* (SIGSEGV|heap-use-after-free)', scenario: '^close-an-endpoint-after-a-refused-close-of-its-queue\[', generated: ['(?s)bind.*close cq']}

- reason: fi_av_insert crashes if an endpoint that is not enabled is bound to the vector
  target: [efa, efa-local, shm]
  shows:
    - {rule: [crash], came: 'in fi_av_insert, .* SIGSEGV', scenario: '^insert-beside-an-endpoint-that-is-not-enabled\[', generated: ['share=(av|all)', 'until=']}

- reason: A send that completes with an error is not counted as one
  target: [shm, efa-local]
  since: "2.0"
  shows:
    - {rule: [counter], came: 'FI_SEND counter .* 0 errors', scenario: '^count-a-send-that-its-receiver-truncates\[', generated: ['recv.* size=\d+/']}

- reason: Without CMA, a large unexpected message is corrupted after its sender has removed another peer
  target: [shm]
  since: "2.0"
  shows:
    - {rule: [bytes], came: 'in the buffer', scenario: '^large-message-after-another-peer-was-removed\[', generated: ['DISABLE_CMA', 'av_remove']}

- reason: With FI_EFA_TX_MIN_CREDITS=1, an emulated read of more than a packet stalls
  target: [efa]
  shows:
    - {rule: [completes], came: 'a stall', scenario: '^emulated-read-with-one-credit\[', generated: ['TX_MIN_CREDITS: 1\b', ' read']}

- reason: A receive whose sender closes before the receipt reaches it succeeds, and then also fails
  target: [efa]
  shows:
    - {rule: [counter, once], came: 'FI_RECV counter .* errors|after it had completed, the error', scenario: '^sender-closes-before-the-receipt\[', generated: ['DELIVERY_COMPLETE|send.* size=\d{5}', '(close|exit)\n']}

- reason: Through verbs, a batch with FI_MORE that is larger than the send queue is accepted and dropped
  target: [efa-direct]
  shows:
    - {rule: [completes], came: 'a stall', scenario: '^batch-larger-than-the-queue\[', generated: ['FI_MORE', 'tx_attr.size|FI_EFA_TX_SIZE']}

- reason: A tagged receive takes an unexpected message that was sent to another endpoint of its domain
  target: [tcp]
  shows:
    - {rule: [length, bytes, flags, tag, data, source, match, order, truncation, succeeds, completes], came: '.', step: 'trecv', scenario: '^tagged-messages-at-two-endpoints\[', generated: ['t(send|inject).* to=\w\d|\w\d trecv', 'progress']}

- reason: Discarding a message that has not wholly arrived writes its bytes to freed memory
  target: [tcp]
  since: "1.19"
  shows:
    - {rule: [crash, hang], came: '.', scenario: '^discard-a-rendezvous\[', generated: ['MAX_SAVED_SIZE', 'FI_DISCARD']}
    - {rule: [crash], came: 'heap-use-after-free', scenario: '^discard\[.* n=300K', generated: ['FI_DISCARD', 'tsend.* size=\d{5}']}

- reason: A send that fails because its peer has closed is not counted as an error
  target: [tcp]
  shows:
    - {rule: [counter], came: 'FI_SEND counter .* errors', scenario: '^count-a-send-to-a-closed-peer\[', generated: ['(close|exit)\n']}

- reason: fi_cq_strerror crashes once the queue's last endpoint has closed
  target: [rxm]
  shows:
    - {rule: [crash], came: 'in progress, .* SIGSEGV', scenario: '^text-of-an-error-after-the-close\['}
    - {rule: [crash], came: 'rxm_cq_strerror', generated: ['close\n']}

- reason: After a message of several segments was discarded, the endpoint hangs
  target: [rxm]
  shows:
    - {rule: [hang, crash, completes, succeeds, once, accepted, counter], came: '.', scenario: '^discard-a-segmented-message\[', generated: ['FI_DISCARD', 'tsend.* size=\d{4}']}

- reason: A blocking read of a queue uses an endpoint that was bound to it and has closed
  target: [shm]
  shows:
    - {rule: [crash, hang], came: 'fi_cq_sread|has not returned', scenario: '^sread-after-an-endpoint-has-closed\[', generated: ['share=(all|cq)', 'close\n', 'cq_sread']}

- reason: With FI_THREAD_COMPLETION, a region that is open when a second endpoint is enabled keeps the fabric from closing
  target: [tcp]
  since: "2.0"
  shows:
    - {rule: [accepted], came: 'fi_close of the fabric .* -FI_EBUSY', scenario: '^region-before-a-second-endpoint\[', generated: ['FI_THREAD_COMPLETION', '\w\d open']}

- reason: With FI_THREAD_COMPLETION, an endpoint that joins a used address vector does not know its senders
  target: [tcp]
  since: "2.0"
  shows:
    - {rule: [source], came: 'the source is -1', scenario: '^source-at-an-endpoint-that-joins-a-vector\[', generated: ['FI_THREAD_COMPLETION', 'share=(av|all)']}
