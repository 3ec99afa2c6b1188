import random

from tools.files.needles import Needles
from tools.files.secrets import MASK, mask, ordered


def test_a_needle_of_any_length_is_found_at_any_offset():
    randomly = random.Random(1)
    needles = [randomly.randbytes(size) for size in range(3, 24) for _ in range(5)]
    sought = Needles(needles)
    for needle in needles:
        for offset in range(9):
            for after in (b"", b"..."):
                assert list(sought.found_in(b"." * offset + needle + after)) == [needle]


def test_a_text_is_not_read_for_needles_that_it_lacks():
    randomly = random.Random(2)
    keys = [b"sk-live-" + randomly.randbytes(12).hex().encode() for _ in range(500)]
    assert Needles(keys).candidates(b"a key begins with sk-live- " * 100 + keys[7]) == {keys[7]}


def test_among_many_secrets_the_longest_is_still_masked_first():
    secrets = ordered(
        [*(f"other-value-{n:08}" for n in range(50)), "clé-12345", "clé-12345-\udcff9"]
    )
    assert mask("é clé-12345-\udcff9, clé-12345", secrets) == f"é {MASK}, {MASK}"
