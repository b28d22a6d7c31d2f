"""The page in a real Chromium, whose camera and microphone are a video element playing a clip."""

import base64
import re
import shutil
from contextlib import contextmanager
from itertools import chain, repeat

import numpy as np
import pytest
from digit_clips import animate_face, join_digits
from playwright.sync_api import expect, sync_playwright
from serving import ADMIN_TOKEN, KIOSK_TOKEN, run_service

from talkprint import Gallery, read_corpus
from talkprint.core.text import DIGITS
from talkprint.media import write_video

# One video element plays every clip, through a canvas and Web Audio, so that the page keeps one
# MediaStream, as with a real camera. It keeps the aspect ratio, which the lips score depends on.
FAKE_CAMERA_SCRIPT = """
navigator.mediaDevices.getUserMedia = async () => {
  const video = (window.fakeCameraVideo = document.createElement("video"));
  const canvas = Object.assign(document.createElement("canvas"), { width: 384, height: 384 });
  const drawFrame = () => {
    const scale = 384 / Math.max(video.videoWidth, video.videoHeight);
    const context = canvas.getContext("2d");
    context.drawImage(video, 0, 0, scale * video.videoWidth, scale * video.videoHeight);
    video.callbackId = video.requestVideoFrameCallback(drawFrame);
  };
  video.onloadeddata = () => (video.cancelVideoFrameCallback(video.callbackId ?? 0), drawFrame());
  const audioContext = new AudioContext();
  const microphone = audioContext.createMediaStreamDestination();
  audioContext.createMediaElementSource(video).connect(microphone);
  const streams = [canvas.captureStream(), microphone.stream];
  return new MediaStream(streams.flatMap((stream) => stream.getTracks()));
};
window.playClip = async (clip) => {
  const bytes = Uint8Array.from(atob(clip), (character) => character.charCodeAt());
  fakeCameraVideo.src = URL.createObjectURL(new Blob([bytes]));
  await fakeCameraVideo.play();
  await new Promise((resolve) => (fakeCameraVideo.onended = resolve));
};
"""
CHROMIUM_FLAGS = [
    "--autoplay-policy=no-user-gesture-required",
    "--disable-background-networking",
    "--disable-component-update",
]
NAME = "<img src=x onerror=alert(1)> Zoë/1"
expect.set_options(timeout=30_000)


@contextmanager
def open_page(url, token, script=FAKE_CAMERA_SCRIPT, **options):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        page = browser.new_page(**options)
        page_errors, external_urls = [], []
        page.on("pageerror", page_errors.append)
        page.on("request", lambda event: url in event.url or external_urls.append(event.url))
        page.add_init_script(script)
        page.goto(f"{url}/#token={token}")
        yield page
        assert page_errors == external_urls == []


def record_clip(page, clip, prompt):
    """Press Record by keyboard, play the clip to the camera, and stop."""
    expect(page.locator("#record")).to_have_attribute("aria-disabled", "false")
    page.locator("#record").press("Enter")
    expect(page.locator("#prompt")).to_be_visible()
    expect(page.locator("#prompt")).to_have_text(prompt)
    page.evaluate("playClip", base64.b64encode(clip.read_bytes()).decode())
    page.evaluate("record.textContent === 'Stop' && record.click()")
    expect(page.locator("#prompt")).to_be_hidden()


def answer_challenge(page, clip, prompt):
    """Try up to three times, as a user would: a busy machine drops frames from the recording."""
    for _ in range(3):
        record_clip(page, clip, prompt)
        expect(page.locator("#record")).to_have_attribute("aria-disabled", "false")
        if page.locator(".decision h2").text_content().startswith("Accepted"):
            break


def select_tab(page, name):
    expect(page.locator("#record")).to_have_attribute("aria-disabled", "false")
    page.get_by_role("button", name=name, exact=True).press("Enter")


def test_enroll_verify_identify_and_remove(data_directory, tmp_path):
    grid = {entry.id: entry for entry in read_corpus(data_directory / "grid")}
    utterance_ids = "lwbz4a", "bbir6a", "bgbu1p", "bgwb3p"
    enrollment = [grid[f"s4/{name}.mp4"] for name in utterance_ids]
    genuine, probe, impostor = enrollment[2], grid["s4/lbwr1p.mp4"], grid["s1/bgbu2n.mp4"]
    # The prompts are the recordings' transcripts. No GRID speaker repeats a sentence, so the
    # genuine challenge replays an enrollment clip through the camera.
    prompts = chain((entry.text for entry in enrollment), repeat(genuine.text))
    with (
        run_service(tmp_path / "g.db", generate_prompt=lambda word_count: next(prompts)) as url,
        open_page(url, ADMIN_TOKEN) as page,
    ):
        page.get_by_label("Name").fill(NAME)
        for entry in enrollment:
            record_clip(page, entry.clip, entry.text)
        expect(page.locator(".decision h2")).to_have_text(f"Enrolled {NAME}")
        assert "token" not in page.url

        select_tab(page, "Verify")
        answer_challenge(page, genuine.clip, genuine.text)
        assert f"Accepted: {NAME}" in page.locator(".decision").text_content()
        expect(page.locator(".bars")).to_contain_text("lips")
        expect(page.locator("#lips")).to_be_visible()
        prompts = repeat(impostor.text)
        record_clip(page, impostor.clip, impostor.text)
        expect(page.locator(".decision h2")).to_have_text("Not accepted")

        select_tab(page, "Identify")
        record_clip(page, probe.clip, "Say a sentence")
        expect(page.locator(".decision h2")).to_have_text(f"This is {NAME}")

        select_tab(page, "People")
        expect(page.locator("#record")).to_have_attribute("aria-disabled", "false")
        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name=f"Remove {NAME}").press("Enter")
        expect(page.locator("#people-empty")).to_be_visible()


def test_random_challenge_is_accepted(data_directory, tmp_path):
    """A held-out `audiomnist` speaker's real digits, with synthetic lips."""
    gallery, path, prompts = Gallery(tmp_path / "g.db"), tmp_path / "answer.mp4", []
    for take in range(4):
        text = " ".join(np.roll(DIGITS, 5 * take)[:7])
        gallery.enroll(
            "ada", animate_face(join_digits(data_directory, text, take=take), take), text=text
        )

    def render_answer(route):  # before the page gets the challenge, which starts its recording
        response = route.fetch()
        prompts.append(response.json()["prompt"])
        clip = animate_face(join_digits(data_directory, prompts[-1], take=4 + len(prompts)), 9)
        write_video(path, clip.frames, clip.frame_rate, clip.audio)
        route.fulfill(response=response)

    with (
        run_service(gallery.path, challenge_digit_count=6) as url,
        open_page(url, KIOSK_TOKEN) as page,
    ):
        page.route("**/v1/challenges", render_answer)
        page.get_by_label("Name").fill("ada")
        answer_challenge(page, path, re.compile(r"\w+( \w+){5}"))
        expect(page.locator(".decision h2")).to_have_text("Accepted: ada")


def test_mobile_viewport_identifies_upload_and_reports_denied_camera(enrolled_gallery, write_clip):
    deny_camera_script = """navigator.mediaDevices.getUserMedia = async () => {
      throw new DOMException("", "NotAllowedError") }"""
    with (
        run_service(enrolled_gallery.path) as url,
        open_page(
            url, ADMIN_TOKEN, deny_camera_script, viewport={"width": 360, "height": 700}
        ) as page,
    ):
        select_tab(page, "Identify")
        page.get_by_role("button", name="Turn on the camera").click()
        expect(page.locator("#camera-message")).to_contain_text("address bar")
        page.locator("#file").set_input_files(write_clip(3, 3))
        expect(page.locator(".decision h2")).to_have_text("This is devendra-quillfeather")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

        page.goto(f"{url}/#token={KIOSK_TOKEN}")
        expect(page.locator("#title")).to_have_text("Verify")
        expect(page.locator("#tabs")).to_be_hidden()
        page.goto(f"{url}/#token=wrong")
        expect(page.locator("#sign-in")).to_be_visible()


def test_oversized_upload_shows_error(tmp_path):
    (tmp_path / "large.mp4").write_bytes(bytes(40 << 20))
    with (
        run_service(tmp_path / "g.db", max_upload_bytes=1 << 20) as url,
        open_page(url, ADMIN_TOKEN) as page,
    ):
        select_tab(page, "Identify")
        page.locator("#file").set_input_files(tmp_path / "large.mp4")
        expect(page.locator("body")).to_contain_text("The upload is over 1 MB")
