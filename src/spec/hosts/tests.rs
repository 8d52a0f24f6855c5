use super::*;
use crate::spec::env::Env;

fn site(text: &str) -> Result<HostSource, InputError> {
    HostSource::from_tree(yaml::parse(text)?, Path::new("/site"))
}

#[test]
fn defaults_fill_in_and_hosts_pair_in_order() {
    let text = "defaults: {user: me, env: {A: 1, B: 1}}\nhosts:\n  a:\n  b: {user: you, identity: key, env: {B: 2}}\n";
    let HostSource::Hosts(Hosts { hosts, pairs, .. }) = site(text).unwrap() else { panic!() };
    assert_eq!((hosts["a"].address(), hosts["a"].user.as_deref()), ("a", Some("me")));
    assert_eq!(hosts["b"].user.as_deref(), Some("you"));
    assert_eq!(hosts["b"].env, Env::from([("A".into(), "1".into()), ("B".into(), "2".into())]));
    assert_eq!(hosts["b"].identity.as_deref(), Some(Path::new("/site/key")));
    assert_eq!(pairs, [Pair { server: "a".into(), client: "b".into() }]);
}

#[test]
fn faults_name_their_line_and_cure() {
    for (text, line, cure) in [
        ("hosts:\n  a:\n    adress: x", 3, "`address`"),
        ("hosts:\n  a: {port: 99999}", 2, "65535"),
        ("hosts:\n  a:\n    transport: locl", 3, "`local`"),
        ("hosts: {node: {}}\npairs:\n  - {server: node, client: nod}", 3, "`node`"),
        ("lab: true\nhosts: {a: {}}", 1, "Remove `lab`"),
        ("lab: true\ndefaults: {libfabric: /x}", 1, "Remove `defaults`"),
        ("lab: true\npairs: [{server: b, client: a}]", 1, "Remove `pairs`"),
        ("lab: true\nslurm: true", 1, "Remove `lab`"),
        ("slurm: true\npairs: [{server: a, client: b}]", 1, "Remove `pairs`"),
        ("slurm:\n  partiton: x", 2, "`partition`"),
        ("slurm:\n  instance_types:\n    p5: {node: 2}", 3, "`nodes`"),
        ("hosts:\n  a:\n  n[2-1]:", 3, "backwards"),
        ("hosts:\n  a[1-40000]:\n  b[1-40000]:", 3, "more than 65536"),
        ("hosts: [a, b]", 1, "a map"),
        ("hosts:\n  -oProxyCommand=x:", 2, "cannot be the name of a host"),
        ("hosts:\n  a: {address: '$(x)'}", 2, "cannot be the name of a host"),
        ("hosts:\n  a: {user: -x}", 2, "cannot be the name of a user"),
        ("hosts:\n  a: {jump: 'b,-x'}", 2, "cannot be the name of a jump host"),
    ] {
        let error = site(text).unwrap_err();
        assert!(error.to_string().contains(cure) && error.line == Some(line), "{error:?}");
    }
}

#[test]
fn a_host_list_shares_its_keys_and_a_later_entry_adds_to_them() {
    let text = "defaults: {user: me}\nhosts:\n  n[08-10]: {port: 1, fabric_address: '{name}-efa'}\n  n09: {port: 2}\n";
    let HostSource::Hosts(Hosts { hosts, .. }) = site(text).unwrap() else { panic!() };
    let shown = |host: &HostSpec| {
        format!("{}@{}:{} {}", host.user.clone().unwrap(), host.address(), host.port.unwrap(), host.fabric_address())
    };
    let hosts: Vec<_> = hosts.values().map(shown).collect();
    assert_eq!(hosts, ["me@n08:1 n08-efa", "me@n09:2 n09-efa", "me@n10:1 n10-efa"]);
}

#[test]
fn a_peer_is_told_an_address_that_it_can_use() {
    let own_name = rustix::system::uname().nodename().to_string_lossy().into_owned();
    for (hosts, user, address, fabric_address) in [
        ("me@n1: ", "me", "n1", "n1"),
        ("me@n1: {fabric_address: '{name}-efa'}", "me", "n1", "n1-efa"),
        ("a: {address: 'me@[::1]'}", "me", "::1", "::1"),
        ("a: {fabric_address: '[fd00::1]'}", "usual", "a", "fd00::1"),
        ("a: {transport: local}, b: ", "usual", "127.0.0.1", &own_name),
        ("a: {transport: local, fabric_address: x}, b: ", "usual", "127.0.0.1", "x"),
        ("a: {transport: local}, b: {transport: local}, c: {address: 127.0.0.2}", "usual", "127.0.0.1", "127.0.0.1"),
    ] {
        let HostSource::Hosts(site) = site(&format!("defaults: {{user: usual}}\nhosts: {{{hosts}}}")).unwrap() else {
            panic!()
        };
        let host = &site.hosts[0];
        assert_eq!(
            (host.user.as_deref(), host.address(), host.fabric_address()),
            (Some(user), address, fabric_address)
        );
    }
}

#[test]
fn hosts_pair_within_their_instance_type() {
    for (hosts, expected) in [
        ("a: ", "a-a"),
        ("'a,b,c': ", "a-b a-c"),
        ("a: {instance_type: x}, b: ", "a-b"),
        ("a: {instance_type: p5}, b: , c: {instance_type: p5.48xlarge}, d: , e: ", "a-c b-d b-e"),
        ("a: {instance_type: x}, 'b,c': ", "b-c b-a"),
    ] {
        let HostSource::Hosts(Hosts { pairs, .. }) = site(&format!("hosts: {{{hosts}}}")).unwrap() else { panic!() };
        let pairs: Vec<_> = pairs.iter().map(|pair| format!("{}-{}", pair.server, pair.client)).collect();
        assert_eq!(pairs.join(" "), expected);
    }
}

#[test]
fn a_lab_plays_the_wanted_types_unless_it_has_its_own() {
    let wanted = ["p5", "p5.48xlarge", "no-profile"].map(str::to_owned);
    for (text, played) in [("lab: true", "p5.48xlarge"), ("lab: {instance_types: c5n}", "c5n.18xlarge")] {
        let HostSource::Lab(lab) = site(text).unwrap().wanting(&wanted) else { panic!() };
        assert_eq!(lab.instance_types, [played]);
    }
}

#[test]
fn a_type_that_talks_only_to_its_own_kind_is_paired_with_no_other() {
    for (types, expected) in [
        (&["p4d", "p5"][..], "aa bb"),
        (&["p4d", "p4de", "c5n", "p5"], "aa bb cd"),
        (&["p4d", "p4d", "c5n"], "ab cc"),
        (&["p5", "p5", "p4d", "c5n"], "ab cc ad"),
    ] {
        let pairs = Pair::in_order(["a", "b", "c", "d"].into_iter().zip(types.iter().copied().map(Some)));
        assert_eq!(Vec::from_iter(pairs.into_iter().map(|pair| pair.server + &pair.client)).join(" "), expected);
    }
}
