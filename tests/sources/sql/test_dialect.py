from connector.sources.sql.dialect import batched


def test_wide_rows_after_narrow_ones_come_in_small_batches():
    rows = iter([(None,)] * 100 + [("x" * 500_000,)] * 100)
    sizes = [len(batch) for batch in batched(rows)]
    assert sum(sizes) == 200 and sizes[0] < 100 + 32 and set(sizes[1:]) == {1}
