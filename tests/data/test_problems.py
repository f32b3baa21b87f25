import copy
import json
import pickle

import pytest

from faultsift.data.problems import Problem, ProblemKind, has_problem


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_problem_keeps_kind_when_copied(clone):
    problem = clone(Problem(ProblemKind.TRUNCATED, "The file ends early."))
    assert (problem, problem.kind) == ("The file ends early.", ProblemKind.TRUNCATED)


def test_problem_serializes_as_its_message():
    assert json.dumps([Problem(ProblemKind.TRUNCATED, "Message.")]) == '["Message."]'


def test_has_problem_ignores_message_text():
    problems = [Problem(ProblemKind.NON_NUMERIC_CELLS, "The first is 'truncated'.")]
    assert has_problem(problems, ProblemKind.NON_NUMERIC_CELLS)
    assert not has_problem(problems, ProblemKind.TRUNCATED)
