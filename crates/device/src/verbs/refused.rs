//! Verbs for what EFA, or this device, does not have.
//!
//! They read no argument, and in the C calling convention may then leave them undeclared.

use super::{code, set_errno};
use crate::status::UNSUPPORTED;
use std::ffi::c_void;

macro_rules! refuse {
    ($result:ty = $value:expr; $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> $result {
            set_errno(UNSUPPORTED);
            $value
        }
    )*};
}

refuse! { *mut c_void = std::ptr::null_mut();
    ibv_reg_mr_ex ibv_create_srq ibv_create_ah_from_wc ibv_import_device ibv_import_pd ibv_import_mr
    ibv_import_dm ibv_alloc_dmah
}

refuse! { i32 = code(Err(UNSUPPORTED));
    ibv_destroy_srq ibv_modify_srq ibv_query_srq ibv_resize_cq ibv_attach_mcast ibv_detach_mcast
    ibv_query_ece ibv_set_ece _ibv_query_gid_ex ibv_resolve_eth_l2_from_gid ibv_query_port_speed
}

refuse! { i32 = -1; ibv_get_async_event ibv_init_ah_from_wc ibv_rereg_mr ibv_get_device_index }
refuse! { isize = -(UNSUPPORTED.0 as isize); _ibv_query_gid_table }
refuse! { () = (); ibv_unimport_pd ibv_unimport_mr ibv_unimport_dm ibv_ack_async_event }
