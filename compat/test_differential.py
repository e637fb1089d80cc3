"""The differential tester without Cassandra: one node is the reference for three whose replicas differ."""

import re
from collections import Counter

import pytest
from differential.compare import compare
from differential.generate import generate
from differential.script import Script, Statement, Upkeep
from differential.shrink import golden, shrink
from differential.targets import start_gyre
from differential.twins import ShardedSchema, run_twins


@pytest.fixture(scope="module")
def one(tmp_path_factory):
    with start_gyre(tmp_path_factory.mktemp("differential") / "one", 1) as gyre:
        yield gyre


def plain(script):
    return script._replace(steps=[step._replace(page_size=step.page_size and 5000) for step in script.statements()])


def test_pages_flushes_and_replicas_that_differ_change_no_answer(one, tmp_path):
    scripts, counts = [generate(seed, 750) for seed in range(4)], Counter()
    with start_gyre(tmp_path / "three", 3) as three:
        answers = three.run(scripts)
    for script, expected, actual in zip(scripts, one.run([*map(plain, scripts)]), answers):
        assert compare(script, expected, actual, counts, known=False) == []
    assert counts["statements compared"] == 3000
    assert counts["queries that returned rows"] > 500
    assert counts["conditional writes that took effect"] > 30
    assert three.tables_diverged > three.tables_probed / 2


def test_a_planted_fault_is_found_and_shrunk(one):
    class LosesDeletes:
        def run(self, scripts):
            def spoil(step):
                is_delete = isinstance(step, Statement) and step.cql.startswith("DELETE FROM t0")
                return step._replace(cql=step.cql.replace("TIMESTAMP 1", "TIMESTAMP -1")) if is_delete else step

            return one.run([script._replace(steps=[*map(spoil, script.steps)]) for script in scripts])

    whole, faulty = generate(1, 1500), LosesDeletes()
    script = Script(whole.keyspace, [s for s in whole.steps if isinstance(s, Upkeep) or s.tables in ((), ("t0",))])
    found = compare(script, one.run([script])[0], faulty.run([script])[0], Counter())
    short, difference = shrink(script, found[0], one, faulty)

    verbs = [statement.cql.split()[0] for statement in short.steps if not statement.cql.startswith("CREATE")]
    assert len(verbs) == 3 and "DELETE" in verbs and verbs[-1] == "SELECT"
    assert "> CREATE TABLE t0" in golden(short, difference)


def test_sharded_tables_answer_as_their_plain_twins(one):
    scripts, counts = [generate(seed, 750, ShardedSchema) for seed in range(4)], Counter()
    assert run_twins(scripts, one, one, counts) == [[]] * 4
    assert counts["queries with equal rows"] > 500
    for by in ("salt", "time", "range"):
        assert any(f"'by': '{by}'" in it.cql for script in scripts for it in script.statements())


def test_a_twin_that_reads_in_the_wrong_order_is_found(one):
    class NeverReverses:
        def run(self, scripts):
            def spoil(step):
                return step._replace(cql=re.sub(r" ORDER BY c\d+ \w+(, c\d+ \w+)*", "", step.cql))

            return one.run([script._replace(steps=[*map(spoil, script.statements())]) for script in scripts])

    [found] = run_twins([generate(2, 750, ShardedSchema)], NeverReverses(), one, Counter())
    assert found and all("ORDER BY" in difference.statement.cql for difference in found)
