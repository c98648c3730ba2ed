"""The comparison of Python with sa2a-bench, which is at TEST_BENCH."""

import json
import os

from jobs import ROOT, run


def test_both_programs_have_the_same_table():
    options = ["--rows", "2001", "--partitions", "1", "7", "--rounds", "1", "--pairs", "2"]
    lines = run(ROOT / "bench/shuffle/python_against_c.py", os.environ["TEST_BENCH"], *options)
    results = [json.loads(line) for line in lines.splitlines()]
    assert [(result["ranks"], result["partitions"]) for result in results] == [(2, 1), (2, 7)]
