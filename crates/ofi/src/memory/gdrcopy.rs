//! Whether gdrcopy's library and kernel driver are there.

use crate::dynamic::{Dynamic, call};
use crate::error::{Error, Result};
use crate::library::Libfabric;
use std::ffi::{c_int, c_void};

pub fn find_driver() -> Result<()> {
    let versioned = Libfabric::get()?.require("", |build| build.finds_versioned_gdrcopy).is_ok();
    let library = Dynamic::open("libgdrapi.so")
        .or_else(|error| if versioned { Dynamic::open("libgdrapi.so.2") } else { Err(error) })
        .map_err(|error| error.absent_as("no gdrcopy"))?;
    // SAFETY: as in gdrapi.h; the handle is closed only if it was opened.
    unsafe {
        let handle = call!(library, "gdr_open"() -> *mut c_void)?;
        if handle.is_null() {
            return Err(Error::absent("gdrcopy cannot open its driver: is the gdrdrv module loaded?"));
        }
        call!(library, "gdr_close"(handle => *mut c_void) -> c_int).map(drop)
    }
}
