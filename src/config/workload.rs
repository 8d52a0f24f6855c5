//! A built-in workload as a suite gives it, and the arguments that it becomes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::Bytes;

/// A built-in workload.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Workload {
    pub kind: Kind,
    /// Bytes in a message.
    pub size: Option<Bytes>,
    /// Several sizes, measured one after the other.
    #[serde(default)]
    pub sizes: Vec<Bytes>,
    /// Measured messages of each size.
    pub iterations: Option<u64>,
    /// Messages of each size before the measured ones.
    pub warmup: Option<u64>,
    /// Messages in flight at once.
    pub window: Option<u64>,
    pub completion: Option<Completion>,
    pub memory: Option<Memory>,
    /// Messages arrive before their receives are posted.
    pub unexpected: Option<bool>,
    /// Check every byte. The default is true.
    pub verify: Option<bool>,
    /// The libfabric fabric, such as efa-direct.
    pub fabric: Option<String>,
    /// The libfabric domain, which picks a device.
    pub domain: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    #[default]
    TaggedBw,
    MsgBw,
    WriteBw,
    WritedataBw,
    ReadBw,
    Latency,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Completion {
    #[serde(alias = "inject_complete", alias = "inject-complete")]
    Inject,
    #[serde(alias = "transmit_complete", alias = "transmit-complete")]
    Transmit,
    #[serde(alias = "delivery_complete", alias = "delivery-complete")]
    Delivery,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Memory {
    Host,
    Cuda,
    Neuron,
}

/// The word by which files name a value of one of the enums here.
pub fn word(value: &impl Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|value| value.as_str().map(str::to_owned)).unwrap_or_default()
}

impl Workload {
    /// The keys that a suite's `matrix` can set by name.
    pub fn keys() -> Vec<String> {
        let fields = serde_json::to_value(Self::default()).unwrap_or_default();
        fields.as_object().into_iter().flat_map(|fields| fields.keys().cloned()).collect()
    }

    pub fn check(&self) -> Result<(), String> {
        if self.size.is_some() && !self.sizes.is_empty() {
            return Err("the workload has both `size` and `sizes`. Keep one".into());
        }
        match [("iterations", self.iterations), ("window", self.window)]
            .into_iter()
            .find(|(_, value)| *value == Some(0))
        {
            Some((key, _)) => Err(format!("the workload's `{key}` must be at least 1, or nothing would be checked")),
            None => Ok(()),
        }
    }

    /// The size of a message, if there is just one size.
    pub fn only_size(&self) -> Option<u64> {
        match self.sizes[..] {
            [] => Some(self.size.map_or(64 << 10, u64::from)),
            [only] => Some(only.0),
            _ => None,
        }
    }

    pub fn iterations(&self) -> u64 {
        self.iterations.unwrap_or(100)
    }

    pub fn warmup(&self) -> u64 {
        self.warmup.unwrap_or(10)
    }

    pub fn window(&self) -> u64 {
        self.window.unwrap_or(64)
    }

    /// What assertions can name.
    pub fn parameters(&self) -> Vec<(&'static str, u64)> {
        let counts = [("iterations", self.iterations()), ("warmup", self.warmup()), ("window", self.window())];
        self.only_size().map(|size| ("size", size)).into_iter().chain(counts).collect()
    }

    /// The arguments that both sides share.
    pub fn args(&self) -> Vec<String> {
        let sizes: Vec<_> = self
            .only_size()
            .map_or_else(|| self.sizes.iter().map(|size| size.0.to_string()).collect(), |size| vec![size.to_string()]);
        let options = [
            ("--sizes", Some(sizes.join(","))),
            ("--iterations", Some(self.iterations().to_string())),
            ("--warmup", Some(self.warmup().to_string())),
            ("--window", Some(self.window().to_string())),
            ("--completion", self.completion.as_ref().map(word)),
            ("--memory", self.memory.as_ref().map(word)),
            ("--fabric", self.fabric.clone()),
            ("--domain", self.domain.clone()),
        ];
        let mut args = vec![word(&self.kind)];
        args.extend(options.into_iter().filter_map(|(flag, value)| Some([flag.to_owned(), value?])).flatten());
        args.extend((self.unexpected == Some(true)).then(|| "--unexpected".to_owned()));
        args.extend((self.verify == Some(false)).then(|| "--no-verify".to_owned()));
        args
    }
}
