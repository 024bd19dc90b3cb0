"""Which pages of a listing can be taken without overtaking a row that we haven't seen.

Servers page by offset. When a row leaves the listing between two fetches, another slides onto
the page before and is skipped. Two scans in a row show where that can't have happened.
"""

from collections.abc import Collection, Sequence

Page = Collection[int]


def gapless_pages(first: Sequence[Page], second: Sequence[Page]) -> tuple[int, int]:
    """How many leading pages of each scan have no skipped row before them.

    A scan's first page has none. Nor has a page that shares a row with such a page, since the
    rows within a page are neighbours. Nor has a page of the first scan if the second still lists
    every row of the pages before it, since then nothing slid.
    """
    if first == second:  # the usual case, which needs no large sets
        return len(first), len(second)
    still_listed = frozenset().union(*second)
    seen = set().union(*first[:1], *second[:1])
    in_first, in_second = len(first[:1]), len(second[:1])
    nothing_slid = bool(second) and still_listed.issuperset(first[0])
    while True:
        if in_first < len(first) and (nothing_slid or not seen.isdisjoint(first[in_first])):
            nothing_slid = nothing_slid and still_listed.issuperset(first[in_first])
            seen.update(first[in_first])
            in_first += 1
        elif in_second < len(second) and not seen.isdisjoint(second[in_second]):
            seen.update(second[in_second])
            in_second += 1
        else:
            return in_first, in_second
