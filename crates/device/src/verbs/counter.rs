//! The verbs of completion counters.

use super::admin::{command, create, destroy};
use super::device::model_of;
use super::qp::Qp;
use super::{code, write_sized};
use crate::nic::{CompletionCounter, MAX_COUNT};
use crate::runtime;
use crate::status::UNSUPPORTED;
use crate::sys::{self, ibv_comp_cntr, ibv_comp_cntr_init_attr, ibv_context, ibv_qp};
use std::ffi::c_int;

const COUNTS_WORK_REQUESTS: u32 = 0;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn _ibv_query_comp_cntr_caps(
    context: *mut ibv_context,
    caps: *mut sys::ibv_comp_cntr_caps,
    bytes: usize,
) -> c_int {
    let value = sys::ibv_comp_cntr_caps { max_value: MAX_COUNT, max_counters: 512, supported_qp_attach_ops: 0b11_1111 };
    // SAFETY: the context is open, and `caps` has that many bytes.
    unsafe {
        if model_of(context).is_recent() { write_sized(caps, bytes as u32, 0, value) } else { code(Err(UNSUPPORTED)) }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_create_comp_cntr(
    context: *mut ibv_context,
    attr: *mut ibv_comp_cntr_init_attr,
) -> *mut ibv_comp_cntr {
    // SAFETY: the contracts are the same.
    unsafe { efadv_create_comp_cntr(context, attr, &mut Default::default(), 0) }
}

/// A counter in the caller's own memory, for a GPU to read, is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn efadv_create_comp_cntr(
    context: *mut ibv_context,
    attr: *mut ibv_comp_cntr_init_attr,
    efa_attr: *mut sys::efadv_comp_cntr_init_attr,
    _inlen: u32,
) -> *mut ibv_comp_cntr {
    // SAFETY: the context is open, and both attributes are valid.
    unsafe {
        let offered = model_of(context).is_recent() && (*attr).kind == COUNTS_WORK_REQUESTS && (*efa_attr).flags == 0;
        let make = || match offered {
            true => runtime::with(|nic| Ok(Box::new(ibv_comp_cntr { context, handle: nic.create_counter() }))),
            false => Err(UNSUPPORTED),
        };
        create(context, |_| None, make)
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_destroy_comp_cntr(counter: *mut ibv_comp_cntr) -> c_int {
    // SAFETY: the counter came from `efadv_create_comp_cntr`.
    unsafe { destroy((*counter).context, counter, |nic| nic.destroy_counter((*counter).handle)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ibv_qp_attach_comp_cntr(
    qp: *mut ibv_qp,
    counter: *mut ibv_comp_cntr,
    attr: *mut sys::ibv_qp_attach_comp_cntr_attr,
) -> c_int {
    // SAFETY: the queue pair and the counter are live, and `attr` is valid.
    unsafe {
        command((*qp).context, |nic| nic.attach_counter((*qp.cast::<Qp>()).address, (*counter).handle, (*attr).op_mask))
    }
}

macro_rules! verbs {
    ($field:ident: $set:ident $increase:ident $read:ident) => {
        verbs!($set, |own, value| own.$field = value);
        verbs!($increase, |own, amount| own.$field = own.$field.wrapping_add(amount));

        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $read(counter: *mut ibv_comp_cntr, value: *mut u64) -> c_int {
            // SAFETY: the counter is live, and `value` is valid.
            code(runtime::with(|nic| unsafe { Ok(value.write(nic.counter((*counter).handle)?.$field & MAX_COUNT)) }))
        }
    };
    ($name:ident, $change:expr) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(counter: *mut ibv_comp_cntr, value: u64) -> c_int {
            let change: fn(&mut CompletionCounter, u64) = $change;
            // SAFETY: the counter is live.
            unsafe { command((*counter).context, |nic| nic.counter((*counter).handle).map(|own| change(own, value))) }
        }
    };
}

verbs!(successes: ibv_set_comp_cntr ibv_inc_comp_cntr ibv_read_comp_cntr);
verbs!(errors: ibv_set_err_comp_cntr ibv_inc_err_comp_cntr ibv_read_err_comp_cntr);
