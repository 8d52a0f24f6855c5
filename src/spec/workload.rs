//! A built-in workload as a suite gives it, and the arguments that it becomes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::units::Bytes;

const MAX_MESSAGE_BYTES: u64 = 4 << 30;
const PAGE_BYTES: u64 = 4096;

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
    /// multi-lat: pairs of endpoints at once.
    pub pairs: Option<u64>,
    /// pingpong: what carries the calls.
    pub backend: Option<Backend>,
    /// pingpong: bytes in a request.
    pub req: Option<Bytes>,
    /// pingpong: bytes in a response. Without it the request is echoed.
    pub resp: Option<Bytes>,
    /// pingpong: ranges into which the response's destination is split.
    pub segs: Option<u64>,
    /// copy: which way.
    pub direction: Option<Direction>,
    /// copy: the size of a copy, in pages of 4 KiB.
    pub pages: Option<u64>,
    /// Put the buffers in huge pages.
    pub huge_pages: Option<bool>,
    /// Register CUDA memory as a dma-buf.
    pub dmabuf: Option<bool>,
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
    Pingpong,
    MultiLat,
    Copy,
    Link,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    /// Plain TCP, without libfabric
    Tcp,
    /// The libfabric provider
    Rdma,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    /// From pinned host memory to the GPU
    To,
    /// From the GPU to pinned host memory
    From,
    /// From the second GPU to the first
    Peer,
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema, clap::ValueEnum)]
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

    /// Fails on a key that the kind does not have, and on a value that the workload would refuse.
    pub fn check(&self) -> Result<(), String> {
        let (kind, own) = (word(&self.kind), self.kind.keys());
        let fields = serde_json::to_value(self).unwrap_or_default();
        let given = |value: &Value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty());
        for (key, _) in fields.as_object().into_iter().flatten().filter(|(key, value)| *key != "kind" && given(value)) {
            if !own.contains(&key.as_str()) {
                return Err(format!("the workload `{kind}` has no `{key}`. Its keys are {}", own.join(", ")));
            }
        }
        if self.size.is_some() && !self.sizes.is_empty() {
            return Err("the workload has both `size` and `sizes`. Keep one".into());
        }
        let most_iterations = match self.kind {
            Kind::Pingpong => 100_000_000,
            Kind::Copy => 10_000_000,
            _ => 1 << 40,
        };
        let sizes = self.size.iter().chain(&self.sizes).map(|size| ("size", Some(size.0), 0, MAX_MESSAGE_BYTES));
        let limits = [
            ("iterations", self.iterations, 1, most_iterations),
            ("warmup", self.warmup, 0, most_iterations),
            ("window", self.window, 1, 65536),
            ("pairs", self.pairs, 1, 256),
            ("req", self.req.map(u64::from), 0, MAX_MESSAGE_BYTES),
            ("resp", self.resp.map(u64::from), 0, MAX_MESSAGE_BYTES),
            ("segs", self.segs, 1, 64),
            ("pages", self.pages, 1, MAX_MESSAGE_BYTES / PAGE_BYTES),
        ];
        for (key, value, least, most) in limits.into_iter().chain(sizes) {
            if let Some(value) = value.filter(|value| !(least..=most).contains(value)) {
                return Err(format!(
                    "the workload's `{key}` is {value}. It must be at least {least} and at most {most}"
                ));
            }
        }
        if self.backend == Some(Backend::Tcp) && self.memory.is_some_and(|memory| memory != Memory::Host) {
            return Err("plain TCP cannot move device memory. Remove `memory`, or use `backend: rdma`".into());
        }
        if self.dmabuf == Some(true) && self.memory != Some(Memory::Cuda) {
            return Err("`dmabuf` needs `memory: cuda`".into());
        }
        Ok(())
    }

    /// Whether one server can have several clients.
    pub fn serves_many(&self) -> bool {
        matches!(self.kind, Kind::TaggedBw | Kind::MsgBw | Kind::WriteBw | Kind::WritedataBw | Kind::ReadBw)
    }

    /// Whether its bytes go through libfabric.
    pub fn needs_provider(&self) -> bool {
        self.kind != Kind::Copy && self.backend != Some(Backend::Tcp)
    }

    /// The size of a message, if there is just one size. For pingpong that is the response.
    pub fn only_size(&self) -> Option<u64> {
        match (self.kind, &self.sizes[..]) {
            (Kind::Pingpong, _) => Some(self.resp.map(u64::from).filter(|resp| *resp > 0).unwrap_or(self.req())),
            (Kind::Copy, _) => Some(self.pages().saturating_mul(PAGE_BYTES)),
            (Kind::MultiLat, []) => self.size.map(u64::from),
            (_, []) => Some(self.size.map_or(64 << 10, u64::from)),
            (_, [only]) => Some(only.0),
            _ => None,
        }
    }

    /// The default warm-up and iterations. Those of multi-lat go by size, as OSU's do.
    fn default_counts(&self) -> (u64, u64) {
        match self.kind {
            Kind::Pingpong => (100, 1000),
            Kind::Copy => (2, 100),
            Kind::MultiLat if self.only_size().is_some_and(|size| size > 8192) => (10, 1000),
            Kind::MultiLat => (100, 10_000),
            _ => (10, 100),
        }
    }

    pub fn iterations(&self) -> u64 {
        self.iterations.unwrap_or(self.default_counts().1)
    }

    pub fn warmup(&self) -> u64 {
        self.warmup.unwrap_or(self.default_counts().0)
    }

    pub fn window(&self) -> u64 {
        self.window.unwrap_or(64)
    }

    fn req(&self) -> u64 {
        self.req.map_or(64, u64::from)
    }

    fn pages(&self) -> u64 {
        self.pages.unwrap_or(256)
    }

    /// The numbers that are the same at every size, by their keys, which are also the flags' names.
    fn counts(&self) -> Vec<(&'static str, u64)> {
        let by_size = self.kind == Kind::MultiLat && self.only_size().is_none();
        let counts = [
            ("iterations", if by_size { self.iterations } else { Some(self.iterations()) }),
            ("warmup", if by_size { self.warmup } else { Some(self.warmup()) }),
            ("window", Some(self.window())),
            ("pairs", self.pairs.or(Some(1))),
            ("req", Some(self.req())),
            ("resp", self.only_size()),
            ("segs", self.segs.or(Some(1))),
            ("pages", Some(self.pages())),
        ];
        let own = counts.into_iter().filter(|(key, _)| self.kind.keys().contains(key));
        own.filter_map(|(key, value)| Some((key, value?))).collect()
    }

    /// What assertions can name.
    pub fn parameters(&self) -> Vec<(&'static str, u64)> {
        self.only_size().map(|size| ("size", size)).into_iter().chain(self.counts()).collect()
    }

    /// The arguments that both sides share.
    pub fn args(&self) -> Vec<String> {
        let sizes: Vec<_> = self
            .only_size()
            .map_or_else(|| self.sizes.iter().map(|size| size.0.to_string()).collect(), |size| vec![size.to_string()]);
        let sizes = (self.kind.keys().contains(&"size") && !sizes.is_empty()).then(|| ("sizes", sizes.join(",")));
        let counts = self.counts().into_iter().map(|(key, count)| (key, count.to_string()));
        let words = [
            ("backend", self.backend.as_ref().map(word)),
            ("direction", self.direction.as_ref().map(word)),
            ("completion", self.completion.as_ref().map(word)),
            ("memory", self.memory.as_ref().map(word)),
            ("fabric", self.fabric.clone()),
            ("domain", self.domain.clone()),
        ];
        let options =
            sizes.into_iter().chain(counts).chain(words.into_iter().filter_map(|(key, word)| Some((key, word?))));
        let mut args = vec![word(&self.kind)];
        args.extend(options.flat_map(|(key, value)| [format!("--{key}"), value]));
        args.extend((self.unexpected == Some(true)).then(|| "--unexpected".to_owned()));
        args.extend((self.huge_pages == Some(true)).then(|| "--huge-pages".to_owned()));
        args.extend((self.dmabuf == Some(true)).then(|| "--dmabuf".to_owned()));
        args.extend((self.verify == Some(false)).then(|| "--no-verify".to_owned()));
        args
    }
}

impl Kind {
    #[rustfmt::skip]
    fn keys(self) -> &'static [&'static str] {
        match self {
            Self::Pingpong => &["backend", "req", "resp", "segs", "iterations", "warmup", "verify", "completion", "memory", "fabric", "domain", "huge_pages", "dmabuf"],
            Self::MultiLat => &["pairs", "size", "sizes", "iterations", "warmup", "verify", "completion", "memory", "fabric", "domain", "huge_pages", "dmabuf"],
            Self::Link => &["size", "iterations", "memory", "fabric", "domain", "dmabuf"],
            Self::Copy => &["direction", "pages", "iterations", "warmup", "verify"],
            _ => &["size", "sizes", "iterations", "warmup", "window", "unexpected", "verify", "completion", "memory", "fabric", "domain", "huge_pages", "dmabuf"],
        }
    }
}
