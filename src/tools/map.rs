//! Measures which protocol each size uses, by running a case at each size that [`map::search`] asks for.

use std::ops::RangeInclusive;
use std::path::Path;

use crate::base::cancel::Cancel;
use crate::base::error::Result;
use crate::base::secrets;
use crate::base::units::Bytes;
use crate::engine::machine::OnWait;
use crate::engine::survey::Survey;
use crate::engine::testbed::{Pick, Testbed};
use crate::judge::protocol::Protocol;
use crate::judge::protocol::map::{self, Map};
use crate::spec::de::Located;
use crate::spec::hosts::HostSource;
use crate::spec::plan::{Case, Overrides};
use crate::spec::suite::{CaseSpec, Variant};
use crate::spec::workload::{Completion, Kind, Memory, Workload, word};
use crate::store::record::{CaseRecord, Verdict};

/// Messages of each size. One would leave some protocols within the noise of the control traffic.
const MESSAGES: u64 = 4;
/// The provider's default thresholds for host memory.
const USUAL_SWITCHES: [u64; 2] = [64 << 10, 1 << 20];

/// What to map.
pub struct Request {
    pub kind: Kind,
    pub memory: Memory,
    pub completion: Completion,
    pub sizes: RangeInclusive<u64>,
    pub overrides: Overrides,
}

impl Request {
    fn case(&self, size: u64) -> Result<Case> {
        let workload = Workload {
            kind: self.kind,
            size: Some(Bytes(size)),
            iterations: Some(MESSAGES),
            warmup: Some(0),
            window: Some(1),
            memory: Some(self.memory),
            completion: Some(self.completion),
            ..Workload::default()
        };
        let spec = CaseSpec {
            name: format!("{size} bytes"),
            provider: Some("efa".into()),
            workload: Some(Located { line: 0, value: workload }),
            protocol: Some(Located { line: 0, value: Protocol::Any }),
            ..CaseSpec::default()
        };
        Ok(Case::new(Variant { spec, ..Variant::default() }, Path::new(""), &self.overrides)?)
    }

    /// The map of the first pair, or the case that kept it from being made.
    pub fn measure(
        &self,
        site: HostSource,
        cancel: &Cancel,
        on_size: &dyn Fn(u64),
        on_wait: OnWait<'_>,
    ) -> Result<Result<Map, Box<CaseRecord>>> {
        let first = self.case(*self.sizes.start())?;
        let env = secrets::masked(&first.env.client);
        let testbed = Testbed::open(site, &[&first], &Pick::FirstPair, cancel)?;
        Survey::take(&testbed, &[&first], cancel, on_wait)?;
        let thresholds = env.iter().filter(|(name, _)| name.starts_with("FI_EFA_") && name.ends_with("_SIZE"));
        let likely: Vec<u64> = thresholds.filter_map(|(_, value)| value.parse().ok()).chain(USUAL_SWITCHES).collect();

        let mut last = CaseRecord::default();
        let spans = map::search(self.sizes.clone(), &likely, |size| {
            on_size(size);
            let case = self.case(size).map_err(Some)?;
            last = testbed.run(&case, &testbed.pairs[0], cancel, on_wait).map_err(|e| Some(e.into()))?.record;
            if last.verdict == Verdict::Pass { Ok(last.protocol.join(" or ")) } else { Err(None) }
        });
        let workload =
            format!("{}, {} memory, {}-complete", word(&self.kind), word(&self.memory), word(&self.completion));
        match spans {
            Ok(spans) => Ok(Ok(Map {
                format: map::FORMAT,
                emulated: last.emulated,
                setting: last.setting(),
                workload,
                env,
                spans,
            })),
            Err(None) => Ok(Err(Box::new(last))),
            Err(Some(e)) => Err(e),
        }
    }
}
