from tests.support.kafka import eventually
from tidegate import TidegateError
from tidegate.supervised import Supervised


def test_trouble_and_crashes_show_as_the_problem_until_the_work_succeeds():
    errors = [TidegateError("Kafka is down")]

    def work():
        if errors:
            raise errors[0]

    with Supervised("w", work, 0.01) as thread:
        eventually(lambda: thread.problem == "Kafka is down")
        errors[0] = KeyError("a record's contents")
        eventually(lambda: thread.problem == 'the thread "w" met an unexpected KeyError, and starts again')
        assert thread.failures_in_a_row > 1
        errors.clear()
        thread.wake()
        eventually(lambda: (thread.problem, thread.failures_in_a_row) == (None, 0))
    assert not thread.is_alive()
