from marvin_watch.base.times import DAY, MINUTE
from marvin_watch.memory.situation import Arrivals, load_arrivals, save_arrivals
from tests.simulation.world import EPOCH


def test_a_replayed_future_date_is_no_news_after_a_restart(site):
    arrivals = Arrivals()
    arrivals.watching = True
    assert arrivals.note("alpha", "holding", EPOCH + DAY, EPOCH, EPOCH)
    put_right = EPOCH + 10 * MINUTE
    assert arrivals.note("alpha", "holding", put_right, put_right, put_right)
    save_arrivals(site.project.home, arrivals)

    later = EPOCH + 20 * MINUTE
    loaded = load_arrivals(site.project.home, later)
    assert loaded.note("alpha", "holding", EPOCH + DAY, later, later) is None
    assert loaded.latest("alpha", "holding") == put_right
