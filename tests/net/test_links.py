import pytest

from connector.net.links import link_target, mentions_unreadably


@pytest.mark.parametrize(
    ("header", "target"),
    [
        ('</x?page=2&f=a;b>; rel="next"', "/x?page=2&f=a;b"),
        ("</x?f=a,b>;rel=prev,</y?f=a,b>;REL = Next", "/y?f=a,b"),
        ('</x>; title="a; b=c, <d>"; rel="last next"', "/x"),
        ('</x>; title="say \\"rel=next\\", </y>; rel=next"; rel=prev', None),
        ("</x>; crossorigin; rel=next", "/x"),
        ("</x>; rel=prev; rel=next", None),
        ('</x>; rel=next; anchor="/other", </y>; rel=next', "/y"),
        ('</next>; rel="next-archive"', None),
        ("", None),
    ],
)
def test_the_next_link_is_found(header, target):
    assert link_target(header, "next") == target
    assert not mentions_unreadably(header, "next")


def test_a_link_without_its_brackets_is_noticed():
    assert mentions_unreadably('</x?page=1>; rel=first, /x?page=2; rel="next"', "next")
