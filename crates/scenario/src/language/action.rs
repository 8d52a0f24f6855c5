//! What a step can do, and the keys that each action takes.

use crate::wire::{Form, RegisterForm, Verb};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Post(Verb, Form),
    Wait,
    Progress,
    ProgressThread,
    Need,
    Check,
    Open,
    Bind,
    Enable,
    Close,
    Exit,
    Fork,
    Buffer,
    Register(RegisterForm),
    Remap,
    Cancel,
    GetInfo,
    GetOpt,
    SetOpt,
    OpsFlag,
    GetName,
    Insert,
    Remove,
    Lookup,
    StrAddr,
    Read,
    Sread,
    Signal,
    ReadErr,
    TryWait,
    CounterWait,
    CounterChange { set: bool, errors: bool },
    QueryAtomic,
}

impl Action {
    /// Whether a later scenario could not tell that it was taken.
    pub fn keeps_endpoints(self) -> bool {
        use Action::*;
        !matches!(
            self,
            Open | Bind
                | Enable
                | Close
                | Exit
                | Fork
                | SetOpt
                | OpsFlag
                | Insert
                | Remove
                | Signal
                | ProgressThread
                | CounterChange { .. }
        )
    }
}

/// The keys of `setup` and `open`, besides hints and options.
const SETUP: &str = "api device memory local_mr desc share until insert format wait cq_size cqs batch err_data \
                     threshold selective counters counter_wait av av_count promised";
const REGISTER: &str = "as size iov access buffer key flags expect";

/// Each action with its keys. The first key takes the words that have no `=`, if it is `what`.
pub(super) const ACTIONS: &[(&str, Action, &str)] = &[
    ("wait", Action::Wait, "what"),
    ("progress", Action::Progress, "ms"),
    ("progress_thread", Action::ProgressThread, ""),
    ("need", Action::Need, "what"),
    ("check", Action::Check, "what"),
    ("open", Action::Open, SETUP),
    ("bind", Action::Bind, ""),
    ("enable", Action::Enable, "expect"),
    ("close", Action::Close, "what"),
    ("exit", Action::Exit, ""),
    ("fork", Action::Fork, ""),
    ("buffer", Action::Buffer, "as size"),
    ("mr_reg", Action::Register(RegisterForm::Reg), REGISTER),
    ("mr_regv", Action::Register(RegisterForm::Regv), REGISTER),
    ("mr_regattr", Action::Register(RegisterForm::Regattr), REGISTER),
    ("remap", Action::Remap, "what"),
    ("cancel", Action::Cancel, "what"),
    ("getinfo", Action::GetInfo, "api flags local_mr opened src_addr dest_addr expect"),
    ("getopt", Action::GetOpt, "what len value expect"),
    ("setopt", Action::SetOpt, "what len value expect"),
    ("setopsflag", Action::OpsFlag, "flags"),
    ("getname", Action::GetName, "len"),
    ("av_insert", Action::Insert, "what flags user_id fi_addr"),
    ("av_remove", Action::Remove, "what expect"),
    ("av_lookup", Action::Lookup, "what len"),
    ("av_straddr", Action::StrAddr, "what len"),
    ("cq_read", Action::Read, "cq"),
    ("cq_sread", Action::Sread, "cq timeout signal threshold expect"),
    ("cq_signal", Action::Signal, "cq"),
    ("cq_readerr", Action::ReadErr, "cq"),
    ("trywait", Action::TryWait, "cq timeout"),
    ("cntr_wait", Action::CounterWait, "counter threshold timeout adderr"),
    ("cntr_add", Action::CounterChange { set: false, errors: false }, "counter value"),
    ("cntr_adderr", Action::CounterChange { set: false, errors: true }, "counter value"),
    ("cntr_set", Action::CounterChange { set: true, errors: false }, "counter value"),
    ("cntr_seterr", Action::CounterChange { set: true, errors: true }, "counter value"),
    ("query_atomic", Action::QueryAtomic, "type op flags"),
];

const FORMS: [Form; 6] = [Form::Plain, Form::Vector, Form::Msg, Form::Inject, Form::Data, Form::InjectData];
/// Each family's calls, in the order of [`FORMS`].
const CALLS: [(Verb, &str); 9] = [
    (Verb::Send, "send sendv sendmsg inject senddata injectdata"),
    (Verb::Tsend, "tsend tsendv tsendmsg tinject tsenddata tinjectdata"),
    (Verb::Recv, "recv recvv recvmsg"),
    (Verb::Trecv, "trecv trecvv trecvmsg"),
    (Verb::Read, "read readv readmsg"),
    (Verb::Write, "write writev writemsg inject_write writedata inject_writedata"),
    (Verb::Atomic, "atomic atomicv atomicmsg inject_atomic"),
    (Verb::FetchAtomic, "fetch_atomic fetch_atomicv fetch_atomicmsg"),
    (Verb::CompareAtomic, "compare_atomic compare_atomicv compare_atomicmsg"),
];

pub(super) fn calls() -> impl Iterator<Item = (&'static str, Verb, Form)> {
    CALLS.iter().flat_map(|&(verb, names)| names.split(' ').zip(FORMS).map(move |(name, form)| (name, verb, form)))
}

/// Such as `tsendmsg`.
pub fn call_name(verb: Verb, form: Form) -> &'static str {
    calls().find(|call| (call.1, call.2) == (verb, form)).map_or("?", |call| call.0)
}

pub(super) fn post_keys(verb: Verb, form: Form) -> String {
    let msg = form == Form::Msg;
    let keys = [
        (true, "as times offset buffer null context expect full"),
        (!verb.is_atomic(), "size"),
        (verb.is_atomic(), "type op count"),
        (verb.receives(), "from"),
        (!verb.receives(), "to"),
        (matches!(verb, Verb::Tsend | Verb::Trecv), "tag"),
        (verb == Verb::Trecv, "ignore"),
        (verb == Verb::Trecv && msg, "claim"),
        (verb.is_remote(), "region at key"),
        (verb.is_remote() && msg, "rma_iov"),
        (msg || form == Form::Vector, "iov"),
        (msg, "flags"),
        (matches!(form, Form::Data | Form::InjectData) || msg && !verb.receives() && !verb.fetches(), "data"),
    ];
    keys.iter().filter(|(applies, _)| *applies).map(|(_, keys)| *keys).collect::<Vec<_>>().join(" ")
}
