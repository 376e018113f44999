"""The web page, in Chromium."""

from unittest.mock import ANY

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

from harness import heap, profiles, stories
from harness.browser import chromium
from harness.profiles import Builder, report


@pytest.fixture(scope="module")
def driver():
    with chromium() as browser:
        yield browser


class Page:
    def __init__(self, driver, sandbox):
        self.driver, self.sandbox = driver, sandbox

    def open(self, *command):
        self.sandbox.profctl(*command, "-o", "page.html")
        self.driver.get((self.sandbox.directory / "page.html").as_uri())

    def __getitem__(self, selector):
        return self.driver.find_element("css selector", selector)

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def boxes(self):
        """Name, depth, place and colour of what is on the canvas."""
        return self.driver.execute_script("""
            const {canvas} = app.flame;
            const context = new OffscreenCanvas(canvas.width, canvas.height).getContext(
                '2d', {willReadFrequently: true});
            context.drawImage(canvas, 0, 0);
            return app.flame.drawn.map(({box, x, y, width}) => ({
                name: app.model.name(box.fn), depth: box.depth, x, y, width,
                share: width / app.flame.canvas.clientWidth,
                color: [...context.getImageData(x + width / 2, y + 2, 1, 1).data]}))""")

    def box(self, name):
        return max((box for box in self.boxes() if box["name"] == name), key=lambda b: b["width"])

    def point(self, selector, x, y):
        size = self[selector].size
        return ActionChains(self.driver).move_to_element_with_offset(
            self[selector], int(x - size["width"] / 2), int(y - size["height"] / 2))

    def click(self, name):
        box = self.box(name)
        self.point("#flame", box["x"] + box["width"] / 2, box["y"] + 8).click().perform()

    def table(self):
        return self.driver.execute_script("""
            return [...document.querySelectorAll('#rows tr')].map(row =>
                [2, 0, 1].map(i => row.cells[i].firstChild.textContent))""")


@pytest.fixture
def page(driver, sandbox):
    yield Page(driver, sandbox)
    assert driver.get_log("browser") == []
    assert driver.execute_script("return performance.getEntriesByType('resource')") == []


@pytest.fixture
def server(page, sandbox):
    path = profiles.server().save(sandbox.directory / "p")
    page.open("convert", path)
    return path


def assert_table_matches(page, path, *options):
    rows = report(page.sandbox, path, "flat", *options)["functions"]
    assert {name: [float(share[:-1]) for share in shares] for name, *shares in page.table()} == \
        {row["name"]: pytest.approx([row["self_percent"], row["total_percent"]], abs=0.051)
         for row in rows}


def test_it_opens_with_the_ledger_the_graph_and_the_table(page, server):
    assert "3.86 s sampled of 4.00 s" in page["#facts"].text
    assert page.box("serve")["share"] == pytest.approx(0.6) and page.box("serve")["color"][3] == 255
    assert_table_matches(page, server)
    assert page.table()[0][0] == "scan"
    page["th:nth-child(2) button"].click()
    assert page.table()[0][0] == "main"


def test_zoom_icicle_and_inversion(page, server):
    page.click("parse")
    assert page.box("scan")["share"] == pytest.approx(0.75) and "1.60 s" in page["#tooltip"].text
    page.press(Keys.ESCAPE)
    assert page.box("scan")["share"] == pytest.approx(0.3)
    assert page.box("serve")["y"] < page.box("main")["y"]
    page["#icicle-button"].click()
    assert page.box("serve")["y"] > page.box("main")["y"]
    page["#invert"].click()
    assert (page.box("scan")["depth"], page.box("scan")["share"]) == (1, pytest.approx(0.56))
    assert (page.box("compress")["depth"], page.box("compress")["share"]) == \
        (2, pytest.approx(0.25))


@pytest.mark.parametrize("text, verdict", [
    ("EVAL", "20.0% matched"), ("/^(parse|scan)$/", "66.0% matched"), ("(", "0.0% matched"),
    ("/(/", "Not a regular expression")])
def test_search_gives_the_matched_share(page, server, text, verdict):
    page.press("/", text)
    assert page["#matched"].text == verdict


def test_focus_exclude_and_restore_agree_with_profctl(page, server):
    page.click("scan")
    page["#focus"].click()
    assert_table_matches(page, server, "--focus", "scan")
    for name in "parse", "start":
        page.click(name)
        page.press("x")
    assert_table_matches(page, server, *"--focus scan --exclude parse --exclude start".split())
    page["#steps button"].click()
    assert_table_matches(page, server, "--exclude", "parse", "--exclude", "start")
    page["#restore"].click()
    assert_table_matches(page, server)


def test_thread_and_time_agree_with_profctl(page, server):
    width = page["#strip"].size["width"]
    page.point("#strip", 0.4 * width, 10).click_and_hold().move_by_offset(
        int(0.35 * width), 0).release().perform()
    assert_table_matches(page, server, "--since", "+4s", "--until", "+7.5s")
    Select(page["#thread"]).select_by_index(2)
    assert_table_matches(page, server, "--since", "+4s", "--until", "+7.5s", "--thread", "worker")


def test_the_keyboard_is_enough(page, server):
    page.press(Keys.UP, Keys.UP, Keys.UP, Keys.LEFT, Keys.ENTER)
    assert page["#details"].text.startswith("eval")
    assert page.box("apply")["share"] == pytest.approx(1)
    light = page["body"].value_of_css_property("background-color"), page.box("main")["color"]
    page.press("f", "d")
    assert page["#total"].text == "800 ms, 20.0% of all"
    assert page["body"].value_of_css_property("background-color") != light[0]
    assert page.box("main")["color"] != light[1]


def test_hostile_names_stay_text(page, sandbox):
    page.open("convert", profiles.hostile().save(sandbox.directory / "p"))
    for name in profiles.HOSTILE_NAMES[3:6]:
        page.click(name)
        page.press("x")
        assert name in page["#steps"].text
    page.press("r")
    assert set(profiles.HOSTILE_NAMES[:-1]) < {row[0] for row in page.table()}
    assert page.driver.execute_script("return [window.hacked, document.images.length]") == [None, 0]


def test_a_very_deep_tree_opens(page, sandbox):
    page.open("convert", profiles.save_folded(sandbox.directory / "p", {("a", "b") * 25_000: 1}))
    page.press("i")
    assert page.table() == [["b", "100.0%", "100.0%"], ["a", "0.0%", "100.0%"]]
    page.driver.execute_script("app.flame.scroller.scrollTop = 0; app.flame.draw()")
    assert max(box["depth"] for box in page.boxes()) == 50_000


def test_a_diff_is_red_blue_and_grey(page, sandbox):
    paths = [Builder().add(["grew"], grew).add(["shrank"], shrank).add(["same"], same).save(
        sandbox.directory / name)
        for name, grew, shrank, same in (("a", 200, 900, 500), ("b", 1600, 600, 1020))]
    page.open("diff", *paths, "--per", "1,2")
    redness = {box["name"]: box["color"][0] - box["color"][2] for box in page.boxes()}
    assert redness["grew"] > 30 and redness["shrank"] < -30 and abs(redness["same"]) < 10
    assert ["grew", "+2.40 s", "+2.40 s"] in page.table()


def test_long_names_keep_the_end_that_tells_them_apart(page, sandbox):
    scope = "company::storage::(anonymous namespace)::Table<std::string>::"
    page.open("convert", profiles.save_folded(
        sandbox.directory / "p", {(scope + "insert",): 2, (scope + "erase",): 1}))
    (first, *_), (second, *_) = page.table()
    assert first.startswith("\u2026") and first.endswith("insert") and second.endswith("erase")


@pytest.fixture
def loop(page, sandbox):
    path = stories.event_loop().save(sandbox.directory / "p")
    page.open("convert", path)
    return path


def place_on_tracks(page, thread, seconds):
    """The middle of a thread's activity, while all ten seconds are shown."""
    top = page.driver.execute_script("""
        const row = app.chronicle.lives.findIndex(life => life.thread === arguments[0]);
        return app.tracks.tops[row]""", thread)
    return 190 + (page["#track-canvas"].size["width"] - 190) * seconds / 10, top + 10


def drawn_marks(page):
    return page.driver.execute_script(
        "return app.tracks.drawn.map(({mark, ...place}) => ({name: mark.name, ...place}))")


def test_tracks_show_states_markers_and_memory(page, loop):
    for seconds, state in (2.5, "running"), (3.5, "runnable"):
        x, y = place_on_tracks(page, 1, seconds)
        assert page.driver.execute_script("""
            const [x, y, state] = arguments, {canvas} = app.tracks;
            const context = new OffscreenCanvas(canvas.width, canvas.height).getContext('2d');
            context.drawImage(canvas, 0, 0);
            const bytes = [...context.getImageData(x, y, 1, 1).data].slice(0, 3);
            return '#' + bytes.map(byte => byte.toString(16)).join('') === themeColor(state)""",
                                          x, y, state)
    page.point("#track-canvas", *place_on_tracks(page, 0, 4.1)).perform()
    assert page["#tooltip"].text.split()[2:] == \
        ["running", "at", ANY, "tenant=a", "endpoint=/login", "compact", "serve", "main"]
    page.point("#track-canvas", place_on_tracks(page, 0, 9.5)[0], 30).perform()
    assert "RSS 196 MiB\nUSS 152 MiB" in page["#tooltip"].text
    marks = {mark["name"]: mark for mark in drawn_marks(page)}
    assert set(marks) == {"deploy", "compact", "stall", "request", "decode", "flush", "upload"}
    assert marks["decode"]["y"] > marks["request"]["y"]
    assert marks["deploy"]["x"] == pytest.approx(place_on_tracks(page, 0, 7)[0], abs=1)
    page.point("#track-canvas", marks["flush"]["x"] + 1, marks["flush"]["y"] + 6).perform()
    assert page["#tooltip"].text.split()[-3:] == ["write_out", "finish", "start"]


def test_tracks_narrow_the_graph_as_profctl_does(page, loop):
    start, y = place_on_tracks(page, 0, 2.5)
    page.point("#track-canvas", start, y).click_and_hold().move_by_offset(
        300, 0).release().perform()
    since, until = page.driver.execute_script("return app.choice.range")
    assert since == pytest.approx(2.5e6, abs=2e4) and 5e6 < until < 6e6
    span = "--since", f"+{since:.0f}us", "--until", f"+{until:.0f}us"
    assert_table_matches(page, loop, *span)
    page.point("#track-canvas", 20, y).click().perform()
    assert_table_matches(page, loop, *span, "--thread", "loop")
    page["#restore"].click()
    Select(page["#label"]).select_by_value("endpoint=/login")
    assert_table_matches(page, loop, "--label", "endpoint=/login")


def test_a_stall_or_a_burst_is_one_step_away(page, loop):
    stall = next(mark for mark in drawn_marks(page) if mark["name"] == "stall")
    page.point("#track-canvas", stall["x"] + 9, stall["y"] + 6).click().perform()
    assert page.box("compact")["share"] > 0.99 and "(320 ms)" in page["#steps"].text
    page["#restore"].click()
    assert page.box("compact")["share"] < 0.02
    Select(page["#incident"]).select_by_index(1)
    assert page.box("compact")["share"] > 0.99


def test_the_last_of_many_tracks_can_be_reached(page, sandbox):
    page.open("convert", stories.sleepers(2000, 2).save(sandbox.directory / "p"))
    page.driver.execute_script("app.tracks.scroller.scrollTop = 1e9; app.tracks.draw()")
    page.point("#track-canvas", 20, page["#track-canvas"].size["height"] - 10).click().perform()
    chosen = page.driver.execute_script("return arguments[0].selectedOptions[0].text",
                                        page["#thread"])
    assert chosen.endswith("sleeper (2999)")


def test_hostile_markers_and_labels_stay_text(page, sandbox):
    page.open("convert", stories.hostile().save(sandbox.directory / "p"))
    name = profiles.HOSTILE_NAMES[5]
    Select(page["#label"]).select_by_value(f"{name}={name}")
    assert page["#total"].text.startswith("2.00 s")
    page.driver.execute_script("app.tracks.reveal(5); app.tracks.draw()")
    mark = max((mark for mark in drawn_marks(page) if mark["name"] == name),
               key=lambda mark: mark["width"])
    page.point("#track-canvas", mark["x"] + 9, mark["y"] + 6).perform()
    assert page["#tooltip"].text.startswith(name + ": 3.00 s")
    assert page.driver.execute_script("return [window.hacked, document.images.length]") == [None, 0]


@pytest.mark.parametrize("metric", ["heap-live", "heap-allocated"])
def test_it_shows_the_heap(page, metric):
    path = heap.record_leak(page.sandbox)
    page.open("convert", path, "--metric", metric)
    assert_table_matches(page, path, "--metric", metric)
    page.click("leak")
    assert "128 MiB" in page["#tooltip"].text and metric in page["#facts"].text
