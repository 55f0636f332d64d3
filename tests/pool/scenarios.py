"""Tests that mostly wait, so that several run at once. Each has its own agents, of which nothing may leak."""

import concurrent.futures

import pytest

from tests.pool import faults
from tests.pool.harness import Pool

AT_ONCE = 6


def play(function):
    pool = Pool()
    try:
        function(pool)
        for node in pool.nodes:
            faults.assert_nothing_leaks(node)
    except AssertionError as error:
        logs = "".join(f"\n--- {node.name}\n{node.log_text()[-8000:]}" for node in pool.nodes)
        raise AssertionError(f"{error}{logs}") from error
    finally:
        pool.close()


class Scenarios(list):
    """A decorator for scenarios. End the file with `outcomes, test_x = scenario.fixture_and_test()`."""

    def __call__(self, function):
        self.append(function)
        return function

    def fixture_and_test(self):
        @pytest.fixture(scope="module")
        def outcomes(request, module_pool):
            faults.allow_network_cuts()
            selected = [
                item.callspec.params["function"]
                for item in request.session.items
                if item.path == request.path
            ]
            with concurrent.futures.ThreadPoolExecutor(AT_ONCE) as threads:
                yield {function: threads.submit(play, function) for function in selected}

        @pytest.mark.parametrize("function", self, ids=lambda function: function.__name__)
        def test(outcomes, function):
            outcomes[function].result()

        return outcomes, test
