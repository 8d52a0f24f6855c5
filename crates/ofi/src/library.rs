//! The host's libfabric: its few exported functions, its version, and what it was built with.
//!
//! One binary serves every version from 1.17 on, whichever headers built it. The ABI only ever
//! appends to its structures, so three rules suffice: use the library's newest symbols and let it
//! allocate `fi_info`; touch only the fields of 1.17; and follow each structure that we allocate
//! with zeros (`scratch::Padded`).

use crate::dynamic::Dynamic;
use crate::error::{Error, Result};
use crate::{string, sys};
use std::ffi::{c_char, c_int, c_void};
use std::{path::PathBuf, sync::OnceLock};

const OLDEST_VERSION: u32 = 1 << 16 | 17;

type Info = *mut sys::fi_info;

pub struct Libfabric {
    pub(crate) getinfo: unsafe extern "C" fn(u32, *const c_char, *const c_char, u64, Info, *mut Info) -> c_int,
    pub(crate) dupinfo: unsafe extern "C" fn(Info) -> Info,
    pub(crate) freeinfo: unsafe extern "C" fn(Info),
    pub(crate) fabric: unsafe extern "C" fn(*mut sys::fi_fabric_attr, *mut *mut sys::fid_fabric, *mut c_void) -> c_int,
    getparams: unsafe extern "C" fn(*mut *mut sys::fi_param, *mut c_int) -> c_int,
    freeparams: unsafe extern "C" fn(*mut sys::fi_param),
    strerror: unsafe extern "C" fn(c_int) -> *const c_char,
    /// `fi_version()`. Asking for it makes providers act as for a program built against this library.
    pub api_version: u32,
    /// In full, such as `1.22.0amzn4.0`.
    pub version: String,
    pub path: PathBuf,
}

/// The kinds of device memory that a libfabric was compiled for.
#[derive(Clone, Copy)]
pub struct Build {
    pub hmem: bool,
    pub cuda: bool,
    pub neuron: bool,
    pub gdrcopy: bool,
    /// Whether it finds gdrcopy as `libgdrapi.so.2`. Before 2.4 it loads only `libgdrapi.so`, a developer's link.
    pub finds_versioned_gdrcopy: bool,
}

impl Libfabric {
    pub fn get() -> Result<&'static Self> {
        static LOADED: OnceLock<Result<Libfabric>> = OnceLock::new();
        LOADED.get_or_init(Self::load).as_ref().map_err(Clone::clone)
    }

    fn load() -> Result<Self> {
        type ToStr = unsafe extern "C" fn(*mut c_char, usize, *const c_void, sys::fi_type) -> *mut c_char;
        let library = Dynamic::open("libfabric.so.1").map_err(|error| match error.to_string() {
            // The loader has no error codes. It names the file that it misses, which may be a dependency.
            text if text.contains("libfabric.so.1: cannot open shared object file") => error.absent_as("no libfabric"),
            text => Error::Setup(format!("a broken libfabric: {text}")),
        })?;
        // SAFETY: the types are those of rdma/fabric.h; `text` and `place` outlive their uses.
        unsafe {
            let fi_version: unsafe extern "C" fn() -> u32 = library.function("fi_version")?;
            let api_version = fi_version();
            if api_version < OLDEST_VERSION {
                let (major, minor) = (api_version >> 16, api_version & 0xffff);
                return Err(Error::absent(format!(
                    "libfabric {major}.{minor} is too old: fabcheck needs 1.17 or later"
                )));
            }
            let mut text = [0; 128];
            let tostr: ToStr = library.function("fi_tostr_r")?;
            let unused = (&raw const api_version).cast();
            let version = string(tostr(text.as_mut_ptr(), text.len(), unused, sys::FI_TYPE_VERSION));
            let mut place: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(fi_version as *const c_void, &mut place);
            Ok(Self {
                getinfo: library.function("fi_getinfo")?,
                dupinfo: library.function("fi_dupinfo")?,
                freeinfo: library.function("fi_freeinfo")?,
                fabric: library.function("fi_fabric")?,
                getparams: library.function("fi_getparams")?,
                freeparams: library.function("fi_freeparams")?,
                strerror: library.function("fi_strerror")?,
                api_version,
                version,
                path: string(place.dli_fname).into(),
            })
        }
    }

    /// Major and minor.
    pub fn release(&self) -> (u32, u32) {
        (self.api_version >> 16, self.api_version & 0xffff)
    }

    /// Each environment variable that the library has defined so far, with its type.
    pub fn variables(&self) -> Vec<(String, &'static str)> {
        let (mut list, mut count) = (std::ptr::null_mut(), 0);
        // SAFETY: on success the list has `count` entries, until it is freed.
        let mut found: Vec<_> = unsafe {
            if (self.getparams)(&mut list, &mut count) != 0 || list.is_null() {
                return Vec::new();
            }
            let kind = |kind| match kind {
                sys::FI_PARAM_INT => "int",
                sys::FI_PARAM_BOOL => "bool",
                sys::FI_PARAM_SIZE_T => "size",
                _ => "string",
            };
            let all = std::slice::from_raw_parts(list, count as usize);
            let found = all.iter().map(|param| (string(param.name), kind(param.type_))).collect();
            (self.freeparams)(list);
            found
        };
        // The efa provider reads these with `getenv`, and does not define them.
        let file = std::fs::read(&self.path).unwrap_or_default();
        for name in ["FI_EFA_USE_HW_CNTR", "FI_EFA_USE_SQ_REQ_ID_64_BIT"] {
            if memchr::memmem::find(&file, format!("{name}\0").as_bytes()).is_some() {
                found.push((name.into(), "int"));
            }
        }
        found
    }

    /// Words for an error code of either sign.
    pub fn describe(&self, code: i64) -> String {
        // SAFETY: `fi_strerror` returns a static string for any code.
        let text = unsafe { string((self.strerror)(code.unsigned_abs() as c_int)) };
        format!("{text} ({})", code.unsigned_abs())
    }

    /// `error` in words, with those of `fi_strerror` for a return code.
    pub fn explain(error: &Error) -> String {
        match (error, Self::get()) {
            (Error::Returned { call, rc }, Ok(library)) => format!("{call}: {}", library.describe(*rc)),
            _ => error.to_string(),
        }
    }

    /// No call tells "not built in" from "no device". But whether libfabric links a vendor's library
    /// or loads it, its file names the vendor's functions exactly when it supports them.
    fn build(&self) -> Result<Build> {
        let file = std::fs::read(&self.path)
            .map_err(|error| Error::Setup(format!("cannot read {}: {error}", self.path.display())))?;
        let names = |function: &str| memchr::memmem::find(&file, format!("{function}\0").as_bytes()).is_some();
        let (cuda, neuron) = (names("cuPointerGetAttribute"), names("nrt_tensor_allocate"));
        let others = ["hsa_amd_pointer_info", "zeMemGetAllocProperties", "synInitialize"];
        Ok(Build {
            hmem: cuda || neuron || others.into_iter().any(names),
            cuda,
            neuron,
            gdrcopy: names("gdr_pin_buffer"),
            finds_versioned_gdrcopy: names("libgdrapi.so.2"),
        })
    }

    /// Fails unless `feature` holds for this build; `name` is what the user calls it.
    pub fn require(&self, name: &str, feature: impl Fn(Build) -> bool) -> Result<()> {
        static BUILD: OnceLock<Result<Build>> = OnceLock::new();
        let build = BUILD.get_or_init(|| self.build()).clone()?;
        if feature(build) {
            return Ok(());
        }
        let lacking = if build.hmem { name } else { "device-memory (HMEM)" };
        Err(Error::absent(format!("libfabric {} was built without {lacking} support", self.version)))
    }
}
