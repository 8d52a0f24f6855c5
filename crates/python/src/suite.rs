//! Holds what a pytest run's options ask of each host against the engine's `prepare`.

use std::collections::HashMap;
use std::sync::Mutex;

use fabcheck::base::cancel::Cancel;
use fabcheck::base::error::Result;
use fabcheck::engine::prepare::{self, Needs, Prepared};
use fabcheck::hosts::Host;
use fabcheck::judge::verdict::Judgement;
use fabcheck::spec::counters as known;
use fabcheck::spec::suite::Capability;

use crate::locked;

/// By host: the provider, the variables, and a program whose libfabric stands for that of the whole suite.
#[derive(Default)]
pub struct Suite(Mutex<HashMap<String, Needs>>);

impl Suite {
    pub fn set(&self, host: &Host, needs: Needs) {
        locked(&self.0).insert(host.name().to_owned(), needs);
    }

    pub fn needs(&self, host: &Host) -> Needs {
        locked(&self.0).get(host.name()).cloned().unwrap_or_default()
    }

    pub fn prepare(&self, host: &Host, requires: &[Capability], cancel: &Cancel) -> Result<Prepared> {
        prepare::prepare(host, &Needs { requires: requires.iter().copied().collect(), ..self.needs(host) }, cancel)
    }

    /// The verdict on a host on which this counter cannot move. A misspelt name is not the host's lack.
    pub fn why_counter_cannot_move(&self, host: &Host, counter: &str, cancel: &Cancel) -> Result<Option<Judgement>> {
        let counted = [("rdma_read_", Capability::RdmaRead), ("rdma_write_", Capability::RdmaWrite)];
        let needs = Needs {
            requires: counted.iter().filter(|(prefix, _)| counter.starts_with(prefix)).map(|(_, own)| *own).collect(),
            counters: vec![counter.to_owned()],
            ..self.needs(host)
        };
        let prepared = known::find(counter).map(|_| prepare::prepare(host, &needs, cancel)).transpose()?;
        Ok(prepared.and_then(|prepared| prepared.lack))
    }
}
