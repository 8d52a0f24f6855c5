//! `fabcheck bench model`.

use fabcheck_needs::needs;

use crate::common::Sandbox;
use serde_json::json;

#[test]
fn the_model_gives_a_table_claims_and_a_plot() {
    let sandbox = Sandbox::new();
    let ours = sandbox.run(&["bench", "model", "--plot", "model.svg"]);
    ours.expect(0, &["     65536     64.69us      3.42us     1.01G    19.15G        77%\n"]);
    assert_eq!(ours.stdout.matches("PASS ").count(), 5);
    roxmltree::Document::parse(&sandbox.read("model.svg")).unwrap();
}

#[needs(shared)]
#[test]
fn the_table_and_the_claims_are_the_reference_program_s() {
    let (sandbox, shared) = (Sandbox::new(), std::env::var("FABCHECK_SHARED").unwrap());
    let source = std::fs::read_to_string(format!("{shared}/seeds/latency_model.py.txt")).unwrap();
    // Each change makes the reference fail another assertion first, or none.
    for (from, to, parameters, first_false) in [
        ("", "", "", None),
        ("LINE_GBPS = 25.0", "LINE_GBPS = 12.5", "line_gbit_per_sec: 100", None),
        ("\"stack\": 0.8e-6", "\"stack\": 0.1e-6", "tcp: {stack_us: 0.1}", Some(0)),
        ("LINE_GBPS = 25.0", "LINE_GBPS = 0.01", "line_gbit_per_sec: 0.08", Some(0)),
        ("LINE_GBPS = 25.0", "LINE_GBPS = 5000.0", "line_gbit_per_sec: 40000", Some(2)),
        ("LINE_GBPS = 25.0", "LINE_GBPS = 0.5", "line_gbit_per_sec: 4", Some(4)),
    ] {
        assert!(source.contains(from));
        sandbox.write("reference.py", source.replacen(from, to, 1));
        sandbox.write("parameters.yaml", parameters);
        let theirs = crate::common::Said::from(sandbox.program("python3").arg("reference.py").output().unwrap());
        let ours = sandbox.run(&["bench", "model", "--parameters", "parameters.yaml"]);
        let table = |said: &crate::common::Said| Vec::from_iter(said.stdout.lines().take(7).map(str::to_owned));
        assert_eq!((table(&ours), ours.status), (table(&theirs), theirs.status), "{parameters}");
        let mut claims = ours.stdout.lines().filter(|line| line.starts_with("PASS ") || line.starts_with("FAIL "));
        assert_eq!(claims.position(|line| line.starts_with("FAIL")), first_false, "{parameters}");
    }
}

#[test]
fn wrong_parameters_name_their_line() {
    let sandbox = Sandbox::new();
    for (text, said) in [
        ("tcp:\n  mtu: 0", "p.yaml:2: expected a number from 0.001"),
        ("\nrdma: {hca_us: -1}", "p.yaml:2: expected a number from 0 "),
        ("rdma:\n  hca_ns: 1", "Did you mean `hca_us`?"),
        ("[1]", "p.yaml:1"),
    ] {
        sandbox.write("p.yaml", text);
        sandbox.run(&["bench", "model", "--parameters", "p.yaml"]).expect(2, &[said]);
    }
}

#[test]
fn a_fit_recovers_known_costs_from_a_noisy_file() {
    let sandbox = Sandbox::new();
    let mut random = fastrand::Rng::with_seed(1);
    let row = |bytes: u64| {
        // Beyond 4 MiB another protocol takes over.
        let time_us = (12.0 + 0.25e-3 * bytes as f64) * if bytes > 4 << 20 { 3.0 } else { 0.95 + 0.1 * random.f64() };
        format!("{bytes};{}\r\n", format!("{time_us:.3}").replace('.', ","))
    };
    let rows: String = [0].into_iter().chain((0..=25).map(|power| 1 << power)).map(row).collect();
    sandbox.write("a <b> & c.csv", format!("\u{feff}Size;Latency (us)\r\n{rows}"));
    let fit = |more: &[&str]| sandbox.run(&[&["bench", "model", "--fit", "a <b> & c.csv"], more].concat());
    fit(&[]).expect(0, &["describes this sweep badly"]);
    fit(&["--to", "1"]).expect(2, &["at least 3 sizes"]);
    fit(&["--to", "4M", "--out", "out", "--plot", "fit.svg", "--against", "rdma"]).expect(0, &["model: {fixed_us: "]);

    let found = &sandbox.json("out/run.json")["cases"][0]["results"][0];
    for (cost, truth) in [("fixed_us", 12.0), ("ns_per_byte", 0.25)] {
        let margin = found[format!("{cost}_margin")].as_f64().unwrap();
        assert!((found[cost].as_f64().unwrap() - truth).abs() < margin && margin < 0.04 * truth, "{found}");
    }
    let svg = sandbox.read("fit.svg");
    let plot = roxmltree::Document::parse(&svg).unwrap();
    assert!(plot.descendants().any(|node| node.text() == Some("a <b> & c.csv")));
    // A dot and a residual for each size, and the legend's.
    assert_eq!(plot.descendants().filter(|node| node.has_tag_name("circle")).count(), 2 * 24 + 1);
}

#[test]
fn a_fit_of_calls_gives_one_message_s_cost_and_names_what_it_leaves_out() {
    let sandbox = Sandbox::new();
    let message_us = |bytes: u32| 10.0 + 1e-3 * f64::from(bytes);
    let call = |resp: u32| {
        let row = json!({"bytes": resp, "req": 2000, "mean_us": message_us(2000) + message_us(resp)});
        json!({"name": format!("pp[resp={resp}]"), "verdict": "pass", "results": [row]})
    };
    let cases =
        json!([call(64), call(4096), call(65536), {"name": "pp[resp=1M]", "verdict": "fail", "reason": "it crashed"}]);
    let run = json!({"format": 1, "fabcheck": "0.1.0", "started": "", "emulated": false, "complete": true,
                     "planned": 4, "hosts": {}, "cases": cases});
    sandbox.write("out/run.json", run.to_string());
    sandbox
        .run(&["bench", "model", "--fit", "out", "--out", "out"])
        .expect(0, &["model: {fixed_us: 10.0", "ns_per_byte: 1.000", "leaves out pp[resp=1M]: it crashed"]);
}
