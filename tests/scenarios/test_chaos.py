from benchmarks import chaos, chaos_standby


def test_a_small_seeded_chaos_run(tmp_path):
    broken, figures = chaos.run(tmp_path, requests=300, kills=8, seed=1)
    assert not +broken and figures["requests"] >= 300


def test_a_small_run_with_each_kind_of_takeover(tmp_path):
    broken, figures = chaos_standby.run(tmp_path, requests=150, takeovers=3, seed=1)
    assert not +broken and figures["requests"] >= 150
