"""The page that `xb.export` writes, as its reader sees it."""

import pytest
from playwright.sync_api import expect

import xfbench as xb
from tests.sharing import kernels

pytestmark = pytest.mark.browser


def test_a_reader_steps_through_the_history_with_scripts_off(browser, tmp_path):
    (path,) = xb.export(kernels.refuted(), tmp_path / "steps.html")
    with browser.new_context(java_script_enabled=False) as context:
        page, requests = context.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        shown = page.locator("main > section:visible")
        expect(shown).to_contain_text("Step 2 of 2")
        expect(shown).to_contain_text("breaks a dependence")
        expect(shown.locator("svg")).to_have_count(2)
        domain = shown.locator(".xf-export-panel", has_text="Domain").first
        expect(domain.locator("path[stroke='#e53935']")).to_have_count(1)

        shown.get_by_text("Previous").click()
        expect(shown).to_contain_text("Step 1 of 2")
        expect(shown).to_contain_text("proved")
        page.keyboard.press("ArrowUp")
        expect(shown).to_contain_text("Step 0 of 2")
        page.get_by_role("navigation").get_by_text("prioritize_loops").click()
        expect(shown).to_contain_text("Step 2 of 2")
    assert requests == [path.as_uri()]


def test_a_film_plays_in_the_page_and_a_counterexample_stops_at_its_read(browser, tmp_path):
    (path,) = xb.export(kernels.refuted(), tmp_path / "steps.html")
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(path.as_uri())
        player = page.locator("xf-player:visible")
        expect(player.locator(".fault")).to_contain_text("reads u[")
        player.get_by_label("Step back").click()
        expect(player.locator(".fault")).to_be_hidden()

        page.locator("#step-0").check()
        picture = player.locator("canvas").last
        drawn, caption = picture.evaluate("c => c.toDataURL()"), player.locator(".now").inner_text()
        player.get_by_label("Step on").click()
        expect(player.locator(".now")).not_to_have_text(caption)
        expect(player.locator(".current")).to_contain_text("u[t, i] =")
        assert picture.evaluate("c => c.toDataURL()") != drawn
        player.get_by_label("Moves a second").select_option("120")
        player.get_by_text("Play").click()
        slider = player.get_by_label("Time")
        expect(slider).to_have_value(slider.get_attribute("max"))
