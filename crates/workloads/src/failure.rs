//! Why a workload ends without a result, and the exit status that says so.

use fabcheck_ofi::{Error, Libfabric};
use serde::{Deserialize, Serialize};
use std::{fmt, io::Write, thread, time::Duration};

pub type Result<T> = std::result::Result<T, Failure>;

/// The discriminant is the exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Setup = 1,
    Transfer = 2,
    Corrupt = 3,
    /// The provider does not advertise what is needed, or the host lacks it. This is `ENODATA`, as in fabtests.
    Unsupported = 61,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub status: Status,
    pub cause: String,
}

/// An error code from libfabric is never "unsupported": only `fi_getinfo` says what a provider lacks.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Absent(_) => Status::Unsupported,
            Error::Copy(_) => Status::Transfer,
            Error::Returned { .. } | Error::Overrun(_) | Error::Invalid(_) | Error::Setup(_) => Status::Setup,
        };
        Self::new(status, Libfabric::explain(&error))
    }
}

impl Failure {
    pub fn new(status: Status, cause: impl Into<String>) -> Self {
        // The cause must be one line, to be the last line.
        let cause = cause.into().trim_end().replace('\n', " ");
        Self { status, cause }
    }

    pub fn setup(cause: impl Into<String>) -> Self {
        Self::new(Status::Setup, cause)
    }

    pub fn transfer(cause: impl Into<String>) -> Self {
        Self::new(Status::Transfer, cause)
    }

    pub fn corrupt(cause: impl Into<String>) -> Self {
        Self::new(Status::Corrupt, cause)
    }

    pub fn unsupported(cause: impl Into<String>) -> Self {
        Self::new(Status::Unsupported, cause)
    }

    /// The same failure, said to have happened at `place`.
    pub fn at(self, place: impl fmt::Display) -> Self {
        Self::new(self.status, format!("{place}: {}", self.cause))
    }

    /// Prints the cause and ends the process.
    pub fn exit(&self) -> ! {
        let _ = writeln!(std::io::stderr().lock(), "{}", self.cause);
        // Providers log, and may block, in their exit handlers.
        crate::os::exit_now(self.status as i32)
    }

    /// Exits shortly even if clean-up hangs, as closing an endpoint can when its peer is gone.
    pub fn exit_soon(&self) {
        let failure = self.clone();
        thread::spawn(move || {
            thread::sleep(Duration::from_secs(3));
            failure.exit()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_error_code_of_libfabric_means_unsupported() {
        for code in [libc::ENOSYS, libc::EOPNOTSUPP, libc::ENODATA] {
            let failure = Failure::from(Error::Returned { call: "fi_enable", rc: (-code).into() });
            assert_eq!(failure.status, Status::Setup, "{}", failure.cause);
        }
    }
}
