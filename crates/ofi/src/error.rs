//! Why a call failed.

use std::fmt;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// libfabric's `call` returned `rc`, which is normally a negated error code.
    Returned { call: &'static str, rc: i64 },
    /// libfabric wrote outside the memory that it was given.
    Overrun(String),
    /// The call was not made, because of an argument such as a closed object or a range outside its buffer.
    Invalid(String),
    /// This host lacks a library or a device.
    Absent(String),
    /// Memory or a device could not be set up.
    Setup(String),
    /// A copy to or from a device failed.
    Copy(String),
}

impl Error {
    pub(crate) fn absent(cause: impl Into<String>) -> Self {
        Self::Absent(cause.into())
    }

    /// Says that this error is the reason for `lack`.
    pub(crate) fn absent_as(self, lack: &str) -> Self {
        Self::Absent(format!("{lack}: {self}"))
    }

    /// Whether libfabric returned `-code`.
    #[inline]
    pub fn is(&self, code: i32) -> bool {
        matches!(self, Self::Returned { rc, .. } if *rc == -i64::from(code))
    }
}

/// For a call that returns 0 on success.
#[inline]
pub(crate) fn check(call: &'static str, rc: impl TryInto<i64>) -> Result<()> {
    match rc.try_into().unwrap_or(i64::MIN) {
        0 => Ok(()),
        rc => Err(Error::Returned { call, rc }),
    }
}

/// The words for a return code are the library's: see [`Libfabric::explain`](crate::Libfabric::explain).
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Returned { call, rc } => write!(f, "{call} returned {rc}"),
            Self::Overrun(cause)
            | Self::Invalid(cause)
            | Self::Absent(cause)
            | Self::Setup(cause)
            | Self::Copy(cause) => f.write_str(cause),
        }
    }
}

impl std::error::Error for Error {}
