from threadpoolctl import threadpool_info, threadpool_limits

from poemflow.explainer.threads import LibraryThreads


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_the_callers_blas_threads_are_held_to_one_and_given_back():
    with threadpool_limits(2, "blas"):
        with LibraryThreads().held_to_one():
            assert blas_threads() == {1}
        assert blas_threads() == {2}
