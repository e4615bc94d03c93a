"""The guides that install or change the chart, followed to their ends in `make sandbox NODE=1`."""

import pytest

from tests import pages


@pytest.mark.parametrize(("page", "since"), [(pages.RUN, pages.RUN_ON_A_NODE), (pages.WRITE, None)])
def test_a_reader_on_the_node_sees_what_the_page_shows(tmp_path, page, since):
    with pages.sandbox(tmp_path, "--node") as terminal:
        terminal.follow(page, since)
