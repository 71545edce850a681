import multiprocessing
import time

import pytest

from belated.core.cores import other_core


def run_a_job():
    with other_core() as submit:
        assert submit(abs, -3).result(timeout=10) == 3


def test_all_jobs_end_in_order_even_after_an_interrupt():
    done = []
    with pytest.raises(KeyboardInterrupt), other_core() as submit:  # noqa: PT012
        submit(time.sleep, 0.05)
        for job in range(3):
            submit(done.append, job)
        raise KeyboardInterrupt
    assert done == [0, 1, 2]


def test_a_job_has_a_partner_of_its_own():
    with other_core() as submit:
        submit(run_a_job).result(timeout=10)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_gets_a_new_partner():
    run_a_job()
    child = multiprocessing.get_context("fork").Process(target=run_a_job)
    child.start()
    child.join(20)
    code = child.exitcode
    child.kill()
    assert code == 0
