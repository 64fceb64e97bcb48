import math

import pytest
import torch

from knowwhen.models.torch.training import linear_schedule, take_step


def weight_with_gradient(*gradient):
    weight = torch.zeros(len(gradient), requires_grad=True)
    weight.grad = torch.tensor(gradient)
    return weight, torch.optim.SGD([weight], lr=100)


@pytest.mark.parametrize(("max_norm", "expected"), [(None, [-1.5, -2]), (1, [-0.3, -0.4])])
def test_a_step_takes_the_given_rate_and_the_clipped_gradient(max_norm, expected):
    weight, optimizer = weight_with_gradient(3.0, 4.0)
    assert take_step(optimizer, 0.5, max_norm=max_norm)
    assert (weight.tolist(), weight.grad) == (pytest.approx(expected), None)


@pytest.mark.parametrize("fault", [math.inf, math.nan])
def test_a_gradient_that_is_not_finite_moves_nothing(fault):
    weight, optimizer = weight_with_gradient(1.0, fault)
    assert not take_step(optimizer, 0.5, max_norm=1)
    assert not weight.any()


def test_the_rate_warms_up_for_a_tenth_of_the_steps_and_then_falls():
    assert [linear_schedule(step, 20) for step in (0, 1, 2, 11, 19)] == [0.5, 1, 1, 0.5, 1 / 18]
