"""Causes of time in which threads do not compute. Sleeps set the expected times, as lower bounds,
so that a busy machine changes nothing."""

import pytest
from support import needs_perf, summary_from

pytestmark = needs_perf


def diagnose(code):
    summary = summary_from("run", "--engine", "sample", "-c", code)
    return summary, {row["line"]: row["causes"] for row in summary["diagnoses"]}


def test_a_sleep_and_a_read_are_told_apart():
    _, causes = diagnose(
        "import os, time\n"
        "time.sleep(0.3)\n"
        "pipe = os.popen('sleep 0.4').fileno\n"
        "os.read(pipe(), 1)\n"
    )
    asleep, reading = causes[2][0], causes[4][0]
    assert (asleep["id"], asleep["evidence"]["kind"]) == ("waiting", "sleep")
    assert (reading["id"], reading["evidence"]["kind"]) == ("waiting", "input and output")
    assert asleep["seconds"] == pytest.approx(0.3, rel=0.5)


def test_a_wait_for_the_gil_names_the_line_that_holds_it():
    _, causes = diagnose(
        "import ctypes, threading, time\n"
        "def hold():\n"
        "    for _ in range(4): ctypes.PyDLL(None).usleep(150_000)\n"
        "(holder := threading.Thread(target=hold)).start()\n"
        "while holder.is_alive(): time.sleep(0.001)\n"
    )
    largest = causes[5][0]
    assert (largest["id"], largest["evidence"]["holder_line"]) == ("gil", 3)


ROUNDS = (
    "import threading, time\n"
    "barrier = threading.Barrier(2)\n"
    "def work(seconds):\n"
    "    for _ in range(3):\n"
    "        time.sleep(seconds)\n"
    "        barrier.wait()\n"
    "threads = [threading.Thread(target=work, args=[each]) for each in {}]\n"
    "for each in threads: each.start()\n"
    "for each in threads: each.join()\n"
)


def test_only_uneven_rounds_are_an_imbalance():
    uneven, causes = diagnose(ROUNDS.format((0.02, 0.3)))
    assert causes[6][0]["id"] == "synchronisation"
    assert causes[6][0]["seconds"] == pytest.approx(3 * 0.28, rel=0.5)
    assert [each["line"] for each in uneven["findings"] if each["id"] == "imbalance"] == [6]
    even, _ = diagnose(ROUNDS.format((0.2, 0.2)))
    assert "imbalance" not in [each["id"] for each in even["findings"]]


def test_page_faults_are_counted_and_only_recycled_memory_has_a_remedy():
    pages = 40_000
    _, causes = diagnose(
        "from mmap import MADV_NOHUGEPAGE, MAP_PRIVATE, mmap\n"
        "def fresh(pages):\n"
        "    (memory := mmap(-1, pages * 4096, MAP_PRIVATE)).madvise(MADV_NOHUGEPAGE)\n"
        "    return memory\n"
        f"fresh({pages})[::4096] = bytes({pages})\n"
        f"for _ in range(40): fresh({pages // 20})[::4096] = bytes({pages // 20})\n"
    )
    first, again = causes[5][0], causes[6][0]
    assert first["id"] == again["id"] == "page-faults"
    assert again["evidence"]["faults"] == pytest.approx(2 * pages, rel=0.3)
    assert again["remedy"]
    assert not first["remedy"]
