"""The HTML report, used as a reader uses it."""

import json
from pathlib import Path
from urllib.parse import quote

import pytest

RUNT_SUITE = Path(__file__).parents[2] / "suites/efa-runt.yaml"
MARKUP = "</script><!--<script><img src=x onerror=\"document.title='ran'\"><b>&amp; {data}"
# WebDriver's codes for these keys.
ENTER, ESCAPE, DOWN = "\ue007", "\ue00c", "\ue015"


def case(name, verdict="pass", instance_type="p5", client="1.17", **keys):
    axes = {"instance_type": instance_type, "server_libfabric": "1.17", "client_libfabric": client}
    return {"name": name, "verdict": verdict, "provider": "efa", "axes": axes, **keys}


def program(log, command="true"):
    return {"argv": [], "env": {}, "command": command, "ending": {"status": 0}, "log": log}


def trace(kind, from_sides=("client",)):
    packet = {"at_ns": 0, "kind": kind, "bytes": 8, "local": False, "detail": f"begins {kind}"}
    packets = [{**packet, "from": side} for side in from_sides]
    return json.dumps({"packets": packets, "truncated": False})


MATRIX = [
    case("eager"),
    case("medium", client="2.6"),
    case("runt", "fail", client="2.6", reason="nothing was runted"),
    case("write", "skip", "c5n", reason="no rdma-write"),
    case("shm", instance_type="c5n", provider="shm"),
]


def test_a_real_failure_shows_all_its_evidence(fabcheck, open_run, tmp_path):
    flags = ["-k", "runt-read", "--lab", "--env", "FI_EFA_RUNT_SIZE=0", "--out", tmp_path / "run"]
    fabcheck("run", RUNT_SUITE, *flags, status=1)
    page = open_run(tmp_path / "run", "#case=runt-read")
    assert page.text("h1") == "Failed"
    assert page.find("#emulated").is_displayed()
    assert "left 262144, right 196608" in page.texts(".assertions .values")
    assert "rdma_read_bytes262,1440" in page.texts(".counters tr")
    assert "LONGREAD_TAGRTM" in page.texts(".from-client .kind")
    assert "RDMA_READ" in page.texts(".from-server .kind")
    assert ["verified_bytes" in log for log in page.texts(".log")] == [True, True]
    assert page.texts(".command pre")[-1].startswith("fabcheck run ")
    assert page.js("return performance.getEntriesByType('resource')") == []


def test_a_cell_of_the_grid_filters_the_cases(open_cases):
    page = open_cases(MATRIX)
    assert page.texts("#grid .version") == ["libfabric1.17", "libfabric1.17 ← 2.6"]
    assert page.texts("#grid button") == ["✓ 1 pass", "✕ 1 fail1 pass", "\u2013 1 skip", "✓ 1 pass"]
    page.find("#grid .fail").click()
    assert page.names() == ["runt", "medium"]
    assert page.text("#shown").endswith("2 cases in p5, efa, 1.17 ← 2.6")
    page.find("#grid [aria-pressed=true]").click()
    assert page.names() == ["runt", "eager", "medium", "shm", "write"]


def test_a_cell_with_an_expected_failure_is_not_clean(open_cases):
    page = open_cases([case("a"), case("b", "skip", expected_failure=True)])
    assert page.texts("#grid .xfail b") == ["◆ 1 xfail"]


def test_filters_combine_and_survive_a_reload(open_cases):
    page = open_cases(MATRIX)
    page.find("#states .pass").click()
    assert page.names() == ["eager", "medium", "shm"]
    page.find("[name=provider] [value=efa]").click()
    page.find("#search").send_keys("2.6 P5")
    page.driver.refresh()
    assert page.names() == ["medium"]
    page.find("#search").send_keys("zzz")
    assert page.text("#shown") == "No case matches"
    page.find("#clear").click()
    assert len(page.names()) == len(MATRIX)


def test_the_keyboard_is_enough(open_cases):
    page = open_cases(MATRIX)
    page.press("jjk")
    assert page.text("h3 a") == "eager"
    page.press("/")
    page.press("c5n" + ENTER)
    page.press(DOWN)
    assert (page.names(), page.text("h3 a")) == (["shm", "write"], "write")
    assert "write" in page.driver.switch_to.active_element.text
    page.press(ESCAPE)
    assert len(page.names()) == len(MATRIX)


def test_a_case_has_a_link(open_cases):
    name = "bw[size=64K,env=A=1&B=#2 100%+é]"
    page = open_cases([*MATRIX, case(name)])
    page.follow(page.find("#list li:nth-child(5) a"))
    page.driver.refresh()
    assert page.text("h3 a") == name
    assert "no case named gone" in open_cases(MATRIX, fragment="#case=gone").text("#case")


def test_markup_is_shown_as_text(open_cases):
    texts = dict.fromkeys(["reason", "hint", "suite", "again", "provider"], MARKUP)
    lists = {key: [MARKUP] for key in ["tags", "protocol", "retried"]}
    marked = case(MARKUP, "fail", MARKUP, MARKUP, trace="trace", **texts, **lists)
    marked["assertions"] = [{"expr": MARKUP, "problem": MARKUP, "values": {MARKUP: 1}}]
    marked["counters"] = {"server": {MARKUP: 2**64 + 1}, "client": {}}
    marked["results"] = [{"bytes": 0, MARKUP: 1}]
    marked["programs"] = {"client": program("log", MARKUP)}
    files = {"log": f"\x1b[31m{MARKUP}", "trace": trace(MARKUP)}
    page = open_cases([marked], files, f"#case={quote(MARKUP)}", hosts={MARKUP: {}}, started=MARKUP)
    for place in [".log", ".name", "h3 a", ".reason", ".hint", ".command pre", ".kind", "#grid th"]:
        assert MARKUP in page.texts(place), place
    assert page.texts(".counters td") == [MARKUP, "18,446,744,073,709,551,617", "absent"]
    assert (page.texts("img"), len(page.texts("script"))) == ([], 2)
    assert page.driver.title == "fabcheck: Failed"


def test_the_policy_forbids_markup_from_strings_and_requests(open_cases):
    page = open_cases(MATRIX)
    assert page.js("try { document.body.innerHTML = 'x' } catch (e) { return e.name }") == "TypeError"
    assert page.js("return fetch('data:,x').then(() => 'fetched', () => 'refused')") == "refused"
    assert any("Content Security Policy" in e["message"] for e in page.driver.get_log("browser"))


@pytest.mark.parametrize(
    ("cases", "planned", "word"),
    [([case("a")], 2, "Incomplete"), ([case("a", "skip")], 1, "Nothing ran"), ([], 0, "Nothing ran")],
)
def test_the_banner_is_not_green_without_a_whole_run(open_cases, cases, planned, word):
    green = open_cases([case("a")]).find("#banner").value_of_css_property("background-color")
    page = open_cases(cases, planned=planned)
    assert (page.text("h1"), page.find("#caveat").is_displayed()) == (word, True)
    assert page.find("#banner").value_of_css_property("background-color") != green


def test_plots_keep_emulated_speeds_apart_and_leave_out_failures(open_cases):
    def measured(name, size, rate, **keys):
        return case(name, results=[{"bytes": size, "mb_per_sec": rate}], **keys)

    page = open_cases(
        [
            measured("a", 64, 10, protocol=["eager"]),
            measured("b", 64, 30),
            measured("c", 2**20, 900, protocol=["medium", "longcts"]),
            measured("d", 64, 5000, emulated=True),
            measured("e", 64, 7000, verdict="fail"),
        ]
    )
    assert page.texts("figcaption") == ["Bandwidth, MB/s ", "Protocol ", "Bandwidth, MB/s emulated"]
    real = ["efa, 64 B: 20 MB/s, 2 results", "efa, 1 MiB: 900 MB/s, 1 result"]
    assert page.texts(".plot:first-child title") == real
    assert "not of EFA" in page.text(".plot:last-child .note")
    assert page.texts(".unsure title") == ["medium, 1 MiB: 1 case", "longcts, 1 MiB: 1 case"]
    page.follow(page.find(".sure"))
    assert page.text("h3 a") == "a"


def test_each_kind_of_time_has_its_own_plot(open_cases):
    def measured(name, row, **keys):
        return case(name, results=[{"bytes": 64, "mb_per_sec": 9, **row}], **keys)

    client = {"argv": ["/bin/fi_pingpong"], "env": {}, "command": "fi_pingpong"}
    page = open_cases(
        [
            measured("osu", {"latency_us": 2}),
            measured("fabtests", {"usec_per_xfer": 4}, programs={"server": None, "client": client}),
            measured("call", {"req": 64, "p50_us": 50}),
            measured("copy", {"p50_us": 7}),
        ]
    )
    assert page.texts("figcaption") == ["Latency, µs ", "Round trip, µs ", "Copy time, µs "]
    marks = ["3 µs, 2 results", "50 µs, 1 result", "7 µs, 1 result"]
    assert page.texts(".plot title") == [f"efa, 64 B: {mark}" for mark in marks]


def test_light_and_dark(open_cases):
    page = open_cases(MATRIX)
    before = page.find("body").value_of_css_property("background-color")
    page.find("#theme").click()
    assert page.find("body").value_of_css_property("background-color") != before


def test_ten_thousand_cases_stay_within_reach(open_cases):
    def one(n):
        keys = {"programs": {"client": program("log")}, "trace": "trace", "protocol": ["eager"]}
        keys["results"] = [{"bytes": n, "mb_per_sec": n + 1}]
        return case(f"case-{n:05}", "fail" if n == 9999 else "pass", f"t{n % 7}", f"v{n % 9}", **keys)

    files = {"log": "a line\n" * 5, "trace": trace("CTS", ["client", "server"] * 300)}
    page = open_cases([one(n) for n in range(10_000)], files)
    assert page.js("return document.querySelectorAll('*').length") < 4000
    assert page.text("#shown") == "1\u201350 of 10,000 cases"
    assert (page.text("h3 a"), page.text(".log")) == ("case-09999", files["log"])
    assert "400 later packets not drawn" in page.text("#case")
    page.find("#next").click()
    assert page.names()[0] == "case-00049"
    page.find("#search").send_keys("case-09876")
    assert page.names() == ["case-09876"]
    assert "The page has no room for it." in page.text("#case")
    page.driver.get(page.driver.current_url.split("#")[0] + "#case=case-07000")
    page.driver.refresh()
    assert page.text("#list [aria-current] .name") == "case-07000"


def test_the_heat_map_of_256_hosts_fits_the_page_and_leads_to_a_suspects_evidence(open_cases):
    names = [f"gpu-node-{number:03}" for number in range(255)] + [MARKUP]
    sound = {"state": "sound", "mb_per_sec": 1000.0, "relative_speed": 0.98}
    devices = {name: [{"name": f"rdmap{at}s0", **sound} for at in range(32)] for name in names}
    devices[names[70]][9]["state"] = "suspect"
    devices[names[71]][0]["state"] = "untested"
    devices[names[72]][0]["relative_speed"] = 0.6
    cases = [{"name": name, "verdict": "pass"} for name in names]
    cases[70] |= {"verdict": "fail", "reason": "rdmap9s0 corrupts data"}
    page = open_cases(cases, cluster={"devices": devices, "exclude": names[70]})

    assert page.texts(".tile b")[-1] == MARKUP
    assert page.find(".tile .suspect").get_attribute("title").startswith("gpu-node-070 rdmap9s0: suspect")
    colours = "return arguments[0].map(s => getComputedStyle(document.querySelector('.tile ' + s)).backgroundColor)"
    assert len(set(page.js(colours, [".suspect", ".untested", ".shade-0", ".shade-2"]))) == 4
    boxes = "return [...document.querySelectorAll(arguments[0])].map(e => e.getBoundingClientRect().toJSON())"
    squares, labels = page.js(boxes, ".tile i"), page.js(boxes, ".tile.pass b")
    assert len(squares) == 256 * 32
    assert min(box["width"] for box in squares) >= 10
    assert max(box["height"] for box in labels[:-1]) < 20, "a host's name takes more than a line"
    assert page.js("return document.documentElement.scrollWidth <= innerWidth")
    assert max(box["bottom"] for box in labels) - min(box["top"] for box in labels) < 2000
    page.follow(page.find(".tile.fail"))
    assert "rdmap9s0 corrupts data" in page.find("#cases").text
