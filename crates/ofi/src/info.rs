//! `fi_info` and `fi_getinfo`. A field goes by its path in C, such as `tx_attr.inject_size`.

use crate::error::{Error, Result, check};
use crate::library::Libfabric;
use crate::object::Object;
use crate::{setup_lock, string, sys};
use std::ffi::{CString, c_char};
use std::mem::{offset_of, replace};
use std::ptr::{NonNull, null, null_mut};

/// One `fi_info`: hints, or an entry that `fi_getinfo` returned.
pub struct Info {
    pub(crate) library: &'static Libfabric,
    raw: NonNull<sys::fi_info>,
}

/// Where a field lies.
struct Field {
    path: &'static str,
    /// The offset in `fi_info` of the pointer to the field's structure, unless that is `fi_info` itself.
    structure: Option<usize>,
    offset: usize,
    bytes: usize,
}

const fn size_of_field<S, F>(_: fn(&S) -> &F) -> usize {
    size_of::<F>()
}

macro_rules! fields {
    ($($own:ident)*; $($pointer:ident: $type:ident { $($name:ident)* })*) => {
        &[
            $(Field {
                path: stringify!($own),
                structure: None,
                offset: offset_of!(sys::fi_info, $own),
                bytes: size_of_field(|info: &sys::fi_info| &info.$own),
            },)*
            $($(Field {
                path: concat!(stringify!($pointer), ".", stringify!($name)),
                structure: Some(offset_of!(sys::fi_info, $pointer)),
                offset: offset_of!(sys::$type, $name),
                bytes: size_of_field(|attr: &sys::$type| &attr.$name),
            },)*)*
        ]
    };
}

const NUMBERS: &[Field] = fields! {
    caps mode addr_format src_addrlen dest_addrlen;
    tx_attr: fi_tx_attr { caps mode op_flags msg_order comp_order inject_size size iov_limit rma_iov_limit tclass }
    rx_attr: fi_rx_attr { caps mode op_flags msg_order comp_order total_buffered_recv size iov_limit }
    ep_attr: fi_ep_attr {
        protocol protocol_version max_msg_size msg_prefix_size max_order_raw_size max_order_war_size
        max_order_waw_size mem_tag_format tx_ctx_cnt rx_ctx_cnt auth_key_size
    }
    domain_attr: fi_domain_attr {
        threading control_progress resource_mgmt av_type mr_mode mr_key_size cq_data_size cq_cnt ep_cnt tx_ctx_cnt
        rx_ctx_cnt max_ep_tx_ctx max_ep_rx_ctx max_ep_stx_ctx max_ep_srx_ctx cntr_cnt mr_iov_limit caps mode
        auth_key_size max_err_data mr_cnt tclass
    }
    fabric_attr: fi_fabric_attr { prov_version api_version }
};

/// Fields that the macro cannot name: one is a keyword, and later headers put the other in a nameless union.
const ODD_NUMBERS: &[Field] = &[
    Field {
        path: "ep_attr.type",
        structure: Some(offset_of!(sys::fi_info, ep_attr)),
        offset: offset_of!(sys::fi_ep_attr, type_),
        bytes: 4,
    },
    Field {
        path: "domain_attr.data_progress",
        structure: Some(offset_of!(sys::fi_info, domain_attr)),
        offset: offset_of!(sys::fi_domain_attr, control_progress) + 4,
        bytes: 4,
    },
];

const TEXTS: &[Field] =
    fields! {; fabric_attr: fi_fabric_attr { prov_name name } domain_attr: fi_domain_attr { name } };

const OBJECTS: &[Field] = fields! {; fabric_attr: fi_fabric_attr { fabric } domain_attr: fi_domain_attr { domain } };

/// Each has its length in the number of its name and `len`.
const ADDRESSES: &[Field] = fields! { src_addr dest_addr; };

fn numbers() -> impl Iterator<Item = &'static Field> {
    NUMBERS.iter().chain(ODD_NUMBERS)
}

fn find(mut fields: impl Iterator<Item = &'static Field>, path: &str) -> Result<&'static Field> {
    fields.find(|field| field.path == path).ok_or_else(|| Error::Invalid(format!("fi_info has no such field: {path}")))
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::Invalid("a name holds a NUL byte".into()))
}

impl Info {
    /// `fi_allocinfo`: hints in which every field is zero.
    pub fn hints() -> Result<Self> {
        Self::duplicate(Libfabric::get()?, null_mut())
    }

    /// `fi_dupinfo`.
    pub fn try_clone(&self) -> Result<Self> {
        Self::duplicate(self.library, self.raw())
    }

    fn duplicate(library: &'static Libfabric, original: *mut sys::fi_info) -> Result<Self> {
        // SAFETY: `original` is an entry, or null to allocate a zeroed one with all its attributes.
        let raw = NonNull::new(unsafe { (library.dupinfo)(original) });
        Ok(Self { library, raw: raw.ok_or_else(|| Error::Setup("fi_dupinfo: out of memory".into()))? })
    }

    /// `fi_getinfo`: the matches, best first. `version` defaults to the library's own.
    pub fn get(
        version: Option<u32>,
        node: Option<&str>,
        service: Option<&str>,
        flags: u64,
        hints: Option<&Self>,
    ) -> Result<Vec<Self>> {
        let library = Libfabric::get()?;
        let (node, service) = (node.map(c_string).transpose()?, service.map(c_string).transpose()?);
        let pointer = |text: &Option<CString>| text.as_ref().map_or(null(), |text| text.as_ptr());
        let (version, hints) = (version.unwrap_or(library.api_version), hints.map_or(null_mut(), Self::raw));
        let mut list = null_mut();
        let _lock = setup_lock();
        // SAFETY: each pointer is null or valid for the call.
        let rc = unsafe { (library.getinfo)(version, pointer(&node), pointer(&service), flags, hints, &mut list) };
        check("fi_getinfo", rc)?;
        let mut found = Vec::new();
        while let Some(mut raw) = NonNull::new(list) {
            // SAFETY: the list is ours; cut from it, each entry is a list of one.
            list = replace(unsafe { &mut raw.as_mut().next }, null_mut());
            found.push(Self { library, raw });
        }
        Ok(found)
    }

    pub(crate) fn raw(&self) -> *mut sys::fi_info {
        self.raw.as_ptr()
    }

    /// Fails if a provider left out the field's structure.
    fn locate(&self, field: &Field) -> Result<*mut u8> {
        let info = self.raw().cast::<u8>();
        // SAFETY: the offset is that of a pointer in `fi_info`.
        let structure = field.structure.map_or(info, |offset| unsafe { info.add(offset).cast::<*mut u8>().read() });
        if structure.is_null() {
            return Err(Error::Invalid(format!("this fi_info lacks the structure of {}", field.path)));
        }
        Ok(structure.wrapping_add(field.offset))
    }

    pub fn number(&self, path: &str) -> Result<u64> {
        let field = find(numbers(), path)?;
        let at = self.locate(field)?;
        // SAFETY: a number of that size lies there.
        Ok(unsafe { if field.bytes == 4 { at.cast::<u32>().read().into() } else { at.cast::<u64>().read() } })
    }

    pub fn set_number(&mut self, path: &str, value: u64) -> Result<()> {
        let field = find(numbers(), path)?;
        if path.ends_with("addrlen") || path.ends_with("auth_key_size") {
            return Err(Error::Invalid(format!("{path} is the length of other memory, and cannot be set alone")));
        }
        let at = self.locate(field)?;
        // SAFETY: a number of that size lies there, and we own it.
        unsafe { if field.bytes == 4 { at.cast::<u32>().write(value as u32) } else { at.cast::<u64>().write(value) } };
        Ok(())
    }

    /// Empty for NULL.
    pub fn text(&self, path: &str) -> Result<String> {
        let at = self.locate(find(TEXTS.iter(), path)?)?;
        // SAFETY: a pointer lies there, which is null or a C string.
        Ok(unsafe { string(at.cast::<*const c_char>().read()) })
    }

    pub fn set_text(&mut self, path: &str, text: &str) -> Result<()> {
        let (at, text) = (self.locate(find(TEXTS.iter(), path)?)?, c_string(text)?);
        // SAFETY: the field owns a string from `malloc`, or null, and `fi_freeinfo` frees the new one.
        unsafe { libc::free(at.cast::<*mut c_char>().replace(libc::strdup(text.as_ptr())).cast()) };
        Ok(())
    }

    /// `src_addr` and `dest_addr`, unless they are NULL.
    pub fn addresses(&self) -> impl Iterator<Item = (&'static str, Vec<u8>)> {
        ADDRESSES.iter().filter_map(|field| {
            let (at, len) = (self.locate(field).ok()?, self.number(&format!("{}len", field.path)).ok()?);
            // SAFETY: a pointer lies there, which is null or has that many bytes behind it.
            let bytes = unsafe {
                NonNull::slice_from_raw_parts(NonNull::new(at.cast::<*mut u8>().read())?, len as usize).as_ref()
            };
            Some((field.path, bytes.to_vec()))
        })
    }

    pub fn set_address(&mut self, path: &str, bytes: &[u8]) -> Result<()> {
        let at = self.locate(find(ADDRESSES.iter(), path)?)?;
        let len = self.locate(find(numbers(), &format!("{path}len"))?)?;
        // SAFETY: the field owns memory from `malloc`, or null, and `fi_freeinfo` frees the new one, which has room.
        unsafe {
            let copy = NonNull::new(libc::malloc(bytes.len())).ok_or_else(|| Error::Setup("out of memory".into()))?;
            copy.cast::<u8>().as_ptr().copy_from(bytes.as_ptr(), bytes.len());
            libc::free(at.cast::<*mut libc::c_void>().replace(copy.as_ptr()));
            len.cast::<usize>().write(bytes.len());
        }
        Ok(())
    }

    /// Whether `fabric_attr.fabric` or `domain_attr.domain` points to `object`, or without one, is NULL.
    pub fn refers_to(&self, path: &str, object: Option<&dyn Object>) -> Result<bool> {
        let at = self.locate(find(OBJECTS.iter(), path)?)?;
        let wanted = object.map_or(Ok(null_mut()), |object| object.fid().raw::<sys::fid>())?;
        // SAFETY: a pointer lies there, which is only compared.
        Ok(unsafe { at.cast::<*mut sys::fid>().read() } == wanted)
    }

    /// Makes that field point to `object`, which must stay open for as long as these hints are used.
    pub fn refer_to(&mut self, path: &str, object: &dyn Object) -> Result<()> {
        let (at, raw) = (self.locate(find(OBJECTS.iter(), path)?)?, object.fid().raw::<sys::fid>()?);
        // SAFETY: a pointer to such an object lies there, which `fi_freeinfo` does not follow.
        unsafe { at.cast::<*mut sys::fid>().write(raw) };
        Ok(())
    }

    /// Every number that libfabric 1.17 has, by path.
    pub fn numbers(&self) -> impl Iterator<Item = (&'static str, u64)> {
        numbers().filter_map(|field| Some((field.path, self.number(field.path).ok()?)))
    }

    pub fn texts(&self) -> impl Iterator<Item = (&'static str, String)> {
        TEXTS.iter().filter_map(|field| Some((field.path, self.text(field.path).ok()?)))
    }
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: the library allocated it, and we own it.
        unsafe { (self.library.freeinfo)(self.raw()) }
    }
}
