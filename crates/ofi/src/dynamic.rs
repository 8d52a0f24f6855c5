//! Shared libraries loaded at run time. None is ever unloaded, so its functions stay valid.

use crate::error::{Error, Result};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use std::mem::ManuallyDrop;

pub struct Dynamic(ManuallyDrop<Library>);

impl Dynamic {
    pub fn open(name: &str) -> Result<Self> {
        // SAFETY: we load only system libraries that are made to be loaded so.
        unsafe { Library::open(Some(name), RTLD_NOW | RTLD_LOCAL) }
            .map(|library| Self(ManuallyDrop::new(library)))
            .map_err(|error| Error::absent(format!("cannot load {error}")))
    }

    /// The program's global scope, which holds whatever is preloaded.
    pub fn global() -> Self {
        Self(ManuallyDrop::new(Library::this()))
    }

    /// The default, so newest, version of a function.
    ///
    /// # Safety
    /// `F` is the type of a pointer to that function.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: the caller's promise.
        unsafe { self.0.get::<F>(name.as_bytes()) }
            .map(|symbol| *symbol)
            .map_err(|error| Error::absent(error.to_string()))
    }
}

/// Looks a function up and calls it; the arguments' types spell its signature.
macro_rules! call {
    ($library:expr, $name:literal($($value:expr => $type:ty),* $(,)?) -> $output:ty) => {
        $library
            .function::<unsafe extern "C" fn($($type),*) -> $output>($name)
            .map(|function| function($($value),*))
    };
}
pub(crate) use call;
