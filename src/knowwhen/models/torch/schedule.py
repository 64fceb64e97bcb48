from knowwhen.models.torch.training import linear_schedule as share_of_peak  # noqa  # FORWARD
