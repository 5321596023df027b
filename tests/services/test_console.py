"""The console, in headless Chromium and over plain HTTP."""

import json
import os
import shutil
import urllib.error
import urllib.request

import pytest
from PIL import Image
from selenium import webdriver
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.keys import Keys

from pellucid import demo
from tests.clusters import Cluster
from tests.samples import classifier_file, endless_job
from tests.stacks import eventually
from tests.vision import tiny_models

MARKUP = "<img src=x onerror=alert(1)>"
OWN = {"x-pellucid-console": "1"}


class Page:
    def __init__(self, driver, downloads):
        self.driver = driver
        self.downloads = downloads

    def open(self, url):
        self.driver.get("about:blank")
        self.driver.get(url)

    def all(self, selector):
        return eventually(lambda: self.driver.find_elements("css selector", selector))

    def one(self, selector):
        return self.all(selector)[0]

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.driver.execute_script(script, selector)

    def sees(self, text, selector="body"):
        return eventually(lambda: text in " ".join(self.texts(selector)))

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()


def start_browser(downloads):
    options = webdriver.ChromeOptions()
    quiet = ["background-networking", "component-update", "sync", "gpu", "quic"]
    flags = ["headless", "no-first-run", "window-size=1400,950", *(f"disable-{x}" for x in quiet)]
    for flag in flags + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    if not shutil.which("chromedriver"):
        pytest.skip("chromedriver is not installed")
    downloads = tmp_path_factory.mktemp("downloads")
    with start_browser(downloads) as driver:
        yield Page(driver, downloads)


@pytest.fixture(scope="module")
def url(stack):
    return f"http://{stack.address('console')}/"


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    path = tmp_path_factory.mktemp("scene") / "scene.png"
    Image.fromarray(tiny_models.scene()).save(path)
    return str(path)


def status_of(url, headers, body=b"{}"):
    try:
        return urllib.request.urlopen(urllib.request.Request(url, body, headers)).status
    except urllib.error.HTTPError as error:
        assert json.load(error)["message"]
        return error.code


def test_other_sites_and_foreign_hosts_are_refused(url):
    api = f"{url}api/CatalogService/ListModels"
    assert status_of(api, OWN) == status_of(api, OWN | {"origin": url[:-1]}) == 200
    for headers in ({}, OWN | {"origin": "http://other.test"}, OWN | {"origin": "null"}):
        assert status_of(api, headers) == 403
    assert status_of(url, {"host": "rebound.test"}, None) == 403
    assert status_of(api, OWN, b"{broken") == 400
    assert status_of(f"{url}api/FileService/UploadFile", OWN) == 404
    assert "default-src 'self'" in urllib.request.urlopen(url).headers["content-security-policy"]


def test_upload_classify_explain_and_attack(page, url, scene, tmp_path):
    model = tiny_models.save(tiny_models.classifier(card=None), tmp_path / "web-tiny.onnx")
    (tmp_path / "labels.txt").write_text("".join(f"{MARKUP} {n}\n" for n in range(4)))
    page.open(url)
    page.one("[name=model]").send_keys(str(model))
    page.one("[name=labels]").send_keys(str(tmp_path / "labels.txt"))
    page.one("[name=preset]").send_keys("unit")
    page.one("form .primary").click()
    page.sees("Conv", "td")
    page.sees(MARKUP, "td")
    page.one("[href^='#vision/']").click()
    page.one("[name=photo]").send_keys(scene)
    page.one(".answers .bar").send_keys(Keys.ENTER)
    page.sees(f"Why “{MARKUP}", "h2")
    page.one("[value=saliency]").send_keys(Keys.SPACE)
    eventually(lambda: len(page.all(".maps .layer")) == 2)
    page.one("[name=opacity]").send_keys(Keys.HOME)
    assert page.one(".maps .layer").value_of_css_property("opacity") == "0"
    page.one("[name=epsilon]").send_keys(Keys.END)
    page.sees("The answer", ".verdict")
    assert page.texts("img[src=x]") == []
    page.one("[name=photo]").send_keys(str(tmp_path / "labels.txt"))
    page.sees("not an image", "#problem")


def test_boxes_and_masks_can_be_clicked(page, url, client, scene, tmp_path):
    for name, model, mark in (
        ("web-boxes", tiny_models.detector(), ".box"),
        ("web-masks", tiny_models.segmenter(), ".mask"),
    ):
        client.add_model(tiny_models.save(model, tmp_path / f"{name}.onnx"))
        page.open(f"{url}#vision/{name}@1")
        page.one("[name=photo]").send_keys(scene)
        page.one(mark).click()
        assert page.one(".maps .layer").get_attribute("alt") == "The hirescam map"


def test_a_network_by_mouse_and_keyboard_in_a_narrow_window(page, url, client):
    client.add_model(demo.FUEL_GAUGE, "web-gauge")
    page.driver.set_window_size(420, 900)
    page.open(f"{url}#networks/web-gauge@1")
    tank_empty = "[data-node=Tank] [data-state=empty] .figure"
    page.sees("10.0%", tank_empty)
    page.one("[name=from]").send_keys("Battery", Keys.TAB, "Tank", Keys.TAB)
    page.sees("Every path is blocked", ".paths")
    page.one("[data-node=Gauge] [data-state=empty]").click()
    page.sees("25.7%", tank_empty)
    page.sees("A path is open", ".paths")
    page.one("[data-node=Tank] .title").click()
    page.sees("Battery", ".next")
    page.one("[name=find]").send_keys("Battery", Keys.ENTER)
    page.press(Keys.DOWN, Keys.DOWN, Keys.ENTER)
    page.sees("11.1%", tank_empty)
    eventually(lambda: len(page.texts(".impacts .bar")) == 2)
    assert page.driver.execute_script("return document.body.scrollWidth <= innerWidth")
    page.driver.set_window_size(1400, 950)


def test_jobs_can_be_cancelled_and_downloaded(page, url, client, scene, tmp_path):
    client.add_model(classifier_file(tmp_path), "web-jobs")
    done, endless = client.explain("web-jobs", scene), endless_job(client, "web-jobs")
    page.open(f"{url}#jobs")
    page.sees("running", f"[data-job='{endless.id}']")
    page.one(f"[data-job='{endless.id}'] button").click()
    page.sees("cancelled", f"[data-job='{endless.id}']")
    page.sees("succeeded", f"[data-job='{done.id}']")
    page.all(f"[data-job='{done.id}'] button")[1].click()
    eventually((page.downloads / f"{done.id}.png").exists)
    assert Image.open(page.downloads / f"{done.id}.png").size == Image.open(scene).size


def test_it_asks_for_the_token_and_never_lends_its_own(page, tmp_path):
    with Cluster(tmp_path, token="the-right-one") as cluster:
        cluster.service("explain")
        cluster.service("console")
        cluster.await_services("explain")
        cluster.await_port(cluster.port + 3)
        url = f"http://127.0.0.1:{cluster.port + 3}/"
        assert status_of(f"{url}api/upload", OWN) == 401
        page.open(url)
        page.one("dialog[open] input").send_keys("a-wrong-one", Keys.ENTER)
        page.sees("not accepted", "dialog[open]")
        page.one("dialog[open] input").send_keys("the-right-one", Keys.ENTER)
        page.sees("The catalog is empty")
