from offrl import progress
from offrl.machine import side_by_side


def test_a_phase_shows_the_time_left_once_it_is_long_and_hides_those_inside_it(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    with progress.showing_phases(True), progress.phase("reading", 100):
        now[0] = 1
        progress.done(5)
        with progress.phase("inner", 10):
            now[0] = 30
            progress.done(5)
        assert not capsys.readouterr().err
        side_by_side([lambda: progress.done(20)])
    assert capsys.readouterr().err == "reading  25%  0:01:30 left\n"


def test_phases_are_silent_unless_asked_for(monkeypatch, capsys):
    monkeypatch.setattr(progress, "PATIENCE", -1)
    with progress.phase("reading", 2):
        progress.done(1)
    assert not capsys.readouterr().err
