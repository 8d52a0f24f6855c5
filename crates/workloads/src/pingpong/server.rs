//! Admitting a client, and answering its calls on either backend.

use super::calls::{Backend, Calls, Corruption, MAX_SEGMENTS, shared_options};
use super::{rdma, tcp};
use crate::failure::{Failure, Result};
use crate::oob::OobSocket;
use crate::options::FabricOptions;
use std::time::Duration;

/// What a server will do for a client.
pub struct Service {
    pub backends: Vec<Backend>,
    pub max_request_bytes: usize,
    pub max_response_bytes: usize,
    pub spin: Duration,
    pub fabric: FabricOptions,
}

impl Service {
    fn admit(&self, oob: &mut OobSocket) -> Result<Calls> {
        oob.agree(&shared_options(&self.fabric))?;
        let calls: Calls = oob.receive("calls")?;
        let refuse = |what: String| Err(Failure::setup(what));
        if !self.backends.contains(&calls.backend) {
            return refuse("this backend is not among its --backends".into());
        }
        if !(1..=MAX_SEGMENTS).contains(&calls.segments) {
            return refuse(format!("a response has 1 to {MAX_SEGMENTS} segments"));
        }
        for (bytes, most, option) in [
            (calls.request_bytes, self.max_request_bytes, "--max-req"),
            (calls.response_bytes, self.max_response_bytes, "--max-resp"),
        ] {
            if bytes > most {
                return refuse(format!("{bytes} bytes is more than its {option} of {most}"));
            }
        }
        calls.backend.require(&self.fabric)?;
        oob.send("admitted", &())?;
        Ok(calls)
    }

    pub fn serve(&self, oob: &mut OobSocket) -> Result<(Calls, Corruption)> {
        let calls = oob.run(|oob| self.admit(oob))?;
        let corruption = match calls.backend {
            Backend::Tcp => tcp::serve(oob, &calls, self.spin)?,
            Backend::Rdma => rdma::serve(oob, &calls, &self.fabric, self.spin)?,
        };
        Ok((calls, corruption))
    }
}
