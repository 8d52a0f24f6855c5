//! The numbers of one data transfer, and whether they are within what the endpoints advertise.

use super::buffers::MAX_BUFFER;
use super::world::{Result, World, atomic_question, skip};
use crate::abi;
use crate::language::Step;
use crate::model::{Atomic, Ep, Op};
use crate::wire::{Call, Form, Reply, Verb};

const DEFAULT_TAG: u64 = 0x1234_5678_9abc;
/// The most segments, and repetitions of a step.
const MAX_SEGMENTS: u64 = 1024;
pub(super) const MAX_TIMES: u64 = 20_000;

/// An operation that has no memory yet.
pub(super) struct Shape {
    pub op: Op,
    /// The flags that the call passes.
    pub flags: u64,
    /// Bytes in an element.
    pub unit: u64,
    pub iov: u64,
    pub rma_iov: u64,
    pub offset: u64,
    pub at: u64,
    pub null: bool,
}

impl World<'_> {
    /// The most elements of an atomic that `ep` takes, or 0.
    pub fn max_count(&mut self, ep: Ep, question: [u64; 3]) -> Result<u64> {
        if let Some(&count) = self.counts.get(&(ep, question)) {
            return Ok(count);
        }
        let [flags, datatype, op] = question;
        let call =
            Call::AtomicValid { object: self.model.endpoints[ep].id, datatype: datatype as u32, op: op as u32, flags };
        let count = match self.ask(self.rank_of(ep), call)? {
            Reply::Values { rc: 0, values } => values[0],
            _ => 0,
        };
        self.counts.insert((ep, question), count);
        Ok(count)
    }

    pub fn shape(&mut self, step: &Step, verb: Verb, form: Form, i: u64) -> Result<Shape> {
        let ep = self.open_subject(step)?;
        let peer = step.peer().map(|name| self.endpoint(name)).transpose()?;
        let question @ [_, datatype, operation] = atomic_question(step, i);
        let atomic = verb.is_atomic().then_some(Atomic { datatype, op: operation, x87: self.config.x87 });
        let max_count = if atomic.is_some() { self.max_count(ep, question)? } else { u64::MAX };

        let number = |key| step.get(key).map(|text| self.evaluate(step, text, i));
        let info = &self.model.endpoints[ep].info;
        let side = if verb.receives() { "rx_attr" } else { "tx_attr" };
        let given = number("flags").unwrap_or(0)
            | if form == Form::Msg && step.get("data").is_some() { abi::REMOTE_CQ_DATA } else { 0 };
        let flags = if form == Form::Msg { given } else { info.number(&format!("{side}.op_flags")) };
        let data_size =
            self.model.open_endpoints().map(|(_, endpoint)| endpoint.info.number("domain_attr.cq_data_size")).min();
        let data_mask = u64::MAX.checked_shr(64 - 8 * data_size.unwrap_or(0).min(8) as u32).unwrap_or(0);
        let has_data =
            matches!(form, Form::Data | Form::InjectData) || !verb.receives() && given & abi::REMOTE_CQ_DATA != 0;
        let unit = atomic.map_or(1, Atomic::size);
        let count = if atomic.is_some() { number("count").unwrap_or(1) } else { number("size").unwrap_or(64) };
        let op = Op {
            step: if step.get("times").is_some() { format!("{} (i={i})", step.text) } else { step.text.clone() },
            label: step.get("as").map(str::to_owned),
            len: count.saturating_mul(unit),
            tag: if verb.family() == abi::TAGGED { number("tag").unwrap_or(DEFAULT_TAG) } else { 0 },
            ignore: number("ignore").unwrap_or(0),
            data: has_data.then(|| number("data").unwrap_or(0xfedc_ba98_8765_4321 + i) & data_mask),
            private: step.get("buffer").is_none(),
            ep,
            peer,
            verb,
            form,
            flags,
            atomic,
            ..Op::default()
        };
        let [iov, rma_iov] = ["iov", "rma_iov"].map(|key| number(key).unwrap_or(1));
        let [offset, at, null] = ["offset", "at", "null"].map(|key| number(key).unwrap_or(0));
        if op.len > MAX_BUFFER || offset > MAX_BUFFER || iov.max(rma_iov) > MAX_SEGMENTS {
            return skip(format!(
                "fabcheck makes buffers of up to {} MiB in {MAX_SEGMENTS} segments",
                MAX_BUFFER >> 20
            ));
        }
        if (iov == 0 || rma_iov == 0 || null != 0)
            && op.len != 0
            && atomic.is_none_or(|atomic| atomic.op != abi::ATOMIC_READ)
        {
            return self.invalid("`null`, `iov=0` and `rma_iov=0` need `size=0`");
        }

        let limit = |inject| {
            [ep].iter().chain(&peer).map(|&ep| self.model.endpoints[ep].limit(verb.family(), inject)).min().unwrap_or(0)
        };
        let tag_format = info.number("ep_attr.mem_tag_format");
        let tag_mask = if tag_format >> 16 == 0 { u64::MAX } else { u64::MAX >> tag_format.leading_zeros() };
        let prefix = self.model.endpoints[ep].prefix();
        let lacks = [
            (
                max_count == 0 || atomic.is_some_and(|atomic| atomic.datatype > abi::UINT128 || atomic.op > abi::MSWAP),
                "this atomic",
            ),
            (count > max_count, "an atomic of this many elements"),
            (op.len > limit(false) && !op.is_multi(), "this size"),
            (op.is_injected() && op.len > self.model.endpoints[ep].limit(verb.family(), true), "injecting this size"),
            (op.is_injected() && info.number("tx_attr.inject_size") == 0, "injecting"),
            (iov > info.number(&format!("{side}.iov_limit")).max(1), "this many segments"),
            (verb.is_remote() && rma_iov > info.number("tx_attr.rma_iov_limit").max(1), "this many remote segments"),
            (has_data && data_mask == 0, "remote CQ data"),
            (op.tag & !tag_mask != 0, "these bits of a tag"),
        ];
        if let Some((_, what)) = lacks.iter().find(|lack| lack.0 && step.get("expect").is_none()) {
            return skip(format!("the provider does not advertise {what}"));
        }
        if prefix > 0 && (iov == 0 || null != 0) {
            return skip("FI_MSG_PREFIX needs a buffer");
        }
        if number("context") == Some(0) && info.has("mode", abi::CONTEXT | abi::CONTEXT2) {
            return skip("the provider requires a context");
        }
        Ok(Shape { op, flags: given, unit, iov, rma_iov, offset, at, null: null != 0 })
    }
}
