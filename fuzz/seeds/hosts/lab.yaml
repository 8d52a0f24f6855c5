lab: {pairs: 2, instance_types: [p5], faults: {seed: 1, reorder: 0.3, foreign-traffic: 1s}}
