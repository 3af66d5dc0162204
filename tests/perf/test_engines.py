from perf import engines


def test_the_overhead_leaves_out_the_model_and_the_bare_engine(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(engines, "perf_counter", lambda: clock[0])

    def contestant(tokens, model, rest):
        def generate():
            clock[0] += tokens * (model + rest) / 1e3
            return tokens, tokens * model / 1e3

        return generate

    contestants = {
        "bare": contestant(8, 40, 1),
        "lmfe-heal": contestant(4, 90, 1.5),
        "a": contestant(2, 9, 4),
    }
    assert engines.row("e", engines.measure(contestants, 1)) == ["e", "41", "0.5", "a 3", "0"]
