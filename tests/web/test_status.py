from datetime import UTC, datetime, timedelta

from poemflow.consumers.monitor.state import State
from poemflow.report.status import status_text
from poemflow.schemas.monitoring import LATENCY_BOUNDS, Counters, Histogram
from poemflow.web import charts
from poemflow.web.history import History, Point
from poemflow.web.status import status_of
from tests.traffic import WORKER, Traffic, observation


def status_after(bench, *records, seconds=0):
    state = State()
    state.apply(bench.commit(*records))
    now = datetime.fromtimestamp(bench.now, UTC) + timedelta(seconds=seconds)
    return status_of(state, {"images": 4, "abele": 1}, [], now)


def test_the_status_has_the_promised_fields(bench):
    counts = {"fitted_hits": 5, "learned_hits": 1, "misses_by_reason": {"box": 1, "label": 1}}
    batch = observation(images=9, explained=7, rejected_by_code={"empty": 1}, **counts)
    status = status_after(bench, batch).model_dump()
    expected = {"images": 9, "hits": 6, "misses": 2, "explained": 7, "rejected": 1}
    expected |= {"hit_rate": 0.75, "recent_hit_rate": 0.75, "base_entries": 12, "troubles": []}
    assert {name: status[name] for name in expected} == expected
    assert status["backlog"] == {"images": 4, "abele": 1, "observations": None}
    assert (status["drift"]["active"], status["drift"]["alarms"]) == (False, 0)


def test_a_trouble_that_workers_share_is_shown_once_until_it_is_over(bench):
    def report(name, *troubles):
        return observation(worker=WORKER.model_copy(update={"name": name, "troubles": [*troubles]}))

    down = "Redis is down."
    assert status_after(bench, report("a", down), report("b", down)).troubles == [
        "Redis is down. (2 workers)"
    ]
    assert status_after(bench, report("a")).troubles == ["Redis is down. (b)"]
    assert status_after(bench, report("b")).troubles == []


def test_stale_figures_say_so_and_silent_workers_are_dropped(bench):
    status = status_after(bench, observation(), seconds=45)
    assert status.workers == []
    assert "45 s old" in status.troubles[0]


def test_a_rolling_restart_says_which_images_are_not_judged(bench):
    (trouble,) = status_after(bench, observation(bundle="b2", images=1)).troubles
    assert "bundle b2 are counted but not judged" in trouble


def test_the_terminal_shows_losses_and_keeps_control_characters_out(bench):
    drifted = observation(Traffic()(100, brighter=3), "cam\x1b[2J\n", expired=7, corrupt_entries=2)
    text = status_text(status_after(bench, drifted))
    assert "Alarm      Source cam\\x1b[2J\\n has drifted" in text
    assert "7 records that retention removed unread" in text
    assert "2 corrupt entries in Redis" in text


def test_history_turns_counters_into_rates():
    history, backlog = History(), {"images": 3, "abele": 0}
    counts = [0, 0, 80] + [0] * (len(LATENCY_BOUNDS) - 2)  # all between 10 and 20 ms
    later = Counters(
        images=100,
        fitted_hits=80,
        misses_by_reason={"box": 20},
        hit_latency=Histogram(counts=counts),
    )
    history.add(10, Counters(), backlog, alarm=False)
    history.add(12, later, backlog, alarm=False)
    (point,) = history.points()
    assert (point.images_per_second, point.hit_rate, point.latency_p50) == (50, 0.8, 0.015)


def chart_of(rates):
    rest = dict.fromkeys(["hit_rate", "latency_p50", "latency_p99"]) | {"alarm": False}
    points = [
        Point(at=at, images_per_second=rate, backlog_images=0, backlog_abele=0, **rest)
        for at, rate in rates.items()
    ]
    return charts.lines(points, ["images_per_second"], 10, max(rates))


def test_a_chart_cuts_off_an_old_burst_but_not_a_present_one():
    after = chart_of({at: 2000 if at < 3 else 100 for at in range(30)})
    assert (after.ceiling, after.peak) == (200, 2000)
    during = chart_of({at: 100 if at < 28 else 2000 for at in range(30)})
    assert (during.ceiling, during.peak) == (2000, None)


def test_a_chart_draws_no_line_across_an_outage():
    chart = chart_of(dict.fromkeys([0, 1, 39, 40], 5))
    assert chart.paths == ["M0,50L25,50h0M975,50L1000,50h0"]
