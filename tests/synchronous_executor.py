"""An executor for tests of recovery and power analyses."""

from concurrent.futures import Executor, Future


class SynchronousExecutor(Executor):
    """Runs each job on submission, and records it in `jobs`.

    Given `stub_results`, it returns those instead, and fails further jobs with StopIteration.
    """

    def __init__(self, stub_results=None):
        self.jobs = []
        self._stub_results = None if stub_results is None else iter(stub_results)

    def submit(self, function, job):
        self.jobs.append(job)
        future = Future()
        try:
            result = function(job) if self._stub_results is None else next(self._stub_results)
        except (StopIteration, ValueError) as error:
            future.set_exception(error)
        else:
            future.set_result(result)
        return future
