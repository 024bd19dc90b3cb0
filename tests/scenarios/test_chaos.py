from benchmarks import chaos


def test_a_small_seeded_chaos_run(tmp_path):
    broken, figures = chaos.run(tmp_path, requests=300, kills=8, seed=1)
    assert not +broken and figures["requests"] >= 300
