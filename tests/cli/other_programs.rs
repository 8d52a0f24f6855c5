//! Other people's tests and programs judge the software device.

use fabcheck_needs::needs;

use crate::common::{Said, Sandbox, case};

#[needs(pyverbs)]
#[test]
fn rdma_cores_tests_for_efa_pass() {
    let sandbox = Sandbox::new();
    // Debian ships them compressed, as documentation.
    let script = "cp -r /usr/share/doc/rdma-core/tests . && gunzip tests/*.gz && \
                  PYTHONPATH=. /usr/bin/python3 tests/run_tests.py test_efadv test_efa_srd";
    let said = sandbox.run(&["lab", "exec", "--", "sh", "-c", script]);
    assert!(said.expect(0, &["\nOK\n"]).stderr.contains("Ran ") && !said.stderr.contains("Ran 0"));
}

#[needs(perftest)]
#[test]
fn perftest_sends_on_srd() {
    let command = "ib_send_bw, -c, SRD, -x, 0, -F, -s, 4096, -n, 200, -p, '${port}'";
    let keys = format!(
        "server_command: [{command}]\nclient_command: [{command}, '${{server}}']\n\
         assert: [client.send_wrs == 200, server.recv_bytes == 200 * 4096]"
    );
    Sandbox::new().run_suite(&case(&keys), &[]).expect(0, &[]);
}

/// Runs the multi-latency seed, with fewer rounds, by the command that docs/lab.md gives.
fn multi_latency(mpi: &str, launcher: &str) {
    let (sandbox, prefix) = (Sandbox::new(), format!("{}/{mpi}/bin", std::env::var("FABCHECK_MPIS").unwrap()));
    let seed = format!("{}/seeds/multi_lat.py.txt", std::env::var("FABCHECK_SHARED").unwrap());
    let rounds = "skip_small=1, loop_small=20, skip_large=1, loop_large=2";
    sandbox.write("job.py", format!("import runpy\nrunpy.run_path({seed:?})['osu_multi_lat']({rounds})"));
    let mut command =
        sandbox.command(&["lab", "exec", "--protocols", "--", "timeout", "60", &format!("{prefix}/mpiexec")]);
    command.args(launcher.split(' ')).args([&format!("{prefix}/python"), "job.py"]);
    command.envs(["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"].map(|name| (name, "1")));
    Said::from(command.output().unwrap()).expect(0, &["\n   4194304 ", "\neager ", "\nlongread "]);
    assert!(std::fs::read_to_string(crate::common::project("docs/lab.md")).unwrap().contains(launcher));
}

#[needs(mpis, shared)]
#[test]
fn mpich_runs_the_multi_latency_seed_on_efa() {
    multi_latency("mpich", "-hosts a,b -n 2 -genvnone -genv FI_PROVIDER efa -genv MPIR_CVAR_CH4_NETMOD ofi");
}

#[needs(mpis, shared)]
#[test]
fn open_mpi_runs_the_multi_latency_seed_on_efa() {
    multi_latency(
        "openmpi",
        "--host a,b -n 2 --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include efa --mca coll ^han",
    );
}
