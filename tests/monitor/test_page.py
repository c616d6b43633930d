"""The page in a real browser."""

import functools
import http.server
import os

import pytest
from PIL import Image

expect = pytest.importorskip("playwright.sync_api").expect

from benchmarks.screenshot import find_browser, load, open_page  # noqa: E402

pytestmark = pytest.mark.skipif(not find_browser(), reason="no Chromium on PATH")
expect.set_options(timeout=60_000)

MARKUP = '<b id="made">x</b><a href="runs">y</a><img src="z">&amp;'


def curriculum(*names, parameter="levels"):
    return {"params": {parameter: {"lessons": [{"name": name} for name in names]}}}


def refresh(page):
    page.evaluate("import('./monitor.js').then(({ refresh }) => refresh({ now: true }))")


def averages(page):
    """The running averages that are drawn, by label."""
    return {
        trace["name"]: trace["y"]
        for trace in page.evaluate("document.querySelector('#returns').data")
        if trace["legendgroup"] == "episode/average_return"
        and trace["mode"] == "lines"
        and not trace["showlegend"]
    }


def plotted(page, selector):
    """For each plot, the label and the heights of each of its curves."""
    plots = page.locator(f"{selector} .plot").evaluate_all("(all) => all.map(({ data }) => data)")
    return [[(trace["name"], trace["y"]) for trace in plot] for plot in plots]


@pytest.fixture(scope="module")
def shared_page():
    with open_page() as page:
        yield page


@pytest.fixture
def page(shared_page, client):
    """A page whose scripts must not fail."""
    errors = []

    def note(error):
        errors.append(error)

    shared_page.on("pageerror", note)
    yield shared_page
    shared_page.goto("about:blank")
    shared_page.remove_listener("pageerror", note)
    assert errors == []


def test_a_run_is_followed_from_before_it_starts_until_it_stops(page, client, make_run):
    load(page, client.url, [])
    expect(page.locator("#empty")).to_be_visible()
    run = make_run(env=curriculum("Easy", "Hard"))
    refresh(page)
    expect(page.locator("#state")).to_have_text("running")

    values = {"episode/q0": 1, "loss/value": 2, "time_share/learn": 0.75}
    run.log([100, 200], **values).log([300], **values, **{"lesson/levels": 1})
    Image.new("P", (7, 5)).save(run.path / "replay.gif")
    expect(page.locator("#figures")).to_contain_text("30% of 1K")  # by the page's own polling
    expect(page.locator("#returns .annotation")).to_have_text(["Hard"])
    assert averages(page) == {"run": [100, 200, 300]}
    expect(page.locator("#returns .legendtext").last).to_have_text("Q0")
    expect(page.locator("#small-plots h2")).to_have_text(["Value loss"])
    expect(page.locator("#shares-key")).to_have_text("Learn 75%")
    expect(page.locator("#figures")).to_contain_text("cpu:0")
    expect(page.locator("#replay")).to_have_js_property("naturalWidth", 7)
    with page.expect_response(lambda response: "/replay?" in response.url) as again:
        page.click("#again")
    assert again.value.ok

    os.truncate(run.metrics, 0)  # a resume without a checkpoint
    run.log([50, 60])
    refresh(page)
    assert averages(page) == {"run": [50, 60]}
    expect(page.locator("#returns .annotation")).to_have_count(0)

    page.click("#stop")
    expect(page.locator("#state")).to_have_text("stopping")
    expect(page.locator("#stop")).to_be_disabled()
    assert run.is_asked_to_stop
    run.set_state("stopped")
    refresh(page)
    expect(page.locator("#resume")).to_be_visible()
    expect(page.locator("#resume")).to_contain_text("resume=true")
    sources = page.evaluate("performance.getEntriesByType('resource').map((each) => each.name)")
    assert sources and all(source.startswith(client.url) for source in sources)


def test_runs_and_members_are_compared_and_stop_ends_the_focused_one(page, client, make_run):
    first = make_run("a").log([1, 2])
    second = make_run("b", seeds=2).log([3, 4], member=0).log([5, 6], member=1)
    load(page, client.url, ["a"])
    page.get_by_label("Compare a").click()  # the only one shown, which stays
    page.get_by_label("Compare b").click()
    expect(page.locator("#key li")).to_have_count(3)
    assert averages(page) == {"a": [1, 2], "b · member 0": [3, 4], "b · member 1": [5, 6]}
    page.click("#runs button[title=b]")
    expect(page.locator("#name")).to_have_text("b")
    page.click("#stop")
    expect(page.locator("#state")).to_have_text("stopping")
    assert (first.is_asked_to_stop, second.is_asked_to_stop) == (False, True)


def test_a_population_has_a_band_and_its_members_are_named_by_their_settings(
    page, client, make_run
):
    run = make_run().log([1], member=0, **{"episode/average_return": 2, f"sweep/{MARKUP}": 0.5})
    run.log([1], member=1, **{"episode/average_return": 4})
    run.write(b'{"step": 1, "member": 2, "diverged": 1}\n')
    load(page, client.url, ["run"])
    labels = [f"member 0 · {MARKUP}=0.5", "member 1", "member 2 · diverged"]
    assert page.locator("#key span").all_text_contents() == labels
    traces = page.evaluate("document.querySelector('#returns').data")
    assert [trace["y"] for trace in traces if trace["legendgroup"] == "band"] == [[2], [4], [3]]
    expect(page.locator("#figures")).to_contain_text("2 to 4, of 2 members")


def test_odd_names_stay_text(page, client, make_run):
    name = '<img src="z" id="made"> #&run=%41+${x} %{y} é'
    env = {"id": MARKUP, **curriculum("first", MARKUP, parameter=MARKUP)}
    run = make_run(name, env=env).log([1]).log([2, 3], **{f"lesson/{MARKUP}": 1})
    run.log([4], **{f"loss/{MARKUP}": 1})
    make_run("plain").log([1, 2])
    load(page, client.url, [name, "plain"])
    assert page.text_content("#name") == name
    assert page.locator("#key span").all_text_contents() == [name, "plain"]
    assert page.text_content("#small-plots h2") == f"loss/{MARKUP}"
    assert MARKUP in page.text_content("#about")
    expect(page.locator("#returns .annotation")).to_have_text([MARKUP])
    page.evaluate("""() => {
      const plot = document.querySelector("#returns");
      Plotly.Fx.hover(plot, [{ curveNumber: plot.data.length - 1, pointNumber: 0 }]);
    }""")
    expect(page.locator("#returns .hovertext")).to_contain_text(f"{MARKUP}: {MARKUP}")
    assert page.locator("#made, a, img:not(#replay)").count() == 0


def test_each_group_has_a_chart_and_a_click_shows_its_losses_and_elo(page, client, make_run):
    odd = '<img src="z" id="made"> #&group=%41+? é'
    run = make_run(groups=["__proto__", odd])
    run.log_groups([1, 2], "episode/average_return", "episode/q0", "loss/policy", "self_play/elo")
    load(page, client.url, ["run"])
    assert page.locator("#group-plots .name").all_text_contents() == run.groups
    assert plotted(page, "#groups") == [[("run", [0, 0])] * 2, [("run", [1, 1])] * 2]
    titles = page.locator("#small-plots h2")
    expect(titles).to_have_text(["Elo · __proto__", "Policy loss · __proto__"])

    page.locator("#group-plots button").last.click()
    expect(titles).to_have_text([f"Elo · {odd}", f"Policy loss · {odd}"])
    expect(page.get_by_role("button", pressed=True)).to_have_text(f"{odd}1 · Elo 1")
    assert [heights for [(_, heights)] in plotted(page, "#small-plots")] == [[1, 1]] * 2
    assert averages(page) == {"run": [1, 2]}
    assert page.locator("#made").count() == 0


def test_runs_with_other_groups_or_none_are_compared(page, client, make_run):
    make_run("a", groups=["x", "y"]).log_groups([1], "episode/average_return", "loss/policy")
    make_run("b", groups=["x"]).log_groups([1], "episode/average_return", "loss/policy")
    make_run("c").log([1], **{"loss/policy": 5})
    load(page, client.url, ["a", "b"])
    assert plotted(page, "#groups") == [[("a", [0]), ("b", [0])], [("a", [1])]]
    page.click("#group-plots button[value=y]")
    page.get_by_label("Compare c").click()
    expect(page.locator("#key li")).to_have_count(3)
    assert plotted(page, "#small-plots") == [[("a · y", [1]), ("b · x", [0]), ("c", [5])]]

    page.evaluate("location.hash = 'run=c&group=y'")
    expect(page.locator("#groups")).to_be_hidden()
    expect(page.locator("#small-plots h2")).to_have_text(["Policy loss"])


def test_a_page_of_another_origin_cannot_press_stop(page, client, make_run, serve, tmp_path):
    run = make_run()
    stop = f"{client.url}{client.path_of('run')[1:]}/stop"
    (tmp_path / "index.html").write_text(
        f'<form method="post" action="{stop}"><button>Send</button></form>'
        f'<iframe src="{client.url}"></iframe>'
    )
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    other = serve(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
    page.goto(f"http://127.0.0.1:{other.server_port}/")
    assert page.frames[1].locator("#stop").count() == 0

    # It is even handed the run's id and the token, which it cannot read.
    outcomes = page.evaluate(
        """([runs, stop, token]) => Promise.allSettled([
          fetch(runs),
          fetch(stop, { method: "POST", mode: "no-cors" }),
          fetch(stop, { method: "POST", headers: { "X-Monitor-Token": token } }),
        ]).then((all) => all.map((each) => each.status))""",
        [f"{client.url}runs", stop, client.monitor.token],
    )
    assert outcomes == ["rejected"] * 3
    with page.expect_response(stop) as answer:
        page.click("button")
    assert answer.value.status == 403
    page.wait_for_url(stop)
    assert not run.is_asked_to_stop
