"""The layout of the console's graph."""

import itertools
import random

from tests.support.topology import processor, topic, traced
from tidegate.console.privacy.layout import draw


def test_no_box_overlaps_another_and_only_cycles_run_backwards(tmp_path):
    generator, turned = random.Random(8), 0
    for cyclic in [False, True] * 10:
        pairs = [generator.sample(range(9), 2) for _ in range(12)]
        steps = [
            processor(f"p{number}", "INSERT INTO t{1} SELECT id FROM t{0}".format(*(pair if cyclic else sorted(pair))))
            for number, pair in enumerate(pairs)
        ]
        lineage = traced(tmp_path, *(topic(f"t{number}", identifiers={"id": "c"}) for number in range(9)), *steps)
        drawing = draw(lineage, lineage.fields, lineage.personal_links)
        assert (len(drawing.boxes), len(drawing.lines)) == (21, 24)
        for one, other in itertools.combinations(drawing.boxes, 2):
            assert one.x + one.width < other.x or one.y + one.height < other.y or other.y + other.height < one.y
        assert all(0 < box.y < box.y + box.height < drawing.height for box in drawing.boxes)
        backwards = sum(line.backwards for line in drawing.lines)
        assert cyclic or not backwards
        turned += backwards
    assert turned
