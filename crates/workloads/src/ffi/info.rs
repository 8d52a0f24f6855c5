//! `fi_getinfo`: which reliable-datagram endpoints a host offers for a need.

use super::libfabric::Libfabric;
use super::{alone, string, sys};
use crate::failure::{Failure, Result};
use std::ffi::{CString, c_char};
use std::ptr::{NonNull, null, null_mut};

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
    /// The same, with 32 bits of remote completion data.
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
}

/// One `fi_info`, owned.
pub struct Info {
    pub(super) library: &'static Libfabric,
    pub(super) raw: NonNull<sys::fi_info>,
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: the library allocated it, and we own it.
        unsafe { (self.library.freeinfo)(self.raw.as_ptr()) }
    }
}

fn c_string(text: Option<&str>) -> Result<Option<CString>> {
    text.map(CString::new).transpose().map_err(|_| Failure::setup("a name holds a NUL byte"))
}

/// A copy for `fi_freeinfo` to free.
fn duplicate(text: Option<&str>) -> Result<*mut c_char> {
    // SAFETY: `strdup` is given a C string.
    Ok(c_string(text)?.map_or(null_mut(), |text| unsafe { libc::strdup(text.as_ptr()) }))
}

impl Query<'_> {
    /// The matches, best first.
    pub fn run(&self, library: &'static Libfabric) -> Result<Vec<Info>> {
        let _alone = alone();
        let hints = self.hints(library)?;
        let source = c_string(self.source)?;
        let (node, flags) = source.as_ref().map_or((null(), 0), |node| (node.as_ptr(), sys::FI_SOURCE));
        let mut list = null_mut();
        // SAFETY: all pointers are valid for the call.
        let code =
            unsafe { (library.getinfo)(library.api_version, node, null(), flags, hints.raw.as_ptr(), &mut list) };
        if code != 0 && code != -libc::ENODATA {
            return Err(Failure::setup(format!("fi_getinfo: {}", library.describe(code as isize))));
        }
        let mut found = Vec::new();
        while let Some(mut raw) = NonNull::new(list) {
            // SAFETY: the list is ours; cut from it, each entry is a list of one.
            list = std::mem::replace(unsafe { &mut raw.as_mut().next }, null_mut());
            found.push(Info { library, raw });
        }
        // Some providers ignore these hints, and would test another device than was asked for.
        found.retain(|info| {
            let Attributes { fabric, domain, .. } = info.attributes();
            self.fabric.is_none_or(|name| name == fabric) && self.domain.is_none_or(|name| name == domain)
        });
        Ok(found)
    }

    fn hints(&self, library: &'static Libfabric) -> Result<Info> {
        // SAFETY: duplicating null allocates a zeroed `fi_info` with all its attributes.
        let raw = NonNull::new(unsafe { (library.dupinfo)(null_mut()) })
            .ok_or_else(|| Failure::setup("fi_allocinfo: out of memory"))?;
        let owner = Info { library, raw };
        let mut mr_mode =
            sys::FI_MR_LOCAL | sys::FI_MR_VIRT_ADDR | sys::FI_MR_ALLOCATED | sys::FI_MR_PROV_KEY | sys::FI_MR_ENDPOINT;
        let mut caps = match self.operations {
            Operations::Any => 0,
            Operations::Tagged => sys::FI_TAGGED,
            Operations::OrderedMessages => sys::FI_MSG,
            Operations::Rma | Operations::RmaWithData => sys::FI_MSG | sys::FI_RMA,
        };
        if self.device_memory {
            caps |= sys::FI_HMEM;
            mr_mode |= sys::FI_MR_HMEM;
        }
        if self.other_hosts {
            caps |= sys::FI_REMOTE_COMM;
        }
        // SAFETY: the attributes were allocated above, and nothing else refers to them.
        unsafe {
            let hints = raw.as_ptr();
            (*hints).caps = caps;
            (*hints).mode = sys::FI_CONTEXT | sys::FI_CONTEXT2;
            (*(*hints).ep_attr).type_ = sys::FI_EP_RDM;
            (*(*hints).fabric_attr).prov_name = duplicate(self.provider)?;
            (*(*hints).fabric_attr).name = duplicate(self.fabric)?;
            let domain = (*hints).domain_attr;
            (*domain).name = duplicate(self.domain)?;
            (*domain).mr_mode = mr_mode as _;
            (*domain).threading = sys::FI_THREAD_DOMAIN;
            if self.operations != Operations::Any {
                (*domain).resource_mgmt = sys::FI_RM_ENABLED;
            }
            if self.operations == Operations::RmaWithData {
                (*domain).cq_data_size = 4;
            }
            if self.operations == Operations::OrderedMessages {
                (*(*hints).tx_attr).msg_order = sys::FI_ORDER_SAS;
                (*(*hints).rx_attr).msg_order = sys::FI_ORDER_SAS;
            }
            (*(*hints).tx_attr).op_flags = match self.completion {
                Completion::Inject => sys::FI_INJECT_COMPLETE,
                // As in fabtests. Naming the flag would make tcp acknowledge every message.
                Completion::Transmit => 0,
                Completion::Delivery => sys::FI_DELIVERY_COMPLETE,
            };
        }
        Ok(owner)
    }
}

/// What an `fi_info` says, in Rust's terms.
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
    pub(super) mr_mode: u64,
}

impl Attributes {
    pub fn core_provider(&self) -> &str {
        self.provider.split(';').next().unwrap_or_default()
    }
}

impl Info {
    pub fn attributes(&self) -> Attributes {
        // SAFETY: `fi_getinfo` fills in every attribute structure.
        unsafe {
            let info = self.raw.as_ptr();
            Attributes {
                provider: string((*(*info).fabric_attr).prov_name),
                fabric: string((*(*info).fabric_attr).name),
                domain: string((*(*info).domain_attr).name),
                protocol: (*(*info).ep_attr).protocol,
                uses_ip_addresses: matches!(
                    (*info).addr_format,
                    sys::FI_SOCKADDR | sys::FI_SOCKADDR_IN | sys::FI_SOCKADDR_IN6
                ),
                max_message_bytes: (*(*info).ep_attr).max_msg_size,
                inject_bytes: (*(*info).tx_attr).inject_size,
                transmit_depth: (*(*info).tx_attr).size,
                receive_depth: (*(*info).rx_attr).size,
                mr_mode: (*(*info).domain_attr).mr_mode as u64,
            }
        }
    }
}
