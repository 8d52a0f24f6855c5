//! A libfabric provider-compatibility test harness.
