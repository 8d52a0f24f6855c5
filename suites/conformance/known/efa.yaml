# Faults of efa that the conformance suite shows. docs/scenarios.md describes the keys.
