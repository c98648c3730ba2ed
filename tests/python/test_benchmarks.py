import json

import pytest
from jobs import ROOT, run


@pytest.mark.parametrize(("name", "ranks"), [("sa2a_python", 2), ("polars_partition", None)])
def test_a_benchmark_checks_its_rows(name, ranks):
    options = ["--rows", "2000", "--partitions", "1", "7", "--rounds", "1"]
    lines = run(ROOT / f"bench/shuffle/{name}.py", *options, ranks=ranks).splitlines()
    results = [json.loads(line) for line in lines]
    assert [(result["partitions"], result["valid"]) for result in results] == [(1, True), (7, True)]
