cases:
  - name: truncated-receive
    provider: efa
    scenario:
      manual: fi_cq(3) COMPLETION FIELDS
      for: {call: [tsend, tsenddata, tsendv iov=2], n: [2, 8K, 1M]}
      steps:
        - b trecv size=$n/2 tag=7
        - a $call size=$n tag=7
