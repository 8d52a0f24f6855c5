//! `fi_getinfo`: which reliable-datagram endpoints a host offers for a need.

use crate::failure::Result;
use fabcheck_ofi::{Info, sys};

/// When a transfer counts as complete for its initiator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Completion {
    /// The buffer may be used again
    Inject,
    /// The provider's default
    #[default]
    Transmit,
    /// The data is in the target's buffer
    Delivery,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Operations {
    #[default]
    Any,
    Tagged,
    /// Untagged messages, which only their order tells apart.
    OrderedMessages,
    /// RMA, and untagged messages.
    Rma,
    OrderedMessagesAndRma,
    /// RMA, with 32 bits of remote completion data.
    RmaWithData,
}

#[derive(Clone, Copy, Default)]
pub struct Query<'a> {
    pub provider: Option<&'a str>,
    pub fabric: Option<&'a str>,
    pub domain: Option<&'a str>,
    pub source: Option<&'a str>,
    pub operations: Operations,
    pub completion: Completion,
    pub device_memory: bool,
    pub other_hosts: bool,
    /// Also find endpoints that are not reliable-datagram ones, whatever modes they need.
    pub any_endpoint: bool,
}

impl Query<'_> {
    /// The matches, best first.
    pub fn run(&self) -> Result<Vec<Info>> {
        let flags = if self.source.is_some() { sys::FI_SOURCE } else { 0 };
        let mut found = match Info::get(None, self.source, None, flags, Some(&self.hints()?)) {
            Err(error) if error.is(libc::ENODATA) => Vec::new(),
            found => found?,
        };
        // Some providers ignore these hints, and would test another device than was asked for.
        for (path, wanted) in [("fabric_attr.name", self.fabric), ("domain_attr.name", self.domain)] {
            found.retain(|info| wanted.is_none_or(|wanted| info.text(path).is_ok_and(|name| name == wanted)));
        }
        Ok(found)
    }

    /// What `name` gives for the matches, each value once.
    pub fn names(&self, name: impl Fn(&Attributes) -> &str) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for info in self.run()? {
            let name = name(&Attributes::of(&info)?).to_string();
            if !names.contains(&name) {
                names.push(name);
            }
        }
        Ok(names)
    }

    fn hints(&self) -> Result<Info> {
        let when = |condition, value| if condition { value } else { 0 };
        let caps = match self.operations {
            Operations::Any => 0,
            Operations::Tagged => sys::FI_TAGGED,
            Operations::OrderedMessages => sys::FI_MSG,
            Operations::Rma | Operations::OrderedMessagesAndRma | Operations::RmaWithData => sys::FI_MSG | sys::FI_RMA,
        };
        let mr_mode =
            sys::FI_MR_LOCAL | sys::FI_MR_VIRT_ADDR | sys::FI_MR_ALLOCATED | sys::FI_MR_PROV_KEY | sys::FI_MR_ENDPOINT;
        let is_ordered = matches!(self.operations, Operations::OrderedMessages | Operations::OrderedMessagesAndRma);
        let order = when(is_ordered, sys::FI_ORDER_SAS);
        let op_flags = match self.completion {
            Completion::Inject => sys::FI_INJECT_COMPLETE,
            // As in fabtests. Naming the flag would make tcp acknowledge every message.
            Completion::Transmit => 0,
            Completion::Delivery => sys::FI_DELIVERY_COMPLETE,
        };
        let mut hints = Info::hints()?;
        for (path, value) in [
            ("caps", caps | when(self.device_memory, sys::FI_HMEM) | when(self.other_hosts, sys::FI_REMOTE_COMM)),
            (
                "mode",
                sys::FI_CONTEXT | sys::FI_CONTEXT2 | when(self.any_endpoint, sys::FI_MSG_PREFIX | sys::FI_RX_CQ_DATA),
            ),
            ("ep_attr.type", when(!self.any_endpoint, sys::FI_EP_RDM.into())),
            ("domain_attr.mr_mode", mr_mode | when(self.device_memory, sys::FI_MR_HMEM)),
            ("domain_attr.threading", sys::FI_THREAD_DOMAIN.into()),
            ("domain_attr.resource_mgmt", when(self.operations != Operations::Any, sys::FI_RM_ENABLED.into())),
            ("domain_attr.cq_data_size", when(self.operations == Operations::RmaWithData, 4)),
            ("tx_attr.msg_order", order),
            ("rx_attr.msg_order", order),
            ("tx_attr.op_flags", op_flags),
        ] {
            hints.set_number(path, value)?;
        }
        for (path, name) in [
            ("fabric_attr.prov_name", self.provider),
            ("fabric_attr.name", self.fabric),
            ("domain_attr.name", self.domain),
        ] {
            name.map_or(Ok(()), |name| hints.set_text(path, name))?;
        }
        Ok(hints)
    }
}

/// What an `fi_info` says, in Rust's shared_options.
pub struct Attributes {
    /// With its utility providers, such as `tcp;ofi_rxm`.
    pub provider: String,
    pub fabric: String,
    pub domain: String,
    pub protocol: u32,
    pub uses_ip_addresses: bool,
    pub max_message_bytes: usize,
    pub inject_bytes: usize,
    pub transmit_depth: usize,
    pub receive_depth: usize,
    pub mr_mode: u64,
}

impl Attributes {
    pub fn of(info: &Info) -> Result<Self> {
        let size = |path| info.number(path).map(|number| number as usize);
        let ip_formats = [sys::FI_SOCKADDR, sys::FI_SOCKADDR_IN, sys::FI_SOCKADDR_IN6];
        Ok(Self {
            provider: info.text("fabric_attr.prov_name")?,
            fabric: info.text("fabric_attr.name")?,
            domain: info.text("domain_attr.name")?,
            protocol: info.number("ep_attr.protocol")? as u32,
            uses_ip_addresses: ip_formats.contains(&(info.number("addr_format")? as u32)),
            max_message_bytes: size("ep_attr.max_msg_size")?,
            inject_bytes: size("tx_attr.inject_size")?,
            transmit_depth: size("tx_attr.size")?,
            receive_depth: size("rx_attr.size")?,
            mr_mode: info.number("domain_attr.mr_mode")?,
        })
    }

    pub fn core_provider(&self) -> &str {
        self.provider.split(';').next().unwrap_or_default()
    }
}
