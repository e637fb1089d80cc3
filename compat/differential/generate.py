"""Makes the script of a seed."""

from random import Random

from .queries import Query
from .schema import Schema
from .script import Script, Step, Upkeep
from .writes import Write

# Every script has as many spells between changeovers, so that many can share the restarts of one cluster.
SPELLS = 12


def generate(seed: int, length: int, make_schema: type[Schema] = Schema) -> Script:
    rng = Random(seed)
    schema = make_schema(rng)
    steps: list[Step] = [*schema.create()]
    first, spell, write_share = len(steps), 0, 0.8
    alterations = rng.sample(range(first, length), 3)
    for position in range(first, length):
        if position * SPELLS // length > spell:
            # Reads mend what they touch, so some spells have none, and let the replicas drift further apart.
            spell, write_share = spell + 1, rng.choice([0.2, 0.3, 0.3, 0.4, 1.0])
            steps.append(Upkeep.CHANGEOVER)
        if rng.random() < 0.004:
            steps.append(Upkeep.FLUSH if rng.random() < 0.9 else Upkeep.COMPACT)
        table = rng.choice(schema.tables)
        if position in alterations:
            steps.append(schema.alter())
        elif rng.random() < write_share:
            steps.append(Write(rng, table, position, is_late=position > 0.85 * length).statement())
        else:
            steps.append(Query(rng, table).statement())
    return Script(f"differential_{seed}", steps)
