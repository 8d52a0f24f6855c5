//! The model's checks, and what it reports when one is broken.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Claim;

macro_rules! rules {
    ($($rule:ident $name:literal $manual:literal $says:literal)*) => {
        /// One thing that the manual promises.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        pub enum Rule {
            $(#[doc = $says] #[serde(rename = $name)] $rule,)*
        }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$rule),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$rule => $name,)* }
            }

            /// The page and section.
            pub fn manual(self) -> &'static str {
                match self { $(Self::$rule => $manual,)* }
            }

            pub fn says(self) -> &'static str {
                match self { $(Self::$rule => $says,)* }
            }
        }
    };
}

rules! {
    Crash "crash" "fabric(7) OVERVIEW" "No call that an application may make ends its process"
    Hang "hang" "fabric(7) OVERVIEW" "A call returns, and a blocking one by its timeout"
    Overrun "overrun" "fi_cq(3) COMPLETION FIELDS" "An output is written only within the size that was given"
    Accepted "accepted" "fi_getinfo(3) CAPABILITIES" "A valid call within what was advertised is accepted"
    Stated "stated" "the scenario" "What the scenario states by `expect`, `value` or `check` holds"
    Hints "hints" "fi_getinfo(3) DESCRIPTION" "Each result of `fi_getinfo` meets the hints"
    Consistent "consistent" "fi_endpoint(3) TRANSMIT CONTEXT ATTRIBUTES" "The fields of a `fi_info` agree with each other"
    Options "options" "fi_endpoint(3) fi_getopt / fi_setopt" "An option reads back as it was set, in its type's size and within its limit"
    Busy "busy" "fi_cq(3), fi_cntr(3), fi_av(3), fi_domain(3) fi_close" "Closing an object that is in use gives `-FI_EBUSY`"
    Address "address" "fi_av(3) fi_av_lookup, fi_av_straddr; fi_cm(3) fi_getname" "An address comes back whole or cut to the buffer, with its full length, and an unset one is refused"
    Index "index" "fi_av(3) fi_av_insert" "Each address is inserted, in a table at the lowest unused index"
    Key "key" "fi_mr(3) requested_key" "A region has the requested key, unless the provider chooses keys"
    Query "query" "fi_atomic(3) Query Atomic Attributes" "The domain and the endpoint agree on an atomic, and give its type's size"
    Completes "completes" "fi_msg(3) DESCRIPTION" "An operation that can complete does, while the application makes progress"
    Succeeds "succeeds" "fi_cq(3) fi_cq_read" "A valid operation completes without an error"
    Once "once" "fi_cq(3) COMPLETION FIELDS" "A completion has the context of an operation that has not completed yet"
    Queue "queue" "fi_endpoint(3) fi_ep_bind" "A completion comes on the queue that is bound for its direction"
    Silent "silent" "fi_msg(3) fi_inject; fi_endpoint(3) fi_ep_bind" "A success that was injected, or not selected, writes no completion"
    Flags "flags" "fi_cq(3) COMPLETION FLAGS" "A completion's flags name its operation, and nothing else"
    Length "length" "fi_cq(3) COMPLETION FIELDS" "`len` is the number of bytes received"
    Tag "tag" "fi_cq(3) COMPLETION FIELDS" "`tag` is the sender's, and an untagged receive has none"
    Data "data" "fi_cq(3) COMPLETION FIELDS" "`data` is the sender's, in all advertised bits"
    Source "source" "fi_cq(3) fi_cq_readfrom" "With `FI_SOURCE`, the source is the sender's address, or `FI_ADDR_NOTAVAIL` if that is not inserted"
    Bytes "bytes" "fi_msg(3), fi_rma(3), fi_atomic(3) DESCRIPTION" "Buffers hold what was sent, written, read or computed, by the time that a completion says so"
    Guard "guard" "fi_msg(3) ARGUMENTS; fi_getinfo(3) MODE" "Nothing outside a buffer changes, nor a context that the provider did not ask for"
    Match "match" "fi_tagged(3) DESCRIPTION" "A receive gets a message that was sent, of its kind, tag and source"
    Order "order" "fi_endpoint(3) msg_order; fi_msg(3) fi_recv" "Receives are searched in the order posted, and with `FI_ORDER_SAS` messages match in the order sent"
    Truncation "truncation" "fi_cq(3) COMPLETION FIELDS" "A receive that is too small fails, and with `FI_ETRUNC` `olen` is what was discarded"
    MultiRecv "multi-recv" "fi_msg(3) FLAGS" "Messages lie apart within the buffer, which is released last and when too little is left"
    Peek "peek" "fi_tagged(3) FLAGS" "A peek finds a message that has arrived, and otherwise fails with `FI_ENOMSG`"
    Cancel "cancel" "fi_endpoint(3) fi_cancel" "A cancelled receive completes, with `FI_ECANCELED` unless a message came first"
    Level "level" "fi_cq(3) COMPLETION EVENT SEMANTICS" "A send with `FI_MATCH_COMPLETE` completes only once a receive matches it"
    Refused "refused" "fi_domain(3) Resource Management" "An access outside a region's key, bounds or rights fails, as does one beyond a limit"
    ErrorEntry "error-entry" "fi_cq(3) fi_cq_readerr" "An error entry has a positive `err`, and its `err_data` is in the caller's buffer"
    Read "read" "fi_cq(3) RETURN VALUES" "Reading a queue gives entries, `-FI_EAGAIN`, or `-FI_EAVAIL` and then an error entry"
    Wakes "wakes" "fi_cq(3) fi_cq_sread; fi_cntr(3) fi_cntr_wait; fi_poll(3) fi_trywait" "A blocking call returns for a completion, an error, a signal or its timeout, and for nothing else"
    Counter "counter" "fi_cntr(3) DESCRIPTION; fi_endpoint(3) fi_ep_bind" "A counter counts each operation that it is bound for once, as a success or an error"
}

impl Rule {
    /// Whether a scenario cannot go on after this rule is broken. After any other, the rest is still checked.
    pub fn ends_scenario(self) -> bool {
        use Rule::*;
        matches!(self, Crash | Hang | Overrun | Accepted | Busy | Completes | Succeeds | Match | Cancel | Read)
    }
}

/// A broken rule.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    pub rule: Rule,
    /// The text of the step that it concerns.
    pub step: String,
    /// What came, beside what the rule allows in this instance.
    pub came: String,
    /// Absent where a crash, or the result of the latest call, says it all.
    pub claim: Option<Claim>,
}

impl Finding {
    pub fn new(rule: Rule, step: impl Into<String>, came: impl Into<String>) -> Self {
        Self { rule, step: step.into(), came: came.into(), claim: None }
    }

    pub fn claiming(self, claim: Claim) -> Self {
        Self { claim: Some(claim), ..self }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rule, step, came, .. } = self;
        write!(f, "step: {step}\ncame: {came}\nrule `{}`: {}. See {}", rule.name(), rule.says(), rule.manual())
    }
}
