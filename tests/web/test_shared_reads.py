import threading
from concurrent.futures import ThreadPoolExecutor

from rocmonitor.web.shared_reads import SharedRead


def test_readers_who_wait_share_one_answer_that_was_begun_after_they_asked():
    under_way, may_end, reads = threading.Event(), threading.Event(), []

    @SharedRead
    def read(_):
        reads.append(len(reads) + 1)
        under_way.set()
        may_end.wait()
        return reads[-1]

    with ThreadPoolExecutor(21) as pool:
        first = pool.submit(read, "deployment")
        under_way.wait()
        others = [pool.submit(read, "deployment") for _ in range(20)]
        threading.Timer(0.5, may_end.set).start()
    assert (first.result(), {each.result() for each in others}) == (1, {2})
    assert read("deployment") == 3
