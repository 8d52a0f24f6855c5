//! Judges a result of `fi_getinfo`, against its hints and against itself.

use super::{Claim, Endpoint, Model, Rule};
use crate::abi::{self, Table};
use crate::wire::{Info, NOT_OPEN, OPENED};

const PRIMARY: u64 = abi::MSG
    | abi::RMA
    | abi::TAGGED
    | abi::ATOMIC
    | abi::MULTICAST
    | abi::NAMED_RX_CTX
    | abi::DIRECTED_RECV
    | abi::TAGGED_DIRECTED_RECV
    | abi::HMEM
    | abi::COLLECTIVE;
const CAPS: &[Table] = &[abi::FLAGS, abi::CAPS];

/// How a result must relate to a hint that is not zero.
enum Relation {
    AtLeast,
    Equal,
    Includes(&'static [Table]),
    /// Also where the hint is zero.
    Within(&'static [Table]),
    Free,
}

fn relation(path: &str) -> Relation {
    match path.rsplit('.').next().unwrap_or(path) {
        "caps" | "op_flags" => Relation::Includes(CAPS),
        "msg_order" | "comp_order" => Relation::Includes(&[abi::ORDERS]),
        "mr_mode" => Relation::Within(&[abi::MR_MODES]),
        "mode" if path == "mode" => Relation::Within(&[abi::MODES]),
        "type" | "protocol" | "av_type" => Relation::Equal,
        // A provider may answer these with a stronger or a more exact value.
        "mode" | "addr_format" | "threading" | "control_progress" | "data_progress" | "resource_mgmt" | "tclass"
        | "mem_tag_format" | "api_version" | "msg_prefix_size" | "mr_key_size" => Relation::Free,
        _ => Relation::AtLeast,
    }
}

impl Model {
    pub fn offered(&mut self, hints: &Info, info: &Info) {
        for path in abi::INFO_NUMBERS.iter().filter(|&&path| info.numbers.contains_key(path)) {
            let (hint, found) = (hints.number(path), info.number(path));
            let fault = match relation(path) {
                Relation::AtLeast if found < hint => format!("is {found}, and {hint} was asked for"),
                Relation::Equal if hint != 0 && found != hint => format!("is {found}, and {hint} was asked for"),
                Relation::Includes(names) if hint & !found != 0 => format!("lacks {}", abi::bits(hint & !found, names)),
                Relation::Within(names) if found & !hint != 0 => {
                    format!("has {}, which was not offered", abi::bits(found & !hint, names))
                }
                _ => continue,
            };
            self.find(Rule::Hints, format!("{path} {fault}"));
            self.claim(Claim::OtherInfo { path: (*path).into(), found });
        }
        let (asked, caps) = (hints.number("caps"), info.number("caps"));
        let unasked = caps & PRIMARY & !asked;
        if asked & PRIMARY != 0 && unasked != 0 {
            self.find(
                Rule::Hints,
                format!("caps has the primary {}, which was not asked for", abi::bits(unasked, CAPS)),
            );
        }
        for path in ["fabric_attr.name", "domain_attr.name"] {
            if !hints.text(path).is_empty() && !hints.text(path).eq_ignore_ascii_case(info.text(path)) {
                self.find(Rule::Hints, format!("{path} is `{}`, not `{}`", info.text(path), hints.text(path)));
            }
        }
        let weaker = |path, strong| hints.number(path) == strong && info.number(path) != strong;
        let strongest = [
            ("domain_attr.threading", abi::THREAD_SAFE),
            ("domain_attr.data_progress", abi::PROGRESS_AUTO),
            ("domain_attr.resource_mgmt", abi::RM_ENABLED),
        ];
        for (path, strong) in strongest.into_iter().filter(|&(path, strong)| weaker(path, strong)) {
            self.find(Rule::Hints, format!("{path} is {}, and {strong} was asked for", info.number(path)));
        }
        self.check_consistency(info);
    }

    /// Judges a result for the addresses of these endpoints. A provider may drop a source's port, but not its device.
    pub fn addressed(&mut self, source: Option<&Endpoint>, destination: Option<&Endpoint>, info: &Info) {
        let domain = info.text("domain_attr.name");
        if let Some(wanted) = source.map(|own| own.info.text("domain_attr.name")).filter(|wanted| *wanted != domain) {
            self.find(Rule::Hints, format!("domain_attr.name is `{domain}`, and src_addr is of `{wanted}`"));
        }
        let Some(peer) = destination else { return };
        // Padding may be left out.
        let unpadded =
            |bytes: &[u8]| bytes[..bytes.iter().rposition(|byte| *byte != 0).map_or(0, |at| at + 1)].to_vec();
        match info.addresses.get("dest_addr") {
            None => self.find(Rule::Hints, "dest_addr is NULL"),
            Some(found) if unpadded(found) != unpadded(&peer.address) => self
                .find(Rule::Hints, format!("dest_addr is {found:02x?}, and {} has {:02x?}", peer.name, peer.address)),
            Some(_) => {}
        }
    }

    /// efa names a domain after its device, as in `efa_0-rdm`.
    pub fn offered_of(&mut self, device: &str, info: &Info) {
        let name = info.text("domain_attr.name");
        if name.rsplit_once('-').is_none_or(|(own, _)| own != device) {
            self.find(Rule::Hints, format!("domain_attr.name is `{name}`, and only {device} was allowed"));
        }
    }

    /// Judges the open fabric and domain to which a result refers: the one in the hints, or else the first of its name.
    pub fn referred(&mut self, rank: usize, hints: &Info, info: &Info) {
        const NAMES: [&str; 3] = ["fabric_attr.prov_name", "fabric_attr.name", "domain_attr.name"];
        let is_hinted = |path: &str| hints.number(path) != 0;
        let judged = |(_, path): &(usize, &str)| is_hinted(path) || !OPENED.into_iter().any(is_hinted);
        for (which, path) in OPENED.into_iter().enumerate().filter(judged) {
            let is_named = |endpoint: &&Endpoint| {
                endpoint.name.rank == rank
                    && NAMES[..2 + which].iter().all(|name| endpoint.info.text(name) == info.text(name))
            };
            let named =
                self.endpoints.iter().filter(is_named).map(|endpoint| [endpoint.fabric, endpoint.domain][which]);
            let open: Vec<_> = named.filter(|id| self.objects.contains_key(id)).map(u64::from).collect();
            let (hint, found) = (hints.number(path), info.number(path));
            let show = |id: u64| match id {
                0 => "NULL".to_owned(),
                NOT_OPEN => "nothing that is open".to_owned(),
                _ => self.objects[&(id as u32)].what.clone(),
            };
            let wanted = if hint == 0 { open.first().copied().unwrap_or(0) } else { hint };
            if hint != 0 && !open.contains(&hint) {
                self.find(Rule::Hints, format!("{path} was {}, and a result has another name", show(hint)));
            } else if found != wanted && (wanted != 0 || found == NOT_OPEN) {
                // A layered provider opens objects of its own, so one that has no name here may still be given.
                self.find(Rule::Hints, format!("{path} is {}, not {}", show(found), show(wanted)));
            }
        }
    }

    fn check_consistency(&mut self, info: &Info) {
        for path in ["tx_attr.caps", "rx_attr.caps"] {
            let more = info.number(path) & PRIMARY & !info.number("caps");
            if more != 0 {
                self.find(Rule::Consistent, format!("{path} has {}, which caps lacks", abi::bits(more, CAPS)));
            }
        }
        for path in ["src_addr", "dest_addr"] {
            let len = info.number(&format!("{path}len"));
            if len == 0 && info.addresses.contains_key(path) {
                self.find(Rule::Consistent, format!("{path} is set, and its length is 0"));
            }
        }
        let (inject, most) = (info.number("tx_attr.inject_size"), info.number("ep_attr.max_msg_size"));
        if inject > most {
            self.find(Rule::Consistent, format!("inject_size is {inject}, and max_msg_size {most}"));
        }
        let remote = info.has("caps", abi::RMA | abi::ATOMIC) && info.has("caps", abi::READ | abi::WRITE);
        if remote && info.number("tx_attr.rma_iov_limit") == 0 {
            self.find(Rule::Consistent, "rma_iov_limit is 0, with RMA or atomics in caps");
        }
    }
}
