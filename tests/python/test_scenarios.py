"""Scenarios from Python."""

import fabcheck
import pytest


@pytest.mark.parametrize("target", ["efa", "shm"])
def test_a_scenario_runs_for_each_of_its_values(site, target):
    steps = ["b trecv size=$n", "a tsend size=$n"]
    result = site.pair().run(target=target, scenario={"for": {"n": [0, "1M"]}, "steps": steps})
    assert result.results[0]["passed"] == 2


def test_a_broken_rule_fails_and_a_mistake_is_refused(site):
    with pytest.raises(fabcheck.Failed, match="rule `stated`"):
        site.pair().run(provider="tcp", scenario={"steps": ["a check tx_attr.size == 0"]})
    with pytest.raises(fabcheck.InputError, match="Did you mean `send`"):
        site.pair().run(provider="tcp", scenario={"steps": ["a sned"]})
