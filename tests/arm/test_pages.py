"""Arm's kernels have pages of 4, 16 or 64 kB."""

import pytest
from roofline.test_bounds import profile_of, work

from flopline.analysis import Analysis
from flopline.profile.hardware import Host


@pytest.mark.parametrize(("page", "words"), [(2**14, "keeps"), (2**16, "fetched again")])
def test_a_fault_of_unknown_size_maps_one_of_the_hosts_pages(page, words):
    profile = profile_of((work(1, 1, 8), 1))
    profile.host = Host("a CPU", "aarch64", ["neon"], 1, page_bytes=page)
    (sample,) = profile.sampling.samples
    sample.doing, sample.faults, sample.growth_bytes = "faults", 1000, 1000 * 2**14
    ((cause,),) = (row.causes for row in Analysis(profile).diagnoses)
    assert (cause.id, words in cause.explanation) == ("page-faults", True)
