"""The console, in Chromium."""

import itertools
import os
import re
import shutil
import signal

import pytest
from nodes import PATIENCE, wait_until
from playwright.sync_api import expect, sync_playwright
from web import Web, lines

MARKUP = "<img src=x onerror=document.title=1></td><script>document.title=1</script>&amp;"

expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert program, "install Chromium, or name it in CHROMIUM"
    with sync_playwright() as playwright:
        quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--no-proxy-server"]
        browser = playwright.chromium.launch(executable_path=program, args=quiet)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Opens a node's console. The test fails if that throws, breaks its policy, or asks anyone else."""
    context = browser.new_context(viewport={"width": 1400, "height": 1000}, color_scheme="light")
    context.set_default_timeout(1000 * PATIENCE)
    faults = []

    def visit(web):
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(web.url) or faults.append(request.url))
        page.on("response", lambda response: response.status == 404 and faults.append(response.url))
        page.goto(web.url)
        expect(page.locator("#health")).to_contain_text("up")
        return page

    yield visit
    context.close()
    assert faults == []


def run(page, statement):
    page.get_by_role("textbox", name="Query").fill(statement)
    page.get_by_role("button", name="Run").click()


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(200):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail("the Tab key never gets there")


def test_stored_text_and_names_that_look_like_html_stay_text(visit, web, keyspace):
    web.cql(f'CREATE TABLE {keyspace}."Table" (k text PRIMARY KEY, "{MARKUP}" list<text>, "__proto__" text)')
    web.ok("PUT", f"/v1/tables/{keyspace}/Table", json={"k": MARKUP, MARKUP: [MARKUP], "__proto__": "own"})
    page = visit(web)
    page.get_by_role("searchbox").fill(f"{keyspace}.tab")
    page.locator("summary", has_text="Table").click()
    expect(page.locator("#schema bdi")).to_have_text(["k", MARKUP, "__proto__"])
    page.get_by_role("button", name="Rows").click()
    expect(page.locator("#result th bdi")).to_have_text(["k", MARKUP, "__proto__"])
    expect(page.locator("#result td")).to_have_text([MARKUP, f'["{MARKUP}"]', "own"])
    page.get_by_role("button", name="Definition").click()
    expect(page.locator("#result td").last).to_contain_text(f'"{MARKUP}" list<text>')
    run(page, f"SELECT {MARKUP}")
    expect(page.locator("#problem pre")).to_have_text(f"SELECT {MARKUP}")
    assert (page.title(), page.locator("main img, main script").count()) == ("Gyre", 0)
    # And were the console to slip, the browser would refuse.
    policy = web("GET", "/").headers["Content-Security-Policy"]
    assert {"default-src 'none'", "script-src 'self'", "trusted-types 'none'"} <= set(policy.split("; "))


def test_everything_works_from_the_keyboard(visit, web, keyspace):
    web.cql(f"CREATE TABLE {keyspace}.pages (p int, c int, PRIMARY KEY (p, c))")
    web.ok("POST", f"/v1/load/{keyspace}/pages", data=lines([{"p": 0, "c": row} for row in range(120)]))
    page = visit(web)
    keys, outcome, first = page.keyboard, page.locator("#outcome"), page.locator("#result td").nth(1)
    tab_to(page, page.locator("summary", has_text="pages"))
    keys.press("Enter")
    tab_to(page, page.get_by_role("button", name="Rows"))
    # A change of the schema rebuilds the tree, and must leave the focus where it is.
    web.cql(f"CREATE TABLE {keyspace}.later (k int PRIMARY KEY)")
    expect(page.locator("summary", has_text="later")).to_be_visible()
    keys.press("Enter")
    expect(outcome).to_contain_text("Rows 1–50")
    tab_to(page, page.get_by_role("button", name="Next"))
    for rows in ["51–100", "101–120"]:
        keys.press("Enter")
        expect(outcome).to_contain_text(rows)
    expect(first).to_have_text("100")
    expect(page.get_by_role("button", name="Next")).to_be_disabled()
    keys.press("Shift+Tab")
    keys.press("Space")
    expect(first).to_have_text("50")

    keys.press("/")
    keys.press("Control+a")
    keys.type("SELECT c / 2 AS half\nFORM pages")
    keys.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("line 2, column 1")
    expect(page.locator("#problem mark")).to_have_text("FORM")
    expect(page.locator("#result table")).to_have_count(0)


def test_the_theme_follows_the_system_until_one_is_chosen(visit, web):
    page = visit(web)
    light, dark = "rgb(243, 245, 248)", "rgb(12, 16, 23)"
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    tab_to(page, page.get_by_role("button", name="Light theme"))
    page.keyboard.press("Enter")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_the_charts_show_requests_to_any_node(visit, web, three, keyspace):
    web.cql(f"CREATE TABLE {keyspace}.t (k int PRIMARY KEY)")
    page, other = visit(web), Web(three[2])
    reads, writes, _ = (page.locator("#throughput dd").nth(index) for index in range(3))
    expect(writes).to_have_text("0")
    wait_until(lambda: other.ok("PUT", f"/v1/tables/{keyspace}/t/1") and writes.inner_text() != "0", "the writes")
    expect(writes).to_have_text("0")
    page.locator("#latency .plot").focus()
    median = page.locator("#latency dd").nth(2)
    wait_until(lambda: page.keyboard.press("ArrowLeft") or median.inner_text() != "–", "their latency")
    expect(median).to_have_text(re.compile(r"^[\d.]+ [µm]?s$"))
    expect(reads).to_have_text("0")


def test_a_hot_partition_is_listed_and_its_key_stays_text(visit, web, keyspace):
    web.cql(f"CREATE TABLE {keyspace}.t (k text, c int, PRIMARY KEY (k, c))")
    page, rows = visit(web), lines([{"k": MARKUP, "c": row} for row in range(500)])
    listed = page.locator("#hot tr", has_text=f"{keyspace}.t")
    wait_until(lambda: web.ok("POST", f"/v1/load/{keyspace}/t", data=rows) and listed.count(), "it to be listed")
    _, key, _, _, reads, writes, *_ = listed.locator("td").all_text_contents()
    assert (key, reads) == (f"'{MARKUP}'", "0")
    assert writes != "0"
    assert (page.title(), page.locator("main img, main script").count()) == ("Gyre", 0)


def test_a_change_of_the_ring_a_death_and_a_repair_are_seen_live(visit, own_nodes):
    first, _ = own_nodes.add(2)
    web = Web(first)
    web.cql("CREATE KEYSPACE k")
    web.cql("CREATE TABLE k.t (k int PRIMARY KEY)")
    page = visit(web)
    expect(page.locator("#ring .share-label")).to_have_text(["50%", "50%"])
    [third] = own_nodes.add(1, "--rack=<b>r</b>")
    expect(page.locator("#nodes tr")).to_have_count(3)
    expect(page.locator("#nodes tr").last).to_contain_text("datacenter1 / <b>r</b>")
    wait_until(first.is_idle, "the join to end")
    first.admin("repair")
    expect(page.locator("#repair")).to_contain_text("Oldest repair")

    web.cql("CREATE KEYSPACE single WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}")
    web.cql("CREATE TABLE single.t (k int PRIMARY KEY)")
    weights = itertools.count(1.25, 0.25)

    def is_moving():
        return web.ok("GET", "/v1/ring")["moves"]

    def a_change_is_seen():
        """It waits while its receiver is stopped. One that was over before that is followed by another."""
        wait_until(first.is_idle, "the last change to end")
        task = web.ok("POST", "/v1/tasks", json={"action": "weight", "nodes": [third.address], "weight": next(weights)})
        path = f"/v1/tasks/{task['task']['id']}"
        wait_until(lambda: is_moving() or web.ok("GET", path)["state"] == "done", "the change to begin")
        third.process.send_signal(signal.SIGSTOP)
        try:
            seen = page.locator("#ring-card:has(.moving):has(.flow):has(#tasks .bar)", has_text="ranges moving")
            wait_until(lambda: seen.count() or not is_moving(), "the page to follow")
            return seen.count()
        finally:
            third.process.send_signal(signal.SIGCONT)

    wait_until(a_change_is_seen, "ranges to be drawn moving")
    expect(page.locator("#tasks .badge")).to_have_text("done")
    expect(page.locator("#ring .moving")).to_have_count(0)

    third.kill()
    expect(page.locator("#health")).to_have_text("1 of 3 nodes down")
    first.kill()
    expect(page.locator("#health")).to_contain_text("No answer")
    first.restart()
    expect(page.locator("#health")).to_contain_text("nodes down")
