use super::check;
use crate::{Family, Plan, Profile};

const ORDERED: &str = "tx_attr.msg_order=FI_ORDER_SAS rx_attr.msg_order=FI_ORDER_SAS";

/// Each has a setup, steps that are refused for the rule, and the nearest that are allowed.
#[rustfmt::skip]
const CASES: &[(&str, &str, &str, &str)] = &[
    ("", "a send; a write", "has no receive", "a send; a write; b recv"),
    ("", "b recv; a send; a av_remove b", "address is in use", "b recv; a send; wait; a av_remove b"),
    ("", "b trecv from=a; b av_remove a", "address is in use", "b trecv; b av_remove a"),
    ("", "b recv size=64; a send size=65", "too small", "b recv size=128/2; a send size=128"),
    ("", "b recv; b recv size=99; a send; c send size=99", "too small", "b recv size=99 times=2; a send; c send size=99"),
    (ORDERED, "b recv; b recv size=99; a send size=99; a send", "too small", "b recv; b recv size=99; a send; a send size=99"),
    ("", "b recv; b recv from=a; c send; a send", "only message", "b recv from=c; b recv from=a; c send; a send"),
    ("", "b recv times=2; a send size=0; c send size=0", "told apart", "b recv times=2; a send; c send"),
    ("", "a write to=c", "not use the device", "a write to=d"),
    ("", "a writemsg flags=FI_MORE", "needs another", "a writemsg flags=FI_MORE; a write"),
    ("", "a read key=wrong; a read", "may be disabled", "a read; wait; a read key=wrong"),
    ("", "a send; a write times=40; b recv", "queue may be full", "a send; b recv; a write times=40"),
    ("", "b recv times=2; a send; c send; a close", "orphan", "b recv times=2; a send; c send; wait; a close"),
    ("", "b recv as=r; b cancel r; b recv; a send", "races", "b recv as=r; b cancel r; wait; b recv; a send"),
    ("", "a tsend tag=1; a tsend tag=2; b trecvmsg tag=2 flags=FI_PEEK; b trecv tag=1; b trecv tag=2", "behind another",
         "a tsend tag=2; b trecvmsg tag=2 flags=FI_PEEK; b trecv tag=2"),
    ("wait=FI_WAIT_FD", "b cq_sread; a send; b recv", "no receive yet", "b recv; b cq_sread; a send"),
    ("", "b mr_reg as=m; a write region=m; b close m", "may be in use", "b mr_reg as=m; a write region=m; wait; b close m"),
    ("", "b mr_reg as=m; a read region=m at=4095", "outside", "b mr_reg as=m; a read region=m at=4095 expect=refused"),
    ("", "a setopt FI_OPT_MIN_MULTI_RECV", "before fi_enable", "a open until=bound; a setopt FI_OPT_MIN_MULTI_RECV"),
];

#[test]
fn each_rule_refuses_its_mistake_and_no_more() {
    let profile = Profile::of(Family::Efa);
    for (setup, wrong, rule, right) in CASES {
        let refusal = check(&profile, &Plan::of(setup, wrong)).expect_err(wrong);
        assert!(refusal.contains(rule), "{wrong}: {refusal}");
        assert_eq!(check(&profile, &Plan::of(setup, right)), Ok(()), "{right}");
    }
}

#[test]
fn a_datagram_needs_its_receive_first() {
    let late = Plan::of("", "a send; b recv");
    assert!(check(&Profile::of(Family::EfaDgram), &late).is_err());
    assert_eq!(check(&Profile::of(Family::EfaDirect), &late), Ok(()));
}
