"""The JSON Schemas accept what fabcheck ships and documents, and refuse a slip."""

import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

ROOT = Path(__file__).parents[2]
FIRST_KEYS = {"suite": {"cases"}, "hosts": {"hosts", "lab", "slurm"}, "matrix": {"axes"}}


def validator(kind):
    schema = json.loads(subprocess.check_output([sys.executable, "-m", "fabcheck", "schema", kind]))
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def examples():
    texts = [file.read_text() for file in [*ROOT.glob("*.yaml"), *ROOT.glob("suites/*.yaml")]]
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        texts += re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)
    # Through JSON, since a key such as 1.17 is text to fabcheck.
    return [json.loads(json.dumps(yaml.safe_load(text))) for text in texts]


@pytest.mark.parametrize("kind", FIRST_KEYS)
def test_examples_are_valid_and_a_slip_is_not(kind):
    schema = validator(kind)
    own = [example for example in examples() if isinstance(example, dict) and FIRST_KEYS[kind] & set(example)]
    assert own
    for example in own:
        schema.validate(example)
    assert not schema.is_valid({**own[0], "misspelt": 1})


def test_a_slip_inside_a_case_is_refused():
    schema = validator("suite")
    assert not schema.is_valid({"cases": [{"name": "a", "asert": []}]})
    assert not schema.is_valid({"cases": [{"name": "a", "workload": {"kind": "taged-bw"}}]})
