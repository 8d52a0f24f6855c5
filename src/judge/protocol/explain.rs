//! Puts an inference into checks and into words.

use serde_json::json;

use super::{Protocol, Shown, Traffic, infer};
use crate::base::side::Sides;
use crate::judge::counters::Delta;
use crate::spec::env::{self, Env};
use crate::spec::expr::{Check, number_to_json};

fn number(count: u128) -> serde_json::Value {
    number_to_json((count as i128).into())
}

/// The checks of `protocol: expected`: the protocol, and for a runt read the size of the runt.
pub fn checks(
    expected: Protocol,
    shown: &Shown,
    traffic: &Traffic,
    counters: &Sides<Delta>,
    env: &Env,
    one_host: bool,
) -> Vec<Check> {
    if expected == Protocol::Any {
        return Vec::new();
    }
    let (held, problem) = match shown {
        Shown::OneOf(fitting) if fitting.len() > 1 && fitting.contains(&expected) => {
            let cure = if one_host { "On two hosts" } else { "With more `iterations` and `window: 1`" };
            (None, Some(format!("the counters fit {shown}, and cannot tell them apart. {cure} they may")))
        }
        Shown::OneOf(fitting) => (Some(fitting.contains(&expected)), None),
        Shown::Mixed => (Some(false), None),
        Shown::Nothing(why) => (None, Some(format!("the counters fit no protocol: {why}"))),
    };
    let read = |(side, name)| Some((format!("{side}.{name}"), number(Delta::get(&counters[side], name).ok()?)));
    let mut checks = vec![Check {
        expr: format!("protocol == {expected}"),
        held,
        left: Some(json!(shown.to_string())),
        right: Some(json!(expected.to_string())),
        part: None,
        values: expected.counters().filter_map(read).collect(),
        problem,
    }];
    if expected == Protocol::Runtread
        && held == Some(true)
        && let Ok(read) = infer::bytes_read(traffic, counters, one_host)
    {
        let runt = traffic.runt_bytes(env);
        let [least, most] = [runt.end(), runt.start()].map(|runt| traffic.bytes() - runt * traffic.messages);
        checks.push(Check {
            expr: if least == most {
                format!("bytes read == {least}")
            } else {
                format!("{least} <= bytes read <= {most}")
            },
            held: Some((least..=most).contains(&read)),
            left: Some(number(read)),
            right: Some(number(read.clamp(least, most))),
            part: None,
            values: [("bytes read".to_owned(), number(read))].into(),
            problem: None,
        });
    }
    checks
}

/// What the counters show, and the likeliest reason that it is not what was `expected`.
pub fn hint(expected: Option<Protocol>, shown: &Shown, traffic: &Traffic, env: &Env) -> Option<String> {
    use Protocol::*;
    let found = match shown {
        Shown::OneOf(fitting) => fitting[0],
        Shown::Mixed => {
            return Some("Some messages were runted and others read whole: the provider runts none while a read is in flight. With `window: 1` none is.".into());
        }
        Shown::Nothing(_) => return None,
    };
    let what = match (shown, found) {
        (Shown::OneOf(fitting), _) if fitting.len() > 1 => "every byte was sent",
        (_, Eager) => "each message was one packet",
        (_, Medium) => "each message was sent in several packets, unasked",
        (_, Longcts) => "every byte was sent as the receiver asked for it, and none was read",
        (_, Longread) => "the whole message was read, so nothing was runted",
        (_, Runtread) => "the first part was sent, and any rest was read",
        (_, RdmaWrite) => "the device wrote every byte",
        (_, Shm | Any) => "the data did not pass the device",
    };
    let is_off = |name: &str| env::is_off(env, name);
    // Assertions name no protocol, but a case that sets a runt size is about runts.
    let why = match (expected.or(env.contains_key("FI_EFA_RUNT_SIZE").then_some(Runtread)), found) {
        (Some(Longread | Runtread | RdmaWrite), Eager | Medium | Longcts) if is_off("FI_EFA_USE_DEVICE_RDMA") => {
            "FI_EFA_USE_DEVICE_RDMA is off on the client."
        }
        (Some(Longread | Runtread), Eager | Medium | Longcts) => {
            "Is FI_EFA_USE_DEVICE_RDMA on for both sides, and the size at least FI_EFA_INTER_MIN_READ_MESSAGE_SIZE?"
        }
        (Some(Runtread), Longread) if traffic.delivery => "The provider does not runt a delivery-complete message.",
        (Some(Runtread), Longread) if is_off("FI_EFA_RUNT_SIZE") => "FI_EFA_RUNT_SIZE is 0 on the client.",
        (Some(Runtread), Longread) => "Is FI_EFA_RUNT_SIZE set on the client?",
        (Some(Longread), Runtread) => "FI_EFA_RUNT_SIZE=0 on the client switches runts off.",
        (Some(RdmaWrite), Eager | Longcts | Longread) => {
            "The provider emulated the write. It writes by the device from libfabric 1.18 on, if both devices can."
        }
        (Some(Shm), _) if found != Shm && is_off("FI_EFA_ENABLE_SHM_TRANSFER") => "FI_EFA_ENABLE_SHM_TRANSFER is off.",
        (Some(Medium | Longcts), Medium | Longcts) if expected != Some(found) => {
            "FI_EFA_INTER_MAX_MEDIUM_MESSAGE_SIZE is where they switch."
        }
        _ => "",
    };
    Some(format!("The counters show {shown}: {what}. {why}").trim_end().to_owned())
}
