# Faults in address vectors. docs/scenarios.md describes the keys.

- reason: fi_av_insert refuses FI_SYNC_ERR
  target: [efa]
  shows:
    - {rule: [accepted], came: fi_av_insert of 2 returned -FI_ENOSYS, scenario: ^av-insert-errors}

- reason: fi_av_insert leaves the array of FI_SYNC_ERR unwritten
  target: [shm]
  shows:
    - {rule: [index], came: the array of FI_SYNC_ERR has}

- reason: Given a short buffer, fi_av_lookup does not return the length that the address needs
  target: [efa, efa-direct]
  shows:
    - {rule: [address], came: "the length is (0|7|16), and the address has 32", step: av_lookup}

- reason: fi_av_lookup leaves out the address's prefix, and writes outside an empty buffer
  target: [shm]
  shows:
    - {rule: [address], came: the length is, step: av_lookup}
    - {rule: [overrun], came: fi_av_lookup's addr, step: len=0}

- reason: fi_av_straddr does not terminate a string that it cuts off
  target: [shm]
  shows:
    - {rule: [address], came: the buffer holds, step: av_straddr b len=(7|16)}

- reason: fi_av_lookup and fi_av_remove of an unset address crash
  target: [shm]
  shows:
    - {rule: [crash], came: in fi_av_(lookup|remove), scenario: ^av-unset-address}

- reason: A message from a peer with a large FI_AV_USER_ID crashes the receiver
  target: [tcp, rxm, shm]
  shows:
    - {rule: [crash], came: rank b was killed by SIGSEGV, scenario: ^av-user-id.*id=0x88}

- reason: After one side removes a peer that it has talked to, their later messages and atomics are lost, or abort it
  target: [efa]
  shows:
    - {rule: [crash], came: "in progress, .* SIGABRT", scenario: ^av-remove-and-insert-again}
    - {rule: [completes], came: a stall, scenario: ^(av-remove-and-insert-again|message-from-a-removed-peer)}
    - {rule: [completes, wakes, counter], came: 'a stall|was due|has counted|never finds', generated: ['(?s)wait\n.*av_remove']}
    - {rule: [bytes], came: 'in the target', step: atomic, generated: ['(?s)wait\n.*av_remove']}
    - {rule: [crash, completes, accepted], came: 'SIGABRT|a stall|EAGAIN again', generated: ['(?s)av_remove.*av_insert']}

- reason: An unknown sender is given an index in the application's table, and reported as the source
  target: [efa]
  before: "2.3"
  shows:
    - {rule: [source, index], came: "the source is|fi_addr is", scenario: ^unknown-(peer|senders)}
    - {rule: [source, index], came: 'the source is|fi_addr is', generated: ['insert=no|av_remove']}

- reason: An unknown sender is reported with an index as its source, not with FI_ADDR_NOTAVAIL
  target: [shm]
  before: "1.22"
  shows:
    - {rule: [source], came: "the source is .*, not -1", scenario: ^unknown-peer}
    - {rule: [length, bytes, match, order], came: ".", scenario: ^unknown-peer-inserted-later.*first=a2}
    - {rule: [source], came: 'the source is .*, not -1', generated: ['insert=no|av_remove']}

- reason: Removing two addresses with one GID and queue pair number crashes
  fix: 4658d4577
  target: [efa, efa-direct]
  before: "2.6"
  shows:
    - {rule: [crash], came: in fi_av_remove, scenario: ^av-remove-old-and-new-address}
    - {rule: [crash], came: 'in fi_av_remove', generated: ['(?s)(close|exit)\n.* open.*av_remove']}
