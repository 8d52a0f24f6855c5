//! What all of libfabric's objects share: opening, binding, controlling and closing.

use crate::error::{Error, Result, check};
use crate::scratch::Guarded;
use crate::{setup_lock, sys};
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ptr::null_mut;
use std::rc::Rc;

/// Calls through an object's table of operations, as the headers' inline functions do. Where those would crash,
/// because the provider left out a table or a function, this gives `-FI_ENOSYS`.
macro_rules! operation {
    ($table:expr, $name:ident($($argument:expr),* $(,)?)) => {
        match $table.as_ref().and_then(|table| table.$name) {
            Some(function) => function($($argument),*),
            None => -libc::ENOSYS as _,
        }
    };
}
pub(crate) use operation;

/// An open object. It is closed by [`Object::close`], or else when nothing needs it any more.
pub struct Fid {
    /// Null once closed.
    raw: Cell<*mut sys::fid>,
    /// What must outlive the object, by address.
    kept: RefCell<BTreeMap<usize, Rc<dyn Any>>>,
}

impl Fid {
    /// `open` is given the place for the object's pointer. `T` begins with a `fid`, as all objects do.
    pub(crate) fn open<T>(
        call: &'static str,
        parent: Option<&Rc<Self>>,
        open: impl FnOnce(&mut *mut T) -> c_int,
    ) -> Result<Rc<Self>> {
        let (_lock, mut raw) = (setup_lock(), null_mut());
        check(call, open(&mut raw))?;
        let fid = Rc::new(Self { raw: Cell::new(raw.cast()), kept: RefCell::default() });
        parent.into_iter().for_each(|parent| fid.keep(parent));
        Ok(fid)
    }

    /// The pointer, as the type that was opened or as `fid`.
    #[inline]
    pub(crate) fn raw<T>(&self) -> Result<*mut T> {
        let raw = self.raw.get();
        if raw.is_null() { Err(Error::Invalid("the object is closed".into())) } else { Ok(raw.cast()) }
    }

    #[inline]
    pub(crate) fn keep<T: Any>(&self, needed: &Rc<T>) {
        self.kept.borrow_mut().entry(Rc::as_ptr(needed) as usize).or_insert_with(|| needed.clone());
    }

    pub(crate) fn bind(&self, call: &'static str, to: &Self, flags: u64) -> Result<()> {
        let (_lock, fid, to) = (setup_lock(), self.raw::<sys::fid>()?, to.raw()?);
        // SAFETY: both objects are open.
        check(call, unsafe { operation!((*fid).ops, bind(fid, to, flags)) })
    }

    pub(crate) fn enable(&self, call: &'static str) -> Result<()> {
        let (_lock, fid) = (setup_lock(), self.raw::<sys::fid>()?);
        // SAFETY: the object is open, and this command takes no argument.
        check(call, unsafe { operation!((*fid).ops, control(fid, sys::FI_ENABLE as c_int, null_mut())) })
    }

    fn close(&self) -> Result<()> {
        let fid = self.raw::<sys::fid>()?;
        // SAFETY: the object is open, and is marked as closed if this succeeds.
        check("fi_close", unsafe { operation!((*fid).ops, close(fid)) })?;
        self.raw.set(null_mut());
        self.kept.take();
        Ok(())
    }
}

impl Drop for Fid {
    fn drop(&mut self) {
        if !self.raw.get().is_null() && self.close().is_err() {
            // The provider may go on using them.
            std::mem::forget(self.kept.take());
        }
    }
}

pub trait Object {
    #[doc(hidden)]
    fn fid(&self) -> &Rc<Fid>;

    /// `fi_close`, now. It is for the provider to refuse while others depend on the object, which then stays open.
    fn close(&mut self) -> Result<()> {
        self.fid().close()
    }

    /// `fi_control`, with a pointer to 8 bytes that hold `value`. Returns those bytes afterwards.
    fn control(&self, command: c_int, value: u64) -> Result<u64> {
        // The argument of any other command holds pointers, or is larger.
        let known = [sys::FI_GETFIDFLAG, sys::FI_SETFIDFLAG, sys::FI_GETOPSFLAG, sys::FI_SETOPSFLAG, sys::FI_GETWAIT];
        let also = [sys::FI_ENABLE, sys::FI_BACKLOG, sys::FI_GETWAITOBJ];
        let defined = (0..=sys::FI_SET_VAL as c_int).contains(&command);
        if defined && !known.iter().chain(&also).any(|&known| known as c_int == command) {
            return Err(Error::Invalid(format!("fi_control's command {command} does not take a plain number")));
        }
        let (fid, mut argument) = (self.fid().raw::<sys::fid>()?, Guarded::new(8)?);
        argument.bytes().copy_from_slice(&value.to_ne_bytes());
        // SAFETY: the object is open, and the argument has guards.
        let rc: c_int = unsafe { operation!((*fid).ops, control(fid, command, argument.pointer())) };
        argument.check("fi_control's argument")?;
        check("fi_control", rc)?;
        // SAFETY: those are 8 aligned bytes.
        Ok(unsafe { argument.pointer::<u64>().read() })
    }
}

/// Implements [`Object`] for structures with a field `fid`.
macro_rules! objects {
    ($($type:ty),*) => {$(
        impl $crate::object::Object for $type {
            fn fid(&self) -> &std::rc::Rc<$crate::object::Fid> {
                &self.fid
            }
        }
    )*};
}
pub(crate) use objects;

/// Lends an object to a second thread, for a call that the manual allows beside a blocking one.
pub(crate) struct Shared<T>(pub *mut T);

// SAFETY: each user makes only such a call, within a scope in which the object stays open.
unsafe impl<T> Sync for Shared<T> {}
// SAFETY: likewise.
unsafe impl<T> Send for Shared<T> {}

impl<T> Shared<T> {
    pub fn get(&self) -> *mut T {
        self.0
    }
}

/// Runs `blocking`. Meanwhile a second thread calls `beside` after each `interval`, for as long as it returns true.
pub(crate) fn with_timer<T>(
    interval: Option<std::time::Duration>,
    mut beside: impl FnMut() -> bool + Send,
    blocking: impl FnOnce() -> T,
) -> T {
    use std::sync::mpsc::{RecvTimeoutError, channel};
    let Some(interval) = interval else { return blocking() };
    std::thread::scope(|scope| {
        let (_running, ended) = channel::<()>();
        scope.spawn(move || while ended.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) && beside() {});
        blocking()
    })
}
