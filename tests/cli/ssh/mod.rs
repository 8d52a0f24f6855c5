//! Both ssh transports against the lab's real sshd: keys, host keys, configuration and jump hosts.

mod lab;

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use fabcheck_needs::needs;

use crate::common::{Said, Sandbox, project, wait_until};
use lab::Lab;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

/// Nothing listens on it, and no test is handed it.
const CLOSED_PORT: u16 = 1;
/// Leaves out the two cases that find real faults in libfabric 1.17.
const SOUND: &str = "not empty-delivery and not device-write";
const ENDLESS: &str = "cases: [{name: endless, client_command: [sleep, 987]}]";

/// The transport that fabcheck chooses for `host`, seen while a case runs.
fn chosen(lab: &Lab, host: &Value) -> &'static str {
    lab.sandbox.write("suite.yaml", ENDLESS);
    let mut run = lab.command(host).stdout(Stdio::null()).spawn().unwrap();
    let runs = |start: &str| lab.extra_processes().iter().any(|(_, line)| line.starts_with(start));
    wait_until("the case runs", || {
        assert_eq!(run.try_wait().unwrap(), None);
        runs("sleep 987")
    });
    let transport = if runs("ssh ") { "openssh" } else { "ssh2" };
    run.kill().and_then(|()| run.wait()).unwrap();
    lab.wait_until_idle();
    transport
}

#[test]
fn every_usual_type_of_user_key_logs_in() {
    let lab = Lab::up();
    for (name, options) in [
        ("a key with 100% odd name", &[][..]),
        ("rsa", &["-t", "rsa", "-b", "2048"]),
        ("rsa-pem", &["-t", "rsa", "-b", "2048", "-m", "PEM"]),
        ("ecdsa", &["-t", "ecdsa"]),
    ] {
        lab.authorize(&lab.new_key(name, options));
        lab.admits(json!({"identity": name}));
    }
    lab.authorize(&lab.new_key(".ssh/id_ed25519", &[]));
    lab.admits(json!({"identity": null}));
}

#[test]
fn a_host_that_has_no_key_exchange_in_common_with_libssh2_is_reached_by_openssh() {
    let lab = Lab::up();
    let config = lab.state("a/sshd_config");
    let only = "KexAlgorithms sntrup761x25519-sha512@openssh.com\n";
    fs::write(&config, format!("{only}{}", fs::read_to_string(&config).unwrap())).unwrap();
    let is_guard = |(_, line): &(i32, String)| line.contains(" guard ") && line.contains("/a/sshd_config");
    let guard = Pid::from_raw(lab.sandbox.processes().into_iter().find(is_guard).unwrap().0).unwrap();
    kill_process(fabcheck_agent::process::descendants(guard)[0], Signal::HUP).unwrap();
    let log = lab.state("a/sshd.log");
    wait_until("sshd listens again", || fs::read_to_string(&log).unwrap().matches("Server listening").count() == 2);
    lab.run(&lab.host(json!({"transport": "ssh2"}))).expect(3, &[]);
    assert_eq!(chosen(&lab, &lab.host(json!({}))), "openssh");
}

#[test]
fn a_refused_or_missing_user_key_is_named() {
    let lab = Lab::up();
    lab.new_key("stranger", &[]);
    lab.refuses(json!({"identity": "stranger"}), &["no key lets", "Set `user` and `identity`"]);
    lab.refuses(json!({"identity": "absent"}), &["no key lets", "absent: No such file"]);
}

/// This ssh has a way in that is in no file, as it has with a Kerberos ticket.
#[test]
fn ssh_is_tried_where_no_key_is_taken_and_no_transport_was_named() {
    let lab = Lab::up();
    lab.new_key("stranger", &[]);
    let script = format!("#!/bin/sh\nexec /usr/bin/ssh -i {} \"$@\"\n", lab.state("user_key").display());
    fs::set_permissions(lab.sandbox.write("bin/ssh", script), fs::Permissions::from_mode(0o755)).unwrap();
    for (transport, status, said) in [(None, 0, "1 passed"), (Some("ssh2"), 3, "no key lets")] {
        let mut command = lab.command(&lab.host(json!({"identity": "stranger", "transport": transport})));
        command.env("PATH", format!("{}:/usr/bin:/bin", lab.sandbox.path("bin").display()));
        Said::from(command.output().unwrap()).expect(status, &[said]);
    }
}

#[test]
fn a_key_with_a_passphrase_works_through_ssh_agent_only() {
    let mut lab = Lab::up();
    let public = lab.new_key("locked", &[]);
    lab.authorize(&public);
    lab.start_ssh_agent();
    fs::copy(lab.sandbox.path("locked"), lab.sandbox.path("unlocked")).unwrap();
    lab.tool("ssh-keygen", &["-qp", "-a1", "-N", "a passphrase", "-f", "locked"]);
    lab.refuses(json!({"identity": "locked"}), &["no key lets", "must be in ssh-agent"]);
    lab.tool("ssh-add", &["unlocked"]);
    lab.admits(json!({"identity": null}));

    // More keys come before it than sshd allows tries.
    lab.tool("ssh-add", &["-D"]);
    let others = ["k1", "k2", "k3", "k4", "k5", "k6", "k7"];
    others.iter().for_each(|name| drop(lab.new_key(name, &[])));
    lab.tool("ssh-add", &[&others[..], &["unlocked"]].concat());
    fs::remove_file(lab.sandbox.path("locked.pub")).unwrap();
    lab.admits(json!({"identity": "locked"}));
}

#[test]
fn host_keys_are_checked() {
    let lab = Lab::up();
    let (entry, own) = (lab.entry(), fs::read_to_string(lab.state("host_key.pub")).unwrap());
    let other = lab.new_key("other", &[]);
    let known = |text: String| json!({"known_hosts": lab.sandbox.write("known", text)});
    lab.refuses(known(format!("elsewhere {own}")), &["is not in", "ssh-keyscan -p"]);
    lab.refuses(known(format!("{entry} {other}")), &["(SHA256:", "does not match", "ssh-keygen -f"]);
    lab.refuses(known(format!("{entry} {own}@revoked * {own}")), &["is marked as revoked"]);

    // An entry without the port counts only for the key, and only if none has the port.
    lab.refuses(known(format!("{entry} {other}127.0.0.2 {own}")), &["does not match"]);
    lab.refuses(known(format!("127.0.0.2 {other}")), &["is not in"]);
    lab.admits(known(format!("127.0.0.2 {own}")));

    let hashed = known(format!("# a comment\n\nelsewhere {other}{entry} {own}"));
    lab.tool("ssh-keygen", &["-H", "-f", "known"]);
    assert!(!lab.sandbox.read("known").contains(&entry));
    lab.admits(hashed);

    lab.sandbox.write(".ssh/known_hosts", format!("{entry} {own}"));
    lab.admits(json!({"known_hosts": null}));

    let [first, second] = [("first", String::new()), ("second", format!("{entry} {other}"))]
        .map(|(name, text)| lab.sandbox.write(name, text).display().to_string());
    lab.sandbox.write(".ssh/config", format!("UserKnownHostsFile {first} {second}\n"));
    lab.refuses(json!({"known_hosts": null}), &[&format!("ssh-keygen -f {second} -R '{entry}'")]);

    lab.sandbox.write(".ssh/config", "StrictHostKeyChecking no\n");
    lab.refuses(known(format!("{entry} {other}")), &["does not match"]);
    lab.run(&lab.host(known(String::new()))).expect(0, &[]);
}

#[test]
fn rsa_and_ecdsa_host_keys_are_checked_too() {
    for options in [&["-t", "rsa", "-b", "2048"][..], &["-t", "ecdsa"]] {
        let lab = Lab::up();
        let public = lab.new_key("host", options);
        // sshd starts afresh for each connection, and reads its key again.
        fs::copy(lab.sandbox.path("host"), lab.state("host_key")).unwrap();
        fs::write(lab.state("host_key.pub"), &public).unwrap();
        lab.refuses(json!({}), &["does not match"]);
        lab.admits(json!({"known_hosts": lab.sandbox.write("known", format!("{} {public}", lab.entry()))}));
    }
}

#[test]
fn a_host_that_is_down_or_silent_is_named_and_the_wait_can_be_interrupted() {
    let lab = Lab::up();
    lab.refuses(json!({"port": CLOSED_PORT}), &["cannot connect to 127.0.0.2 port 1: Connection refused"]);

    let silent = TcpListener::bind((lab.a.address(), 0)).unwrap();
    let port = silent.local_addr().unwrap().port();
    for transport in ["ssh2", "openssh"] {
        let host = lab.host(json!({"port": port, "transport": transport, "connect_timeout": "1h"}));
        let mut run = lab.command(&host).stderr(Stdio::null()).spawn().unwrap();
        let _connection = silent.accept().unwrap();
        kill_process(Pid::from_child(&run), Signal::INT).unwrap();
        assert_eq!(run.wait().unwrap().code(), Some(130));
        assert_eq!(lab.extra_processes(), []);
    }
    lab.refuses(json!({"port": port, "connect_timeout": "300ms"}), &["within 300ms (`connect_timeout`)"]);
}

#[test]
fn a_name_is_never_an_option_or_a_command() {
    let lab = Lab::up();
    for (key, name) in [("address", "-V"), ("address", "a;b"), ("user", "-V"), ("jump", "-V")] {
        lab.run(&lab.host(json!({key: name, "transport": "openssh"})))
            .expect(2, &["hosts.yaml:1", "cannot be the name"]);
    }
}

#[test]
fn aliases_work_unasked_and_the_transport_suits_the_configuration() {
    let lab = Lab::up();
    let aliases = lab.sandbox.read("lab/ssh_config");
    lab.sandbox.write(".ssh/config", &aliases);
    // The client must be told the server's address, not its alias.
    lab.sandbox
        .write("pair.yaml", json!({"hosts": {"a": {"sysfs": lab.a.sysfs}, "b": {"sysfs": lab.b.sysfs}}}).to_string());
    lab.sandbox.run(&["run", &project("suites/efa-runt.yaml"), "--hosts", "pair.yaml"]).expect(0, &["1 passed"]);

    lab.sandbox.write(".ssh/config", format!("{aliases}Host *\n  RequestTTY force\n  RemoteCommand false\n"));
    lab.run(&json!({"transport": "openssh"})).expect(0, &[]);
    lab.run(&json!({"port": CLOSED_PORT})).expect(3, &["cannot connect to 127.0.0.2 port 1"]);
    lab.sandbox.write("broken", "Hots a\n");
    lab.run(&json!({"ssh_config": "broken"})).expect(3, &["broken: line 1", "hots"]);
    lab.sandbox.write("slow", "Match exec \"sleep 987\"\n");
    lab.run(&json!({"ssh_config": "slow", "connect_timeout": "300ms"})).expect(3, &["its configuration within 300ms"]);
    assert_eq!(chosen(&lab, &json!({})), "ssh2");

    lab.sandbox.write(".ssh/config", format!("{aliases}Match host 127.0.0.2\n  Ciphers aes256-ctr\n"));
    assert_eq!(chosen(&lab, &json!({})), "openssh");
    assert_eq!(chosen(&lab, &lab.host(json!({"ssh_config": "none"}))), "ssh2");
}

#[test]
fn with_home_moved_ssh_reads_the_systems_file_after_the_users() {
    let lab = Lab::up();
    let script = "#!/bin/sh\nexec /usr/bin/ssh -v -E \"$HOME/ssh.log\" \"$@\"\n";
    fs::set_permissions(lab.sandbox.write("bin/ssh", script), fs::Permissions::from_mode(0o755)).unwrap();
    lab.sandbox.write(".ssh/config", lab.sandbox.read("lab/ssh_config"));
    let mut command = lab.command(&json!({"transport": "openssh"}));
    command.env("PATH", format!("{}:/usr/bin:/bin", lab.sandbox.path("bin").display()));
    Said::from(command.output().unwrap()).expect(0, &[]);
    // The last ssh is the one that logs in.
    let log = lab.sandbox.read("ssh.log");
    let before_login = log.split("Connecting to").next().unwrap().rsplit("OpenSSH_").next().unwrap();
    assert!(before_login.contains("Reading configuration data /etc/ssh/ssh_config"), "{log}");

    lab.sandbox.write(".ssh/config", "\nHots a\n");
    lab.run(&json!({})).expect(3, &["/.ssh/config: line 2"]);
}

#[test]
fn without_a_configuration_no_ssh_is_run_and_the_lab_ignores_one() {
    let lab = Lab::up();
    let ssh = lab.sandbox.write("bin/ssh", "#!/bin/sh\nexit 1\n");
    fs::set_permissions(ssh, fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = lab.command(&lab.host(json!({})));
    command.env("PATH", format!("{}:/usr/bin:/bin", lab.sandbox.path("bin").display()));
    Said::from(command.output().unwrap()).expect(0, &[]);

    lab.sandbox.write(".ssh/config", "ProxyCommand false\n");
    lab.sandbox.run(&["run", "suite.yaml", "--lab"]).expect(0, &[]);
}

#[test]
fn certificates_and_patterns_go_to_openssh_unasked() {
    let lab = Lab::up();
    let own = fs::read_to_string(lab.state("host_key.pub")).unwrap();
    let known = lab.sandbox.write("known", format!("[127.0.0.*]:* {own}"));
    assert_eq!(chosen(&lab, &lab.host(json!({"known_hosts": known}))), "openssh");

    lab.authorize(&format!("cert-authority {}", lab.new_key("authority", &[])));
    lab.new_key("certified", &[]);
    lab.tool("ssh-keygen", &["-s", "authority", "-I", "test", "-n", fabcheck::hosts::own_user(), "certified.pub"]);
    assert_eq!(chosen(&lab, &lab.host(json!({"identity": "certified"}))), "openssh");
}

#[test]
fn the_jump_key_takes_a_chain_and_says_which_hop_failed() {
    let lab = Lab::up();
    let (address, port) = (lab.b.address(), lab.b.port.unwrap());
    let hop = format!("{}@{address}:{port}", fabcheck::hosts::own_user());
    let through = |jump: &str| lab.host(json!({"jump": jump}));
    lab.run(&through(&hop)).expect(0, &[]);
    lab.run(&through(&format!("{hop},{hop}"))).expect(0, &[]);
    let accepted = fs::read_to_string(lab.state("b/sshd.log")).unwrap().matches("Accepted publickey").count();
    assert_eq!(accepted, 3);

    lab.run(&through(&format!("{address}:{CLOSED_PORT}")))
        .expect(3, &["its jump host", "127.0.0.3 port 1: Connection refused"]);
    lab.run(&lab.host(json!({"jump": hop, "port": CLOSED_PORT}))).expect(3, &["127.0.0.2 port 1: its jump host says"]);
    lab.run(&lab.host(json!({"jump": hop, "transport": "ssh2"}))).expect(3, &["ssh2 cannot go through a jump host"]);

    let key = fs::read_to_string(lab.state("host_key.pub")).unwrap();
    for (known, cause) in [(lab.entry(), "its jump host"), (format!("[{address}]:{port}"), "127.0.0.2 port")] {
        let known = lab.sandbox.write("known", format!("{known} {key}"));
        lab.run(&lab.host(json!({"jump": hop, "known_hosts": known}))).expect(3, &[cause, "host key"]);
    }
}

#[test]
fn behind_a_jump_host_each_hop_keeps_its_own_strictness_and_the_cure_works() {
    let lab = Lab::up();
    let hop = format!("{}:{}", lab.b.address(), lab.b.port.unwrap());
    let host = lab.host(json!({"jump": hop, "known_hosts": lab.sandbox.write("known", "")}));
    let configure = |a: &str, b: &str| {
        let text = format!("Host 127.0.0.2\n StrictHostKeyChecking {a}\nHost 127.0.0.3\n StrictHostKeyChecking {b}\n");
        lab.sandbox.write(".ssh/config", text);
    };
    configure("no", "yes");
    lab.run(&host).expect(3, &["its jump host", "host key is known for [127.0.0.3]"]);
    assert_eq!(lab.sandbox.read("known"), "");

    configure("yes", "accept-new");
    let said = lab.run(&host);
    let cure = said.expect(3, &["the host key of 127.0.0.2"]).stderr.split_once("log in once: ").unwrap().1;
    assert!(cure.contains("ProxyCommand"), "{cure}");
    lab.tool("sh", &["-c", &format!("{} true", cure.trim().replace("=ask", "=accept-new"))]);
    lab.run(&host).expect(0, &[]);
}

/// The lab is in a network namespace, to which the only door is the jump host's sshd.
#[needs(own_network)]
#[test]
fn the_shipped_suites_pass_through_a_jump_host_that_cannot_be_bypassed() {
    let sandbox = Sandbox::new();
    let (unshare, enter) = match rustix::process::geteuid().is_root() {
        true => (&["--net"][..], "--net"),
        false => (&["--net", "--map-current-user", "--keep-caps"][..], "--net --user --preserve-credentials"),
    };
    let isolated = |script: &str| {
        let script = format!("PATH=$PATH:/usr/sbin ip link set lo up && {script}");
        sandbox.program("unshare").args(unshare).args(["sh", "-c", &script, env!("CARGO_BIN_EXE_fabcheck")]).output()
    };
    Said::from(isolated(r#""$0" lab up --dir lab"#).unwrap()).expect(0, &[]);
    let lab = Lab::of(sandbox);
    let sandbox = &lab.sandbox;
    let hosts = json!({"hosts": {"a": {"sysfs": lab.a.sysfs}, "b": {"sysfs": lab.b.sysfs}}});
    sandbox.write("hosts.yaml", hosts.to_string());
    // Nothing of the lab listens on this side.
    assert!(TcpListener::bind((lab.a.address(), lab.a.port.unwrap())).is_ok());
    let (inside, config) = (&sandbox.json("lab/lab.json")["guards"][0], lab.state("a/sshd_config"));
    let door = format!("ProxyCommand nsenter -t {inside} {enter} /usr/sbin/sshd -i -f {}", config.display());
    let aliases = sandbox.read("lab/ssh_config").replacen("Host a ", "Host bastion a ", 1);
    sandbox.write(".ssh/config", format!("{aliases}Host a b\n  ProxyJump bastion\nHost bastion\n  {door}\n"));

    let suites = ["suites/efa-runt.yaml", "suites/compat.yaml"].map(project);
    sandbox.run(&["run", &suites[0], &suites[1], "-k", SOUND, "--out", "out"]).expect(0, &["emulated"]);
    let run = sandbox.json("out/run.json");
    assert_eq!(run["cases"][0]["counters"]["server"]["rdma_read_bytes"], 196_608);
    assert!(run["cases"].as_array().unwrap().iter().all(|case| case["verdict"] == "pass"), "{run}");
    lab.wait_until_idle();
}

#[test]
fn hosts_pair_by_the_type_that_their_firmware_names() {
    let sandbox = Sandbox::new();
    let host = |(name, product): (&str, &str)| {
        sandbox.write(&format!("{name}/class/dmi/id/product_name"), product);
        (name.to_owned(), json!({"transport": "local", "sysfs": sandbox.path(name)}))
    };
    let types = ["p5.48xlarge", "c5n.18xlarge"];
    let hosts: Value = ["a", "b", "c", "d"].into_iter().zip(types.into_iter().cycle()).map(host).collect();
    sandbox.write("hosts.yaml", json!({"hosts": hosts}).to_string());
    sandbox.write("suite.yaml", "cases: [{name: trivial, client_command: ['true']}]");
    sandbox.run(&["matrix", "suite.yaml", "--instance-type", &types.join(",")]).expect(0, &["2 passed"]);
}

#[test]
fn hosts_that_share_a_home_folder_can_all_upload_at_once() {
    let sandbox = Sandbox::new();
    sandbox.write("suite.yaml", "cases: [{name: trivial, client_command: ['true']}]");
    sandbox.write("hosts.yaml", "hosts:\n  n[01-16]: {transport: local}\n");
    sandbox.run(&["run", "suite.yaml", "--out", "out"]).expect(0, &[]);
    assert_eq!(sandbox.json("out/run.json")["hosts"].as_object().unwrap().len(), 16);
    assert_eq!(
        fs::read_dir(sandbox.path(".cache/fabcheck")).unwrap().count(),
        2,
        "the agent and the library for stacks"
    );
}
