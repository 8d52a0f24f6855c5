//! What the engine asks of a host: interactive programs, the libfabric that was loaded, and the owners of queue pairs.

use std::fs;
use std::time::{Duration, Instant};

use fabcheck::base::cancel::Cancel;
use fabcheck::base::digest::digest;
use fabcheck::base::process::{Ending, Finished};
use fabcheck::hosts::lab::Lab;
use fabcheck::hosts::{Host, LocalWatch, Owner, ReadLine, Spawn};
use fabcheck::spec::lab::LabOptions;

use crate::common::{Said, Sandbox, wait_until};

fn lab() -> (Lab, Host) {
    let lab = Lab::start(&LabOptions::default(), &Cancel::default()).unwrap();
    let host = connect(&lab, 0);
    (lab, host)
}

fn connect(lab: &Lab, index: usize) -> Host {
    Host::connect(&lab.hosts().unwrap().hosts[index], &Cancel::default()).unwrap()
}

fn shell(sandbox: &Sandbox, script: &str) -> Spawn {
    let script = format!("cd {} || exit; {script}", sandbox.dir().display());
    Spawn { argv: vec!["bash".into(), "-c".into(), script], keep_bytes: Some(1000), ..Spawn::default() }
}

fn run(host: &Host, spawn: Spawn) -> Finished {
    let finished = host.run(spawn, &[], Some(Duration::from_secs(60)), &Cancel::default()).unwrap();
    assert_eq!(finished.ending, Ending::Status(0), "{}", finished.output.text());
    finished
}

fn compile(sandbox: &Sandbox, source: &str, args: &[&str]) {
    sandbox.write("source.c", source);
    Said::from(sandbox.program("cc").arg("source.c").args(args).output().unwrap()).expect(0, &[]);
}

#[test]
fn an_interactive_program_gets_and_gives_long_lines_until_it_ends() {
    let (sandbox, (_lab, host), cancel) = (Sandbox::new(), lab(), Cancel::default());
    let mut process = host.spawn_interactive(
        shell(&sandbox, "sed -u -n '/^end$/q; p'; echo why >&2; printf last; exit 3"),
        std::sync::mpsc::channel().0,
    );
    assert!(matches!(process.read_line(Some(Instant::now()), &cancel), Ok(ReadLine::TimedOut)));
    for line in (0..200).map(|round| round.to_string()).chain([String::new(), "é".repeat(600 << 10)]) {
        process.write_line(&line);
        assert!(matches!(process.read_line(None, &cancel), Ok(ReadLine::Line(read)) if read == line));
    }
    process.write_line("end");
    assert!(matches!(process.read_line(None, &cancel), Ok(ReadLine::Line(read)) if read == "last"));
    assert!(matches!(process.read_line(None, &cancel), Ok(ReadLine::Ended(Ending::Status(3)))));
    assert_eq!(process.so_far().stderr.text(), "why\n");

    let mut missing = host.spawn_interactive(
        Spawn { argv: vec!["no-such-program".into()], ..Spawn::default() },
        std::sync::mpsc::channel().0,
    );
    assert!(matches!(missing.read_line(None, &cancel), Ok(ReadLine::Ended(Ending::Missing))));
}

#[test]
fn a_program_that_does_not_read_holds_up_nothing_else() {
    let (sandbox, (_lab, host)) = (Sandbox::new(), lab());
    let mut deaf = host.spawn_interactive(shell(&sandbox, "exec sleep 600"), std::sync::mpsc::channel().0);
    deaf.write_line(&"x".repeat(3 << 20));
    run(&host, shell(&sandbox, "true"));
    assert!(matches!(deaf.read_line(Some(Instant::now()), &Cancel::default()), Ok(ReadLine::TimedOut)));
}

#[test]
fn each_libfabric_that_a_script_loads_is_noted_and_its_output_is_unchanged() {
    let (sandbox, (_lab, host)) = (Sandbox::new(), lab());
    let libraries = ["linked", "opened late", "unused"].map(|dir| sandbox.write(&format!("{dir}/libfabric.so.1"), ""));
    let libraries = libraries.map(|path| path.display().to_string());
    for path in &libraries {
        compile(&sandbox, "int f(void) { return 0; }", &["-shared", "-Wl,-soname,libfabric.so.1", "-o", path]);
    }
    compile(&sandbox, "int f(void); int main(void) { return f(); }", &[&libraries[2], "-o", "links"]);
    let opens = "#include <dlfcn.h>\nint main(int c, char **v) { dlopen(v[1], RTLD_NOW); __builtin_trap(); }";
    compile(&sandbox, opens, &["-ldl", "-o", "opens"]);
    let script = r#"exec 3>&1 2>/dev/null; LD_LIBRARY_PATH=$PWD/linked ./links; ./opens "$PWD/opened late/libfabric.so.1"; echo done"#;
    let finished = run(&host, Spawn { note_libfabric: true, ..shell(&sandbox, script) });
    assert_eq!(finished.libfabrics, libraries[..2]);
    assert_eq!(finished.output.text(), "done\n");

    // Neither a lost environment nor a relative path hides a program that runs for a while.
    compile(
        &sandbox,
        "#include <unistd.h>\nint f(void); int main(void) { return f() + sleep(2); }",
        &[&libraries[2], "-o", "lasts"],
    );
    let script = r#"(cd linked; LD_LIBRARY_PATH=. ../lasts) & env -i LD_LIBRARY_PATH="$PWD/opened late" ./lasts; wait"#;
    assert_eq!(run(&host, Spawn { note_libfabric: true, ..shell(&sandbox, script) }).libfabrics, libraries[..2]);
}

#[test]
fn a_library_that_is_rebuilt_in_place_gets_a_new_hash() {
    let (sandbox, (_lab, host)) = (Sandbox::new(), lab());
    let file = sandbox.write("libfabric.so.1.2", "old").canonicalize().unwrap();
    std::os::unix::fs::symlink(&file, sandbox.path("link")).unwrap();
    let identify = |name| host.identify(sandbox.path(name).to_str().unwrap(), &Cancel::default());
    let modified = file.metadata().unwrap().modified().unwrap();
    wait_until("its hash may be kept", || modified.elapsed().is_ok_and(|age| age > Duration::from_millis(2100)));
    for contents in ["old", "new", "NEW"] {
        if contents != "old" {
            fs::write(&file, contents).unwrap();
            fs::File::open(&file).unwrap().set_modified(modified).unwrap();
        }
        let found = identify("link").unwrap();
        assert_eq!((found.path.as_ref(), found.sha256), (file.as_path(), digest(contents, 32)));
    }
    assert!(identify("gone").unwrap_err().to_string().contains("has no file"));
}

/// Has a queue pair until its stdin ends.
const OWNER: &str = r#"#include <infiniband/verbs.h>
#include <stdio.h>
int main(void) {
    struct ibv_context *device = ibv_open_device(ibv_get_device_list(NULL)[0]);
    struct ibv_cq *cq = ibv_create_cq(device, 1, NULL, NULL, 0);
    struct ibv_qp_init_attr attr = {.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_UD, .cap = {1, 1, 1, 1}};
    struct ibv_qp *qp = ibv_create_qp(ibv_alloc_pd(device), &attr);
    puts("made"), fflush(stdout), getchar();
    return ibv_destroy_qp(qp);
}"#;

#[test]
fn a_watch_finds_every_owner_of_a_queue_pair_on_its_host_and_no_other() {
    let (sandbox, (lab, host), cancel) = (Sandbox::new(), lab(), Cancel::default());
    let (stranger, neighbour) = (connect(&lab, 0), connect(&lab, 1));
    compile(&sandbox, OWNER, &["-libverbs", "-o", "owner"]);
    let owner = |name: &str| shell(&sandbox, &format!("ln owner {name} && ./{name}"));
    let started = |name| {
        let mut process = stranger.spawn_interactive(owner(name), std::sync::mpsc::channel().0);
        assert!(matches!(process.read_line(None, &cancel), Ok(ReadLine::Line(_))));
        process
    };
    run(&stranger, owner("ended"));
    run(
        &stranger,
        shell(&sandbox, "ln owner killed; coproc { exec ./killed; }; read -r _ <&$COPROC; kill -9 $!; wait"),
    );
    let _lasting = started("lasting");
    // A session's start is known to a clock tick.
    std::thread::sleep(Duration::from_millis(20));

    let (watch, local) = (host.watch(&cancel).unwrap(), LocalWatch::start(host.spec.sysfs.as_ref().unwrap()).unwrap());
    run(&host, owner("ours"));
    run(&stranger, owner("brief"));
    run(&neighbour, owner("elsewhere"));
    let later = host.watch(&cancel).unwrap();
    let summary = |owners: Vec<Owner>| {
        assert!(owners.iter().all(|owner| owner.same_user && owner.device == "rdmap16s0"), "{owners:?}");
        let mut lines: Vec<_> =
            owners.iter().map(|it| format!("{} {} {}", it.command, it.ours, it.new_session)).collect();
        lines.sort();
        lines
    };
    assert_eq!(summary(later.finish(&cancel).unwrap()), ["lasting false false"]);
    assert_eq!(summary(watch.finish(&cancel).unwrap()), ["brief false true", "lasting false false", "ours true true"]);
    // The whole lab descends from this process.
    assert_eq!(summary(local.finish().unwrap()), ["brief true true", "lasting true false", "ours true true"]);
}

/// Any other name would take the place of the C library's, and change what programs do on the lab.
#[test]
fn the_software_device_exports_only_verbs() {
    let sandbox = Sandbox::new();
    let library = fabcheck::base::payload::DEVICE.write_into(sandbox.dir()).unwrap();
    let said = Said::from(sandbox.program("nm").args(["-D", "--defined-only"]).arg(library).output().unwrap());
    let names = said.expect(0, &["ibv_open_device"]).stdout.lines().filter_map(|line| line.split(' ').next_back());
    let is_verb = |name: &&str| ["ibv_", "_ibv_", "efadv_"].iter().any(|prefix| name.starts_with(prefix));
    assert_eq!(names.filter(|name| !is_verb(name)).collect::<Vec<_>>(), ["__asan_default_options"]);
}
