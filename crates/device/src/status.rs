//! How things fail: `errno` values for verbs, and EFA's statuses for work requests.

use crate::sys;
use std::io::Write;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

pub const INVALID: Errno = Errno(libc::EINVAL);
pub const EXHAUSTED: Errno = Errno(libc::ENOMEM);
pub const UNSUPPORTED: Errno = Errno(libc::EOPNOTSUPP);

impl From<std::io::Error> for Errno {
    fn from(error: std::io::Error) -> Self {
        Self(error.raw_os_error().unwrap_or(libc::EIO))
    }
}

/// Says on stderr what an `errno` cannot.
pub fn complain(message: impl std::fmt::Display) {
    let _ = std::io::stderr().write_all(format!("fabcheck device: {message}\n").as_bytes());
}

/// EFA's completion status, which verbs reports as the vendor error (`efa_io_defs.h`).
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status(pub u32);

impl Status {
    pub const OK: Self = Self(0);
    pub const QP_INTERNAL_ERROR: Self = Self(2);
    pub const UNSUPPORTED_OP: Self = Self(3);
    pub const INVALID_AH: Self = Self(4);
    pub const INVALID_LKEY: Self = Self(5);
    pub const LOCAL_BAD_LENGTH: Self = Self(6);
    pub const REMOTE_BAD_ADDRESS: Self = Self(7);
    pub const BAD_DEST_QPN: Self = Self(9);
    pub const RNR: Self = Self(10);
    pub const REMOTE_BAD_LENGTH: Self = Self(11);
    pub const REMOTE_BAD_STATUS: Self = Self(12);
    pub const UNRESPONSIVE: Self = Self(13);
    pub const UNKNOWN_PEER: Self = Self(14);
    pub const UNREACHABLE: Self = Self(15);
    pub const FEATURE_MISMATCH: Self = Self(18);

    /// The status that libefa reports for this one.
    pub fn to_verbs(self) -> sys::ibv_wc_status {
        match self {
            Self::OK => sys::IBV_WC_SUCCESS,
            Self::QP_INTERNAL_ERROR | Self::UNSUPPORTED_OP | Self::INVALID_AH => sys::IBV_WC_LOC_QP_OP_ERR,
            Self::INVALID_LKEY => sys::IBV_WC_LOC_PROT_ERR,
            Self::LOCAL_BAD_LENGTH => sys::IBV_WC_LOC_LEN_ERR,
            Self::REMOTE_BAD_ADDRESS => sys::IBV_WC_REM_ACCESS_ERR,
            Self::BAD_DEST_QPN => sys::IBV_WC_REM_INV_RD_REQ_ERR,
            Self::RNR => sys::IBV_WC_RNR_RETRY_EXC_ERR,
            Self::REMOTE_BAD_LENGTH | Self::FEATURE_MISMATCH => sys::IBV_WC_REM_INV_REQ_ERR,
            Self::REMOTE_BAD_STATUS => sys::IBV_WC_BAD_RESP_ERR,
            Self::UNRESPONSIVE | Self::UNREACHABLE => sys::IBV_WC_RESP_TIMEOUT_ERR,
            Self::UNKNOWN_PEER => sys::IBV_WC_REM_OP_ERR,
            _ => sys::IBV_WC_GENERAL_ERR,
        }
    }
}
