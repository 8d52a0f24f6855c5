# Faults of shm that the conformance suite shows. docs/scenarios.md describes the keys.
