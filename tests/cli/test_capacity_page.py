"""The capacity page, in a real browser."""

import os

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from tests.harness import free_port
from tests.manifests.samples import closeranks


@pytest.fixture(scope="module")
def browser(program):
    options = webdriver.FirefoxOptions()
    firefox = program("firefox")
    options.binary_location = str(firefox)
    options.add_argument("--headless")
    options.set_preference("network.proxy.type", 1)  # to a closed port, so that it calls nobody
    for scheme in ("http", "ssl"):
        options.set_preference(f"network.proxy.{scheme}", "127.0.0.1")
        options.set_preference(f"network.proxy.{scheme}_port", free_port())
    environment = os.environ | {"LD_LIBRARY_PATH": str(firefox.parents[1] / "lib")}
    service = webdriver.FirefoxService(str(program("geckodriver")), env=environment)
    with webdriver.Firefox(options, service) as driver:
        driver.set_window_size(1400, 900)
        yield driver


@pytest.fixture
def page(browser, tmp_path):
    assert closeranks("demo", "--save", tmp_path).exit_code == 0
    path = tmp_path / "fleet.html"
    assert closeranks("capacity", "--nodes", tmp_path / "fleet.json", "--html", path).exit_code == 0
    browser.get(path.as_uri())
    return browser


def lit_nodes(page):
    return [
        tile.get_attribute("title") for tile in page.find_elements(By.CSS_SELECTOR, ".tiles .lit")
    ]


def is_kept(page):
    return "seeking" in page.find_element(By.TAG_NAME, "body").get_attribute("class")


def test_clicking_a_gang_lights_its_nodes_until_it_is_clicked_again(page):
    row = page.find_element(By.CSS_SELECTOR, 'aside li[title$="job-pretrain-70b"]')
    own = page.find_elements(By.CSS_SELECTOR, '.tiles [title*="job-pretrain-70b"]')
    other = page.find_element(By.CSS_SELECTOR, ".tiles .free")
    before = other.value_of_css_property("opacity")

    row.click()
    webdriver.ActionChains(page).move_to_element(other).perform()

    assert lit_nodes(page) == [tile.get_attribute("title") for tile in own] != []
    assert float(other.value_of_css_property("opacity")) < float(before)
    row.click()
    assert not (is_kept(page) or lit_nodes(page))


def test_a_node_leads_to_its_gang_and_the_keyboard_does_as_the_mouse(page):
    tile = page.find_element(By.CSS_SELECTOR, '.tiles [title*="job-pretrain-70b"]')

    tile.click()
    [row] = page.find_elements(By.CSS_SELECTOR, "aside .lit")
    assert "job-pretrain-70b" in row.text
    row.send_keys(Keys.ENTER)
    assert not is_kept(page)
    row.send_keys(Keys.ENTER)
    assert tile.get_attribute("title") in lit_nodes(page)
    assert page.execute_script("return document.body.scrollWidth <= window.innerWidth")
