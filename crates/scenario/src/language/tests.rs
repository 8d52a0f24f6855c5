use super::*;

fn spec(values: &[(&str, &[&str])], steps: &[&str]) -> Spec {
    let list = |values: &[&str]| values.iter().map(|&value| Value::One(value.into())).collect();
    Spec {
        values: values.iter().map(|&(name, values)| (name.into(), list(values))).collect(),
        steps: steps.iter().map(|&step| step.into()).collect(),
        ..Spec::default()
    }
}

#[test]
fn for_makes_every_combination() {
    let spec = spec(&[("t", &["", "t"]), ("n", &["1..2", "8K"])], &["b ${t}recv size=$n", "a ${t}send size=$n-1"]);
    let scenarios = spec.expand().unwrap();
    let labels: Vec<_> = scenarios.iter().map(|scenario| scenario.label.as_str()).collect();
    assert_eq!(labels, ["n=1", "n=2", "n=8K", "t=t, n=1", "t=t, n=2", "t=t, n=8K"]);
    assert_eq!(scenarios[5].steps[1].text, "a tsend size=8K-1");
    assert_eq!((scenarios[0].caps(), scenarios[5].caps()), (abi::MSG, abi::TAGGED));
}

#[test]
fn the_steps_decide_the_endpoints_and_capabilities() {
    let scenario = &spec(&[], &["a2 fi_write", "c recvmsg from=a flags=FI_MULTI_RECV"]).expand().unwrap()[0];
    assert_eq!(scenario.endpoints().iter().map(Name::to_string).collect::<Vec<_>>(), ["a", "a2", "b", "c"]);
    assert_eq!(scenario.caps(), abi::RMA | abi::MSG | abi::DIRECTED_RECV | abi::MULTI_RECV);
}

#[test]
fn expressions_have_their_usual_values() {
    for (text, value) in [
        ("2+3*4", 14),
        ("(2+3)*4", 20),
        ("1<<63|1", 1 << 63 | 1),
        ("-1", u64::MAX),
        ("~0xff&0xfff", 0xf00),
        ("FI_SEND|RECV", 3 << 10),
        ("min(max_size,1MiB)-1", 4999),
        ("max_size&8==8", 1),
        ("1.22<2.0", 1),
        ("7%4", 3),
    ] {
        assert_eq!(expr::evaluate(text, &|_| 5000), Ok(value), "{text}");
    }
}

#[test]
fn a_mistake_names_its_cause() {
    let deep = format!("a send size={}1", "(".repeat(100));
    for (step, says) in [
        ("a tsned", "Did you mean `tsend`"),
        ("send", "needs an endpoint"),
        ("é send", "no known action"),
        ("a send tag=1", "`tag` is no known key of this step"),
        ("a send size=8KB", "`8KB` is not a number"),
        ("a send size=1 + 2", "no space"),
        ("a sendmsg flags=FI_INJCT", "Did you mean `FI_INJECT`"),
        ("a send to=z", "not an endpoint"),
        ("a send size=$m", "`m` is no known name in `for`"),
        ("a cancel r", "`r` is no known label"),
        ("a getopt FI_OPT_MIN_MULTI_RCV", "Did you mean"),
        ("a enable expect=fine", "`fine` is not `ok`"),
        ("a mr_reg", "as=LABEL"),
        ("wait", "nothing would be checked"),
        (&deep, "nested deeper"),
    ] {
        let cause = spec(&[], &[step]).expand().unwrap_err().cause;
        assert!(cause.contains(says), "{step}: {cause}");
    }
}

#[test]
fn a_for_that_is_unused_empty_or_huge_is_refused() {
    for (values, says) in [(&["1"][..], "no step uses `$m`"), (&[], "has no value"), (&["0..99999999999"], "may make")]
    {
        let cause = spec(&[("m", values)], &["a send"]).expand().unwrap_err().cause;
        assert!(cause.contains(says), "{cause}");
    }
}
